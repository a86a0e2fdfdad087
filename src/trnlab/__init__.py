"""A reproducible CI and benchmark lab for AWS Trainium (NKI) kernels."""

from __future__ import annotations

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from trnlab import gate, sim, timing, trace
    from trnlab.backends.neuron import on_device
    from trnlab.cases.case import Case
    from trnlab.cases.errors import Skip
    from trnlab.cases.extras import require
    from trnlab.cases.model import Model
    from trnlab.cases.sweep import full, sweep
    from trnlab.settings import load as load_settings

__all__ = [
    "Case",
    "Model",
    "Skip",
    "full",
    "gate",
    "load_settings",
    "on_device",
    "require",
    "sim",
    "sweep",
    "timing",
    "trace",
]

# Loaded on first use, so that `trnlab --help` and the pytest plugin cost nothing.
_HOMES = {
    "Case": "cases.case:Case",
    "Model": "cases.model:Model",
    "Skip": "cases.errors:Skip",
    "full": "cases.sweep:full",
    "gate": "gate:",
    "load_settings": "settings:load",
    "on_device": "backends.neuron:on_device",
    "require": "cases.extras:require",
    "sim": "sim:",
    "sweep": "cases.sweep:sweep",
    "timing": "timing:",
    "trace": "trace:",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return resolve_name(f"trnlab.{_HOMES[name]}")
    raise AttributeError(f"module 'trnlab' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
