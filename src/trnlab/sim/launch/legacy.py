"""The first NKI, `neuronxcc.nki`, which has been a compile error since Neuron 2.30.

Its modules import, so that a file loads; the first use inside a kernel is one finding.
"""

from __future__ import annotations

import importlib.abc
import importlib.machinery
import sys
from collections.abc import Callable, Sequence
from types import FunctionType, ModuleType
from typing import Any, NoReturn

from trnlab.sim.language.chip import TileSize
from trnlab.sim.launch.kernel import Kernel
from trnlab.sim.state.context import MIGRATION_GUIDE, fail, running
from trnlab.sim.state.features import explain_absence, has
from trnlab.trace.differences import SPANS

_PARENT, _ROOT = "neuronxcc", "neuronxcc.nki"
_RETIRED_NAMES = {
    "nki": {"baremetal", "benchmark", "profile", "simulate_kernel", "trace"},
    "nki.language": {"arange", "mgrid", "loop_reduce", "nc", "spmd_dim", "atomic_rmw"},
    "nki.isa": set(),
}


def _refuse_inside_kernel(name: str) -> None:
    if running.get() is not None:
        problem = f"{name} belongs to an earlier NKI, which current compilers refuse"
        fail("earlier-nki", problem, f"port the kernel to today's `import nki`; see {MIGRATION_GUIDE}")


def explain_missing(module: str) -> Callable[[str], NoReturn]:
    """A `__getattr__` for one of today's modules."""

    def missing(name: str) -> NoReturn:
        if name not in _RETIRED_NAMES[module]:
            raise AttributeError(f"module '{module}' has no attribute '{name}'")
        _refuse_inside_kernel(f"{module}.{name}")
        raise AttributeError(f"{module}.{name} belongs to an earlier NKI; see {MIGRATION_GUIDE}")

    return missing


class _LegacyKernel(Kernel):
    def __getitem__(self, lnc: Any) -> Kernel:
        return self  # the launch grid could have any size, and the launch is refused anyway


class _LegacyName(ModuleType):
    """Any module, function or constant of `neuronxcc.nki`."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if not self.__name__.startswith(f"{_ROOT}.typing"):  # current kernels still take annotations from there
            _refuse_inside_kernel(f"{self.__name__}.{name}")
        return TileSize() if name == "tile_size" else _LegacyName(f"{self.__name__}.{name}")

    def __getitem__(self, key: Any) -> _LegacyName:
        return self

    def __or__(self, other: Any) -> _LegacyName:
        return self

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Outside a kernel, it is a decorator, a maker of one, or `simulate_kernel`."""
        _refuse_inside_kernel(self.__name__)
        if not args or not isinstance(args[0], FunctionType | Kernel):
            return self
        kernel = args[0] if isinstance(args[0], Kernel) else _LegacyKernel(args[0])
        return kernel(*args[1:], **kwargs) if self.__name__.endswith(".simulate_kernel") else kernel


class _Importer(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if fullname in SPANS and not has(fullname):
            raise ModuleNotFoundError("; ".join(explain_absence(fullname)), name=fullname)
        stands_in = fullname == _PARENT and importlib.machinery.PathFinder.find_spec(_PARENT) is None
        if stands_in or f"{fullname}.".startswith(f"{_ROOT}."):
            return importlib.machinery.ModuleSpec(fullname, self, is_package=True)
        return None

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> ModuleType:
        return ModuleType(spec.name) if spec.name == _PARENT else _LegacyName(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """The names are made on demand."""


def intercept_imports() -> None:
    if not any(isinstance(finder, _Importer) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Importer())
