"""Inputs and outputs as users write them: arrays and torch tensors, alone or in tuples, lists and dicts."""

from __future__ import annotations

import copy
import hashlib
import sys
from collections.abc import Callable, Mapping
from typing import Any

import ml_dtypes
import numpy as np

from trnlab import sim
from trnlab.cases.case import Case


def is_tensor(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) or is_tensor(value)


def is_float(dtype: np.dtype[Any]) -> bool:
    """True also for bfloat16 and the 8-bit types, which NumPy does not count as floating."""
    return "float" in dtype.name


def epsilon(dtype: np.dtype[Any]) -> float:
    return float(ml_dtypes.finfo(dtype).eps) if is_float(dtype) else 0.0


def as_numpy(value: Any) -> np.ndarray:
    return sim.to_numpy(value) if is_tensor(value) else np.asarray(value)


def portable(array: np.ndarray) -> np.ndarray:
    """For NumPy's files, which cannot name bfloat16 or FP8. Float32 holds each of their values exactly."""
    is_extension = is_float(array.dtype) and not issubclass(array.dtype.type, np.floating)
    return array.astype(np.float32) if is_extension else array


def map_arrays(function: Callable[[Any], Any], value: Any) -> Any:
    """The same structure, with `function` applied to each array and tensor."""
    if is_array(value):
        return function(value)
    if isinstance(value, dict):
        mapped = copy.copy(value)
        for key, item in value.items():
            mapped[key] = map_arrays(function, item)
        return mapped
    if isinstance(value, tuple | list):
        items = [map_arrays(function, item) for item in value]
        return value._make(items) if hasattr(value, "_make") else type(value)(items)
    return value


def copy_inputs(case: Case) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The case's arguments with arrays of their own, so that no one sees what another wrote into them."""
    copies: dict[int, Any] = {}  # an array that is passed twice stays one array

    def once(array: Any) -> Any:
        if id(array) not in copies:
            copies[id(array)] = array.clone() if is_tensor(array) else array.copy(order="K")
        return copies[id(array)]

    return map_arrays(once, (tuple(case.args), dict(case.kwargs)))


def input_arrays(case: Case) -> dict[str, np.ndarray]:
    leaves = _leaves(tuple(case.args), "args") | _leaves(case.kwargs, "kwargs")
    return {name: as_numpy(leaf) for name, leaf in leaves.items() if is_array(leaf)}


def flatten(output: Any) -> dict[str, np.ndarray]:
    """An output's arrays by label: `output`, or `output[0]`, `output[1]` and so on."""
    return {name: as_numpy(leaf) for name, leaf in _leaves(output, "output").items() if leaf is not None}


def digest(output: Any) -> str:
    """Equal for outputs that are equal bit for bit."""
    hasher = hashlib.sha256()
    for array in flatten(output).values():
        if not array.dtype.hasobject:
            hasher.update(f"{array.dtype}{array.shape}".encode())
            hasher.update(array.tobytes())
    return hasher.hexdigest()[:16]


def _leaves(value: Any, name: str) -> dict[str, Any]:
    if isinstance(value, Mapping):
        items = sorted(value.items(), key=lambda item: str(item[0]))
    elif isinstance(value, tuple | list) and not _is_numbers(value):
        items = list(enumerate(value))
    else:
        return {name: value}
    return {label: leaf for key, item in items for label, leaf in _leaves(item, f"{name}[{key}]").items()}


def _is_numbers(value: Any) -> bool:
    """A list of plain numbers, however nested, is one array."""
    return isinstance(value, list) and all(isinstance(item, int | float) or _is_numbers(item) for item in value)
