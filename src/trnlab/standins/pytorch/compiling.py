"""`torch.compile`: the backend "neuron", and a kernel's call as one node of Dynamo's graph.

Dynamo traces `trace_call` and `_describe` themselves, so they keep to the Python that it follows.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import torch
import torch._dynamo

from trnlab.sim import Kernel
from trnlab.sim.state.objects import NKIObject

_constants: dict[int, Any] = {}


def add_backend() -> None:
    torch._dynamo.register_backend(_neuron, name="neuron")
    if hasattr(torch.compiler, "set_default_backend"):  # as the SDK does; Inductor knows neither device
        torch.compiler.set_default_backend("neuron")


def _neuron(graph: torch.fx.GraphModule, example_inputs: list[Any], **options: Any) -> Callable[..., Any]:
    """The graph runs as it was captured, so graph breaks show and nothing is compiled."""
    on_neuron = any(isinstance(each, torch.Tensor) and each.device.type == "neuron" for each in example_inputs)
    if on_neuron and not torch._dynamo.config.assume_static_by_default:
        raise ValueError("AWS's backend refuses torch.compile(dynamic=True): pass dynamic=False")
    return graph.forward


def trace_call(kernel: Kernel, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    inputs: list[Any] = []
    parts = kernel.func, kernel.lnc, kernel.schedule, kernel.platform_target
    return _call(_describe((parts, args, kwargs), inputs), *inputs)


def _describe(value: Any, inputs: list[Any]) -> tuple[Any, ...]:
    """A value as nested tuples, which a graph can hold. Its tensors and plain values are added to `inputs`."""
    if value is None or isinstance(value, torch.Tensor | torch.dtype) or type(value) in (bool, int, float, str):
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
    (function, lnc, schedule, target), args, kwargs = _rebuild(description, inputs)
    return Kernel(function, lnc and int(lnc), schedule, target)(*args, **kwargs)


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
