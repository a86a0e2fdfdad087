"""Finding the user's modules, and the plain values of their globals, that a piece of code depends on."""

from __future__ import annotations

import contextlib
import dis
import functools
import re
import sys
import sysconfig
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from trnlab import sim
from trnlab.backends.neuron.stages.stage_bundle import is_lab, nested_code, top_package

SCALARS = (type(None), bool, int, float, complex, str, bytes)
SHIPPED_WITH_THE_LAB = ("trnlab_kernels", "trnlab.suites")


class Reach:
    """Everything of the user's that a value leads to."""

    def __init__(self) -> None:
        self.modules: set[str] = set()
        self.libraries: set[str] = set()
        self.constants: list[tuple[str, str, Any]] = []
        self.attributes: list[tuple[str, Any]] = []
        """Objects' plain attributes, and NKI's types and operators, which a module may have got from anywhere."""
        self._seen: dict[int, Any] = {}
        self._globals_seen: set[tuple[str, str]] = set()

    def visit(self, value: Any) -> None:
        if is_simulators(value) and not isinstance(value, sim.Kernel):
            self.attributes.append(("nki", re.sub(r" at 0x\w+", "", repr(value))))
        if isinstance(value, (*SCALARS, np.ndarray, np.generic)) or id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if isinstance(value, sim.Kernel):
            self.visit(value.func)
        elif isinstance(value, functools.partial):
            self.visit((value.func, value.args, value.keywords))
        elif isinstance(value, types.MethodType):
            self.visit((value.__func__, value.__self__))
        elif isinstance(value, staticmethod | classmethod | property):
            self.visit(value.fget if isinstance(value, property) else value.__func__)
        elif isinstance(value, tuple | list | dict):
            for item in value.values() if isinstance(value, dict) else value:
                self.visit(item)
        elif isinstance(value, types.FunctionType):
            self._visit_function(value)
        elif isinstance(value, types.ModuleType):
            self._enter(value.__name__)
        elif self._enter((value if isinstance(value, type) else type(value)).__module__):
            self._visit_object(value)
        self.visit(vars(value).get("__wrapped__") if hasattr(value, "__dict__") else None)

    def _enter(self, module: str) -> bool:
        if _is_users(module):
            self.modules.add(module)
            return True
        self.libraries.add(top_package(module))
        return False

    def _visit_object(self, value: Any) -> None:
        self.visit(value.__bases__ if isinstance(value, type) else type(value))
        for name, attribute in getattr(value, "__dict__", {}).items():
            if _is_plain(attribute) and not name.startswith("_") and not isinstance(attribute, np.ndarray):
                self.attributes.append((name, attribute))
            self.visit(attribute)

    def _visit_function(self, function: types.FunctionType) -> None:
        module = function.__globals__.get("__name__", "")
        if self._enter(module):
            self.visit((cells_of(function), function.__defaults__, function.__kwdefaults__))
            codes = list(nested_code(function.__code__))
            steps = [step for code in codes for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
            read = sorted({step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")})
            members = sorted({name for code in codes for name in code.co_names})
            self._visit_globals(module, read, members, through=())
            for imported in _imports(steps, function.__globals__):
                self._visit_module(imported, members, through=())

    def _visit_module(self, module: types.ModuleType, members: list[str], through: tuple[str, ...]) -> None:
        if module.__name__ not in through and (self._enter(module.__name__) or _is_local_folder(module)):
            self._visit_globals(module.__name__, members, members, (*through, module.__name__))

    def _visit_globals(self, module: str, names: list[str], members: list[str], through: tuple[str, ...]) -> None:
        """Visit these names of a module, and the members of each module that one of them is, as in `helpers.load`."""
        contents = vars(sys.modules[module])
        for name in filter(contents.__contains__, names):
            value = contents[name]
            if isinstance(value, types.ModuleType):
                self._visit_module(value, members, through)
            elif (module, name) not in self._globals_seen and not name.startswith("__"):
                self._globals_seen.add((module, name))
                if _is_plain(value):
                    self.constants.append((module, name, value))
                self.visit(value)


def _imports(steps: list[dis.Instruction], namespace: dict[str, Any]) -> Iterator[types.ModuleType]:
    """The modules that a function imports inside itself, of those that can be had here."""
    for level, names, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME":
            with contextlib.suppress(ImportError):
                yield __import__(step.argval, namespace, None, names.argval, level.argval)


def is_simulators(value: Any) -> bool:
    origin = str(getattr(value, "__module__", type(value).__module__))
    return (
        isinstance(value, np.dtype) or origin.startswith(("trnlab.sim", "trnlab.trace")) or top_package(origin) == "nki"
    )


def cells_of(function: types.FunctionType) -> dict[str, Any]:
    values = (cell.cell_contents for cell in function.__closure__ or ())
    return dict(zip(function.__code__.co_freevars, values, strict=True))


def place_of(module: Any) -> dict[str, Any]:
    contents = getattr(module, "__dict__", {})
    return {"file": contents.get("__file__"), "path": list(contents["__path__"]) if "__path__" in contents else None}


def _is_plain(value: Any) -> bool:
    if type(value) in (tuple, list, dict):
        return all(map(_is_plain, value.items() if isinstance(value, dict) else value))
    return type(value) in SCALARS or isinstance(value, np.ndarray | np.number)


def _is_users(name: str) -> bool:
    """Whether a module travels with the bundle. Of installed packages, only those that hold NKI code do."""
    module = sys.modules.get(name)
    if not getattr(module, "__file__", None) or is_lab(name):
        return False
    return top_package(name) != "nki" and (
        name.startswith(SHIPPED_WITH_THE_LAB) or is_local(module) or _uses_nki(module)
    )


def _uses_nki(module: Any) -> bool:
    nki = [sys.modules.get(name) for name in ("nki", "nki.isa", "nki.language")]
    return any(value is part for value in vars(module).values() for part in nki if part)


def _is_local_folder(module: Any) -> bool:
    """A package with no `__init__.py` has no source of its own, but leads to some."""
    return not place_of(module)["file"] and is_local(module)


def is_local(module: Any) -> bool:
    """Whether a module is in the user's own folders, as opposed to installed or part of Python."""
    place = place_of(module)
    path = Path(place["file"] or next(iter(place["path"] or ()), ""))
    installed = {"site-packages", "dist-packages"} & set(path.parts) or path.is_relative_to(
        sysconfig.get_path("stdlib")
    )
    return path.is_absolute() and not installed and not path.is_relative_to(Path(sim.__file__).parent)
