"""Inputs and outputs as users write them: arrays and torch tensors, alone or inside containers and objects."""

from __future__ import annotations

import copy
import hashlib
from collections.abc import Callable
from enum import Enum
from inspect import ismemberdescriptor
from types import ModuleType
from typing import Any

import ml_dtypes
import numpy as np

from trnlab.cases.case import Case
from trnlab.sim.launch import host, nested

is_tensor = host.is_torch
as_numpy = host.to_numpy


def is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) or is_tensor(value)


def is_float(dtype: np.dtype[Any]) -> bool:
    """True also for bfloat16 and the 8-bit types, which NumPy does not count as floating."""
    return "float" in dtype.name


def epsilon(dtype: np.dtype[Any]) -> float:
    return float(ml_dtypes.finfo(dtype).eps) if is_float(dtype) else 0.0


def portable(array: np.ndarray) -> np.ndarray:
    """For NumPy's files, which cannot name bfloat16 or FP8. Float32 holds each of their values exactly."""
    is_extension = is_float(array.dtype) and not issubclass(array.dtype.type, np.floating)
    return array.astype(np.float32) if is_extension else array


def map_arrays(function: Callable[[Any], Any], value: Any) -> Any:
    """The same structure, with `function` applied to each array and tensor."""
    return nested.map_leaves(lambda leaf: function(leaf) if is_array(leaf) else leaf, value)


def copy_inputs(case: Case) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The case's arguments with arrays of their own, so that no one sees what another wrote into them."""
    copies: dict[int, Any] = {}  # an array that is passed twice stays one array

    def once(leaf: Any) -> Any:
        if id(leaf) in copies:
            return copies[id(leaf)]
        if is_array(leaf):
            copies[id(leaf)] = leaf.clone() if is_tensor(leaf) else leaf.copy(order="K")
        elif _holds_arrays(leaf):
            copies[id(leaf)] = copy.copy(leaf)
            for name, held in nested.map_leaves(once, attributes(leaf)).items():
                object.__setattr__(copies[id(leaf)], name, held)
        return copies.get(id(leaf), leaf)

    try:
        return nested.map_leaves(once, (tuple(case.args), dict(case.kwargs)))
    finally:
        copies.clear()  # `once` refers to itself, so they would otherwise wait for the garbage collector


def _holds_arrays(value: Any) -> bool:
    """An object of a plain class, which a function around a kernel may unpack. Modules and models are not data."""
    is_data = not callable(value) and not isinstance(value, ModuleType | Enum)
    return is_data and any(map(is_array, nested.leaves(attributes(value))))


def attributes(value: Any) -> dict[str, Any]:
    """Those in the object's dictionary and in its slots."""
    classes = (each for each in type(value).__mro__ if "__slots__" in vars(each))
    slots = (name for each in classes for name, held in vars(each).items() if ismemberdescriptor(held))
    return {**getattr(value, "__dict__", {}), **{name: getattr(value, name) for name in slots if hasattr(value, name)}}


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
    return {nested.label(name, path): leaf for path, leaf in nested.walk(value, _is_numbers, sort_keys=True)}


def _is_numbers(value: Any) -> bool:
    """A list of plain numbers, however nested, is one array."""
    return isinstance(value, list) and all(isinstance(item, int | float) or _is_numbers(item) for item in value)
