"""The functions that a stock module calls, found in its bytecode, and who wrote them."""

from __future__ import annotations

import contextlib
import dis
import inspect
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from torch import Tensor, nn

from trnlab_kernels.patching.classes import stock_class

IMPLEMENTATIONS = ("eager", "sdpa")
_LIBRARIES = ("kernels", "torch", "torch_neuronx", "transformers")
"""transformers wraps its own functions with `kernels`, where that is installed."""
_READ_THROUGH = ("kernels.", "torch.nn.", "transformers.")
_UTILITIES = "transformers.utils."
_OPERATORS = ("__add__", "__matmul__", "__mul__", "__neg__", "__sub__", "__truediv__")
_MOVES = "to"
"""A device's plug-in wraps this method of tensors, and the blocks call it too."""


class Name(NamedTuple):
    """Such as `F.linear`, in the Python module `source`. With an `entry`, it is that entry of a registry."""

    source: str
    path: tuple[str, ...]
    entry: str | None = None
    in_library: bool = True


class Callees:
    """What each name stood for when it was found."""

    def __init__(self, names: Iterable[Name], is_stock: bool) -> None:
        self.found = tuple((name, look_up(name)) for name in names)
        self.is_stock = is_stock
        """Whether the libraries wrote all the code."""
        self.replaced = next(filter(None, (_replacement(name, value) for name, value in self.found)), None)
        """The first of a library's functions that someone else's code has taken the place of."""

    def __deepcopy__(self, _: Any) -> Callees:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """The process that loads a model has its own functions, and may have replaced some."""
        return Callees, ([name for name, _ in self.found], self.is_stock)


def callees_of(root: nn.Module) -> Callees:
    """From the `forward` of `root` and of its submodules."""
    names, read, pending = [], set(), []
    for module in root.modules():
        for owner, key, method in _methods_in_use(module):
            pending += _functions_in(method)
            if owner is not None and is_library(owner.__module__):
                names.append(Name(owner.__module__, (owner.__name__, key)))
    while pending:
        if (function := pending.pop()) in read or (source := _module_of(function)).startswith(_UTILITIES):
            continue
        read.add(function)
        named = list(_names_in(function))
        names += named
        for value in (*map(look_up, named), *_enclosed(function)):
            pending += [callee for callee in _functions_in(value) if _is_read_through(_module_of(callee), source)]
    return Callees(dict.fromkeys(names), all(is_library(_module_of(function)) for function in read))


def look_up(name: Name) -> Any:
    source, path, entry, _ = name
    value: Any = sys.modules.get(source)
    for key in path:
        value = getattr(value, key, None)
    return value if entry is None or value is None else value.get(entry)


def label(name: Name) -> str:
    entry = "" if name.entry is None else f"[{name.entry!r}]"
    return f"{'.'.join(name.path)}{entry} in {name.source}"


def is_library(module_name: str) -> bool:
    return _package(module_name) in _LIBRARIES


def _methods_in_use(module: nn.Module) -> Iterator[tuple[type | None, str, Any]]:
    """`forward`, and the methods and stored functions that it names, each with the class that defines it, if one does.

    Others, such as `reset_parameters`, do not matter.
    """
    classes = [base for base in stock_class(module).__mro__ if base not in nn.Module.__mro__]
    keys = ["forward", "__call__"]
    for key in keys:
        found: list[tuple[type | None, Any]] = [(base, vars(base)[key]) for base in classes if key in vars(base)]
        for owner, member in [*found, (None, vars(module).get(key))]:
            if callable(member):
                yield owner, key, member
                for function in _functions_in(member):
                    keys += sorted(set(function.__code__.co_names).difference(keys))


def _names_in(function: FunctionType) -> Iterator[Name]:
    """The functions, registries' entries and numbers that it names."""
    source, attributes = _module_of(function), set(_OPERATORS)
    for is_global, first, *rest in _chains(function.__code__):
        attributes.update(rest)
        if not is_global or source not in sys.modules:
            continue
        path: tuple[str, ...] = (first,)
        holder, value = source, getattr(sys.modules[source], first, None)
        while type(value) is ModuleType and rest:
            holder, path, value = value.__name__, (*path, rest[0]), getattr(value, rest.pop(0), None)
        if _package(holder) in sys.stdlib_module_names:
            continue
        if isinstance(value, Mapping):
            yield from (Name(source, path, entry, is_library(holder)) for entry in IMPLEMENTATIONS)
        elif isinstance(value, int | float) or (callable(value) and not isinstance(value, type)):
            yield Name(source, path, None, is_library(holder))
    for key in sorted(attributes - {_MOVES}):
        if inspect.isroutine(getattr(Tensor, key, None)) and (key in _OPERATORS or key[0] != "_"):
            yield Name("torch", ("Tensor", key))


def _enclosed(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # it is empty
            if callable(cell.cell_contents):
                yield cell.cell_contents


def _chains(code: CodeType) -> list[list[Any]]:
    """For each `a.b.c` in the code: whether `a` is a global, then the names."""
    chains: list[list[Any]] = []
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            chains[-1].append(step.argval)
        elif step.opname != "EXTENDED_ARG":
            chains.append([step.opname == "LOAD_GLOBAL", step.argval])
    return chains + [chain for inner in code.co_consts if isinstance(inner, CodeType) for chain in _chains(inner)]


def _wrappers(value: Any) -> Iterator[Any]:
    """A callable, and each that it wraps."""
    while value is not None:
        if isinstance(value, partial):
            value = value.func
        elif inspect.ismethod(value):
            value = value.__func__
        else:
            yield value
            value = type(value).forward if isinstance(value, nn.Module) else getattr(value, "__wrapped__", None)


def _functions_in(value: Any) -> list[FunctionType]:
    return [each for each in _wrappers(value) if isinstance(each, FunctionType)]


def _replacement(name: Name, value: Any) -> str | None:
    """It counts if any part is neither a library's nor Python's own."""
    for each in _wrappers(value) if name.in_library and callable(value) else ():
        author, is_function = _module_of(each), inspect.isroutine(each) or hasattr(each, "__wrapped__")
        if not (is_library(author) or (is_function and _package(author) in sys.stdlib_module_names)):
            return f"{label(name)} has been replaced by code from {author}"
    return None


def _module_of(value: Any) -> str:
    """A function's `__module__` cannot tell, since `functools.wraps` copies it."""
    if isinstance(value, FunctionType):
        return str(value.__globals__.get("__name__"))
    return (inspect.isbuiltin(value) and value.__module__) or type(value).__module__


def _is_read_through(module_name: str, caller: str) -> bool:
    """The rest of torch is its machinery, which tracers swap as they run."""
    is_callers_own = not is_library(caller) and _package(module_name) == _package(caller)
    return is_callers_own or module_name.startswith(_READ_THROUGH)


def _package(module_name: str) -> str:
    return module_name.partition(".")[0]
