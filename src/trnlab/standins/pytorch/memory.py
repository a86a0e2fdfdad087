"""A device tensor is a plain torch tensor whose storage lies over a CPU storage, so views and strides are torch's."""

from __future__ import annotations

import functools
from typing import Any

import torch
from torch import Tensor

DEVICE_TYPES = ("neuron", "xla")
_CPU = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
_SET = torch.ops.aten.set_.source_Storage_storage_offset
_storage_at: Any = torch._C._construct_storage_from_data_pointer


def is_on_device(value: object) -> bool:
    return isinstance(value, Tensor) and value.device.type in DEVICE_TYPES


def on_host(tensor: Tensor) -> Tensor:
    """A CPU tensor over a device tensor's memory."""
    host = torch.empty(0, dtype=tensor.dtype, device="cpu")
    host.set_(host_storage(tensor.untyped_storage()), tensor.storage_offset(), tensor.shape, tensor.stride())
    return _with_flags_of(tensor, host)


def on_device(host: Tensor, device: torch.device) -> Tensor:
    """A device tensor over a CPU tensor's memory."""
    if device.index:
        raise RuntimeError(f"there is no {device}: the simulator has one device, {device.type}:0")
    if host.layout is not torch.strided:
        raise NotImplementedError(f"trnlab's stand-in for the device {device.type} does not offer {host.layout}")
    tensor = torch.ops.aten.alias.default.redispatch(_CPU, _blank(device.type, host.dtype))
    follow(tensor, host)
    return _with_flags_of(host, tensor)


def follow(tensor: Tensor, host: Tensor) -> None:
    """Give a device tensor a CPU tensor's shape and memory."""
    storage, memory = tensor.untyped_storage(), host.untyped_storage()
    is_same = getattr(storage, "host", None) is memory
    if not is_same or (storage.data_ptr(), storage.nbytes()) != (memory.data_ptr(), memory.nbytes()):
        storage = device_storage(memory, tensor.device)
    _SET.redispatch(_CPU, tensor, storage, host.storage_offset(), host.shape, host.stride())


def host_storage(storage: torch.UntypedStorage) -> torch.UntypedStorage:
    if (host := getattr(storage, "host", None)) is not None:
        return host
    # Torch has wrapped the address of another storage, as it does to pickle one.
    return _storage_at(storage.data_ptr(), torch.device("cpu"), storage.nbytes())


def device_storage(host: torch.UntypedStorage, device: torch.device) -> torch.UntypedStorage:
    storage = _storage_at(host.data_ptr(), torch.device(device.type, 0), host.nbytes())
    storage.host = host  # torch keeps a storage's Python object as long as the storage
    return storage


class _Wrapper(Tensor):
    @classmethod
    def __torch_dispatch__(cls, *args: object, **kwargs: object) -> object:
        return NotImplemented


@functools.cache
def _blank(device_type: str, dtype: torch.dtype) -> Tensor:
    """Python can make a tensor on any device only as a wrapper subclass. An alias of that is a plain tensor."""
    with torch.inference_mode(False):
        wrapper = Tensor._make_wrapper_subclass(_Wrapper, (0,), dtype=dtype, device=torch.device(device_type, 0))
        return torch.ops.aten.alias.default.redispatch(_CPU, wrapper)


def _with_flags_of(source: Tensor, tensor: Tensor) -> Tensor:
    torch._C._set_conj(tensor, source.is_conj())
    torch._C._set_neg(tensor, source.is_neg())
    return tensor
