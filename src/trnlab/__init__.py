"""A reproducible CI and benchmark lab for AWS Trainium (NKI) kernels."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from trnlab import gate, sim
    from trnlab.cases.case import Case
    from trnlab.cases.errors import Skip
    from trnlab.cases.extras import require
    from trnlab.cases.model import Model
    from trnlab.cases.sweep import full, sweep

__all__ = ["Case", "Model", "Skip", "full", "gate", "require", "sim", "sweep"]

# Loaded on first use, so that `trnlab --help` and the pytest plugin cost nothing.
_SUBPACKAGES = ("gate", "sim")
_HOMES = {"Case": "case", "Model": "model", "Skip": "errors", "require": "extras", "full": "sweep", "sweep": "sweep"}


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"trnlab.{name}")
    if name in _HOMES:
        return getattr(import_module(f"trnlab.cases.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'trnlab' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
