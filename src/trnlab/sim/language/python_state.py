"""The Python objects that a function can change, as they are at one moment."""

from __future__ import annotations

import functools
import operator
import sys
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from types import CellType, CodeType, FunctionType, MethodType, SimpleNamespace
from typing import Any

from trnlab.sim.state.context import is_host_library
from trnlab.sim.state.stacks import is_kernel_code

_MOST_ITEMS = 10_000
"""A larger container is taken for a constant table."""
_CONSTANTS = frozenset({int, float, bool, str, type(None)})
_UNBOUND = object()
_identity = object.__hash__
"""In place of `id`, each call of which goes through a worker's audit hook."""


class Snapshot:
    """The variables, containers and attributes that the function reaches. An iterator's position is not saved."""

    def __init__(self, function: Any) -> None:
        self._saved: list[tuple[Any, list[Any]]] = []
        self._globals: list[tuple[dict[str, Any], str, Any]] = []
        seen, waiting = {}, [function]
        while waiting:
            if type(value := waiting.pop()) not in _CONSTANTS and _identity(value) not in seen:
                seen[_identity(value)] = value
                waiting += self._save(value)

    def is_outdated(self) -> bool:
        rebound = any(names.get(name, _UNBOUND) is not value for names, name, value in self._globals)
        return rebound or any(_differ(_content(holder), saved) for holder, saved in self._saved)

    def restore(self) -> None:
        for names, name, value in self._globals:
            names[name] = value
        for holder, saved in self._saved:
            if _differ(_content(holder), saved):
                _fill(holder, saved)

    def _save(self, value: Any) -> Iterable[Any]:
        """Save what it holds, and return what it leads to."""
        if isinstance(value, CellType | list | dict | set | deque):
            if not isinstance(value, CellType) and len(value) > _MOST_ITEMS:
                return ()
            self._saved.append((value, content := _content(value)))
            return content
        if isinstance(value, tuple):
            return value
        if isinstance(value, FunctionType):
            return self._save_globals(value) if is_kernel_code(value.__code__) else ()
        if isinstance(value, MethodType):
            return value.__self__, value.__func__
        if isinstance(value, functools.partial):
            return value.func, value.args, value.keywords
        if _is_users(type(value)) and hasattr(value, "__dict__"):
            return vars(value), *_methods(type(value))
        return (
            [vars(value)["__wrapped__"]] if callable(value) and "__wrapped__" in getattr(value, "__dict__", ()) else ()
        )

    def _save_globals(self, function: FunctionType) -> Iterable[Any]:
        names = function.__globals__
        used = [(names, name, names[name]) for name in _names(function.__code__) if name in names]
        self._globals += used
        return *(function.__closure__ or ()), *(function.__defaults__ or ()), *(value for _, _, value in used)


@functools.lru_cache(maxsize=1024)
def _names(code: CodeType) -> frozenset[str]:
    return frozenset(code.co_names).union(*(_names(each) for each in code.co_consts if isinstance(each, CodeType)))


def _is_users(cls: type) -> bool:
    module = cls.__module__
    is_library = module.startswith("trnlab.") or (is_host_library(module) and module in sys.modules)
    return cls is SimpleNamespace or not is_library


def _methods(cls: type) -> list[FunctionType]:
    return [member for base in cls.__mro__ for member in vars(base).values() if isinstance(member, FunctionType)]


def _content(holder: Any) -> list[Any]:
    if isinstance(holder, CellType):
        with suppress(ValueError):
            return [holder.cell_contents]
        return []
    return [*holder, *holder.values()] if isinstance(holder, dict) else list(holder)


def _differ(now: list[Any], saved: list[Any]) -> bool:
    return len(now) != len(saved) or not all(map(operator.is_, now, saved))


def _fill(holder: Any, saved: list[Any]) -> None:
    if isinstance(holder, CellType):
        if saved:
            holder.cell_contents = saved[0]
        else:
            del holder.cell_contents
        return
    holder.clear()
    if isinstance(holder, dict):
        for key, value in zip(saved, saved[len(saved) // 2 :], strict=False):
            holder[key] = value
    else:
        (holder.update if isinstance(holder, set) else holder.extend)(saved)
