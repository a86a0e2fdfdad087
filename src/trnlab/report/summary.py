"""What every report says about a sweep, whatever its format."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import median
from typing import NamedTuple

from trnlab.cases.errors import UnfitEnvironmentError, UsageError
from trnlab.cases.result import (
    DEVICE_LATENCY,
    ESTIMATED_LATENCY,
    HOST_LATENCY,
    NO_TURNS,
    KernelTime,
    Result,
    Series,
    Status,
    Verdict,
)
from trnlab.gate import Gate, Headline, Point, Sweep
from trnlab.gate.rules import label
from trnlab.report.edits import EditsBetween, no_edits
from trnlab.timing import CostTable

OUTCOMES = {
    "regressed": "regressed",
    "failed": "failed",
    "error": "could not run",
    "accepted": "accepted",
    "improved": "improved",
    "new": "new",
    "no-baseline": "not compared",
    "unchecked": "not checked",
    "passed": "passed",
    "skipped": "skipped",
}
"""What can become of a case, most pressing first, and how a count of them is worded."""
_RATIO = "estimate_ratio"
FAILING = ("regressed", "failed", "error")
_EXPLAINED_REASONS = ("other-inputs", "smaller-output", "other-model")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff\ufffe\uffff]")


def outcome(result: Result) -> str:
    """The status, with a pass told apart by what the gate could say of it."""
    seen = {verdict.outcome for verdict in result.verdicts}
    if result.status != Status.PASSED:
        return "accepted" if result.status is Status.SKIPPED and "accepted" in seen else result.status.value
    return next((name for name in OUTCOMES if name in seen), "passed" if result.checked else "unchecked")


def main_verdict(result: Result) -> Verdict | None:
    """The verdict behind the result's outcome, or else the first."""
    name = outcome(result)
    return min(result.verdicts, key=lambda verdict: verdict.outcome != name, default=None)


class Latency(NamedTuple):
    metric: str
    label: str
    value_us: float


def latency(result: Result) -> Latency | None:
    """The time that the gate judges, with the name of its clock."""
    values = Point.of(result).values
    metric = next((name for name in (DEVICE_LATENCY, HOST_LATENCY, ESTIMATED_LATENCY) if name in values), None)
    return Latency(metric, label(result, metric), values[metric]) if metric else None


def slowest_kernels(result: Result) -> list[tuple[str, KernelTime]]:
    """Nothing for a case with one launch."""
    several = sum(time.launches for time in result.by_kernel.values()) > 1
    return sorted(result.by_kernel.items(), key=lambda item: -item[1].us)[:10] if several else []


def change(verdict: Verdict) -> str:
    if verdict.change_pct is None:
        return "from 0" if verdict.baseline == 0 and verdict.value else ""
    return f"{verdict.change_pct:+,.1f}%"


def microseconds(value: float) -> str:
    """Rounded once, from the stored figure, as the gate's messages round it."""
    return f"{value:,.1f}" if abs(value) >= 10 else f"{value:.3g}"


def printable(text: str, limit: int | None = None) -> str:
    """The text with what XML or UTF-8 cannot hold spelled out. Past `limit` characters, its middle is left out."""
    if limit is not None and len(text) > limit:
        text = f"{text[: limit * 3 // 4]}…{text[-(limit // 4) :]}"
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


