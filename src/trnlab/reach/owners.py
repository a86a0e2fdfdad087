"""Telling the user's modules from libraries and from the lab."""

from __future__ import annotations

import sys
import sysconfig
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

SHIPPED_WITH_THE_LAB = ("trnlab_kernels", "trnlab.suites")
"""These count as the user's code."""
NKI_MODULES = ("nki.", "trnlab.sim.", "trnlab.trace.")
_NEVER_KERNEL_CODE = {"nki", "trnlab", "numpy", "scipy", "ml_dtypes", "torch", "jax"}
_PYTHON = sysconfig.get_path("stdlib")
_LAB = Path(__file__).parents[1]

_uses_nki: dict[str, bool] = {}


def top_package(module: str) -> str:
    return module.partition(".")[0]


def is_nki(value: Any) -> bool:
    """Whether a value is a part of `nki`, AWS's or the simulator's."""
    kind = type(value)
    if issubclass(kind, ModuleType):
        origin = vars(value).get("__name__")
    else:
        origin = (value if issubclass(kind, FunctionType | type) else kind).__module__
    return f"{origin}.".startswith(NKI_MODULES)


def is_users(namespace: Mapping[str, Any], kernel_packages: set[str]) -> bool:
    """Whether a module is local or holds NKI code, or is in one of the installed packages that are known to."""
    name = str(namespace.get("__name__"))
    package = top_package(name)
    if name.startswith(SHIPPED_WITH_THE_LAB):
        return True
    if package in _NEVER_KERNEL_CODE:
        return False
    place = place_of(namespace) or place_of(getattr(sys.modules.get(package), "__dict__", {}))
    if not place:  # built in, or made by `exec`
        return package not in sys.stdlib_module_names
    if is_local(place) or package in kernel_packages:
        return True
    if place not in _uses_nki:
        _uses_nki[place] = package not in sys.stdlib_module_names and any(map(is_nki, list(namespace.values())))
    return _uses_nki[place]


def place_of(namespace: Mapping[str, Any]) -> str:
    """A module's file, or the folder of a package that has no `__init__.py`."""
    return str(namespace.get("__file__") or next(iter(namespace.get("__path__") or ()), ""))


@cache
def is_local(place: str) -> bool:
    """Whether a file is in the user's own folders, as opposed to installed or part of Python or of the lab."""
    path = Path(place)
    installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return bool(place) and not (installed or path.is_relative_to(_PYTHON) or path.is_relative_to(_LAB))
