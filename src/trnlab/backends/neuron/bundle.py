"""Packing the user's code and values for a stage, which `stages.stage_bundle` opens.

Code travels by reference to its source files. Whatever belongs to the simulator travels by its name in `nki`, and so
arrives as the SDK's own. The plain values of the globals that the code reads travel too, since they may have changed
since the import. All of that makes up the bundle's digest.
"""

from __future__ import annotations

import enum
import hashlib
import io
import json
import pickle
import pkgutil
import sys
import types
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from trnlab import sim
from trnlab.backends.neuron.stages.stage_bundle import functions_at, top_package
from trnlab.backends.neuron.stages.stage_files import NARROWER
from trnlab.backends.source_digest import digest_of
from trnlab.reach import Reach
from trnlab.reach.owners import NKI_MODULES, is_local, place_of
from trnlab.reach.walk import SCALARS, cells_of
from trnlab.sim.isa.ordering import NkiInstruction, Selector
from trnlab.sim.launch.configs import CompileConfig, SpecializationConfig, given_options


class BundleError(Exception):
    """Something that the code needs cannot be rebuilt in another process."""


@dataclass(frozen=True)
class Bundle:
    manifest: dict[str, Any]
    value: bytes
    source_digest: str
    """Of every file of the user's that the code reaches, and of the values that it reads."""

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
    reach = Reach(value)
    modules = {name for name in reach.modules if _place(name)["file"]}
    constants = [
        (*where, held) for where, held in sorted(reach.globals.items()) if where[0] in modules and _is_plain(held)
    ]
    stream = io.BytesIO()
    try:
        _Pickler(stream, shapes_only).dump((value, constants))
    except (pickle.PicklingError, AttributeError, TypeError, RecursionError) as error:
        raise BundleError(
            f"This cannot be sent to the SDK's environment: {error}. Define it at the top level of a module."
        ) from error
    sources = hashlib.sha256(digest_of(value, reach, shapes_only).encode())
    for name in sorted(modules):
        sources.update(Path(str(sys.modules[name].__file__)).read_bytes())
    return Bundle(_manifest(modules, reach.libraries), stream.getvalue(), sources.hexdigest())


def _is_plain(value: Any) -> bool:
    if type(value) in (tuple, list, dict):
        return all(map(_is_plain, value.items() if isinstance(value, dict) else value))
    return type(value) in SCALARS or isinstance(value, np.ndarray | np.number)


def _place(module: str) -> dict[str, Any]:
    contents = getattr(sys.modules.get(module), "__dict__", {})
    return {"file": contents.get("__file__"), "path": list(contents["__path__"]) if "__path__" in contents else None}


def _manifest(modules: set[str], libraries: set[str]) -> dict[str, Any]:
    loaded = {name: getattr(module, "__dict__", {}) for name, module in list(sys.modules.items()) if "." not in name}
    packages = {name for name, contents in loaded.items() if is_local(place_of(contents))} - {"__main__"}
    places = {name: _place(name) for name in packages | set(map(top_package, modules)) | modules}
    places["trnlab"] = _place("trnlab") | {"file": None}  # a bare parent for the bundled suites
    dispensable = set(loaded) - libraries - {"nki"}
    return {"cwd": str(Path.cwd()), "modules": places, "dispensable": sorted(dispensable)}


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
        if isinstance(value, sim.Kernel):
            return _kernel_id(value)
        if isinstance(value, CompileConfig | SpecializationConfig):
            return "call", f"nki.compiler:{type(value).__name__}", given_options(value)
        if isinstance(value, NkiInstruction) and isinstance(value.reference, Selector):
            return "call", "nki.isa:instruction", value.reference._asdict()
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


def _kernel_id(kernel: sim.Kernel) -> tuple[Any, ...]:
    if kernel.schedule:
        return "scheduled", sim.Kernel(kernel.func, configs=kernel.configs), list(kernel.schedule)
    named = _lookup(name := _name_of(kernel.func))
    if getattr(named, "func", None) is kernel.func and getattr(named, "configs", None) == kernel.configs:
        return "name", name
    return "jit", kernel.func, {key: config for key, config in kernel.configs._asdict().items() if config}


def _describe(function: types.FunctionType) -> tuple[Any, ...]:
    code, module = function.__code__, function.__globals__.get("__name__")
    file = getattr(sys.modules.get(module or ""), "__file__", None)
    candidates = functions_at(file, code.co_qualname, code.co_firstlineno) if file else []
    if not candidates:
        raise pickle.PicklingError(f"the source of {function.__qualname__} is not in a file")
    rank = candidates.index(code) if code in candidates else 0
    where = module, code.co_qualname, code.co_firstlineno, rank
    return *where, cells_of(function), function.__defaults__, function.__kwdefaults__


def _name_of(function: Any) -> str:
    return f"{function.__module__}:{function.__qualname__}"


def _lookup(name: str) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except (ValueError, AttributeError, ImportError):
        return None


def _is_simulators(value: Any) -> bool:
    origin = str(getattr(value, "__module__", type(value).__module__))
    return isinstance(value, np.dtype) or f"{origin}.".startswith(NKI_MODULES)


def _nki_names() -> dict[int, str]:
    """The public name of each object in the simulator's `nki`, by the object's identity."""
    modules = [name for name in list(sys.modules) if top_package(name) == "nki"]
    modules.sort(key=lambda name: (name not in ("nki.language", "nki.isa"), len(name), name))
    public = [
        (f"{module}:{attribute}", value)
        for module in modules
        for attribute in dir(sys.modules[module])
        if not attribute.startswith("_") and _is_simulators(value := getattr(sys.modules[module], attribute))
    ]
    enums: list[tuple[str, Any]] = [
        (name, value.__members__) for name, value in public if isinstance(value, enum.EnumMeta)
    ]
    members = [(f"{name}.{key}", member) for name, members in enums for key, member in members.items()]
    every = [*((module, sys.modules[module]) for module in modules), *public, *members]
    return {id(value): name for name, value in reversed(every)}  # an object's first name wins
