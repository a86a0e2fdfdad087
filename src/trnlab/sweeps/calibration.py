"""Fitting a cost table to the store's device results and their traces."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median

from trnlab import timing
from trnlab.backends.launches import stored_traces
from trnlab.cases.errors import UsageError
from trnlab.cases.result import DEVICE_LATENCY, Series, Status
from trnlab.gate import Reading, Sweep
from trnlab.gate.latency import RECENT
from trnlab.timing import CostTable
from trnlab.timing.fitting import Fit, Measurement, fit
from trnlab.trace.targets import find_target

LEAST_CASES = 10
LEAST_SPREAD = 2.0
"""The longest case must have this many times the shortest one's estimate, or a fixed cost looks like a rate."""
LEAST_KERNELS = 3
"""With fewer, too little would remain if a whole kernel were left out, so cases are left out in its place."""
MOST_INSTRUCTIONS = 200_000
"""Of all cases together: a fit prices each of them hundreds of times."""


@dataclass(frozen=True)
class Calibration:
    fit: Fit
    measurements: list[Measurement]
    machines: list[str]
    by_kernel: bool
    """Whether whole kernels were left out of the fit in turn, and not single cases."""
    too_large: int
    """How many cases were passed over for their size."""


def calibrate(sweeps: Sequence[Sweep], target: str, costs: CostTable | None = None) -> Calibration:
    """`sweeps` are the device's, oldest first. `costs` is the table to start from."""
    chip, newest = find_target(target).name, _newest(sweeps)
    found = {
        measurement.name: (reading, measurement)
        for reading in newest
        if (measurement := _measurement(reading, sweeps)) and measurement.traces[0].target.name == chip
    }
    kept = list(_small_enough([measurement for _, measurement in found.values()]))
    if len(kept) < LEAST_CASES:
        others = len(newest) - len(kept)
        raise UsageError(
            f"too few cases: a fit takes {LEAST_CASES} that do different work, and the store has device times and "
            f"traces of {len(kept)} on {chip}"
            + f" ({others} more lack a usable trace, are of another chip or are too large)" * bool(others)
            + ". Run `trnlab device` on more kernels and shapes."
        )
    _require_variety(kept, costs)
    by_kernel = len({each.group for each in kept}) >= LEAST_KERNELS
    if not by_kernel:
        kept = [each._replace(group=found[each.name][0].series.case) for each in kept]
    machines = sorted({found[each.name][0].series.machine for each in kept})
    return Calibration(fit(kept, costs), kept, machines, by_kernel, len(found) - len(kept))


def _newest(sweeps: Sequence[Sweep]) -> list[Reading]:
    """The last right result of each case, and of cases with the same traces only one."""
    by_series: dict[Series, Reading] = {}
    for sweep in sweeps:
        for series, point in sweep.points.items():
            if point.status in (Status.PASSED, Status.REGRESSED) and DEVICE_LATENCY in point.values:
                by_series.pop(series, None)
                by_series[series] = Reading(sweep, series, DEVICE_LATENCY, point, point.values[DEVICE_LATENCY])
    return list({reading.point.trace_digest or series: reading for series, reading in by_series.items()}.values())


def _measurement(reading: Reading, sweeps: Sequence[Sweep]) -> Measurement | None:
    """Its time is the median of the last runs of the same work by the same compiler. A weighted total has none."""
    result = reading.load() if reading.point.trace_digest else None
    if result is None or result.trace_weights or not (traces := stored_traces(result, reading.file)):
        return None
    earlier = filter(None, (sweep.reading([reading.series], DEVICE_LATENCY) for sweep in sweeps))
    same = [each.value for each in earlier if _program(each) == _program(reading)]
    name = f"{result.case} at LNC {result.lnc} on {result.machine}"
    return Measurement(name, traces, median(same[-RECENT:]), group=" ".join(result.kernels))


def _program(reading: Reading) -> tuple[object, ...]:
    return reading.point.trace_digest, reading.point.toolchain, reading.sweep.versions


def _small_enough(measurements: Sequence[Measurement]) -> Iterator[Measurement]:
    room = MOST_INSTRUCTIONS
    for each in sorted(measurements, key=_instructions):
        if (room := room - _instructions(each)) >= 0:
            yield each


def _instructions(measurement: Measurement) -> int:
    return sum(len(trace.instructions) for trace in set(measurement.traces))


def _require_variety(measurements: Sequence[Measurement], costs: CostTable | None) -> None:
    times = [
        sum(timing.estimate(trace, costs).latency_us for trace in each.traces) / len(each.traces)
        for each in measurements
    ]
    if max(times) < LEAST_SPREAD * min(times):
        raise UsageError(
            f"the cases are too uniform: their launches are estimated at {min(times):,.1f} to {max(times):,.1f} µs, "
            f"so a launch's fixed cost cannot be told from the cost of its work. Add shapes that take at least "
            f"{LEAST_SPREAD:g} times as long as the shortest."
        )
