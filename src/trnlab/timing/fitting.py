"""Fitting a cost table's constants to measured times, and the errors on measurements that were left out of the fit."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from trnlab.timing.cost_files import Costs, cost_table
from trnlab.timing.costs import CostTable
from trnlab.timing.graph import build_graph
from trnlab.timing.pricing import Kinds, price_kinds
from trnlab.timing.schedule import constants_of_schedule, run_schedule
from trnlab.trace.launch import Trace

FITTED = {
    "launch_us": 0.5,
    "semaphore_us": 1.0,
    "access_cycles": 0.5,
    "dma_efficiency": 0.2,
    "hbm_efficiency": 0.2,
    "descriptor_us": 0.3,
    "software_issue_us": 0.3,
    "hardware_issue_us": 0.3,
    "run_time_offset_us": 0.5,
    "index_us": 0.3,
    "dma_latency_us": 0.3,
    "tensor_mhz": 0.1,
    "vector_mhz": 0.1,
    "scalar_mhz": 0.1,
    "gpsimd_mhz": 0.1,
}
"""The constants that a fit moves by default, each with how far it may be off: a standard deviation of its logarithm."""

NOISE = 0.03
"""Errors up to this count as squares, and larger ones only linearly, so that an odd measurement moves little."""
MAX_FOLDS = 8
_PROBE, _LONGEST_STEP = 0.15, 1.0
_ROUNDS, _STEPS = 3, 4
_LEAST_GAIN = 0.02
_RIGID = 1e9
_SHARES = ("efficiency", "share", "speed")


class Measurement(NamedTuple):
    """The device time of some launches together."""

    name: str
    traces: Sequence[Trace]
    measured_us: float
    group: str = ""
    """Measurements of one group, such as a kernel, are left out together. By default each is a group of its own."""
    weights: Sequence[float] = ()
    """How often each trace ran; by default once."""
    profiled: bool = False
    """Whether the time is the profiler's `total_time`, which is longer than a benchmark's by `profiler_us`."""


@dataclass(frozen=True)
class Fit:
    """A fitted table, and by each measurement's name the estimate over the measurement, less 1."""

    costs: CostTable
    changes: dict[str, tuple[float, float]]
    """Each constant that moved, from and to."""
    before: dict[str, float]
    """Under the table that the fit started from."""
    after: dict[str, float]
    left_out: dict[str, float]
    """Under a table fitted without the measurement's group. This is the error to expect on a new kernel."""
    left_out_costs: dict[str, CostTable]
    """That table, by group."""


def fit(
    measurements: Iterable[Measurement],
    costs: Costs = None,
    constants: Mapping[str, float] = FITTED,
    max_folds: int = MAX_FOLDS,
) -> Fit:
    """Move `constants` away from their values in `costs` as far as the measurements, all of one chip, give cause.

    With more than `max_folds` groups, several are left out at a time. With 0, none is. The result is deterministic.
    """
    given = list(measurements)
    start = _starting_table(given, costs)
    problem = _Problem(given, start, constants)
    everything = np.ones(len(given), bool)
    table = problem.solve(everything)
    groups = sorted({each.group or each.name for each in given})
    left_out: dict[str, float] = {}
    left_out_costs: dict[str, CostTable] = {}
    for fold in range(min(max_folds, len(groups))):
        members = groups[fold::max_folds]
        held = np.array([(each.group or each.name) in members for each in given])
        other = problem.solve(~held)
        left_out |= problem.errors(other, held)
        left_out_costs |= dict.fromkeys(members, other)
    values = {name: (getattr(start.chip, name), getattr(table.chip, name)) for name in constants}
    changes = {name: (old, new) for name, (old, new) in values.items() if old != new}
    before, after = problem.errors(start, everything), problem.errors(table, everything)
    return Fit(table, changes, before, after, left_out, left_out_costs)


def _starting_table(given: list[Measurement], costs: Costs) -> CostTable:
    if not given:
        raise ValueError("there is no measurement to fit to")
    for each in given:
        if not 0 < each.measured_us < math.inf:
            raise ValueError(f"the time of {each.name} must be positive and finite, not {each.measured_us}")
        if not each.traces or not all(trace.finished for trace in each.traces):
            raise ValueError(f"{each.name} needs the trace of each of its launches, run to its end")
    if repeated := [name for name, count in Counter(each.name for each in given).items() if count > 1]:
        raise ValueError(f"two measurements are named {repeated[0]}")
    targets = dict.fromkeys(trace.target.name for each in given for trace in each.traces)
    tables = [cost_table(target, costs) for target in targets]
    if len(chips := sorted({table.target for table in tables})) > 1:
        raise ValueError(f"a cost table is for one chip, but the measurements are of {' and '.join(chips)}")
    return tables[0]


