"""`torch_xla`. Operators run at once, so the end of a step has no graph to run, only the closures that wait for it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch

from trnlab.standins.distributions import VERSIONS
from trnlab.standins.packages import neuron_device
from trnlab.standins.packages.neuron_device import device_count, is_available, set_device

__all__ = ["__version__", "compile", "device", "device_count", "devices", "is_available", "manual_seed", "step", "sync"]
__version__ = VERSIONS["torch_xla"]

step_closures: list[Callable[[], Any]] = []


def device(index: int | None = None) -> torch.device:
    set_device(index)
    return torch.device("xla", 0)


def devices() -> list[torch.device]:
    return [device()]


def manual_seed(seed: int, device: torch.device | str | None = None) -> None:
    set_device(device)
    neuron_device.manual_seed(seed)


def sync(wait: bool = False, reset_scope: bool = True) -> None:
    while step_closures:
        step_closures.pop(0)()


@contextlib.contextmanager
def step() -> Iterator[None]:
    sync()
    try:
        yield
    finally:
        sync()


def compile(
    f: Callable[..., Any] | None = None,
    full_graph: bool = False,
    name: str | None = None,
    max_different_graphs: int | None = None,
    custom_compile_options: dict[str, Any] | None = None,
) -> Any:
    """Each call of the function, or the block, is a step."""
    return step() if f is None else step()(f)
