"""Moving torch tensors and timing torch calls; the lab's own process uses this too, for the CPU and CUDA."""

from __future__ import annotations

import importlib.util
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch


def _shared(name: str) -> Any:
    """A file of the simulator's that stands alone. The lab is not installed where a stage runs, so it goes by path."""
    spec = importlib.util.spec_from_file_location(f"stage_{name}", Path(__file__).parents[3] / f"sim/launch/{name}.py")
    assert spec is not None
    assert spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


_host, _nested = _shared("host"), _shared("nested")
to_torch = _host.to_torch


def to_numpy(tensor: torch.Tensor) -> np.ndarray:
    """From any device."""
    return _host.to_numpy(tensor.cpu())


def map_tensors(function: Callable[[torch.Tensor], Any], value: Any) -> Any:
    """`value` with `function` applied to each tensor in it. Arrays count as tensors."""

    def apply(leaf: Any) -> Any:
        leaf = to_torch(leaf) if isinstance(leaf, np.ndarray) else leaf
        return function(leaf) if isinstance(leaf, torch.Tensor) else leaf

    return _nested.map_leaves(apply, value)


def time_by_wall_clock(call: Callable[[], Any], synchronize: Callable[[], Any], warmup: int, runs: int) -> list[float]:
    """Microseconds per call. Without `synchronize`, an asynchronous device would show only the time to queue."""
    for _ in range(warmup):
        call()
    synchronize()
    samples = []
    for _ in range(runs):
        started = time.perf_counter_ns()
        call()
        synchronize()
        samples.append((time.perf_counter_ns() - started) / 1000)
    return samples


def time_by_cuda_events(call: Callable[[], Any], warmup: int, runs: int) -> list[float]:
    """Microseconds per call, on the GPU's own clock."""
    for _ in range(warmup):
        call()
    torch.cuda.synchronize()
    events = [(torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)) for _ in range(runs)]
    for start, end in events:
        start.record()
        call()
        end.record()
    torch.cuda.synchronize()
    return [1000 * start.elapsed_time(end) for start, end in events]
