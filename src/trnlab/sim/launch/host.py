"""Arguments and results, between the caller's arrays and a kernel's tensors. torch is never imported here."""

from __future__ import annotations

import copy
import dataclasses
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from trnlab.sim.state.objects import NKIObject
from trnlab.trace.dtypes import find_dtype


def is_torch(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def to_numpy(value: Any) -> np.ndarray:
    """An array or CPU torch tensor as a NumPy array that shares its memory; bfloat16 and float8 keep their type."""
    if not is_torch(value):
        return np.asarray(value)
    tensor, dtype = value.detach(), find_dtype(value.dtype)
    if dtype is None or dtype.storage.isbuiltin == 1:
        return np.asarray(tensor.numpy())
    same_size = getattr(sys.modules["torch"], f"int{8 * dtype.itemsize}")
    return np.asarray(tensor.view(same_size).numpy()).view(dtype.storage)


def to_torch(array: np.ndarray) -> Any:
    torch = sys.modules["torch"]
    if array.dtype.isbuiltin == 1:
        return torch.from_numpy(array)
    same_size = torch.from_numpy(array.view(f"i{array.itemsize}"))
    return same_size.view(getattr(torch, array.dtype.name, same_size.dtype))


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    """`value` rebuilt with `function` applied to everything in it that is not a container."""
    if isinstance(value, tuple | list):
        items = [map_leaves(function, item) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else tuple(items) if isinstance(value, tuple) else items
    if isinstance(value, dict):
        return {key: map_leaves(function, item) for key, item in value.items()}
    if _is_record(value):
        record = copy.copy(value)
        vars(record).update(map_leaves(function, vars(value)))
        return record
    return function(value)


def leaves(value: Any) -> Iterator[Any]:
    found: list[Any] = []
    map_leaves(found.append, value)
    return iter(found)


def _is_record(value: object) -> bool:
    is_instance = isinstance(value, NKIObject) or (dataclasses.is_dataclass(value) and not isinstance(value, type))
    return is_instance and hasattr(value, "__dict__")
