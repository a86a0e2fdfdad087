"""`torch.compile`: the backend "neuron", and a kernel's call as one node of Dynamo's graph.

Dynamo traces `trace_call` and `_describe` themselves, so they keep to the Python that it follows.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch._dynamo
from torch.utils._pytree import tree_leaves

from trnlab.sim import Kernel
from trnlab.sim.launch.configs import Configs
from trnlab.sim.state.objects import NKIObject
from trnlab.standins.pytorch.memory import is_on_device

_constants: dict[int, Any] = {}


def add_backend() -> None:
    torch._dynamo.register_backend(_neuron, name="neuron")
    if hasattr(torch.compiler, "set_default_backend") and torch.compiler.get_default_backend() == "inductor":
        torch.compiler.set_default_backend(_by_device)


def _by_device(
    graph: torch.fx.GraphModule,
    example_inputs: list[Any],
    mode: str | None = None,
    options: dict[str, Any] | None = None,
) -> Callable[..., Any]:
    """Inductor knows neither device. A graph that has nothing to do with them is compiled as it is anywhere else."""
    nodes = [node for part in graph.modules() if isinstance(part, torch.fx.GraphModule) for node in part.graph.nodes]
    values = tree_leaves([example_inputs, [node.meta.get("example_value") for node in nodes]])
    if any(map(is_on_device, values)) or any(node.target is _call for node in nodes):
        return _neuron(graph, example_inputs)
    return torch._TorchCompileInductorWrapper(mode, options, None)(graph, example_inputs)


def _neuron(graph: torch.fx.GraphModule, example_inputs: list[Any], **options: Any) -> Callable[..., Any]:
    """The graph runs as it was captured, so graph breaks show and nothing is compiled."""
    on_neuron = any(isinstance(each, torch.Tensor) and each.device.type == "neuron" for each in example_inputs)
    if on_neuron and not torch._dynamo.config.assume_static_by_default:
        raise ValueError("AWS's backend refuses torch.compile(dynamic=True): pass dynamic=False")
    return graph.forward


def trace_call(kernel: Kernel, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    inputs: list[Any] = []
    parts = kernel.func, kernel.lnc, kernel.schedule, kernel.platform_target, tuple(kernel.configs)
    description = _describe((parts, args, kwargs), inputs)
    if any(isinstance(each, np.ndarray) for each in inputs):
        return _call_outside_graph(kernel, args, kwargs)
    return _call(description, *inputs)


@torch.compiler.disable
def _call_outside_graph(kernel: Kernel, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """In a graph, NumPy arrays would become tensors."""
    return kernel(*args, **kwargs)


def _describe(value: Any, inputs: list[Any]) -> tuple[Any, ...]:
    """A value as nested tuples, which a graph can hold. Its tensors and plain values are added to `inputs`."""
    if (
        value is None
        or isinstance(value, torch.Tensor | torch.dtype | np.ndarray)
        or type(value) in (bool, int, float, str)
    ):
        inputs.append(value)
        return "input", len(inputs) - 1
    if isinstance(value, tuple | list):
        return "sequence", _constant(type(value)), tuple(_describe(item, inputs) for item in value)
    if isinstance(value, dict):
        return "dict", tuple((_describe(key, inputs), _describe(item, inputs)) for key, item in value.items())
    if isinstance(value, NKIObject):
        names = list(value.__dict__)
    elif hasattr(type(value), "__dataclass_fields__"):
        names = [field.name for field in dataclasses.fields(value)]
    else:
        id(value)  # makes Dynamo compile again for another object
        return "constant", _constant(value)
    return "object", _constant(type(value)), tuple((name, _describe(getattr(value, name), inputs)) for name in names)


@torch.compiler.assume_constant_result
def _constant(value: Any) -> int:
    _constants[id(value)] = value
    return id(value)


@torch.compiler.allow_in_graph
def _call(description: tuple[Any, ...], *inputs: Any) -> Any:
    (function, lnc, schedule, target, configs), args, kwargs = _rebuild(description, inputs)
    return Kernel(function, lnc and int(lnc), schedule, target, Configs(*configs))(*args, **kwargs)


def _rebuild(description: tuple[Any, ...], inputs: tuple[Any, ...]) -> Any:
    match description:
        case "input", position:
            return inputs[position]
        case "sequence", kind, items:
            return getattr(_constants[kind], "_make", _constants[kind])([_rebuild(item, inputs) for item in items])
        case "dict", items:
            return {_rebuild(key, inputs): _rebuild(item, inputs) for key, item in items}
        case "object", kind, fields:
            instance = object.__new__(_constants[kind])
            for name, item in fields:
                object.__setattr__(instance, name, _rebuild(item, inputs))
            return instance
    return _constants[description[1]]
