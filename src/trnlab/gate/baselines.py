"""Which earlier results a case is held against."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from functools import cached_property

from trnlab.cases.result import Series, Status
from trnlab.gate.history import Lineage, Reading, Sweep

LATELY = 20
"""The sweeps whose whole list of cases is read, to tell a new case from a new series of an old one."""


class Standing(IntEnum):
    """How good a baseline a sweep makes. A case uses the best standing at which it has any result."""

    DEFAULT_BRANCH = 0
    OWN_WORK = 1
    OTHER_WORK = 2


def standing(sweep: Sweep, current: Sweep, lineage: Lineage | None) -> Standing | None:
    """None for what the default branch did after the merge base: that is no part of the code under test."""
    if lineage is None:
        return Standing.DEFAULT_BRANCH
    if sweep.commit in lineage.ahead:
        return Standing.OTHER_WORK if sweep.dirty else None
    if not sweep.dirty and _on_default_branch(sweep, lineage):
        return Standing.DEFAULT_BRANCH
    if sweep.commit in lineage.ancestors or (sweep.branch and sweep.branch == current.branch):
        return Standing.OWN_WORK
    return Standing.OTHER_WORK


def _on_default_branch(sweep: Sweep, lineage: Lineage) -> bool:
    # A merge makes a branch's commits ancestors, but the default branch never stood at them.
    if sweep.commit in lineage.trunk:
        return True
    if not sweep.commit or sweep.branch not in lineage.default_names:
        return False
    return sweep.commit in lineage.merged or (lineage.horizon is not None and sweep.commit_time <= lineage.horizon)


class Baselines:
    """The earlier sweeps, ranked once, so that a case costs only dictionary look-ups."""

    def __init__(
        self, current: Sweep, earlier: Iterable[Sweep], lineage: Lineage | None, chosen: Sequence[Sweep] | None
    ) -> None:
        self._ancestors = lineage.ancestors if lineage else {}
        self._in_git = lineage is not None
        self.earlier = sorted(
            (sweep for sweep in earlier if sweep.complete and sweep.run_id != current.run_id), key=lambda s: s.time
        )
        ranked: dict[Standing, list[Sweep]] = {rank: [] for rank in Standing}
        for sweep in self.earlier:
            if (rank := standing(sweep, current, lineage)) is not None:
                ranked[rank].append(sweep)
        if lineage:
            ranked[Standing.DEFAULT_BRANCH].sort(key=self._position)
        self.default_branch = frozenset(ranked[Standing.DEFAULT_BRANCH])
        self.is_chosen = chosen is not None
        self._groups = list(ranked.values()) if chosen is None else [sorted(chosen, key=lambda sweep: sweep.time)]

    def _position(self, sweep: Sweep) -> tuple[int, float, float]:
        """By commit, not by date: running an old commit again does not make it the newest."""
        return self._ancestors.get(sweep.commit, -1), sweep.commit_time, sweep.time

    def readings(self, series: Series, metric: str) -> list[Reading]:
        """The metric's passing and accepted values, oldest first."""
        for sweeps in self._groups:
            if found := [r for sweep in sweeps if (r := sweep.reading(series, metric)) and self._serves(r)]:
                return found
        return []

    def _serves(self, reading: Reading) -> bool:
        if reading.point.status == Status.REGRESSED:
            return self.is_chosen or reading.acceptance is not None
        return reading.point.status == Status.PASSED

    def is_stopgap(self, sweep: Sweep) -> bool:
        """Whether the sweep serves only because the default branch has no result."""
        return not self.is_chosen and sweep not in self.default_branch

    def best_first(self) -> Iterator[Sweep]:
        return (sweep for sweeps in self._groups for sweep in reversed(sweeps))

    def regressed_since(self, series: Series, metric: str, last_good: Sweep) -> list[Reading]:
        """The unbroken run of regressions that leads up to HEAD, oldest first."""
        streak = []
        for sweep in self._newest_first:
            if sweep is last_good:
                break
            reading = sweep.reading(series, metric)
            if reading is None or reading.point.status not in (Status.PASSED, Status.REGRESSED):
                continue
            if reading.point.status == Status.PASSED or metric not in reading.point.flagged:
                break
            streak.append(reading)
        return streak[::-1]

    @cached_property
    def _newest_first(self) -> list[Sweep]:
        if not self._in_git:
            return self.earlier[::-1]
        own = {s for s in self.earlier if not s.dirty and s.commit in self._ancestors} | self.default_branch
        return sorted(own, key=self._position, reverse=True)

    def relatives(self, series: Series) -> set[Series] | None:
        """The earlier series of the same case. None if no sweep could have served as a baseline."""
        if not any(self._groups):
            return None
        if any(series in sweep.points for sweeps in self._groups for sweep in sweeps):
            return {series}
        return self._series_by_case.get(series.case, set())

    @cached_property
    def _series_by_case(self) -> dict[str, set[Series]]:
        by_case: dict[str, set[Series]] = {}
        for series in set().union(*(sweep.points for sweeps in self._groups for sweep in sweeps[-LATELY:])):
            by_case.setdefault(series.case, set()).add(series)
        return by_case
