"""From a torch op to its kernel."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

import torch


def require_tensors(**arguments: object) -> None:
    for name, argument in arguments.items():
        if not isinstance(argument, torch.Tensor):
            raise TypeError(f"{name} must be a torch tensor, not {type(argument).__name__}")


def load_kernel(module: str, name: str) -> Callable[..., Any]:
    """A kernel of this package, imported only now, so that the ops can be imported before the simulator is installed.

    Call it without brackets: it then takes its LNC from `NEURON_LOGICAL_NC_CONFIG`, as torch-neuronx requires.
    """
    try:
        importlib.import_module("nki")
    except ImportError as missing:
        raise RuntimeError(
            f"{name} needs NKI: install AWS's Neuron SDK, or call trnlab.sim.install() to run it on the CPU"
        ) from missing
    kernel: Callable[..., Any] = getattr(importlib.import_module(f"trnlab_kernels.{module}"), name)
    return kernel
