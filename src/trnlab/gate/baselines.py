"""Which earlier results a case is held against."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache

from trnlab.cases.result import ESTIMATED_LATENCY, Reason, Result, Series, Status, whole_suite
from trnlab.gate.history import Reading, Sweep
from trnlab.gate.lineage import Lineage
from trnlab.gate.standing import LATELY, Standing, settled, standing

Names = tuple[Series, ...]
"""A case's series under its id, then under its former ids."""


class Baselines:
    """The earlier sweeps, ranked once, so that a case costs only dictionary look-ups."""

    def __init__(
        self, current: Sweep, earlier: Iterable[Sweep], lineage: Lineage | None, chosen: Sequence[Sweep] | None
    ) -> None:
        self._ancestors = lineage.ancestors if lineage else {}
        self._in_git = lineage is not None
        others = (settled(sweep, lineage) for sweep in earlier if sweep.complete and sweep.run_id != current.run_id)
        self.earlier = sorted(others, key=lambda sweep: sweep.time)
        ranked: dict[Standing, list[Sweep]] = {rank: [] for rank in Standing}
        for sweep in self.earlier:
            if (rank := standing(sweep, current, lineage)) is not None:
                ranked[rank].append(sweep)
        if lineage:
            ranked[Standing.DEFAULT_BRANCH].sort(key=self._position)
        self.default_branch = frozenset(ranked[Standing.DEFAULT_BRANCH])
        self.is_chosen = chosen is not None
        self._groups = list(ranked.values()) if chosen is None else [sorted(chosen, key=lambda sweep: sweep.time)]
        self._in_group = lru_cache(maxsize=32)(self._read_group)

    def _position(self, sweep: Sweep) -> tuple[int, float, float]:
        """By commit, not by date: running an old commit again does not make it the newest."""
        place = self._ancestors.get(sweep.commit, -1)
        return place, sweep.commit_time if place < 0 else 0, sweep.time

    def serving(self, names: Names, metric: str) -> Iterator[list[Reading]]:
        """The metric's passing and accepted values, oldest first, at each standing that has any, best first."""
        return filter(None, (self._in_group(names, metric, index) for index in range(len(self._groups))))

    def readings(self, result: Result, names: Names, metric: str) -> list[Reading]:
        """Those of the best standing that can be compared with the result."""
        comparable = (same_inputs(result, same_model(result, group)) for group in self.serving(names, metric))
        return next(filter(None, comparable), [])

    def _read_group(self, names: Names, metric: str, index: int) -> list[Reading]:
        return [r for sweep in self._groups[index] if (r := sweep.reading(names, metric)) and self.serves(r)]

    def serves(self, reading: Reading) -> bool:
        if reading.point.status == Status.REGRESSED:
            return self.is_chosen or reading.acceptance is not None
        return reading.point.status == Status.PASSED

    def is_stopgap(self, sweep: Sweep) -> bool:
        """Whether the sweep serves only because the default branch has no result."""
        return not self.is_chosen and sweep not in self.default_branch

    def best_first(self) -> Iterator[Sweep]:
        return (sweep for sweeps in self._groups for sweep in reversed(sweeps))

    def regressed_since(self, names: Names, metric: str, last_good: Sweep) -> list[Reading]:
        """The unbroken run of regressions that leads from that sweep up to HEAD, oldest first."""
        streak = []
        for sweep in self._newest_first:
            if sweep.run_id == last_good.run_id:
                break
            if sweep in self.default_branch and self._position(sweep)[0] < self._position(last_good)[0]:
                continue
            if self.is_chosen and sweep.commit and sweep.commit == last_good.commit:
                continue
            reading = sweep.reading(names, metric)
            if reading is None or reading.point.status not in (Status.PASSED, Status.REGRESSED):
                continue
            if reading.point.status == Status.PASSED or metric not in reading.point.flagged:
                break
            streak.append(reading)
        return streak[::-1]

    def course(self, result: Result, names: Names, metric: str) -> list[Reading]:
        """The serving readings with all that HEAD's history had between and after them, so no step is put later."""
        if not (serving := self.readings(result, names, metric)):
            return []
        line = self._newest_first[::-1]
        places = {sweep: place for place, sweep in enumerate(line)}
        if self.is_chosen or not all(reading.sweep in places for reading in serving):
            return serving + self.regressed_since(names, metric, serving[-1].sweep)
        first, last = (pick(places[reading.sweep] for reading in serving) for pick in (min, max))
        merged = set(line[first:last]) - self.default_branch if serving[-1].sweep in self.default_branch else set()
        readings = (sweep.reading(names, metric) for sweep in line[first:] if sweep not in merged)
        sound = (r for r in readings if r and r.point.status in (Status.PASSED, Status.REGRESSED))
        return same_inputs(result, same_model(result, sound))

    @cached_property
    def _newest_first(self) -> list[Sweep]:
        if not self._in_git:
            return self.earlier[::-1]
        own = {s for s in self.earlier if not s.dirty and s.commit in self._ancestors} | self.default_branch
        return sorted(own, key=self._position, reverse=True)

    def why_none(self, result: Result, names: Names, metric: str) -> tuple[Reason, str]:
        """Why `readings` has nothing, as a code and in words."""
        if group := next(self.serving(names, metric), None):
            if priced := same_model(result, group):
                then = next(reading.point.inputs for reading in reversed(priced) if reading.point.inputs)
                if then == result.inputs:
                    sizes = f"{priced[-1].point.output_elements:,} to {result.output_elements:,}"
                    return "smaller-output", f"not compared: the output shrank from {sizes} elements"
                return "other-inputs", f"not compared: the arguments were {then}, and are now {result.inputs}"
            return "other-model", (
                f"not compared: the baseline was estimated by timing model {group[-1].point.model_version}, and has no "
                f"trace that model {result.model_version} can price; use --baseline REF to run its commit again"
            )
        series = result.series
        for sweep in self.best_first():
            if point := next(
                filter(None, map(sweep.points.get, (*names, series.of_case(whole_suite(result.suite))))), None
            ):
                if point.status == Status.PASSED:
                    break
                return (
                    "did-not-pass",
                    f"no baseline yet: in {sweep.commit[:8] or sweep.run_id[:8]} the status was {point.status}",
                )
        if any(self._groups) and series.digest not in self._known_cases:
            return "new", "new case"
        return "no-runs", "no baseline yet"

    @cached_property
    def _known_cases(self) -> set[str]:
        return {series.digest for sweeps in self._groups for sweep in sweeps[-LATELY:] for series in sweep.points}


def same_model(result: Result, readings: Iterable[Reading]) -> list[Reading]:
    """Estimates of two timing models say nothing of the kernel. Nor do those from before an acceptance that is lost."""
    kept = []
    for reading in readings:
        if reading.metric != ESTIMATED_LATENCY or reading.point.model_version == result.model_version:
            kept.append(reading)
        elif reading.accepted_in:
            kept.clear()
    return kept


def same_inputs(result: Result, readings: Sequence[Reading]) -> list[Reading]:
    """Those with arguments of the result's types and shapes. One that recorded none had those of the next that did.

    A size may also be a number among the arguments, or lie in a closure. Then a smaller output shows the smaller task.
    """
    kept, inputs = [], result.inputs
    for reading in reversed(readings):
        inputs = reading.point.inputs or inputs
        if inputs == result.inputs or not result.inputs:
            kept.append(reading)
    size = result.output_elements if result.inputs else 0
    smaller = any(0 < reading.point.output_elements < size for reading in kept)
    if smaller and (equal := [reading for reading in kept if reading.point.output_elements == size]):
        return equal[::-1]
    return [reading for reading in reversed(kept) if not size or reading.point.output_elements <= size]
