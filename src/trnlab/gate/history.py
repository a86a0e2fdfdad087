"""Earlier sweeps, and where they lie in the repository, as the gate sees them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

from trnlab.cases.result import DEVICE_LATENCY, ESTIMATED_LATENCY, HOST_LATENCY, Result, Series, Status
from trnlab.gate.latency import typical

ERROR = "max_abs_err"


def gated_clock(result: Result) -> str:
    """The clock that gates a measured result. Wall time counts only where there is no other."""
    return DEVICE_LATENCY if result.samples.get(DEVICE_LATENCY) else HOST_LATENCY


class Point(NamedTuple):
    """The little that the gate needs of every earlier result. It holds only JSON values."""

    status: str
    values: Mapping[str, float]
    """One figure per gated metric."""
    code_hash: str
    toolchain: Mapping[str, str]
    flagged: Sequence[str]
    """The metrics that regressed, or that an acceptance excused."""
    accepted_in: str | None
    """The sweep whose acceptance excused them."""

    @classmethod
    def of(cls, result: Result) -> Point:
        # Other backends may log the estimate too, but their series do not name the model's version.
        gated = (ESTIMATED_LATENCY, ERROR) if result.backend == "sim" else (ERROR,)
        values = {name: result.metrics[name] for name in gated if name in result.metrics}
        clock = gated_clock(result)
        if result.samples.get(clock):
            values = {clock: typical(result.samples[clock]), **values}
        return cls(
            status=result.status.value,
            values={name: value for name, value in values.items() if _comparable(name, value)},
            code_hash=result.code_hash,
            toolchain=result.toolchain,
            flagged=[v.metric for v in result.verdicts if v.outcome == "regressed" or v.accepted_in],
            accepted_in=next((v.accepted_in for v in result.verdicts if v.accepted_in), None),
        )


def _comparable(metric: str, value: float) -> bool:
    return 0 < value < float("inf") or (metric == ERROR and value == 0)


@dataclass(frozen=True)
class Acceptance:
    """Who accepted a regression, why and when."""

    by: str
    reason: str
    time: float = 0.0


@dataclass(frozen=True, eq=False)
class Sweep:
    """One run of many cases."""

    run_id: str
    time: float
    commit: str = ""
    branch: str = ""
    dirty: bool = False
    commit_time: float = 0.0
    seed: int = 0
    complete: bool = True
    full: bool = False
    """Whether the large shapes were on."""
    filtered: bool = False
    """Whether `-k` chose among the cases."""
    all_suites: bool = False
    """Whether the suites were the configured ones, and not chosen with `--suite`."""
    chose_baseline: bool = False
    """Whether it was judged against `--baseline`."""
    versions: Mapping[str, str] = field(default_factory=dict)
    points: Mapping[Series, Point] = field(default_factory=dict)
    acceptances: Mapping[Series, Acceptance] = field(default_factory=dict)
    load: Callable[[Series], Result | None] = lambda series: None
    """Fetches a whole result. It may be slow: the gate calls it only to explain a change."""

    @classmethod
    def of(cls, results: Iterable[Result], **facts: Any) -> Sweep:
        """A sweep whose results are at hand."""
        by_series = {result.series: result for result in results}
        points = {series: Point.of(result) for series, result in by_series.items()}
        return cls(points=points, load=by_series.get, **facts)

    def reading(self, series: Series, metric: str) -> Reading | None:
        """A simulated error does not depend on the timing model, so its history goes on across the model's versions."""
        if metric == ERROR and series.backend == "sim" and series.method != self._method:
            series = series._replace(method=self._method)
        point = self.points.get(series)
        return Reading(self, series, metric, point, point.values[metric]) if point and metric in point.values else None

    @cached_property
    def _method(self) -> str:
        """All results of a simulated sweep share it."""
        return next((series.method for series in self.points), "")


@dataclass(frozen=True)
class Lineage:
    """How the checked-out commit relates to the default branch."""

    ancestors: Mapping[str, int]
    """HEAD and its ancestors, in order and numbered from 0, so that a parent comes before its children."""
    default_names: Set[str] = frozenset()
    """The default branch's name or, in a clone that may lack it, the likely ones."""
    merged: Set[str] = frozenset()
    """The merge base and its ancestors."""
    trunk: Set[str] = frozenset()
    """Those of them that are reached by first parents alone."""
    ahead: Set[str] = frozenset()
    """The default branch's commits after the merge base."""
    horizon: float | None = None
    """In a shallow clone, the commit time before which ancestry is unknown."""
    parents: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Those of each ancestor."""

    def descendants(self, commits: Set[str]) -> dict[str, int]:
        """The ancestors that were built on any of these, with their numbers."""
        found: dict[str, int] = {}
        for commit, position in islice(self.ancestors.items(), min(map(self.ancestors.__getitem__, commits)), None):
            if any(parent in commits or parent in found for parent in self.parents[commit]):
                found[commit] = position
        return found


class Reading(NamedTuple):
    """One metric of one earlier result."""

    sweep: Sweep
    series: Series
    metric: str
    point: Point
    value: float

    @property
    def acceptance(self) -> Acceptance | None:
        """Set if this result regressed, and was accepted."""
        return self.sweep.acceptances.get(self.series) if self.point.status == Status.REGRESSED else None

    @property
    def accepted_in(self) -> str | None:
        """The run whose acceptance lets this value be worse than those before it."""
        if self.metric not in self.point.flagged:
            return None
        if self.point.status == Status.REGRESSED:
            return self.sweep.run_id
        return self.point.accepted_in

    def load(self) -> Result | None:
        return self.sweep.load(self.series)
