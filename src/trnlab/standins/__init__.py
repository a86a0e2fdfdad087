"""What a script that was written for a device finds under `trnlab run` and `pytest --trnlab`, and nowhere else.

Nothing is put on `sys.path` or into the environment that children inherit, so all of it ends with the process.
"""

from __future__ import annotations

import json
import os
from collections.abc import Mapping

from trnlab import sim
from trnlab.standins import importing

__all__ = ["PACKAGES", "install", "is_installed", "notices", "without_switches"]

PACKAGES = importing.PACKAGES
_hidden: list[str] = []
_BEFORE = "TRNLAB_VARIABLES_BEFORE"
"""What the variables that were set here held until then. It goes wherever a copy of `os.environ` takes them."""


def install() -> None:
    """Give this process the simulator's `nki`, PyTorch's two Neuron devices with their packages, and AWS's switch."""
    if not is_installed():
        _hidden[:] = _hidden_packages()
        importing.intercept()
    sim.install()
    _set_here("NKI_SIMULATOR", "1")
    if "USE_TORCH_XLA" not in os.environ:  # or transformers and accelerate would import parts that are not offered
        _set_here("USE_TORCH_XLA", "0")


def is_installed() -> bool:
    return importing.is_intercepting()


def notices(target: str) -> list[str]:
    """What a run says once."""
    release = f" and NKI {chosen}" if (chosen := sim.chosen_release()) else ""
    simulated = (
        f"this run is simulated: NKI kernels run on the simulator, for {target}{release}. "
        "Any time that your own code prints is the CPU's, not a device's."
    )
    return [simulated, *(f"{package} is hidden by trnlab's stand-in during this run" for package in _hidden)]


def without_switches(environment: Mapping[str, str]) -> dict[str, str]:
    """These variables, with those that `install` set, here or in an ancestor process, as they were before."""
    before = json.loads(environment.get(_BEFORE, "{}"))
    return {name: value for name, value in {**environment, **before, _BEFORE: None}.items() if value is not None}


def _set_here(name: str, value: str) -> None:
    """Python code in this process sees it in `os.environ`. A child inherits the process's own table, which is kept."""
    before = {name: os.environ.get(name)} | json.loads(os.environ.get(_BEFORE, "{}"))
    os.environ.update({name: value, _BEFORE: json.dumps(before)})
    os.unsetenv(_BEFORE)
    if before[name] is None:
        os.unsetenv(name)
    else:
        os.putenv(name, before[name])


def _hidden_packages() -> list[str]:
    found = [f"AWS's nki {version}"] if (version := sim.vendor_version()) else []
    for name in PACKAGES:
        if place := importing.place_of(name):
            found.append(f"{name} at {place}")
    return found
