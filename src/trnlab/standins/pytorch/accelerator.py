"""Torch counts an added device as its accelerator, and then asks it for things that Python has no hooks to give."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any, NoReturn

import torch

from trnlab.standins.pytorch.operators import untraced

_MEMORY_COUNTERS = (
    *("memory_stats", "memory_allocated", "max_memory_allocated", "memory_reserved", "max_memory_reserved"),
    *("reset_accumulated_memory_stats", "reset_peak_memory_stats", "get_memory_info"),
)


def register() -> list[torch.library.Library]:
    aten = torch.library.Library("aten", "IMPL")
    aten.impl("_pin_memory", untraced(lambda tensor, device=None: tensor.clone()), "CPU")
    torch.accelerator.synchronize = torch.neuron.synchronize  # type: ignore[attr-defined]
    for module in torch.accelerator, torch.accelerator.memory:
        vars(module).update({name: _not_offered(f"torch.accelerator.{name}") for name in _MEMORY_COUNTERS})
        vars(module).update(empty_cache=torch.neuron.empty_cache)  # type: ignore[attr-defined]
    _keep_data_parallel_in_place()
    if torch.distributed.is_available():
        _default_to_gloo()
    return [aten]


def _not_offered(name: str) -> Callable[..., NoReturn]:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(f"trnlab's stand-in for the device neuron does not offer {name}; it uses host memory")

    return refuse


def _keep_data_parallel_in_place() -> None:
    """`nn.DataParallel` would move a model from the CPU to the device, and then ask for CUDA's scatter."""
    names = vars(importlib.import_module("torch.nn.parallel.data_parallel"))
    available = names["_get_available_device_type"]
    names["_get_available_device_type"] = lambda: None if available() == "neuron" else available()


def _default_to_gloo() -> None:
    """A process group with no backend named gets the accelerator's. This one has none, so it gets the CPU's."""
    config: Any = torch.distributed.BackendConfig
    torchs_init = config.__init__

    def init(self: Any, backend: str) -> None:
        torchs_init(self, "cpu:gloo" if backend == torch.distributed.Backend.UNDEFINED else backend)

    config.__init__ = init
