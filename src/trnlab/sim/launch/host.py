"""The one converter between NumPy arrays and torch tensors. It never imports torch; the caller has.

It imports nothing of the lab, since the device's stages load this file in the SDK's own environments.
"""

from __future__ import annotations

import sys
from typing import Any

import ml_dtypes
import numpy as np


def is_torch(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def to_numpy(value: Any) -> np.ndarray:
    """An array or CPU torch tensor as a NumPy array that shares its memory; bfloat16 and float8 keep their type."""
    if not is_torch(value):
        return np.asarray(value)
    tensor = value.detach().resolve_conj().resolve_neg()
    extension = getattr(ml_dtypes, str(tensor.dtype).removeprefix("torch."), None)
    if extension is None:
        return np.asarray(tensor.numpy())
    same_size = getattr(sys.modules["torch"], f"int{8 * tensor.element_size()}")
    return np.asarray(tensor.view(same_size).numpy()).view(extension)


def to_torch(array: np.ndarray) -> Any:
    """A tensor that shares the array's memory, unless that is read-only or runs backwards.

    A type that torch lacks comes as the integers of its size.
    """
    torch = sys.modules["torch"]
    if not array.flags.writeable or any(stride < 0 for stride in array.strides):
        array = array.copy()
    if array.dtype.kind != "V" and not hasattr(ml_dtypes, array.dtype.name):
        return torch.from_numpy(array)
    same_size = torch.from_numpy(array.view(f"i{array.itemsize}"))
    return same_size.view(getattr(torch, array.dtype.name, same_size.dtype))
