"""Which earlier results a case is held against."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from functools import cached_property

from trnlab.cases.result import Result, Series, Status
from trnlab.gate.blame import same_instructions
from trnlab.gate.history import Lineage, Point, Reading, Sweep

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
        self._current = current
        self._ancestors = lineage.ancestors if lineage else {}
        self._in_git = lineage is not None
        self._earlier = sorted(
            (sweep for sweep in earlier if sweep.complete and sweep.run_id != current.run_id), key=lambda s: s.time
        )
        self._accepting = [sweep for sweep in self._earlier if sweep.acceptances]
        self._ranked: dict[Standing, list[Sweep]] = {rank: [] for rank in Standing}
        for sweep in self._earlier:
            if (rank := standing(sweep, current, lineage)) is not None:
                self._ranked[rank].append(sweep)
        if lineage:
            self._ranked[Standing.DEFAULT_BRANCH].sort(key=self._position)
        self._chosen = None if chosen is None else sorted(chosen, key=lambda sweep: sweep.time)
        self._groups = list(self._ranked.values()) if self._chosen is None else [self._chosen]

    def _position(self, sweep: Sweep) -> tuple[int, float, float]:
        """By commit, not by date: running an old commit again does not make it the newest."""
        return self._ancestors.get(sweep.commit, -1), sweep.commit_time, sweep.time

    def readings(self, series: Series, metric: str) -> list[Reading]:
        """The metric's passing and accepted values, oldest first."""
        for sweeps in self._groups:
            found = [
                Reading(sweep, point, point.values[metric])
                for sweep in sweeps
                if (point := sweep.points.get(series)) and metric in point.values and self._serves(sweep, series, point)
            ]
            if found:
                return found
        return []

    def _serves(self, sweep: Sweep, series: Series, point: Point) -> bool:
        if point.status == Status.REGRESSED:
            return self._chosen is not None or series in sweep.acceptances
        return point.status == Status.PASSED

    def is_stopgap(self, sweep: Sweep) -> bool:
        """Whether the sweep serves only because the default branch has no result."""
        return self._chosen is None and sweep not in self._default_branch

    @cached_property
    def _default_branch(self) -> frozenset[Sweep]:
        return frozenset(self._ranked[Standing.DEFAULT_BRANCH])

    def pending_acceptances(self, result: Result, metric: str, readings: Sequence[Reading]) -> Iterator[Reading]:
        """Accepted results of this code that have not reached the baseline yet, newest first."""
        series = result.series
        landed = {acceptance_of(reading, metric) for reading in readings}
        for sweep in reversed(self._accepting):
            if series not in sweep.acceptances or sweep.run_id in landed or sweep in self._default_branch:
                continue
            point = sweep.points.get(series)
            if point and point.status == Status.REGRESSED and metric in point.flagged and self._follows(sweep, result):
                yield Reading(sweep, point, point.values[metric])

    def _follows(self, accepted: Sweep, result: Result) -> bool:
        """Whether the result's code is the accepted code, or was built on it."""
        if not accepted.dirty and accepted.commit in self._ancestors:
            return True
        points = ((sweep, sweep.points.get(result.series)) for sweep in self._earlier)
        hashes = {p.code_hash for s, p in points if p and (s is accepted or p.accepted_in == accepted.run_id)}
        if result.code_hash and result.code_hash in hashes:
            return True
        before = accepted.load(result.series)
        return before is not None and same_instructions(before.profile, result.profile)

    def regressed_since(self, series: Series, metric: str, last_good: Sweep) -> list[Reading]:
        """The unbroken run of regressions that leads up to HEAD, oldest first."""
        streak = []
        for sweep in self._newest_first:
            if sweep is last_good:
                break
            point = sweep.points.get(series)
            if point is None or metric not in point.values or point.status not in (Status.PASSED, Status.REGRESSED):
                continue
            if point.status == Status.PASSED or metric not in point.flagged:
                break
            streak.append(Reading(sweep, point, point.values[metric]))
        return streak[::-1]

    @cached_property
    def _newest_first(self) -> list[Sweep]:
        if not self._in_git:
            return self._earlier[::-1]
        own = {s for s in self._earlier if not s.dirty and s.commit in self._ancestors} | self._default_branch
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

    def vanished(self, planned: Iterable[Series]) -> list[Series]:
        """Cases that the planned suites had in their latest whole sweep, and have no longer."""
        if self._current.filtered:
            return []
        present = {series._replace(method="") for series in planned}
        open_suites = {_suite_key(series) for series in present}
        gone: list[Series] = []
        for sweep in (sweep for sweeps in self._groups for sweep in reversed(sweeps)):
            if not open_suites:
                break
            if sweep.filtered or (sweep.full and not self._current.full):
                continue
            earlier = [series for series in sweep.points if _suite_key(series) in open_suites]
            gone += [series for series in earlier if series._replace(method="") not in present]
            open_suites -= {_suite_key(series) for series in earlier}
        return sorted(gone)


def _suite_key(series: Series) -> tuple[str, str, str, int]:
    return series.case.partition("/")[0], series.backend, series.machine, series.lnc


def acceptance_of(reading: Reading, metric: str) -> str | None:
    """The run whose acceptance lets this reading be worse than those before it."""
    if metric not in reading.point.flagged:
        return None
    return reading.sweep.run_id if reading.point.status == Status.REGRESSED else reading.point.accepted_in


def restarts(readings: Sequence[Reading], metric: str) -> list[int]:
    """The positions at which an acceptance first entered the history."""
    first: dict[str, int] = {}
    for index, reading in enumerate(readings):
        if reading.point.flagged and (run_id := acceptance_of(reading, metric)):
            first.setdefault(run_id, index)
    return list(first.values())


def since_restart(readings: Sequence[Reading], metric: str) -> Sequence[Reading]:
    return readings[max(restarts(readings, metric), default=0) :]
