"""The walk from a value to all the user's code and values that it leads to."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections import ChainMap, UserDict, UserList, deque
from collections.abc import Callable, Iterator, Mapping
from types import FunctionType, MappingProxyType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

from trnlab.reach.code import Import, mentions_of
from trnlab.reach.owners import is_nki, is_users, top_package

SCALARS = frozenset({type(None), bool, int, float, complex, str, bytes})
_SEQUENCES = (tuple, list, set, frozenset, deque, UserList)
_MAPPINGS = (dict, MappingProxyType, ChainMap, UserDict)
_PARTS: dict[Any, tuple[str, ...]] = {
    (functools.partial, functools.partialmethod): ("func", "args", "keywords"),
    MethodType: ("__func__", "__self__"),
    (staticmethod, classmethod): ("__func__",),
    property: ("fget", "fset"),
    functools.cached_property: ("func",),
}
_RECORDS = ("SimpleNamespace", "Namespace", "NKIObject")
"""Libraries' classes whose objects only hold what the user put there."""
_ALWAYS_CALLED = ("__init__", "__post_init__", "__call__")

Link = tuple[str, Any]
"""A value, with the name under which another holds it. An item of a container has no name."""


class Reach:
    """Everything that a value leads to, through globals, closures, defaults, containers, objects and classes.

    The walk stops at libraries. By default it errs towards too much, so that nothing that may matter is missed. With
    `compiled`, it errs towards too little and keeps to what a compiler of the kernel would see: it passes over
    decorators' wrappers, imports inside functions, methods that nothing names, and objects of other than that type.
    """

    def __init__(self, root: Any, compiled: type | None = None) -> None:
        self.functions: list[FunctionType] = []
        self.classes: list[type] = []
        self.modules: set[str] = set()
        self.libraries: set[str] = set()
        """The top packages at which the walk stopped."""
        self.globals: dict[tuple[str, str], Any] = {}
        """The globals that are read, by module and name."""
        self._compiled = compiled
        self._links: dict[int, tuple[Any, list[Link]]] = {}
        self._packages: set[str] = set()
        self._names: set[str] = set(_ALWAYS_CALLED)
        self._by_name: list[type | ModuleType] = []
        pending = deque([root])
        while pending:
            self._visit(pending.popleft(), pending)
            if not pending:
                pending += (value for holder in self._by_name for _, value in self._newly_named(holder))

    def links(self, value: Any) -> list[Link]:
        """What a value that was reached holds, in an order that repeats unless it is a set."""
        return self._links[id(value)][1] if id(value) in self._links else []

    def _visit(self, value: Any, pending: deque[Any]) -> None:
        if type(value) in SCALARS:
            if type(value) is str and not self._compiled:
                self._names.add(value)  # for `getattr`
        elif id(value) not in self._links:
            links = list(self._find_links(value))
            self._links[id(value)] = value, links  # which keeps the id from being used again
            pending += (linked for _, linked in links)

    def _find_links(self, value: Any) -> Iterator[Link]:
        kind = type(value)
        if issubclass(kind, ModuleType):
            if self._enter(vars(value)) and not self._compiled:
                self._by_name.append(value)
        elif issubclass(kind, type):
            if self._enter(_home(value)):
                yield from self._class_links(value)
        elif callable(value) and (wrapped := _state(value).get("__wrapped__")) and self._only_wraps(value):
            yield "__wrapped__", wrapped
        elif kind is FunctionType:
            if self._enter(value.__globals__):
                yield from self._function_links(value)
        else:
            yield from self._object_links(value)

    def _enter(self, namespace: Mapping[str, Any]) -> bool:
        name = str(namespace.get("__name__"))
        if is_users(namespace, self._packages):
            self.modules.add(name)
            self._packages.add(top_package(name))
            return True
        self.libraries.add(top_package(name))
        return False

    def _only_wraps(self, wrapper: Any) -> bool:
        home = wrapper.__globals__ if type(wrapper) is FunctionType else _home(type(wrapper))
        return bool(self._compiled) or not self._enter(home)

    def _object_links(self, value: Any) -> Iterator[Link]:
        kind = type(value)
        if issubclass(kind, _SEQUENCES):
            yield from (("", item) for item in value)
        elif issubclass(kind, _MAPPINGS):
            yield from (("", part) for item in value.items() for part in item)
        for kinds, parts in _PARTS.items():
            if issubclass(kind, kinds):
                yield from ((part, getattr(value, part)) for part in parts)
        if self._compiled and not issubclass(kind, self._compiled):
            return
        if self._enter(_home(kind)) or kind.__name__ in _RECORDS:
            yield "__class__", kind
            yield from sorted(_state(value).items(), key=_name)

    def _class_links(self, cls: type) -> Iterator[Link]:
        self.classes.append(cls)
        if self._compiled:
            self._by_name.append(cls)
            return
        yield "__bases__", cls.__bases__
        for name, member in sorted(vars(cls).items(), key=_name):
            is_bookkeeping = name == "_abc_impl" or name[0] == name[-1] == "_"
            if not is_bookkeeping or isinstance(member, FunctionType | staticmethod | classmethod | property):
                yield name, member

    def _function_links(self, function: FunctionType) -> Iterator[Link]:
        self.functions.append(function)
        mentions, cells = mentions_of(function.__code__), cells_of(function)
        self._names |= mentions.attributes
        for first, *rest in mentions.paths:
            if first in cells:
                yield self._follow(first, cells[first], rest)
            elif first in function.__globals__ and not first.startswith("__"):
                yield self._follow(first, self._read(function.__globals__, first), rest)
        yield "__defaults__", function.__defaults__
        yield "__kwdefaults__", function.__kwdefaults__
        if self._compiled:
            return
        self._names |= mentions.strings
        yield from sorted(vars(function).items(), key=_name)
        for statement in mentions.imports:
            yield f"import {statement.module}", self._import(statement, function.__globals__)
        if {"environ", "getenv"} & mentions.attributes.union(path[0] for path in mentions.paths):
            yield from ((f"${name}", os.environ[name]) for name in sorted(mentions.strings & os.environ.keys()))

    def _follow(self, label: str, value: Any, attributes: list[str]) -> Link:
        """Go through modules, as in `helpers.tiles.load`."""
        for name in attributes:
            if not issubclass(type(value), ModuleType) or name not in vars(value) or name.startswith("__"):
                break
            if not self._enter(vars(value)) and (is_nki(value) or _is_python(value.__name__)):
                break
            label, value = f"{label}.{name}", self._read(vars(value), name)
        return label, value

    def _read(self, namespace: Mapping[str, Any], name: str) -> Any:
        if (module := str(namespace.get("__name__"))) in self.modules:
            self.globals[module, name] = namespace[name]
        return namespace[name]

    def _import(self, statement: Import, namespace: dict[str, Any]) -> ModuleType | None:
        if not statement.level and _is_python(statement.module):
            return None
        with contextlib.suppress(Exception):  # the kernel may never get to this line
            return __import__(statement.module, namespace, None, statement.names or (), statement.level)
        return None

    def _newly_named(self, holder: type | ModuleType) -> list[Link]:
        """Whose attribute is read is not known, so a member counts once its name is used on anything."""
        links = self.links(holder)
        known = {name for name, _ in links}
        lookup: Callable[[str], Any]
        if isinstance(holder, type):
            members = {name: member for base in reversed(holder.__mro__) for name, member in vars(base).items()}
            names, lookup = set(members), members.__getitem__
        else:
            names = {name for name in vars(holder) if not name.startswith("__")}
            lookup = functools.partial(self._read, vars(holder))
        new = [(name, lookup(name)) for name in sorted(names & self._names - known)]
        links[:] = sorted(links + new, key=_name)
        return new


def cells_of(function: FunctionType) -> dict[str, Any]:
    """The variables of its closure that have a value."""
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):
            values[name] = cell.cell_contents
    return values


def _home(cls: type) -> Mapping[str, Any]:
    return getattr(sys.modules.get(cls.__module__), "__dict__", {"__name__": cls.__module__})


def _is_python(module: str) -> bool:
    return top_package(module) in sys.stdlib_module_names


def _state(value: Any) -> dict[str, Any]:
    """An object's attributes and slots, read without running its code."""
    state: dict[str, Any] = {}
    slots = (name for base in type(value).__mro__ if "__slots__" in vars(base) for name in _slots(base))
    with contextlib.suppress(AttributeError):
        state |= object.__getattribute__(value, "__dict__")
    for name in slots:
        with contextlib.suppress(AttributeError):
            state[name] = object.__getattribute__(value, name)
    return state


def _slots(cls: type) -> list[str]:
    return [name for name, member in vars(cls).items() if isinstance(member, MemberDescriptorType)]


def _name(link: Link) -> str:
    return str(link[0])
