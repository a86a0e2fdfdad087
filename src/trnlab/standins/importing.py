"""Gives the stand-ins the SDK's module names, and adds the device to torch as soon as a script imports that."""

from __future__ import annotations

import importlib
import importlib.abc
import importlib.metadata
import importlib.util
import os
import pkgutil
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from trnlab.standins import distributions

PACKAGES = ("torch_xla", "torch_neuronx")
_SOURCES = {
    "torch_neuronx": "neuronx",
    "torch_neuronx.neuron": "neuron_device",
    "torch_neuronx.nki_hop": "nki_hop",
    "torch_neuronx.utils": "neuronx_utils",
    "torch_xla": "xla",
    "torch_xla.core": None,
    "torch_xla.core.dynamo_bridge": "xla_bridge",
    "torch_xla.core.xla_model": "xla_model",
    "torch_xla.runtime": "xla_runtime",
    "torch_xla.distributed": None,
    "torch_xla.distributed.parallel_loader": "xla_loader",
    # Scripts often import these and use them only behind a flag. They import, and have no names.
    "torch_xla.distributed.xla_multiprocessing": None,
    "torch_xla.debug": None,
    "torch_xla.debug.metrics": None,
    "torch_xla.debug.profiler": None,
}
"""Each module, and the file in `packages` whose `__all__` it offers."""
_AUTOLOAD = "TORCH_DEVICE_BACKEND_AUTOLOAD"
_AFTER_IMPORT = {
    "torch": "trnlab.standins.pytorch.devices:add_neuron",  # the SDK's device is there without an import of its own
    "torch._dynamo": "trnlab.standins.pytorch.compiling:add_backend",
}


def intercept() -> None:
    for name in [name for name in sys.modules if name.partition(".")[0] in PACKAGES]:
        del sys.modules[name]
    sys.meta_path.insert(0, _Finder())
    for name in [name for name in _AFTER_IMPORT if name in sys.modules]:
        _extend(name)


def is_intercepting() -> bool:
    return any(isinstance(finder, _Finder) for finder in sys.meta_path)


def place_of(package: str) -> str | None:
    """Where a package of this name is installed, if anywhere."""
    spec = _find_elsewhere(package, None)
    return spec.origin if spec else None


def _has_device_hooks() -> bool:
    return hasattr(sys.modules["torch"]._C, "_acc")


def _extend(name: str) -> None:
    if _has_device_hooks():  # an older torch still serves scripts that stay on the CPU
        pkgutil.resolve_name(_AFTER_IMPORT[name])()


def _find_elsewhere(name: str, path: Sequence[str] | None) -> ModuleSpec | None:
    others = (finder for finder in sys.meta_path if not isinstance(finder, _Finder))
    return next(filter(None, (finder.find_spec(name, path) for finder in others)), None)


def _not_offered(name: str) -> str:
    return f"trnlab's stand-in for {name.partition('.')[0]} does not offer {name}; docs/scripts.md lists what it has"


class _Finder(importlib.abc.MetaPathFinder):
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name in _AFTER_IMPORT:
            spec = _find_elsewhere(name, path)
            if spec is not None and spec.loader is not None:
                spec.loader = _ThenExtend(spec.loader)
            return spec
        if name.partition(".")[0] not in PACKAGES or place_of("torch") is None:
            return None
        if name not in _SOURCES:
            if sys._getframe(2).f_code is importlib.util.find_spec.__code__:  # a question, not an import
                return None
            raise ModuleNotFoundError(_not_offered(name))  # with no `name`, so `from ... import` keeps the message
        return ModuleSpec(name, _StandInLoader(), is_package=True)

    def find_distributions(self, context: Any = None) -> Iterator[importlib.metadata.Distribution]:
        found = distributions.find(getattr(context, "name", None))
        return (each for each in found if each.name == "nki" or place_of("torch"))


class _ThenExtend(importlib.abc.Loader):
    def __init__(self, loader: importlib.abc.Loader) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        module.__loader__ = module.__spec__.loader = self._loader
        # Torch has room for one added device, and would load an installed SDK's by itself.
        before, os.environ[_AUTOLOAD] = os.environ.get(_AUTOLOAD), "0"
        try:
            self._loader.exec_module(module)
        finally:
            del os.environ[_AUTOLOAD]
            if before is not None:
                os.environ[_AUTOLOAD] = before
        _extend(module.__name__)


class _StandInLoader(importlib.abc.Loader):
    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _StandIn(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        version = importlib.import_module("torch").__version__
        if not _has_device_hooks():
            raise ImportError(f"trnlab cannot stand in for {module.__name__} with torch {version}: upgrade torch")
        if module.__name__ == "torch_xla":
            pkgutil.resolve_name("trnlab.standins.pytorch.devices:add_xla")(module)
        _fill(module)


class _StandIn(ModuleType):
    def __getattr__(self, name: str) -> Any:
        full = f"{self.__name__}.{name}"
        if full in _SOURCES:
            return importlib.import_module(full)
        raise AttributeError(_not_offered(full))


def _fill(module: ModuleType) -> None:
    if file := _SOURCES[module.__name__]:
        source = importlib.import_module(f"trnlab.standins.packages.{file}")
        vars(module).update({name: getattr(source, name) for name in source.__all__})


def detached(name: str) -> ModuleType:
    """A stand-in that no import leads to, so that its package does not count as imported."""
    _fill(module := _StandIn(name))
    return module
