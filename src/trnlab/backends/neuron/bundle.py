"""Packing the user's code and values for a stage, which `stages.stage_bundle` opens.

Code travels by reference to its source files. Whatever belongs to the simulator travels by its name in `nki`, and so
arrives as the SDK's own. The plain values of the globals that the code reads travel too, since they may have changed
since the import. All of that makes up the bundle's digest.
"""

from __future__ import annotations

import enum
import functools
import hashlib
import io
import json
import pickle
import pkgutil
import sys
import sysconfig
import types
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from trnlab import sim
from trnlab.backends.neuron.stages.stage_bundle import functions_at, nested_code
from trnlab.backends.neuron.stages.stage_files import NARROWER

SCALARS = (type(None), bool, int, float, complex, str, bytes)
SHIPPED_WITH_THE_LAB = ("trnlab_kernels", "trnlab.suites")


class BundleError(Exception):
    """Something that the code needs cannot be rebuilt in another process."""


@dataclass(frozen=True)
class Bundle:
    manifest: dict[str, Any]
    value: bytes
    source_digest: str
    """Of every file of the user's that the code reaches."""

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.source_digest.encode() + self.value).hexdigest()

    def write(self, folder: Path) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "manifest.json").write_text(json.dumps(self.manifest))
        (folder / "value.pickle").write_bytes(self.value)
        return folder


def pack(value: Any, shapes_only: Collection[np.ndarray] = ()) -> Bundle:
    """Bundle `value`. The arrays in `shapes_only` arrive as zeros."""
    reach = _Reach()
    reach.visit(value)
    stream = io.BytesIO()
    try:
        _Pickler(stream, shapes_only).dump((value, reach.constants))
    except (pickle.PicklingError, AttributeError, TypeError, RecursionError) as error:
        raise BundleError(
            f"This cannot be sent to the SDK's environment: {error}. Define it at the top level of a module."
        ) from error
    sources = hashlib.sha256(repr(reach.attributes).encode())
    for name in sorted(reach.modules):
        sources.update(Path(str(sys.modules[name].__file__)).read_bytes())
    return Bundle(_manifest(reach), stream.getvalue(), sources.hexdigest())


def _manifest(reach: _Reach) -> dict[str, Any]:
    loaded = {name: module for name, module in list(sys.modules.items()) if "." not in name}
    packages = {name for name, module in loaded.items() if _is_local(module)} - {"__main__"}
    places = {
        name: _place(sys.modules.get(name))
        for name in packages | {_top(name) for name in reach.modules} | reach.modules
    }
    places["trnlab"] = _place(sys.modules["trnlab"]) | {"file": None}  # a bare parent for the bundled suites
    dispensable = set(loaded) - reach.libraries - {"nki"}
    return {"cwd": str(Path.cwd()), "modules": places, "dispensable": sorted(dispensable)}


def _place(module: Any) -> dict[str, Any]:
    contents = getattr(module, "__dict__", {})
    return {"file": contents.get("__file__"), "path": list(contents["__path__"]) if "__path__" in contents else None}


class _Reach:
    """Everything of the user's that a value leads to."""

    def __init__(self) -> None:
        self.modules: set[str] = set()
        self.libraries: set[str] = set()
        self.constants: list[tuple[str, str, Any]] = []
        self.attributes: list[tuple[str, Any]] = []
        """Plain attributes of objects, which a module may have computed from anything."""
        self._seen: dict[int, Any] = {}
        self._globals_seen: set[tuple[str, str]] = set()

    def visit(self, value: Any) -> None:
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
        self.libraries.add(_top(module))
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
            self.visit((_cells(function), function.__defaults__, function.__kwdefaults__))
            names = sorted({name for code in nested_code(function.__code__) for name in code.co_names})
            self._visit_globals(module, names, through=())

    def _visit_globals(self, module: str, names: list[str], through: tuple[str, ...]) -> None:
        """Visit these names of a module, and of each module that one of them is, as in `helpers.load`."""
        contents = vars(sys.modules[module])
        for name in filter(contents.__contains__, names):
            value = contents[name]
            if isinstance(value, types.ModuleType) and value.__name__ not in through and self._enter(value.__name__):
                self._visit_globals(value.__name__, names, (*through, module))
            elif (module, name) not in self._globals_seen and not name.startswith("__"):
                self._globals_seen.add((module, name))
                if _is_plain(value):
                    self.constants.append((module, name, value))
                self.visit(value)


