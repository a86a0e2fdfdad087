"""`torch.neuron`. There is one device, and it finishes each operator before it returns."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from typing import Any

import torch

__all__ = [
    "Event",
    "Stream",
    "_is_in_bad_fork",
    "current_device",
    "current_stream",
    "default_stream",
    "device",
    "device_count",
    "empty_cache",
    "get_amp_supported_dtype",
    "get_rng_state",
    "is_available",
    "is_initialized",
    "manual_seed",
    "manual_seed_all",
    "set_device",
    "set_rng_state",
    "stream",
    "synchronize",
]

Device = torch.device | str | int | None


def is_available() -> bool:
    return True


def is_initialized() -> bool:
    return True


def _is_in_bad_fork() -> bool:
    return False


def device_count() -> int:
    return 1


def current_device() -> int:
    return 0


def set_device(device: Device) -> None:
    index = device if device is None or isinstance(device, int) else torch.device(device).index
    if index:
        raise ValueError(f"there is no device {index}: the simulator has one, whose index is 0")


@contextlib.contextmanager
def device(device: Device) -> Iterator[None]:
    set_device(device)
    yield


def synchronize(device: Device = None) -> None:
    set_device(device)


def empty_cache() -> None:
    """Memory is given back at once, so nothing is cached."""


def get_amp_supported_dtype() -> list[torch.dtype]:
    return [torch.bfloat16, torch.float16]


def manual_seed(seed: int) -> None:
    """The device draws from the CPU's generator."""
    torch.default_generator.manual_seed(seed)


manual_seed_all = manual_seed


def get_rng_state(device: Device = None) -> torch.Tensor:
    return torch.get_rng_state()


def set_rng_state(new_state: torch.Tensor, device: Device = None) -> None:
    torch.set_rng_state(new_state)


class Event:
    """A moment on the CPU's clock."""

    def __init__(self, enable_timing: bool = False, blocking: bool = False) -> None:
        self._seconds: float | None = None

    def record(self, stream: Stream | None = None) -> None:
        self._seconds = time.perf_counter()

    def elapsed_time(self, end_event: Event) -> float:
        """In milliseconds."""
        if self._seconds is None or end_event._seconds is None:
            raise RuntimeError("both events must be recorded before elapsed_time")
        return 1000 * (end_event._seconds - self._seconds)

    def query(self) -> bool:
        return True

    def synchronize(self) -> None:
        """What came before it has finished."""

    def wait(self, stream: Stream | None = None) -> None:
        """What came before it has finished."""


class Stream:
    """All streams run in the order of the program, which satisfies every wait."""

    def __init__(self, device: Device = None, priority: int = 0) -> None:
        set_device(device)

    @property
    def device(self) -> torch.device:
        return torch.device("neuron", 0)

    def __enter__(self) -> Stream:
        _streams.append(self)
        return self

    def __exit__(self, *error: Any) -> None:
        _streams.pop()

    def record_event(self, event: Event | None = None) -> Event:
        (event := event or Event()).record(self)
        return event

    def query(self) -> bool:
        return True

    def synchronize(self) -> None:
        """Its work has finished."""

    def wait_event(self, event: Event) -> None:
        """What came before the event has finished."""

    def wait_stream(self, stream: Stream) -> None:
        """The other's work has finished."""


_streams = [Stream()]


def current_stream(device: Device = None) -> Stream:
    return _streams[-1]


def default_stream(device: Device = None) -> Stream:
    return _streams[0]


def stream(stream: Stream | None) -> Stream:
    return stream or current_stream()
