"""A case's `space`: the values that `trnlab tune` tries for keyword arguments of the kernel."""

from __future__ import annotations

import difflib
import inspect
import itertools
import math
import sys
from collections.abc import Iterable, Mapping
from dataclasses import replace
from enum import Enum
from numbers import Real
from typing import Any

import numpy as np
from pydantic import BaseModel, JsonValue

from trnlab.cases.case import Case
from trnlab.cases.labels import as_json, label
from trnlab.trace.dtypes import DType

MAX_VALUES = 10_000
"""Of one argument."""
_NKI_MODULES = {"nl": "nki.language", "nisa": "nki.isa"}

Point = tuple[int, ...]
"""One setting: for each argument, the position of its value."""


class Axis(BaseModel):
    """One argument's values, as another process can know them."""

    name: str
    code: list[str]
    """Each value as Python. No two are alike."""
    values: list[JsonValue]
    is_ordered: bool
    """Whether the values are numbers. They are then sorted."""
    current: int | None
    """The position of the value that the case has now, if that is among them."""


class Space(BaseModel):
    axes: list[Axis]
    has_other_kwargs: bool = False

    @property
    def size(self) -> int:
        return math.prod(len(axis.code) for axis in self.axes)

    @property
    def current(self) -> Point | None:
        known = tuple(axis.current for axis in self.axes if axis.current is not None)
        return known if len(known) == len(self.axes) else None

    def code(self, point: Point) -> dict[str, str]:
        return {axis.name: axis.code[at] for axis, at in zip(self.axes, point, strict=True)}

    def values(self, point: Point) -> dict[str, JsonValue]:
        return {axis.name: axis.values[at] for axis, at in zip(self.axes, point, strict=True)}


class SpaceError(Exception):
    """The space cannot be searched as it is written."""


def describe(case: Case) -> Space:
    if not isinstance(case.space, Mapping):
        raise SpaceError(f"space must be a dict such as {{'tile': [128, 512]}}, not {type(case.space).__name__}")
    if not case.space:
        raise SpaceError("the space is empty: name a keyword argument of the kernel, as in space={'tile': [128, 512]}")
    axes = []
    for name in case.space:
        now, values = _value_now(case, name), _values(case, name)
        positions = (at for at, value in enumerate(values.values()) if value is now or _is_same(value, now))
        axes.append(
            Axis(
                name=name,
                code=list(values),
                values=[as_json(value, code) for code, value in values.items()],
                is_ordered=all(map(_is_number, values.values())),
                current=next(positions, None),
            )
        )
    return Space(axes=axes, has_other_kwargs=bool(case.kwargs.keys() - case.space.keys()))


def with_settings(case: Case, settings: Mapping[str, str]) -> Case:
    """The case with the values whose code is given. It has no budget, since a slow setting is still a valid one."""
    chosen = {}
    for name, code in settings.items():
        values = _values(case, name) if name in (case.space or ()) else {}
        if code not in values:
            raise SpaceError(f"the space no longer has {name}={code}: it must be the same whenever the case is built")
        chosen[name] = values[code]
    return replace(case, kwargs={**case.kwargs, **chosen}, budget_us=None)


def _value_now(case: Case, name: Any) -> Any:
    """From `kwargs`, else the kernel's default. A name that the kernel does not take by keyword is refused."""
    try:
        parameters = inspect.signature(case.kernel).parameters
    except (TypeError, ValueError):  # some built-ins have no signature
        parameters = inspect.signature(lambda *args, **kwargs: None).parameters
    if name in map(case.name_of, range(len(case.args))) and isinstance(name, str):
        raise SpaceError(f"the space names {name!r}, which the case passes by position: move it from args to kwargs")
    keywords = [key for key, each in parameters.items() if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    if name not in keywords and not (takes_any and isinstance(name, str)):
        free = [key for key in keywords if key not in map(case.name_of, range(len(case.args)))]
        hints = [f"did you mean {near!r}?" for near in difflib.get_close_matches(str(name), free, n=1)]
        hint = hints[0] if hints else f"it has {', '.join(free) or 'none to spare'}"
        raise SpaceError(f"the space names {name!r}, which is no keyword argument of the kernel; {hint}")
    return case.kwargs.get(name, parameters[name].default if name in keywords else inspect.Parameter.empty)


def _values(case: Case, name: str) -> dict[str, Any]:
    """By their code. A value that is listed twice counts once."""
    assert case.space
    given = case.space[name]
    if isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable):
        raise SpaceError(f"the space must give {name!r} a list of values, not {given!r}")
    values = list(itertools.islice(given, MAX_VALUES + 1))
    if not values:
        raise SpaceError(f"the space is empty, since it gives {name!r} no values")
    if len(values) > MAX_VALUES:
        raise SpaceError(f"the space gives {name!r} more than {MAX_VALUES:,} values: take larger steps")
    values = [value.item() if isinstance(value, np.integer | np.floating | np.bool_) else value for value in values]
    if isinstance(given, set | frozenset):
        values.sort(key=lambda value: label(value, ""))
    by_code: dict[str, Any] = {}
    for at, value in enumerate(values):
        code = _code(value)
        if code is None or (code in by_code and not _is_same(by_code[code], value)):
            code = f"space[{name!r}][{at}]"
        by_code.setdefault(code, value)
    return dict(sorted(by_code.items(), key=lambda item: item[1])) if all(map(_is_number, values)) else by_code


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool | Enum)


def _is_same(one: Any, other: Any) -> bool:
    try:
        return _code(one) == _code(other) and bool(one == other)
    except (TypeError, ValueError):  # arrays
        return False


def _code(value: Any) -> str | None:
    """None for a value whose text is not the same in every process, or is no Python."""
    match value:
        case DType():
            return _nki_name(value) or repr(str(value))
        case Enum():
            return f"{_nki_name(type(value)) or type(value).__name__}.{value.name}"
        case float() if not math.isfinite(value):
            return f"float('{value}')"
        case None | int() | float() | str():
            return repr(value)
        case np.generic():
            return _code(value.item())
        case np.dtype():
            return f"np.dtype({value.name!r})"
        case tuple() | list() if type(value) in (tuple, list):
            if None in (parts := list(map(_code, value))):
                return None
            inner = ", ".join(map(str, parts))
            return f"[{inner}]" if isinstance(value, list) else f"({inner}{',' * (len(parts) == 1)})"
    if isinstance(value, type) and value.__module__ in ("numpy", "ml_dtypes"):
        return f"{value.__module__.replace('numpy', 'np')}.{value.__name__}"
    text = _nki_name(value) or str(getattr(value, "__name__", None) or repr(value))
    return None if "<" in text or "\n" in text or isinstance(value, np.ndarray) else text


def _nki_name(value: Any) -> str | None:
    modules = ((prefix, vars(sys.modules[name])) for prefix, name in _NKI_MODULES.items() if name in sys.modules)
    names = (f"{prefix}.{key}" for prefix, held in modules for key, each in held.items() if each is value)
    return next(names, None)
