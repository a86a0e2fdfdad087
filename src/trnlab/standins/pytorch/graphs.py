"""A launch as one operator of a traced graph, with the shapes that the kernel gives when it is run without values."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from trnlab.sim import Kernel
from trnlab.sim.launch.frameworks import chosen, is_numpy, replaced
from trnlab.sim.launch.host import is_torch, to_numpy, to_torch
from trnlab.sim.launch.nested import map_leaves

_PLACE = object()
_SYMBOLS: dict[type, Callable[[Any], Any]] = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}


@dataclass(frozen=True)
class _Plan:
    kernel: Kernel
    arguments: tuple[Any, Any]
    """With `_PLACE` for each tensor."""
    fresh: list[int]
    """The results that are not arguments."""
    written: list[int]
    forms: list[tuple[torch.Size, torch.dtype]]
    """Of what the operator returns: the fresh results, then the new values of the written arguments."""


_plans: dict[str, _Plan] = {}


def trace_call(kernel: Kernel, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """As on a device, the kernel is specialised to its shapes and numbers, and autograd does not see it."""
    arguments = map_leaves(lambda leaf: _SYMBOLS[type(leaf)](leaf) if type(leaf) in _SYMBOLS else leaf, (args, kwargs))
    tensors = chosen(arguments, is_torch)
    sizes = [tuple(map(int, tensor.shape)) for tensor in tensors]
    with _disable_current_modes():
        blanks = [
            np.zeros(size, to_numpy(torch.empty(0, dtype=tensor.dtype, device="cpu")).dtype)
            for size, tensor in zip(sizes, tensors, strict=True)
        ]
        launch = kernel.outline(*replaced(arguments, is_torch, blanks))
        positions = {id(blank): position for position, blank in enumerate(blanks)}
        results = chosen(launch.outputs, is_numpy)
        fresh = [index for index, result in enumerate(results) if id(result) not in positions]
        written = [positions[id(update.array)] for update in launch.updates if id(update.array) in positions]
        returned = map(to_torch, [*(results[index] for index in fresh), *(blanks[index] for index in written)])
        forms = [(each.shape, each.dtype) for each in returned]
    key = f"{kernel.name} {len(_plans)} {forms}"  # compilers' caches outlive the process, and go by this text
    _plans[key] = _Plan(kernel, replaced(arguments, is_torch, [_PLACE] * len(tensors)), fresh, written, forms)
    values = _operator()(key, [tensor.detach() for tensor in tensors])
    for position, value in zip(written, values[len(fresh) :], strict=True):
        tensors[position].detach().copy_(value)
    new = iter(values)
    outputs = [tensors[positions[id(result)]] if id(result) in positions else next(new) for result in results]
    return replaced(launch.outputs, is_numpy, outputs)


@functools.cache
def _operator() -> Callable[..., Any]:
    op = torch.library.custom_op("trnlab::launch", _launch, mutates_args=())
    op.register_fake(_shapes)
    return op


def _launch(key: str, tensors: list[Tensor]) -> list[Tensor]:
    plan = _plans[key]
    given = [tensor.clone() if position in plan.written else tensor for position, tensor in enumerate(tensors)]
    args, kwargs = replaced(plan.arguments, lambda leaf: leaf is _PLACE, given)
    results = chosen(plan.kernel(*args, **kwargs), is_torch)
    return [*(results[index] for index in plan.fresh), *(given[position].contiguous() for position in plan.written)]


def _shapes(key: str, tensors: list[Tensor]) -> list[Tensor]:
    placed = next((tensor for tensor in tensors if tensor.device.type != "cpu"), tensors[0])
    return [placed.new_empty(shape, dtype=dtype) for shape, dtype in _plans[key].forms]
