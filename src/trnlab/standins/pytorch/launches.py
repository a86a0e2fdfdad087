"""A kernel's call with torch tensors that are on a device, or that have no values because a graph is being traced."""

from __future__ import annotations

import sys
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import is_fake

from trnlab.sim import Kernel
from trnlab.sim.launch.frameworks import chosen, replaced
from trnlab.sim.launch.host import is_torch
from trnlab.sim.launch.nested import leaves
from trnlab.sim.state.context import running
from trnlab.standins.pytorch import graphs
from trnlab.standins.pytorch.memory import is_on_device, on_device, on_host


class TorchAdapter:
    def takes(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        if torch.compiler.is_dynamo_compiling():
            return True
        return running.get() is None and any(is_on_device(leaf) or _is_blank(leaf) for leaf in leaves((args, kwargs)))

    def call(self, kernel: Kernel, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if torch.compiler.is_dynamo_compiling():
            return sys.modules["trnlab.standins.pytorch.compiling"].trace_call(kernel, args, kwargs)
        tensors = chosen((args, kwargs), is_torch)
        if any(map(_is_blank, tensors)):
            return graphs.trace_call(kernel, args, kwargs)
        hosts = [on_host(tensor) if is_on_device(tensor) else tensor for tensor in tensors]
        args, kwargs = replaced((args, kwargs), is_torch, hosts)
        outputs = kernel(*args, **kwargs)
        device = next(filter(is_on_device, tensors)).device
        return replaced(outputs, is_torch, [on_device(result, device) for result in chosen(outputs, is_torch)])


def _is_blank(value: object) -> bool:
    return isinstance(value, Tensor) and (value.is_meta or is_fake(value))
