"""A case's torch formula in this process, on the CPU or a GPU."""

from __future__ import annotations

import ctypes
import math
import os
import random
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch

from trnlab.backends.neuron.stages import stage_tensors as tensors
from trnlab.backends.sampling import Sampling
from trnlab.cases.result import DEVICE_LATENCY, HOST_LATENCY

_TURN_US = 1000
"""A turn is shorter than the scheduler's time slice, so that both sides of a pair meet the same load."""
_SHORT_CALLS = 5
"""Where a turn holds this many calls, most of them run undisturbed."""
_WARM_UP_S = 0.003
_PADDING_BYTES = 1 << 16
_malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)


class Formula:
    """`program` with its arguments on `device`."""

    def __init__(self, program: Callable[..., Any], inputs: tuple[Any, Any], device: str, code_hash: str) -> None:
        self.code_hash = code_hash
        self._program, self._on_gpu = program, device == "cuda"
        self._synchronize = torch.cuda.synchronize if self._on_gpu else torch.cpu.synchronize
        self._inputs = self._given = tensors.map_tensors(lambda tensor: tensor.to(device), inputs)
        self._padding: list[torch.Tensor] = []
        self._calls = 0

    def __call__(self) -> Any:
        args, kwargs = self._inputs
        return self._program(*args, **kwargs)

    @torch.no_grad()
    def output(self) -> Any:
        return tensors.map_tensors(tensors.to_numpy, self())

    @torch.no_grad()
    def samples(self, sampling: Sampling) -> dict[str, list[float]]:
        on_device = {DEVICE_LATENCY: tensors.time_by_cuda_events(self, *sampling)} if self._on_gpu else {}
        return on_device | {HOST_LATENCY: tensors.time_by_wall_clock(self, self._synchronize, *sampling)}

    def move(self, cpu: int | None) -> None:
        """Which pages its arrays get can change a formula's time by a fifth, so it gives them back for each pair."""
        if cpu is not None and torch.get_num_threads() == 1:
            os.sched_setaffinity(0, {cpu})
        self._inputs, self._padding = self._given, []
        if _malloc_trim:
            _malloc_trim(0)

    @torch.no_grad()
    def time(self) -> dict[str, list[float]]:
        self._calls = self._calls or self._warm_up()
        if self._inputs is self._given:
            self._inputs = tensors.map_tensors(self._elsewhere, self._given)
            self()
        on_device = {DEVICE_LATENCY: tensors.time_by_cuda_events(self, 1, self._calls)} if self._on_gpu else {}
        if self._calls < _SHORT_CALLS:
            return on_device | {HOST_LATENCY: [self._own_time_us() for _ in range(self._calls)]}
        return on_device | {HOST_LATENCY: tensors.time_by_wall_clock(self, self._synchronize, 1, self._calls)}

    def _elsewhere(self, tensor: torch.Tensor) -> torch.Tensor:
        """A copy, unless that would have other strides."""
        self._padding.append(torch.empty(random.randrange(_PADDING_BYTES), dtype=torch.uint8))
        return tensor.clone() if tensor.layout == torch.strided and tensor.is_contiguous() else tensor

    def _warm_up(self) -> int:
        """Returns the number of calls that fill a turn."""
        times, end = [self._own_time_us(), self._own_time_us()], time.monotonic() + _WARM_UP_S
        while time.monotonic() < end:
            times.append(self._own_time_us())
        return math.ceil(_TURN_US / min(times))

    def _own_time_us(self) -> float:
        """One call by the wall clock, less the time for which other processes had its CPU."""
        waited = _waited_us()
        (wall,) = tensors.time_by_wall_clock(self, self._synchronize, 0, 1)
        waited = _waited_us() - waited
        return wall - waited if waited < wall else wall


def _waited_us() -> float:
    """How long this thread has been ready to run without a CPU, where the system tells."""
    with suppress(OSError, IndexError):
        file = os.open("/proc/thread-self/schedstat", os.O_RDONLY)
        try:
            return int(os.read(file, 256).split()[1]) / 1000
        finally:
            os.close(file)
    return 0.0
