"""A kernel's call with torch tensors that are on a device, that have no values, or that a graph is traced with."""

from __future__ import annotations

import sys
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import is_fake
from torch.utils._python_dispatch import _detect_infra_mode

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
        return running.get() is None and any(is_on_device(leaf) or _is_traced(leaf) for leaf in leaves((args, kwargs)))

    def call(self, kernel: Kernel, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if torch.compiler.is_dynamo_compiling():
            return sys.modules["trnlab.standins.pytorch.compiling"].trace_call(kernel, args, kwargs)
        if torch.jit.is_tracing():
            raise NotImplementedError(
                f"trnlab does not offer torch.jit.trace of the kernel {kernel.name}: use torch.compile"
            )
        tensors = chosen((args, kwargs), is_torch)
        if any(map(_is_traced, tensors)):
            return graphs.trace_call(kernel, args, kwargs)
        hosts = [on_host(tensor) if is_on_device(tensor) else tensor for tensor in tensors]
        args, kwargs = replaced((args, kwargs), is_torch, hosts)
        outputs = kernel(*args, **kwargs)
        device = next(filter(is_on_device, tensors)).device
        return replaced(outputs, is_torch, [on_device(result, device) for result in chosen(outputs, is_torch)])


def _is_traced(value: object) -> bool:
    """Tracing with real values, as `make_fx` does, would keep a plain launch's results as constants."""
    if not isinstance(value, Tensor):
        return False
    is_recorded = torch.jit.is_tracing() or _detect_infra_mode(torch._C._TorchDispatchModeKey.PROXY) is not None
    return is_recorded or value.is_meta or is_fake(value)
