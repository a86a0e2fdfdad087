"""The checks of arguments that the ops share."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch._subclasses import FakeTensor
from torch.autograd import forward_ad


def require_tensors(**arguments: Any) -> None:
    """They are tensors on one device, and carry no forward-mode gradient, which a custom op would drop."""
    for name, argument in arguments.items():
        if not isinstance(argument, Tensor):
            raise TypeError(f"{name} must be a torch tensor, not {type(argument).__name__}")
    require_no_tangent(**arguments)
    require_one_device(**arguments)


def require_no_tangent(**tensors: Tensor) -> None:
    for name, tensor in tensors.items():
        if forward_ad.unpack_dual(tensor).tangent is not None:
            raise RuntimeError(f"{name} has a forward-mode gradient, but the ops are for inference and have none")


def require_beside(owner: dict[str, Tensor], **arguments: Any) -> None:
    """Like `require_tensors`, for small arguments that may also be on the CPU."""
    for name, argument in arguments.items():
        is_on_host = isinstance(argument, Tensor) and argument.device.type == "cpu"
        require_tensors(**({} if is_on_host else owner), **{name: argument})


def require_one_device(**tensors: Tensor) -> None:
    first = next(iter(tensors))
    for name, tensor in tensors.items():
        if tensor.device != tensors[first].device:
            raise ValueError(f"{name} is on the device {tensor.device}, but {first} is on {tensors[first].device}")


def require_number(**arguments: Any) -> None:
    """A kernel is specialised on such a number, which would drop the gradient of a tensor that holds it."""
    for name, argument in arguments.items():
        if isinstance(argument, Tensor):
            require_tensors(**{name: argument})
            if argument.requires_grad and torch.is_grad_enabled():
                raise RuntimeError(f"{name} requires a gradient, but the ops are for inference and have none")


def has_values(tensor: Tensor) -> bool:
    """Whether a bad value can raise. If not, a graph is being traced, and it must make the affected output NaN."""
    is_traced = torch.compiler.is_compiling() or torch.jit.is_tracing()
    return not (is_traced or tensor.is_meta or isinstance(tensor, FakeTensor))
