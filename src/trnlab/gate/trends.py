"""Each suite's time over the default branch's commits."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from trnlab.cases.result import Series, Status
from trnlab.gate.history import ERROR, Point, Sweep

COMMITS = 200
"""How many of the newest swept commits a trend spans."""


class TrendPoint(NamedTuple):
    sweep: Sweep
    """The commit's last. Outside git, each sweep is a point."""
    relative: float
    """The suite's time, where its first point is 1: the product of each commit's geometric mean change of its cases.

    So a case that is added, removed or given other arguments moves nothing, and neither does a new timing model.
    """
    cases: int
    """How many had this figure at the commit."""
    regressed: int
    failed: int
    """With those that could not run."""


@dataclass
class Trend:
    """One clock of one suite, run in one way."""

    suite: str
    backend: str
    machine: str
    lnc: int
    method: str
    metric: str
    points: list[TrendPoint] = field(default_factory=list)


def trends(default_branch: Sequence[Sweep]) -> list[Trend]:
    """`default_branch` are its sweeps, in the order of their commits."""
    commits = [list(sweeps) for _, sweeps in groupby(default_branch, lambda sweep: sweep.commit or sweep.run_id)]
    lines: dict[tuple[str, str, str, int, str, str], _Line] = {}
    for sweeps in commits[-COMMITS:]:
        suites: dict[tuple[str, str, str, int, str], dict[Series, Point]] = {}
        for sweep in sweeps:
            for series, point in sweep.points.items():
                suites.setdefault((series.suite, *series.setup), {})[series] = point
        is_whole = any(sweep.complete and not sweep.filtered for sweep in sweeps)
        for suite, points in suites.items():
            for metric in {metric for point in points.values() for metric in point.values} - {ERROR}:
                lines.setdefault((*suite, metric), _Line(Trend(*suite, metric))).add(sweeps[-1], points, is_whole)
    return [lines[key].trend for key in sorted(lines) if lines[key].trend.points]


@dataclass
class _Line:
    trend: Trend
    _last: dict[Series, Point] = field(default_factory=dict)

    def add(self, sweep: Sweep, points: Mapping[Series, Point], is_whole: bool) -> None:
        """The cases that a partial sweep left out count as unchanged."""
        metric, sound = self.trend.metric, (Status.PASSED, Status.REGRESSED)
        timed = {series: point for series, point in points.items() if metric in point.values and point.status in sound}
        changes = [change for series, point in timed.items() if (change := self._change(series, point)) is not None]
        left_out = 0 if is_whole else len(self._last.keys() - timed.keys())
        before = self.trend.points[-1].relative if self.trend.points else 1.0
        relative = before * math.exp(math.fsum(changes) / max(1, len(changes) + left_out))
        statuses = Counter(point.status for point in points.values())
        failed = statuses[Status.FAILED] + statuses[Status.ERROR]
        self.trend.points.append(TrendPoint(sweep, relative, len(timed), statuses[Status.REGRESSED], failed))
        self._last |= timed

    def _change(self, series: Series, point: Point) -> float | None:
        names: Iterable[Series] = (series, *map(series.of_case, point.formerly))
        then = next((self._last.pop(name) for name in names if name in self._last), None)
        if then is None or then.model_version != point.model_version or then.inputs not in ("", point.inputs):
            return None
        return math.log(point.values[self.trend.metric] / then.values[self.trend.metric])
