"""An instruction's arguments as plain data, for its `Form` in the trace."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from enum import Enum
from functools import cache
from numbers import Real
from types import FunctionType
from typing import Any

import numpy as np

from trnlab.sim.isa.operators import SYNONYMS
from trnlab.sim.tensor.view import Tensor
from trnlab.trace.enums import DgeMode, DmaEngine, Engine

LOWERING_REVISION = 1
"""Raise this when the same kernel would leave another trace: other instructions, engines, operands or modes."""

_OPERAND = object()
"""Stands for a tensor or a register, which the trace has as a region."""
_SIMPLE = frozenset({int, float, bool, str, type(None), FunctionType, Engine, DgeMode, DmaEngine})


def keys(values: Iterable[Any]) -> list[Any]:
    """Arguments in a form that can be hashed, and that keeps no tensor alive. This runs for every instruction."""
    return [_OPERAND if type(v) is Tensor else v if type(v) in _SIMPLE else _plain(v) for v in values]


def arguments_of(call: tuple[Any, ...]) -> dict[str, Any]:
    """A call is the function, the names of its keyword arguments, then the `keys` of all arguments."""
    if not call:
        return {}
    function, keywords, *values = call
    defaults, positional = _defaults(function), len(values) - len(keywords)
    given = zip([*list(defaults)[:positional], *keywords], map(_plain, values), strict=True)
    return {name: value for name, value in (defaults | dict(given)).items() if value is not _OPERAND}


@cache
def _defaults(function: Callable[..., None]) -> dict[str, Any]:
    return {name: _plain(parameter.default) for name, parameter in inspect.signature(function).parameters.items()}


def _plain(value: Any) -> Any:
    if value is _OPERAND or hasattr(value, "as_index"):
        return _OPERAND
    if isinstance(value, Enum):
        return value._name_
    if isinstance(value, np.generic | np.ndarray) and not value.ndim:
        return value.item() if value.dtype.kind in "biu" else float(value) if value.dtype.kind in "fV" else str(value)
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, tuple | list | range | np.ndarray):
        items = tuple(map(_plain, value))
        return _OPERAND if _OPERAND in items else items
    if isinstance(value, Real):
        return float(value)
    name = str(getattr(value, "__name__", type(value).__name__))
    return SYNONYMS.get(name, name)
