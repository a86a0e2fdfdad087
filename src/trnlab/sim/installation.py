"""Puts the simulator where `import nki` finds it."""

from __future__ import annotations

import importlib
import importlib.metadata
import pkgutil
import sys
from types import EllipsisType

from trnlab.sim.launch import legacy
from trnlab.sim.state.choice import choose, listeners
from trnlab.sim.state.features import has
from trnlab.trace.differences import SPANS
from trnlab.trace.releases import ReleaseName

_PACKAGE = "trnlab.sim.nki"
_PLACEHOLDER_VERSIONS = "0.0."


def install(nki: ReleaseName | EllipsisType | None = ...) -> None:
    """From now on, `import nki` gives the simulator, whatever else is installed under that name.

    `nki` chooses the release whose names and rules apply, such as "0.7", and None chooses none. If it is left out, an
    earlier choice stands. So does a command's `--nki`.
    """
    if nki is not ...:
        choose(nki)
    package = importlib.import_module(_PACKAGE)
    legacy.intercept_imports()
    if sys.modules.get("nki") is package:
        return
    for name in [name for name in sys.modules if name.partition(".")[0] == "nki"]:
        del sys.modules[name]
    sys.modules["nki"] = package
    for module in pkgutil.walk_packages(package.__path__, f"{_PACKAGE}."):
        sys.modules["nki" + module.name.removeprefix(_PACKAGE)] = importlib.import_module(module.name)
    sys.modules["nki.dtype"] = package.dtype
    listeners.add(_offer_modules)
    _offer_modules()


def _offer_modules() -> None:
    """A module that the release lacks must not be found among those that are imported already."""
    if sys.modules.get("nki") is not sys.modules[_PACKAGE]:
        return
    for name in SPANS:
        if has(name) and (own := sys.modules.get(_PACKAGE + name.removeprefix("nki"))):
            sys.modules[name] = own
        elif name in sys.modules and not has(name):
            for loaded in [each for each in sys.modules if f"{each}.".startswith(f"{name}.")]:
                del sys.modules[loaded]


def vendor_version() -> str | None:
    """The version of AWS's own `nki`, if it is installed. PyPI's package of that name is a placeholder."""
    own = importlib.import_module(_PACKAGE).__version__  # which `trnlab run` gives to `importlib.metadata`
    versions = (each.version for each in importlib.metadata.distributions(name="nki"))
    version = next((each for each in versions if each != own), None)
    return None if version is None or version.startswith(_PLACEHOLDER_VERSIONS) else version
