"""A reproducible CI and benchmark lab for AWS Trainium (NKI) kernels."""

from __future__ import annotations

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from trnlab import gate, profiling, sim, timing, trace
    from trnlab.backends.neuron import on_device
    from trnlab.cases.case import Case
    from trnlab.cases.errors import Skip, UnfitEnvironmentError, UsageError
    from trnlab.cases.extras import require
    from trnlab.cases.model import Model
    from trnlab.cases.sweep import full, sweep
    from trnlab.cases.totals import total
    from trnlab.recording.definitions import load_script
    from trnlab.settings import load as load_settings
    from trnlab.sim import ByRank, placeholder
    from trnlab.sweeps.device import device
    from trnlab.sweeps.profiles import profile
    from trnlab.sweeps.simulation import simulate
    from trnlab.tuning.command import tune

__all__ = [
    "ByRank",
    "Case",
    "Model",
    "Skip",
    "UnfitEnvironmentError",
    "UsageError",
    "device",
    "full",
    "gate",
    "load_script",
    "load_settings",
    "on_device",
    "placeholder",
    "profile",
    "profiling",
    "require",
    "sim",
    "simulate",
    "sweep",
    "timing",
    "total",
    "trace",
    "tune",
]

# Loaded on first use, so that `trnlab --help` and the pytest plugin cost nothing.
_HOMES = {
    "ByRank": "sim:ByRank",
    "Case": "cases.case:Case",
    "Model": "cases.model:Model",
    "Skip": "cases.errors:Skip",
    "UnfitEnvironmentError": "cases.errors:UnfitEnvironmentError",
    "UsageError": "cases.errors:UsageError",
    "device": "sweeps.device:device",
    "full": "cases.sweep:full",
    "gate": "gate:",
    "load_script": "recording.definitions:load_script",
    "load_settings": "settings:load",
    "on_device": "backends.neuron:on_device",
    "placeholder": "sim:placeholder",
    "profile": "sweeps.profiles:profile",
    "profiling": "profiling:",
    "require": "cases.extras:require",
    "sim": "sim:",
    "simulate": "sweeps.simulation:simulate",
    "sweep": "cases.sweep:sweep",
    "timing": "timing:",
    "total": "cases.totals:total",
    "trace": "trace:",
    "tune": "tuning.command:tune",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return resolve_name(f"trnlab.{_HOMES[name]}")
    raise AttributeError(f"module 'trnlab' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