class _Pickler(pickle.Pickler):
    def __init__(self, stream: io.BytesIO, shapes_only: Collection[np.ndarray]) -> None:
        super().__init__(stream, protocol=5)
        self.fast = True  # no memo, so equal values give equal bytes
        self._shapes_only = {id(array) for array in shapes_only}
        self._nki_names = _nki_names()

    def persistent_id(self, value: Any) -> tuple[Any, ...] | None:
        if type(value) in SCALARS:
            return None
        if id(value) in self._nki_names:
            return "name", self._nki_names[id(value)]
        if isinstance(value, types.ModuleType):
            return "name", value.__name__
        if isinstance(value, sim.Kernel) and value.schedule:
            return "scheduled", sim.Kernel(value.func), list(value.schedule)
        if isinstance(value, sim.Kernel):
            name = _name_of(value.func)
            return ("name", name) if getattr(_lookup(name), "func", None) is value.func else ("jit", value.func)
        if isinstance(value, types.FunctionType) and _lookup(_name_of(value)) is not value:
            return "function", *_describe(value)
        return self._array_id(value)

    def _array_id(self, value: Any) -> tuple[Any, ...] | None:
        """Arrays avoid NumPy's own pickles, which another version of NumPy may not read."""
        if isinstance(value, np.dtype):
            return "dtype", value.name
        if isinstance(value, np.generic):
            return "scalar", np.asarray(value)
        if id(value) in self._shapes_only:
            return "zeros", value.shape, NARROWER.get(value.dtype.name, value.dtype.name)
        if isinstance(value, np.ndarray):
            return "array", value.shape, value.dtype.name, value.tobytes()
        if "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor):
            return "tensor", sim.to_numpy(value)
        return None


def _describe(function: types.FunctionType) -> tuple[Any, ...]:
    code, module = function.__code__, function.__globals__.get("__name__")
    file = getattr(sys.modules.get(module or ""), "__file__", None)
    candidates = functions_at(file, code.co_qualname, code.co_firstlineno) if file else []
    if not candidates:
        raise pickle.PicklingError(f"the source of {function.__qualname__} is not in a file")
    rank = candidates.index(code) if code in candidates else 0
    where = module, code.co_qualname, code.co_firstlineno, rank
    return *where, _cells(function), function.__defaults__, function.__kwdefaults__


def _cells(function: types.FunctionType) -> dict[str, Any]:
    values = (cell.cell_contents for cell in function.__closure__ or ())
    return dict(zip(function.__code__.co_freevars, values, strict=True))


def _name_of(function: Any) -> str:
    return f"{function.__module__}:{function.__qualname__}"


def _lookup(name: str) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except (ValueError, AttributeError, ImportError):
        return None


def _nki_names() -> dict[int, str]:
    """The public name of each object in the simulator's `nki`, by the object's identity."""
    modules = [name for name in list(sys.modules) if _top(name) == "nki"]
    modules.sort(key=lambda name: (name not in ("nki.language", "nki.isa"), len(name), name))
    public = [
        (f"{module}:{attribute}", value)
        for module in modules
        for attribute, value in vars(sys.modules[module]).items()
        if not attribute.startswith("_") and _is_simulators(value)
    ]
    enums: list[tuple[str, Any]] = [
        (name, value.__members__) for name, value in public if isinstance(value, enum.EnumMeta)
    ]
    members = [(f"{name}.{key}", member) for name, members in enums for key, member in members.items()]
    every = [*((module, sys.modules[module]) for module in modules), *public, *members]
    return {id(value): name for name, value in reversed(every)}  # an object's first name wins


def _is_simulators(value: Any) -> bool:
    origin = str(getattr(value, "__module__", type(value).__module__))
    return isinstance(value, np.dtype) or origin.startswith(("trnlab.sim", "nki"))


def _is_plain(value: Any) -> bool:
    if type(value) in (tuple, list, dict):
        return all(map(_is_plain, value.items() if isinstance(value, dict) else value))
    return type(value) in SCALARS or isinstance(value, np.ndarray | np.number)


def _is_users(name: str) -> bool:
    """Whether a module travels with the bundle. Of installed packages, only those that hold NKI code do."""
    module = sys.modules.get(name)
    if not getattr(module, "__file__", None) or (_top(name) == "trnlab" and not name.startswith("trnlab.suites")):
        return False
    return _top(name) != "nki" and (name.startswith(SHIPPED_WITH_THE_LAB) or _is_local(module) or _uses_nki(module))


def _uses_nki(module: Any) -> bool:
    nki = [sys.modules.get(name) for name in ("nki", "nki.isa", "nki.language")]
    return any(value is part for value in vars(module).values() for part in nki if part)


def _is_local(module: Any) -> bool:
    """Whether a module is in the user's own folders, as opposed to installed or part of Python."""
    place = _place(module)
    path = Path(place["file"] or next(iter(place["path"] or ()), ""))
    installed = {"site-packages", "dist-packages"} & set(path.parts) or path.is_relative_to(
        sysconfig.get_path("stdlib")
    )
    return path.is_absolute() and not installed and not path.is_relative_to(Path(sim.__file__).parent)


def _top(module: str) -> str:
    return module.partition(".")[0]