class _Problem:
    """Robust least squares on the logarithms of times and constants, by damped Gauss-Newton steps."""

    def __init__(self, given: list[Measurement], start: CostTable, constants: Mapping[str, float]) -> None:
        self._given, self._start = given, start
        for name in constants:
            if type(start.chip).__annotations__.get(name) != "float":
                raise ValueError(f"{name} is not a constant that can be fitted")
        self._names = [name for name in constants if getattr(start.chip, name) > 0]
        self._spreads = np.array([constants[name] for name in self._names])
        values = [getattr(start.chip, name) for name in self._names]
        pairs = zip(self._names, values, strict=True)
        self._ceilings = np.array([max(0, -math.log(v)) if n.endswith(_SHARES) else math.inf for n, v in pairs])
        traces = dict.fromkeys(trace for each in given for trace in each.traces)
        self._kinds = {trace: Kinds(build_graph(trace, start.chip), start) for trace in traces}
        self._ends: dict[object, float] = {}
        """Most constants leave most launches alone, and all folds start alike."""

    def errors(self, table: CostTable, chosen: np.ndarray) -> dict[str, float]:
        members = [each for each, is_chosen in zip(self._given, chosen, strict=True) if is_chosen]
        return {each.name: self._estimate(each, table) / each.measured_us - 1 for each in members}

    def solve(self, chosen: np.ndarray) -> CostTable:
        if not chosen.any() or not self._names:
            return self._start
        weights = self._weights(chosen)
        point = np.zeros(len(self._names))
        misses = self._misses(point, chosen)
        for _ in range(_ROUNDS):
            loss = self._loss(point, misses, weights)
            probes = point - _PROBE * np.eye(len(point))
            slopes = np.column_stack([(misses - self._misses(probe, chosen)) / _PROBE for probe in probes])
            point, misses = self._descend(point, misses, slopes, weights, chosen)
            if self._loss(point, misses, weights) >= (1 - _LEAST_GAIN) * loss:
                break
        return self._table(point)

    def _descend(
        self, point: np.ndarray, misses: np.ndarray, slopes: np.ndarray, weights: np.ndarray, chosen: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """A schedule is not smooth, so each step is tried, and corrects the slopes by what it found."""
        reach = _LONGEST_STEP
        for _ in range(_STEPS):
            step = self._best_step(point, misses, slopes, weights)
            if (length := np.abs(step).max()) < 1e-3:
                break
            step *= min(1, reach / length)
            found = self._misses(point + step, chosen)
            slopes = slopes + np.outer(found - misses - slopes @ step, step) / (step @ step)
            if self._loss(point + step, found, weights) < self._loss(point, misses, weights):
                point, misses = point + step, found
            else:
                reach = min(reach, length) / 2
        return point, misses

    def _best_step(self, point: np.ndarray, misses: np.ndarray, slopes: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The step that would be best if the slopes held, by reweighted least squares."""
        step, stiffness, rest = np.zeros_like(point), self._spreads**-2.0, np.zeros_like(point)
        for _ in range(20):
            weighted = slopes.T * (weights / NOISE / np.hypot(NOISE, misses + slopes @ step))
            pull = weighted @ misses + stiffness * (point - rest)
            step = -np.linalg.solve(weighted @ slopes + np.diag(stiffness), pull)
            over = point + step > self._ceilings  # from here on, these are held at their ceilings
            stiffness, rest = np.where(over, _RIGID, stiffness), np.where(over, self._ceilings, rest)
        return np.asarray(np.minimum(point + step, self._ceilings) - point)

    def _loss(self, point: np.ndarray, misses: np.ndarray, weights: np.ndarray) -> float:
        return float(weights @ (np.hypot(1, misses / NOISE) - 1) + np.sum((point / self._spreads) ** 2) / 2)

    def _weights(self, chosen: np.ndarray) -> np.ndarray:
        """A group weighs as the root of its size, so that many variants of one kernel do not rule."""
        groups = [each.group or each.name for each, is_chosen in zip(self._given, chosen, strict=True) if is_chosen]
        sizes = Counter(groups)
        return np.array([sizes[group] ** -0.5 for group in groups])

    def _table(self, point: np.ndarray) -> CostTable:
        chip = self._start.chip
        moves = zip(self._names, point, strict=True)
        values = {name: float(f"{getattr(chip, name) * math.exp(x):.3g}") for name, x in moves if abs(x) > 1e-3}
        return replace(self._start, chip=replace(chip, **values))  # type: ignore[arg-type]

    def _misses(self, point: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        return np.log1p(list(self.errors(self._table(point), chosen).values()))

    def _estimate(self, measurement: Measurement, table: CostTable) -> float:
        overhead = table.chip.launch_us + table.chip.profiler_us * measurement.profiled
        times = {trace: overhead + self._end_us(trace, table) for trace in dict.fromkeys(measurement.traces)}
        weights = measurement.weights or [1] * len(measurement.traces)
        return sum(weight * times[trace] for trace, weight in zip(measurement.traces, weights, strict=True))

    def _end_us(self, trace: Trace, table: CostTable) -> float:
        kinds = self._kinds[trace]
        prices = price_kinds(kinds, table)
        key = trace, constants_of_schedule(table.chip), *prices.works
        if key not in self._ends:
            self._ends[key] = run_schedule(kinds.graph, prices, table.chip).end_us
        return self._ends[key]
