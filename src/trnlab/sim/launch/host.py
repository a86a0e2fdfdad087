"""The one converter between NumPy arrays and the frameworks' own. It never imports torch or JAX; the caller has.

It imports nothing of the lab, since the device's stages load this file in the SDK's own environments.
"""

from __future__ import annotations

import array as builtin_array
import sys
from typing import Any

import ml_dtypes
import numpy as np

_NUMPY_PROTOCOLS = ("__array__", "__array_interface__", "__array_struct__")


def is_torch(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_jax(value: object) -> bool:
    """True also for the tracers of `jax.jit` and the other transformations."""
    jax = sys.modules.get("jax")
    return jax is not None and isinstance(value, jax.Array)


def is_array(value: object) -> bool:
    """Whether it is of a framework, follows NumPy's array protocols or DLPack, or is one of Python's typed buffers."""
    if isinstance(value, type | np.generic | str | int | float):
        return False
    is_buffer = isinstance(value, memoryview | builtin_array.array)
    return is_buffer or any(_has(value, name) for name in (*_NUMPY_PROTOCOLS, "__dlpack__"))


def to_numpy(value: Any) -> np.ndarray:
    """A NumPy array that shares the value's memory, if that is the host's. bfloat16 and float8 keep their type."""
    if not is_torch(value):
        only_dlpack = _has(value, "__dlpack__") and not any(_has(value, name) for name in _NUMPY_PROTOCOLS)
        return np.from_dlpack(value) if only_dlpack else np.asarray(value)
    tensor = value.detach().cpu().resolve_conj().resolve_neg()
    extension = getattr(ml_dtypes, str(tensor.dtype).removeprefix("torch."), None)
    if extension is None:
        return np.asarray(tensor.numpy())
    same_size = getattr(sys.modules["torch"], f"int{8 * tensor.element_size()}")
    return np.asarray(tensor.view(same_size).numpy()).view(extension)


def to_torch(array: np.ndarray) -> Any:
    """A tensor that shares the array's memory, unless that is read-only or runs backwards.

    Torch lacks float8_e4m3, which comes as a float8_e4m3fn copy: that holds every finite value, and NaN for infinity.
    """
    torch = sys.modules["torch"]
    array = _unpacked(array)
    if array.dtype == ml_dtypes.float8_e4m3:
        array = array.astype(np.float32).astype(ml_dtypes.float8_e4m3fn)
    if not array.flags.writeable or any(stride < 0 for stride in array.strides):
        array = array.copy()
    if not hasattr(ml_dtypes, array.dtype.name):
        return torch.from_numpy(array)
    if not hasattr(torch, array.dtype.name):
        raise TypeError(f"torch has no type for an array of {array.dtype}")
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(torch, array.dtype.name))


def for_jax(array: np.ndarray) -> np.ndarray:
    """The array in a type that JAX holds. Unless its 64-bit mode is on, that is at most 32 bits wide."""
    array = _unpacked(array)
    held = array.astype(sys.modules["jax"].dtypes.canonicalize_dtype(array.dtype), copy=False)
    if held.dtype != array.dtype and not np.array_equal(held, array):
        raise OverflowError(f"a result of {array.dtype} does not fit JAX's {held.dtype}: set jax_enable_x64")
    return held


def _unpacked(array: np.ndarray) -> np.ndarray:
    """No framework has NKI's packed types. They hold them as unsigned integers, as AWS's examples pass them."""
    return array.view(f"u{array.itemsize}") if array.dtype.names else array


def _has(value: object, name: str) -> bool:
    """Without asking a `__getattr__` that answers to every name."""
    return hasattr(type(value), name) or name in getattr(value, "__dict__", ())
