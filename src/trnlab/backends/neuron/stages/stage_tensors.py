"""Moving torch tensors and timing torch calls; the lab's own process uses this too, for the CPU and CUDA."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

import ml_dtypes  # noqa: F401  (teaches NumPy the names of bfloat16 and the FP8 types)
import numpy as np
import torch


def to_torch(array: np.ndarray) -> torch.Tensor:
    """A copy. It goes through bytes because torch does not know NumPy's bfloat16."""
    dtype = getattr(torch, array.dtype.name)
    if not array.size:
        return torch.empty(array.shape, dtype=dtype)
    return torch.frombuffer(bytearray(array.tobytes()), dtype=dtype).reshape(array.shape)


def to_numpy(tensor: torch.Tensor) -> np.ndarray:
    # `contiguous` would leave a lone element with whatever stride it has.
    flat = tensor.detach().cpu().reshape(-1).clone(memory_format=torch.contiguous_format)
    return flat.view(torch.uint8).numpy().view(str(tensor.dtype).removeprefix("torch.")).reshape(tuple(tensor.shape))


def map_tensors(function: Callable[[torch.Tensor], Any], value: Any) -> Any:
    """`value` with `function` applied to each tensor in it. Arrays count as tensors."""
    if isinstance(value, np.ndarray):
        return function(to_torch(value))
    if isinstance(value, torch.Tensor):
        return function(value)
    if isinstance(value, dict):
        return {key: map_tensors(function, item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        items = [map_tensors(function, item) for item in value]
        return value._make(items) if hasattr(value, "_make") else type(value)(items)
    return value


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