@dataclass(frozen=True)
class Summary:
    """A judged sweep."""

    results: Sequence[Result]
    sweep: Sweep | None = None
    problem: str = ""
    """Why the sweep as a whole is no pass, such as that it could not be gated."""
    vanished: Sequence[Series] = ()
    links: Mapping[str, str] = field(default_factory=dict)
    has_server: bool = False
    """Whether the links work from anywhere, and not only while `trnlab ui` runs."""
    gate: Gate | None = None
    """Supplies the histories."""
    loosened_settings: Sequence[str] = ()
    """Against a commit: the settings that let more pass than the commit's did."""
    accept_command: str = ""
    edits: EditsBetween = no_edits
    costs: CostTable | None = None
    """The user's table, if it made the estimates."""
    tracked: bool = True
    """False if the sweep had no store, and so no baseline."""

    @cached_property
    def by_outcome(self) -> dict[str, list[Result]]:
        """Most pressing outcome first, and within it the largest change."""
        groups: dict[str, list[Result]] = {name: [] for name in OUTCOMES}
        for result in sorted(self.results, key=_largest_change_first):
            groups[outcome(result)].append(result)
        return {name: results for name, results in groups.items() if results}

    @cached_property
    def loosened(self) -> list[str]:
        """All that a reviewer should know the change lets pass, besides its vanished cases."""
        tolerances = (f"{result.case}: {change}" for result in self.results for change in result.loosened)
        return [*self.loosened_settings, *dict.fromkeys(tolerances)]

    @cached_property
    def caveats(self) -> dict[str, list[str]]:
        """What qualifies a result even if it passed, each with its cases."""
        notes: dict[str, dict[str, None]] = {}
        for result in self.results:
            texts = [*map(result.details.get, ("caveats", "not_stored"))]
            texts += [result.message] if result.status is Status.PASSED else []
            texts += [verdict.message for verdict in result.verdicts if verdict.reason in _EXPLAINED_REASONS][:1]
            texts += [
                each.message for each in result.verdicts if each.open_pct and each.outcome in ("unchanged", "improved")
            ]
            texts += [each.message for each in result.verdicts if each.turns and each.turns.slower_machine]
            texts += [f"not timed in turns, since {why}" for why in [result.details.get(NO_TURNS)] if why]
            for text in filter(None, texts):
                notes.setdefault(text, {})[result.case] = None
        return {text: list(cases) for text, cases in notes.items()}

    @property
    def counts(self) -> Counter[str]:
        return Counter({name: len(results) for name, results in self.by_outcome.items()})

    @cached_property
    def headline(self) -> Headline:
        return Headline(self.results, self.tracked)

    @property
    def fault(self) -> str:
        """What is wrong beyond single cases. Nothing passes by absence."""
        if self.problem or not self.results:
            return self.problem or "No case ran."
        if self.sweep and self.sweep.chose_baseline and self.headline.missed_every_baseline:
            return f"--baseline was given, but no result could be compared with it: {self.headline.reasons}"
        return ""

    @property
    def exit_status(self) -> int:
        if self.problem or not self.results:
            return UnfitEnvironmentError.exit_code
        if any(name in self.by_outcome for name in FAILING):
            return 1
        return UsageError.exit_code if self.fault else 0

    @property
    def ok(self) -> bool:
        return not self.exit_status

    @property
    def word(self) -> str:
        """What stands before the headline."""
        return "FAILED" if not self.ok else "PASSED" if all(r.checked for r in self.results) else "NOT CHECKED"

    @property
    def facts(self) -> dict[str, str]:
        """What was run, on what."""
        facts = {"Backend": ", ".join(sorted({f"{r.backend} {r.machine}".strip() for r in self.results}))}
        if sweep := self.sweep:
            facts["Commit"] = sweep.commit[:8] + (" with uncommitted changes" if sweep.dirty else "")
            facts |= {"Branch": sweep.branch, "Seed": str(sweep.seed), "Run": sweep.run_id}
        return {name: value for name, value in facts.items() if value}

    @property
    def clock_notes(self) -> list[str]:
        notes = []
        if any(ESTIMATED_LATENCY in result.metrics and not result.samples for result in self.results):
            notes.append("Estimated latencies come from a timing model. They are not measurements.")
        if any(result.samples for result in self.results):
            notes.append("The gate judges the lower quartile (p25) of a run's samples.")
        if any(verdict.turns for result in self.results for verdict in result.verdicts):
            notes.append("A verdict from turns with the baseline compares the times of those turns.")
        if ratios := sorted(result.metrics[_RATIO] for result in self.results if _RATIO in result.metrics):
            spread = f" in the median ({ratios[0]:.2f} to {ratios[-1]:.2f})" * (len(ratios) > 1)
            notes.append(
                f"The estimate is {median(ratios):.2f} times the measured time{spread}; see `trnlab calibrate`."
            )
        if self.costs:
            notes.append(f"The estimates use your own cost table, as timing model {self.costs.version}.")
        if any(result.times_formula for result in self.results):
            notes.append("The torch backend times the framework's formula, not the kernel.")
        return notes


def _largest_change_first(result: Result) -> tuple[float, str, int]:
    verdict = main_verdict(result)
    if verdict is None or verdict.outcome not in ("regressed", "accepted", "improved"):
        return 0.0, result.case, result.lnc
    return -abs(math.inf if verdict.change_pct is None else verdict.change_pct), result.case, result.lnc
