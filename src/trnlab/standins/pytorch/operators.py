"""Torch's operators on a stand-in device: each is the CPU's own, on the same memory."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from numbers import Number
from typing import Any

import torch
from torch import Tensor
from torch._C._dynamo import eval_frame
from torch._ops import OpOverload
from torch.utils._pytree import tree_map_only

from trnlab.standins.pytorch.memory import DEVICE_TYPES, follow, host_storage, is_on_device, on_device, on_host

_CPU = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
_HOST = torch.device("cpu")
_ALSO = ("convolution", "convolution_backward", "_convolution")
"""Composite operators that refuse a device which they do not know."""
_RECURRENT = ("lstm.input", "lstm.data", "lstm_cell", "gru.input", "gru.data", "gru_cell")
"""On an added device these ask for fused cells, which the CPU lacks."""
_MAY_MIX = {"aten::index", "aten::_index_put_impl_", "aten::_unsafe_index", "aten::_pack_padded_sequence"}
"""These take indices or lengths from the CPU, for a first argument on any device."""


def untraced(function: Callable[..., Any]) -> Callable[..., Any]:
    """Keep Dynamo out of an operator that runs eagerly within `torch.compile`, without the cost of importing Dynamo."""
    skip = eval_frame._FrameAction.SKIP
    eval_frame.set_code_exec_strategy(function.__code__, eval_frame._FrameExecStrategy(skip, skip))
    return function


def register(key: str) -> list[torch.library.Library]:
    """Give a dispatch key every operator. They last as long as the libraries that are returned."""
    aten, rest = torch.library.Library("aten", "IMPL"), torch.library.Library("_", "IMPL")
    for name in (*operators_of("CPU"), *_ALSO):
        aten.impl(name, _kernel(name), key)
    for name in _RECURRENT:
        aten.impl(name, _by_way_of_cpu(name), f"Autograd{key}")
    aten.impl("copy_", _copy, key)
    aten.impl("_to_copy", _to_copy, key)
    rest.fallback(_on_cpu, key)  # for other libraries' operators
    return [aten, rest]


def operators_of(key: str) -> Iterator[str]:
    names = torch._C._dispatch_get_registrations_for_dispatch_key(key)
    return (name.removeprefix("aten::") for name in names if name.startswith("aten::"))


@functools.cache
def operator(name: str) -> OpOverload:
    packet, _, overload = name.partition(".")
    return getattr(getattr(torch.ops.aten, packet), overload or "default")


def _kernel(name: str) -> Callable[..., Any]:
    @untraced
    def run(*args: Any, **kwargs: Any) -> Any:
        op = operator(name)  # only now, since looking up all of them would delay every start
        if op.is_view or name == "is_set_to":  # these read no memory, and the CPU's keep the device
            return op.redispatch(_CPU, *args, **kwargs)
        return _on_cpu(op, *args, **kwargs)

    return run


@untraced
def _to_copy(tensor: Tensor, non_blocking: bool = False, **options: Any) -> Tensor:
    """A copy to the CPU that does not block would ask for pinned memory."""
    return operator("_to_copy").redispatch(_CPU, tensor, **options)


@untraced
def _copy(destination: Tensor, source: Tensor, non_blocking: bool = False) -> Tensor:
    target, values = (on_host(each) if is_on_device(each) else each for each in (destination, source))
    target.copy_(values)
    return destination


@untraced
def _on_cpu(op: OpOverload, *args: Any, **kwargs: Any) -> Any:
    call, may_mix = _Call(), op._schema.name in _MAY_MIX and is_on_device(args[0])
    args, kwargs = call.to_host(args), {name: call.to_host(value) for name, value in kwargs.items()}
    call.require_one_device(op, may_mix)
    args = _with_numbers_as_tensors(op, args)
    with torch._C._DisableAutocast():
        result = op(*args, **kwargs)
    if op._schema.is_mutable:
        call.follow_changes()
    return call.to_device(result)


def _with_numbers_as_tensors(op: OpOverload, args: tuple[Any, ...]) -> tuple[Any, ...]:
    """The 0.3 of `x % 0.3` arrives as a number, which most operators do not take back in place of a tensor."""
    if not (positions := [at for at in _tensor_positions(op) if at < len(args) and isinstance(args[at], Number)]):
        return args
    first = next((arg for arg in args if isinstance(arg, Tensor)), args[positions[0]])
    return tuple(
        torch.tensor(arg, dtype=torch.result_type(first, arg), device=_HOST) if at in positions else arg
        for at, arg in enumerate(args)
    )


@functools.cache
def _tensor_positions(op: OpOverload) -> list[int]:
    if torch._C._should_allow_numbers_as_tensors(op._opname):
        return []
    return [at for at, argument in enumerate(op._schema.arguments) if isinstance(argument.type, torch.TensorType)]


def _by_way_of_cpu(name: str) -> Callable[..., Any]:
    @untraced
    def run(first: Tensor, *args: Any) -> Any:
        result = operator(name)(first.cpu(), *tree_map_only(Tensor, Tensor.cpu, args))
        return tree_map_only(Tensor, lambda tensor: tensor.to(first.device), result)

    return run


class _Call:
    def __init__(self) -> None:
        self._devices: list[torch.device] = []
        self._twins: dict[int, tuple[Tensor, Tensor, tuple[Any, ...]]] = {}
        self._has_cpu_tensor = False

    def to_host(self, value: Any) -> Any:
        if isinstance(value, tuple | list):
            return type(value)(map(self.to_host, value))
        if is_on_device(value):
            self._devices.append(value.device)
            host = on_host(value)
            self._twins[id(host)] = value, host, _form(host)
            return host
        if isinstance(value, Tensor):
            self._has_cpu_tensor |= value.dim() > 0
        elif isinstance(value, torch.device) and value.type in DEVICE_TYPES:
            self._devices.append(value)
            return _HOST
        elif isinstance(value, torch.UntypedStorage) and value.device.type in DEVICE_TYPES:
            return host_storage(value)
        return value

    def require_one_device(self, op: OpOverload, may_mix: bool) -> None:
        types = {device.type for device in self._devices}
        if self._has_cpu_tensor and not may_mix:
            types.add("cpu")
        if len(types) > 1:
            raise RuntimeError(
                f"Expected all tensors to be on the same device, but {op} got {' and '.join(sorted(types))}"
            )

    def follow_changes(self) -> None:
        for tensor, host, before in self._twins.values():
            if _form(host) != before:
                follow(tensor, host)

    def to_device(self, value: Any) -> Any:
        if isinstance(value, tuple | list):
            return (list if isinstance(value, list) else tuple)(map(self.to_device, value))
        if not isinstance(value, Tensor):
            return value
        return self._twins[id(value)][0] if id(value) in self._twins else on_device(value, self._devices[0])


def _form(host: Tensor) -> tuple[Any, ...]:
    return host.shape, host.stride(), host.storage_offset(), host.untyped_storage().data_ptr()
