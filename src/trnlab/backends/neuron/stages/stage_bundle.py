"""Opening a bundle: the user's code and values, as `trnlab.backends.neuron.bundle` packed them.

The user's modules are imported from their own files, so the compiler sees their real source and line numbers. A suite
also imports things that its kernels do not need and that are not installed here, the lab first of all. At the top
level of a module those imports get inert placeholders. A function that is called must get the real package.
"""

from __future__ import annotations

import builtins
import contextlib
import importlib
import importlib.machinery
import importlib.util
import itertools
import json
import pickle
import pkgutil
import sys
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

import ml_dtypes  # noqa: F401  (teaches NumPy the names of bfloat16 and the FP8 types)
import numpy as np


@contextlib.contextmanager
def opened(folder: str) -> Iterator[Any]:
    """The packed value. Inside the block, the working folder is the one in which the user ran the lab."""
    manifest = json.loads(Path(folder, "manifest.json").read_text())
    sys.dont_write_bytecode = True  # bytecode is validated by size and whole seconds, and would hide a quick edit
    sys.meta_path.insert(0, _UserModules(manifest["modules"]))
    _excuse_missing_imports(set(manifest["modules"]), set(manifest["dispensable"]))
    with contextlib.chdir(manifest["cwd"]), Path(folder, "value.pickle").open("rb") as file:
        value, constants = _Unpickler(file).load()
        for module, name, constant in constants:
            setattr(importlib.import_module(module), name, constant)
        yield value


class _UserModules:
    """Finds the user's modules where the lab found them, without putting the lab's site-packages on the path."""

    def __init__(self, places: dict[str, dict[str, Any]]) -> None:
        self.places = places

    def find_spec(self, name: str, path: object = None, target: object = None) -> importlib.machinery.ModuleSpec | None:
        place = self.places.get(name)
        if place is None:
            return None
        if place["file"]:
            return importlib.util.spec_from_file_location(name, place["file"], submodule_search_locations=place["path"])
        spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = place["path"] or []
        return spec


def _excuse_missing_imports(user_modules: set[str], dispensable: set[str]) -> None:
    real_import = builtins.__import__

    def excused(error: ModuleNotFoundError, at_top_level: bool) -> Any:
        if at_top_level and top_package(error.name or "") in dispensable:
            return MagicMock(name=error.name)
        raise error

    def require(name: str) -> Any:
        if module := sys.modules.get(name):  # which torch.compile follows without a graph break
            return module
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError as error:
            return excused(error, sys._getframe(1).f_code.co_name == "<module>")

    lab = _Lab("trnlab")
    vars(lab).update(require=require, on_device=lambda: True)

    def forgiving_import(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        importer = (globals or {}).get("__name__") or ""
        if level or top_package(importer) not in user_modules or is_lab(importer):
            return real_import(name, globals, locals, fromlist, level)
        if is_lab(name):
            return lab
        try:
            return real_import(name, globals, locals, fromlist, level)
        except ModuleNotFoundError as error:
            return excused(error, locals is globals)

    builtins.__import__ = forgiving_import


class _Lab(types.ModuleType):
    """What `import trnlab` gives here. Whatever it has not been given is inert."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return MagicMock(name=name)


def top_package(module: str) -> str:
    return module.partition(".")[0]


def is_lab(module: str) -> bool:
    return top_package(module) == "trnlab" and not module.startswith("trnlab.suites")


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, pid: Any) -> Any:
        match pid:
            case "name", name:
                return pkgutil.resolve_name(name)
            case "jit", function, configs:
                return importlib.import_module("nki").jit(function, **configs)
            case "call", name, options:
                return pkgutil.resolve_name(name)(**options)
            case "scheduled", kernel, edges:
                for kind, group in itertools.groupby(edges, key=lambda edge: edge[2:]):
                    kernel = kernel.with_schedule([edge[:2] for edge in group], **({"kind": kind[0]} if kind else {}))
                return kernel
            case "function", *description:
                return _rebuild_function(*description)
            case "dtype", dtype:
                return np.dtype(dtype)
            case "zeros", shape, dtype:
                return np.zeros(shape, dtype)
            case "array", shape, dtype, data:
                return np.frombuffer(data, dtype).reshape(shape).copy()
            case "scalar", array:
                return array[()]
            case "tensor", array:
                return importlib.import_module("stage_tensors").to_torch(array)
        raise pickle.UnpicklingError(f"unknown reference {pid[0]!r}")


def _rebuild_function(
    module_name: str, qualname: str, line: int, rank: int, cells: dict[str, Any], defaults: Any, kwdefaults: Any
) -> types.FunctionType:
    """A function that no name leads to, such as a closure: the same code, over the values that it had in the lab."""
    module = importlib.import_module(module_name)
    code = functions_at(str(module.__file__), qualname, line)[rank]
    closure = tuple(types.CellType(cells[name]) for name in code.co_freevars)
    function = types.FunctionType(code, vars(module), code.co_name, defaults, closure)
    function.__kwdefaults__ = kwdefaults
    return function


def functions_at(file: str, qualname: str, line: int) -> list[types.CodeType]:
    """The functions of that name that start on that line; lambdas can share one."""
    module = compile(Path(file).read_bytes(), file, "exec", dont_inherit=True)
    return [code for code in nested_code(module) if (code.co_qualname, code.co_firstlineno) == (qualname, line)]


def nested_code(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from nested_code(constant)
