"""Following a case whose id changed: it was renamed or moved, or its parameters were added to or reordered."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath
from typing import NamedTuple

from pydantic import JsonValue

from trnlab.cases.result import Result, Series, Status, case_digest, whole_suite
from trnlab.gate.baselines import Baselines, Names
from trnlab.gate.history import ERROR, Point, Sweep
from trnlab.gate.standing import LATELY

_MOST_NAMES = 20
_JUDGED = (Status.PASSED, Status.REGRESSED)


@dataclass(frozen=True)
class Catalogue:
    """What the chosen suites hold now, before `-k` and `--full` choose among it."""

    cases: Set[str]
    removed_suites: Set[str] = frozenset()
    """The names of earlier sweeps' suites whose files are gone."""

    @cached_property
    def digests(self) -> frozenset[str]:
        return frozenset(map(case_digest, self.cases))

    @cached_property
    def suites(self) -> frozenset[str]:
        return frozenset(case.partition("/")[0] for case in self.cases)


class _Gone(NamedTuple):
    series: Series
    point: Point
    sweep: Sweep
    """The last that had it."""
    rank: int
    """That sweep's place, best baseline first."""


class Renames:
    def __init__(self, current: Sweep, baselines: Baselines, catalogue: Catalogue | None) -> None:
        self._current, self._baselines = current, baselines
        self._catalogue = catalogue or Catalogue(frozenset())
        self._names: dict[Series, Names] = {}
        self._gone: dict[Hashable, dict[Hashable, list[_Gone]]] = {}

    def names(self, series: Series) -> Names:
        """A former id is found once, and from then on each result hands it to the next."""
        if series not in self._names:
            points = (sweep.points.get(series) for sweep in reversed(self._baselines.earlier))
            formerly = next((point.formerly for point in points if point and point.status in _JUDGED), ())
            self._names[series] = (series, *self._unlisted(series, formerly))
        return self._names[series]

    def candidates(self, result: Result) -> list[_Gone]:
        """The cases that are gone, and that gave the same kernels the same kind of arguments."""
        if result.status is not Status.PASSED or not result.kernels:
            return []
        series = result.series
        if series.setup not in self._gone:
            self._gone[series.setup] = self._find_gone(series)
        alike = self._gone[series.setup].get((result.inputs, *result.kernels), [])
        alike = [gone for gone in alike if not contradict(gone.point.params, result.params)]
        own = self._own_rank(result) if alike else 0
        return [gone for gone in alike if gone.rank < own and series not in gone.sweep.points]

    def follow(self, results: Iterable[Result]) -> None:
        """Give each former id to the one result that is most like it. The others, such as added variants, are new."""
        pairs = [(result, gone) for result in results for gone in self.candidates(result)]
        taken: set[Series] = set()
        for result, gone in sorted(pairs, key=lambda pair: _unlikeness(*pair)):
            series = result.series
            if taken.isdisjoint((series, gone.series)):
                taken |= {series, gone.series}
                before = [*self._unlisted(series, gone.point.formerly), *self.names(series)[1:]]
                self._names[series] = tuple(dict.fromkeys([series, gone.series, *before]))[:_MOST_NAMES]

    def _unlisted(self, series: Series, cases: Iterable[str]) -> list[Series]:
        """An id that is in use again belongs to another case."""
        return [series.of_case(case) for case in cases if case not in self._catalogue.cases]

    def _own_rank(self, result: Result) -> float:
        names, metrics = self.names(result.series), Point.of(result).values
        for rank, sweep in enumerate(self._baselines.best_first()):
            readings = filter(None, (sweep.reading(names, metric) for metric in metrics))
            if self._saw_the_others(sweep) and any(map(self._baselines.serves, readings)):
                return rank
        return math.inf

    def _saw_the_others(self, sweep: Sweep) -> bool:
        """A sweep that was held against a commit did not look for renames before that commit."""
        return self._baselines.is_chosen or not sweep.chose_baseline

    def _find_gone(self, like: Series) -> dict[Hashable, list[_Gone]]:
        found = {gone.series: gone for gone in reversed(list(self._last_seen(like)))}
        listed = map(like.of_case, self._catalogue.cases if found else ())
        followed = {former for series in listed for former in self.names(series)[1:]}
        by_work: dict[Hashable, list[_Gone]] = {}
        for gone in found.values():
            if gone.series not in followed:
                by_work.setdefault((gone.point.inputs, *gone.point.kernels), []).append(gone)
        return by_work

    def _last_seen(self, like: Series) -> Iterator[_Gone]:
        """Back to each suite's last whole and sound sweep. A case that left before that was deleted, not renamed."""
        closed: set[str] = set()
        read = 0
        for rank, sweep in enumerate(self._baselines.best_first()):
            if not (suites := {suite for suite in sweep.suites.keys() - closed if self._is_known(suite, sweep)}):
                continue
            if (read := read + 1) > LATELY:
                return
            points = [(s, point) for s, point in sweep.points.items() if s.suite in suites and s.setup == like.setup]
            for series, point in points:
                if series.digest not in self._catalogue.digests and point.status in _JUDGED:
                    yield _Gone(series, point, sweep, rank)
            if self._saw_the_others(sweep) and not sweep.filtered and (sweep.full or not self._current.full):
                broken = {series.suite for series, point in points if point.status in (Status.FAILED, Status.ERROR)}
                closed |= {series.suite for series, _ in points} - broken

    def _is_known(self, suite: str, sweep: Sweep) -> bool:
        """Whether a case of this suite that the catalogue lacks is really gone."""
        catalogue = self._catalogue
        if suite in catalogue.suites:
            return whole_suite(suite) not in catalogue.cases
        left_the_settings = bool(catalogue.cases) and self._current.all_suites and sweep.all_suites
        return left_the_settings or suite in catalogue.removed_suites


def contradict(before: Mapping[str, JsonValue], after: Mapping[str, JsonValue]) -> bool:
    """Another value of a parameter makes another case. A path changes with the checkout's place."""
    changed = ((before[name], after[name]) for name in before.keys() & after.keys() if before[name] != after[name])
    return any(not all(isinstance(value, str) and PurePath(value).is_absolute() for value in pair) for pair in changed)


def _unlikeness(result: Result, gone: _Gone) -> tuple[bool, bool, float]:
    def function(case: str) -> str:
        return case.partition("/")[2].partition("[")[0]

    now, before = Point.of(result).values, gone.point.values
    times = [math.log(now[metric] / before[metric]) for metric in now.keys() & before.keys() - {ERROR}]
    change = max(times, default=0.0)
    return function(result.case) != function(gone.series.case), change > 1e-9, abs(change)
