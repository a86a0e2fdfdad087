"""Two results side by side. Unlike a verdict, this has no history and no threshold, and it fails nothing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from trnlab.cases.result import ESTIMATED_LATENCY, TIMING_MODEL, Result, Status
from trnlab.gate.blame import Pair, match_lines
from trnlab.gate.history import MEASURED, Point
from trnlab.gate.rules import UNSETTLED_PCT, label

Kind = Literal["slower", "faster", "unclear", "same", "not compared"]
SAME_PCT = 0.05
"""A smaller change is printed as 0.0%."""
_PASSING = (Status.PASSED, Status.REGRESSED)


@dataclass(frozen=True)
class Change:
    """From one case of A to one of B, on one clock."""

    a: Result
    b: Result
    clock: str = ""
    """Empty if they are not compared."""
    problem: str = ""
    """Why not."""
    notes: Sequence[str] = field(default=())

    @cached_property
    def times(self) -> tuple[float, float]:
        return Point.of(self.a).values[self.clock], Point.of(self.b).values[self.clock]

    @property
    def pct(self) -> float:
        return 100 * (self.times[1] / self.times[0] - 1)

    @property
    def kind(self) -> Kind:
        if not self.clock:
            return "not compared"
        if abs(self.pct) < UNSETTLED_PCT.get(self.clock, SAME_PCT):
            return "unclear" if self.clock in MEASURED else "same"
        return "slower" if self.pct > 0 else "faster"

    @property
    def has_measured_lines(self) -> bool:
        return self.clock in MEASURED and bool(self.a.measured_profile and self.b.measured_profile)

    @cached_property
    def lines(self) -> list[Pair]:
        """Each line with its counterpart. In a device's profile the compiler chooses a line's operations."""
        if self.has_measured_lines:
            return match_lines(*([replace(line, op="") for line in r.measured_profile] for r in (self.a, self.b)))
        has_one_model = (TIMING_MODEL in self.a.details) == (TIMING_MODEL in self.b.details)
        if self.clock and has_one_model and self.a.profile and self.b.profile:
            return match_lines(self.a.profile, self.b.profile)
        return []


def compare_results(a: Result, b: Result, *, same_case: bool, one_model: bool) -> Change:
    """`one_model` says whether their estimates, if they have any, can be held against each other."""
    if broken := [(side, result) for side, result in zip("AB", (a, b), strict=True) if result.status not in _PASSING]:
        return Change(a, b, problem="; ".join(_ending(*each) for each in broken))
    clocks = [[each for each in (*MEASURED, ESTIMATED_LATENCY) if each in Point.of(r).values] for r in (a, b)]
    clock = next((each for each in clocks[0] if each in clocks[1] and label(a, each) == label(b, each)), None)
    if clock is None:
        has = [f"the {label(r, own[0])}" if own else "no time" for r, own in zip((a, b), clocks, strict=True)]
        problem = (
            f"A has {has[0]} and B has {has[1]}, and clocks are never mixed" if any(clocks) else "neither is timed"
        )
        return Change(a, b, problem=problem)
    if clock == ESTIMATED_LATENCY and not one_model:
        models = f"A's estimate is of timing model {a.model_version} and B's of {b.model_version}"
        return Change(a, b, problem=f"{models}, and the older could not be made again")
    notes = []
    if a.inputs and b.inputs and a.inputs != b.inputs:
        if same_case:
            return Change(a, b, problem=f"the arguments differ: {a.inputs} in A, {b.inputs} in B")
        notes.append(f"The arguments differ: {a.inputs} in A, {b.inputs} in B.")
    if a.output_elements and b.output_elements and a.output_elements != b.output_elements:
        notes.append(f"The output has {a.output_elements:,} elements in A and {b.output_elements:,} in B.")
    if a.machine != b.machine:
        notes.append(f"A is of {a.machine} and B of {b.machine}.")
    if clock in MEASURED and a.method != b.method:
        notes.append(f"A was timed by {a.method} and B by {b.method}.")
    notes += (f"{side}'s outputs were not checked." for side, r in zip("AB", (a, b), strict=True) if not r.checked)
    return Change(a, b, clock, notes=notes)


def _ending(side: str, result: Result) -> str:
    words = {Status.FAILED: "fails", Status.ERROR: "could not run", Status.SKIPPED: "is skipped"}[result.status]
    first_line = result.message.partition("\n")[0]
    return f"{side} {words}: {first_line}" if first_line else f"{side} {words}"
