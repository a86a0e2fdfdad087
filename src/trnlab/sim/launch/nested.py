"""The one walker over nested arguments and outputs: tuples, lists, mappings, dataclasses and `NKIObject`s.

It imports nothing of the lab, since the device's stages load this file in the SDK's own environments.
"""

from __future__ import annotations

import copy
import dataclasses
from collections import UserDict
from collections.abc import Callable, Iterator, Mapping
from types import SimpleNamespace
from typing import Any

Path = tuple[Any, ...]
"""The indices, keys and attributes that lead to a leaf."""


class Attribute(str):
    """A step of a path that is an object's attribute, not a mapping's key."""


def walk(
    value: Any, is_leaf: Callable[[Any], bool] | None = None, sort_keys: bool = False
) -> Iterator[tuple[Path, Any]]:
    """Everything in `value` that is not a container, or that `is_leaf` says to keep whole."""
    return _walk(value, (), (), is_leaf, sort_keys)


def _walk(
    value: Any, path: Path, inside: tuple[int, ...], is_leaf: Callable[[Any], bool] | None, sort_keys: bool
) -> Iterator[tuple[Path, Any]]:
    items = None if is_leaf and is_leaf(value) else _items(value)
    if items is None:
        yield path, value
    elif id(value) not in inside:
        if sort_keys and isinstance(value, Mapping):
            items.sort(key=lambda item: str(item[0]))
        for key, item in items:
            yield from _walk(item, (*path, key), (*inside, id(value)), is_leaf, sort_keys)


def leaves(value: Any) -> Iterator[Any]:
    return (leaf for _, leaf in walk(value))


def label(name: str, path: Path) -> str:
    """Such as `output[0]`, `output[scores]` or `args[0].x`."""
    return name + "".join(f".{key}" if isinstance(key, Attribute) else f"[{key}]" for key in path)


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    """`value` in new containers of the same types, with `function` applied to each leaf."""
    return _mapped(function, value, {})


def _mapped(function: Callable[[Any], Any], value: Any, records: dict[int, Any]) -> Any:
    """An object that is met twice stays one object.

    As an inner function this would refer to itself, and keep all that `function` reaches until a garbage collection.
    """
    items = _items(value)
    if items is None:
        return function(value)
    if isinstance(value, Mapping | tuple | list):
        return _rebuilt(value, items, [_mapped(function, item, records) for _, item in items])
    if id(value) not in records:
        records[id(value)] = copy.copy(value)
        for name, item in items:
            object.__setattr__(records[id(value)], str(name), _mapped(function, item, records))
    return records[id(value)]


def _items(value: Any) -> list[tuple[Any, Any]] | None:
    """What a container holds; None for anything else."""
    if type(value) is int:  # a replica group has one for each rank, and every rank is given it
        return None
    if isinstance(value, tuple | list):
        return list(enumerate(value))
    if isinstance(value, Mapping):
        return list(value.items())
    is_dataclass = dataclasses.is_dataclass(type(value))
    # By name, so that AWS's class counts as well as the simulator's.
    is_nki_object = any(base.__name__ == "NKIObject" for base in type(value).__mro__)
    if not (is_dataclass or is_nki_object or isinstance(value, SimpleNamespace)):
        return None
    if hasattr(value, "__array__"):  # an array that happens to be written as a dataclass
        return None
    names = list(getattr(value, "__dict__", ()))
    if is_dataclass and "__slots__" in vars(type(value)):
        names += [field.name for field in dataclasses.fields(value) if hasattr(value, field.name)]
    return [(Attribute(name), getattr(value, name)) for name in dict.fromkeys(names)]


def _rebuilt(container: Any, items: list[tuple[Any, Any]], mapped: list[Any]) -> Any:
    if isinstance(container, dict | UserDict):
        rebuilt = copy.copy(container)
        for (key, _), item in zip(items, mapped, strict=True):
            rebuilt[key] = item
        return rebuilt
    if not isinstance(container, list) and all(new is old for (_, old), new in zip(items, mapped, strict=True)):
        return container
    if isinstance(container, Mapping):
        return dict(zip(container, mapped, strict=True))
    return container._make(mapped) if hasattr(container, "_make") else type(container)(mapped)
