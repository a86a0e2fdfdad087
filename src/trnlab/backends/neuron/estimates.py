"""What the simulator says of a device result's launches, kept with it to explain a change and to calibrate by."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from trnlab import sim, trace
from trnlab.backends.launches import KeptTraces, estimate_version, price_traces
from trnlab.backends.neuron.workbench import Workbench
from trnlab.cases.result import ESTIMATED_LATENCY, MODEL_ESTIMATE, TIMING_MODEL, Result


def packed(launch: sim.Launch) -> bytes:
    """Its trace, which takes little room this way. Nothing if the kernel could not finish."""
    return launch.trace.to_bytes(Path.cwd()) if launch.exception is None else b""


def add_estimates(result: Result, bench: Workbench, traces: Sequence[bytes]) -> None:
    """The total is not named `estimated_latency_us`, since that clock has its own series."""
    if not traces or not all(traces):
        return
    kept, opened = KeptTraces(), {data: trace.from_bytes(data, Path.cwd()) for data in set(traces)}
    for data in traces:
        kept.add(data)
    kept.write(result, bench.workdir)
    pricing = price_traces((opened[data] for data in traces), bench.costs)
    result.metrics[MODEL_ESTIMATE], result.profile = pricing.metrics[ESTIMATED_LATENCY], pricing.profile
    result.details[TIMING_MODEL] = estimate_version(bench.target, bench.costs)
