"""Earlier sweeps as today's timing model prices their stored traces, so that a new model does not open the gate."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any

from trnlab.backends.launches import Pricing, costs_for, estimate_version, price_stored
from trnlab.cases.result import ESTIMATED_LATENCY, TIMING_MODEL, Result, Series
from trnlab.gate import Point, Sweep
from trnlab.timing import CostTable
from trnlab.trace.targets import TARGETS

MODEL = "timing-model"
"""Its name among a sweep's versions."""


class Repricer:
    """Each distinct sequence of traces is priced once, and only when the gate looks at it."""

    def __init__(self, costs: CostTable | None = None) -> None:
        self._costs = costs
        self._latencies: dict[str, float] = {}
        self._version = cache(lambda target: estimate_version(target, costs_for(target, costs)))

    def repriced(self, sweep: Sweep) -> Sweep:
        """A result without usable traces keeps its own model's version, which the gate does not compare with."""
        versions = {name: version for name, version in sweep.versions.items() if name != MODEL}
        return replace(sweep, points=_Points(self, sweep), load=partial(self._result, sweep), versions=versions)

    def point(self, sweep: Sweep, series: Series) -> Point:
        point = sweep.points[series]
        if not point.trace_digest or ESTIMATED_LATENCY not in point.values or not self._is_outdated(series, point):
            return point
        if point.trace_digest not in self._latencies:
            result = sweep.load(series)
            if (pricing := result and self._price(sweep, result)) is None:
                return point
            self._latencies[point.trace_digest] = pricing.metrics[ESTIMATED_LATENCY]
        values = {**point.values, ESTIMATED_LATENCY: self._latencies[point.trace_digest]}
        return point._replace(values=values, model_version=self._version(series.machine))

    def is_current(self, result: Result) -> bool:
        """Whether it has no estimate of another model."""
        return not self._is_outdated(result.series, result)

    def _is_outdated(self, series: Series, stored: Point | Result) -> bool:
        return bool(stored.model_version) and stored.model_version != self._version(series.machine)

    def _result(self, sweep: Sweep, series: Series) -> Result | None:
        result = sweep.load(series)
        if result and TIMING_MODEL in result.details:
            return self._measured(sweep, result)
        if result is None or not self._is_outdated(series, result):
            return result
        result = result.model_copy(update={"profile": []}, deep=True)
        if pricing := self._price(sweep, result):
            pricing.fill(result)
            result.model_version = self._version(series.machine)
        return result

    def _measured(self, sweep: Sweep, result: Result) -> Result:
        """A device result's estimates by line only explain its times, but lines of two models would all differ."""
        if result.details[TIMING_MODEL] in map(self._version, TARGETS if self._costs is None else [self._costs.target]):
            return result
        pricing = self._price(sweep, result)
        return result.model_copy(update={"profile": pricing.profile if pricing else []})

    def _price(self, sweep: Sweep, result: Result) -> Pricing | None:
        return price_stored(result, partial(sweep.file, result.series), self._costs)


class _Points(Mapping[Series, Point]):
    def __init__(self, repricer: Repricer, sweep: Sweep) -> None:
        self._repricer, self._sweep = repricer, sweep

    def __getitem__(self, series: Series) -> Point:
        return self._repricer.point(self._sweep, series)

    def __iter__(self) -> Iterator[Series]:
        return iter(self._sweep.points)

    def __len__(self) -> int:
        return len(self._sweep.points)

    def items(self) -> Any:
        """As they were stored: a list of cases needs no prices."""
        return self._sweep.points.items()
