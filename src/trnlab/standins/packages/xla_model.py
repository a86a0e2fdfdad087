"""`torch_xla.core.xla_model`, for one process with one device."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TextIO

import torch
from torch.utils._pytree import tree_map_only

from trnlab.standins.packages import xla
from trnlab.standins.packages.xla import sync as mark_step

__all__ = [
    "add_step_closure",
    "get_xla_supported_devices",
    "is_master_ordinal",
    "mark_step",
    "master_print",
    "optimizer_step",
    "save",
    "set_rng_state",
    "wait_device_ops",
    "xla_device",
    "xla_device_hw",
]


def master_print(*args: Any, fd: TextIO | None = None, local: bool = False, flush: bool = False) -> None:
    print(*args, file=fd, flush=flush)


def xla_device(n: int | None = None, devkind: str | None = None) -> torch.device:
    return xla.device(n)


def get_xla_supported_devices(devkind: str | None = None, max_devices: int | None = None) -> list[str]:
    return [str(device) for device in xla.devices() if devkind in (None, "NEURON")]


def xla_device_hw(device: torch.device | str) -> str:
    return "NEURON" if torch.device(device).type == "xla" else torch.device(device).type.upper()


def wait_device_ops(devices: Sequence[str] = ()) -> None:
    """Each operator has finished by the time that it returns."""


def add_step_closure(closure: Callable[..., Any], args: Sequence[Any] = (), run_async: bool = False) -> None:
    xla.step_closures.append(functools.partial(closure, *args))


def optimizer_step(
    optimizer: torch.optim.Optimizer,
    barrier: bool = False,
    optimizer_args: Mapping[str, Any] | None = None,
    groups: Sequence[Sequence[int]] | None = None,
    pin_layout: bool = True,
) -> Any:
    loss = optimizer.step(**(optimizer_args or {}))
    if barrier:
        mark_step()
    return loss


def is_master_ordinal(local: bool = True) -> bool:
    return True


def set_rng_state(seed: int, device: str | None = None) -> None:
    xla.manual_seed(seed, device)


def save(data: Any, file_or_path: Any, master_only: bool = True, global_master: bool = False) -> None:
    torch.save(tree_map_only(torch.Tensor, torch.Tensor.cpu, data), file_or_path)
