"""`torch_neuronx.nki_hop`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from typing import Any

import torch

from trnlab.sim.launch.kernel import Kernel, as_kernel

__all__ = ["nki_op", "wrap_nki"]

Function = Callable[..., Any]


def nki_op(
    name: str, fn: Function | None = None, mutates_args: str | Iterable[str] = (), fake_fn: Function | None = None
) -> Any:
    """Register a function that launches kernels as a custom operator. Without `fake_fn` it gives its own shapes."""

    def register(function: Function) -> Any:
        schema = torch.library.infer_schema(
            inspect.unwrap(function) if isinstance(function, Kernel) else function, mutates_args=mutates_args
        )
        op = torch.library.custom_op(name, function, mutates_args=mutates_args, schema=schema)
        op.register_fake(fake_fn or function)
        return op

    return register if fn is None else register(fn)


def wrap_nki(nki_kernel: Function) -> Kernel:
    """Here every kernel can be traced, and called with meta tensors."""
    return as_kernel(nki_kernel)
