"""From a torch op to its kernel: how an op is registered, and how its kernel is found."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from trnlab_kernels.ops.checks import require_no_tangent, require_one_device

Function = Callable[..., Any]

_LIBRARY = torch.library.Library("trnlab_kernels", "FRAGMENT")
_AUTOGRAD_KEYS = ("AutogradCPU", "AutogradMeta", "AutogradPrivateUse1")  # the last is a Neuron device's


def kernel_op(forms: Function, outputs: Function) -> Callable[[Function], Function]:
    """Register a function that launches one kernel, and reads no value, as `torch.ops.trnlab_kernels.<its name>`.

    `forms` checks its arguments and lays them out, and `outputs` is its shape function. Only torch-neuronx's own
    registration lowers to a Neuron device.
    """

    def register(function: Function) -> Function:
        name = f"trnlab_kernels::{function.__name__}"
        names = list(inspect.signature(function).parameters)

        def laid_out(args: tuple[Any, ...]) -> Any:
            tensors = _tensors(names, args)
            require_one_device(**tensors)
            for key, tensor in tensors.items():
                if tensor.numel() == 0:
                    raise ValueError(f"a kernel cannot take an empty tensor, but {key} is {tuple(tensor.shape)}")
            return forms(*args)

        @functools.wraps(function)
        def launch(*args: Any) -> Any:
            return function(*laid_out(args))

        def shapes(*args: Any) -> Any:
            """One meta tensor among the arguments is enough for torch to call this in place of the kernel."""
            return outputs(*laid_out(args))

        if importlib.util.find_spec("torch_neuronx"):
            from torch_neuronx import nki_op

            op = nki_op(name, mutates_args={}, fake_fn=shapes)(launch)
        else:
            op = torch.library.custom_op(name, launch, mutates_args=())
            op.register_fake(shapes)
        return _without_gradient(op, function.__name__)

    return register


def host_op(name: str, outputs: Function) -> Callable[[Function], Function]:
    """Register a function that reads its tensors on the host. A Neuron graph cannot hold that, so there it breaks."""

    def register(function: Function) -> Function:
        op = torch.library.custom_op(f"trnlab_kernels::{name}", function, mutates_args=())
        op.register_fake(outputs)
        _without_gradient(op, name)
        return torch.compiler.disable(op) if importlib.util.find_spec("torch_neuronx") else op

    return register


def load_kernel(module: str, name: str) -> Function:
    """A kernel of this package, imported only now, so that the ops can be imported before the simulator is installed.

    Call it with no launch grid: it then takes its LNC from `NEURON_LOGICAL_NC_CONFIG`, as torch-neuronx requires.
    """
    try:
        importlib.import_module("nki")
    except ImportError as missing:
        raise RuntimeError(
            f"{name} needs NKI: install AWS's Neuron SDK, or call trnlab.sim.install() to run it on the CPU"
        ) from missing
    kernel: Function = getattr(importlib.import_module(f"trnlab_kernels.{module}"), name)
    return kernel


def _without_gradient(op: Any, name: str) -> Function:
    """Make `backward` raise when it runs. torch's own refusal comes when it is traced, which fails the forward pass."""

    def keep_forms(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.forms = [(arg.shape, arg.dtype, arg.device) if isinstance(arg, Tensor) else None for arg in inputs]

    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        wanted = zip(ctx.forms, ctx.needs_input_grad, strict=False)  # it lacks those left at their defaults
        return tuple(_no_gradient(list(gradients), name, *form) if needed else None for form, needed in wanted)

    op.register_autograd(backward, setup_context=keep_forms)
    overload = getattr(torch.ops.trnlab_kernels, name).default
    for key in _AUTOGRAD_KEYS:
        _LIBRARY.impl(name, _refusing_tangents(overload, key), key, with_keyset=True)
    return op


def _refusing_tangents(overload: Any, key: str) -> Function:
    """A custom op's own autograd kernel drops a forward-mode gradient, and the op's function never sees one."""
    kernel: Any = torch.library.get_kernel(overload, key)
    names = [argument.name for argument in overload._schema.arguments]

    @torch._disable_dynamo
    def refuse(keyset: Any, *args: Any) -> Any:
        require_no_tangent(**_tensors(names, args))
        return kernel.call_boxed(keyset, *args)

    return refuse


def _tensors(names: list[str], args: tuple[Any, ...]) -> dict[str, Tensor]:
    """torch leaves out the last arguments if they have their defaults."""
    return {name: arg for name, arg in zip(names, args, strict=False) if isinstance(arg, Tensor)}


@torch.library.custom_op("trnlab_kernels::no_gradient", mutates_args=())
def _no_gradient(
    gradients: list[Tensor], name: str, shape: list[int], dtype: torch.dtype, device: torch.device
) -> Tensor:
    raise RuntimeError(f"{name} is for inference and has no gradient: detach its inputs, or use torch.no_grad()")


@_no_gradient.register_fake
def _(gradients: list[Tensor], name: str, shape: list[int], dtype: torch.dtype, device: torch.device) -> Tensor:
    return torch.empty(shape, dtype=dtype, device=device)
