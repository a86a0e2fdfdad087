"""The SDK's Python environments: where they are, what they hold, and the variables that their processes get."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from trnlab.backends.neuron import failures
from trnlab.backends.neuron.folders import cache_folder
from trnlab.backends.neuron.host import LIBRARY_FOLDER, TOOLS_FOLDER
from trnlab.backends.neuron.matching import compiler_mismatch
from trnlab.cases.errors import UnfitEnvironmentError, UsageError

STAGES = Path(__file__).parent / "stages"

# Each environment's packages, with the oldest version that has the interfaces we call.
NEEDS = {
    "nki": {"nki": "0.3", "neuronx-cc": "2.24"},
    "nrtpy": {"nrtpy": "2.34"},
    "torch": {"torch-neuronx": "2.13", "nki": "0.7", "neuronx-cc": "2.28"},
}
IMPORTS = {"nrtpy": "nrtpy", "torch": "torch_neuronx"}
"""By environment: the module that links to the runtime library."""
OWN_RUNTIME = "runtime"
"""The folder, beside the environments, of a runtime library that takes the place of the host's."""
IMPORT_LIMIT_S = 300  # a new instance fetches each block of its disk at the first read
# PyPI holds an empty package under each name; a real release has at least this version.
FIRST_REAL_VERSION = {"nki": "0.1", "neuronx-cc": "2", "nrtpy": "2", "torch-neuronx": "2"}

# NKI_SIMULATOR moves a run to the CPU. Without the runtime's default reset, a change of LNC hangs the cores for good.
# The rest would override what each stage sets, hide the device, or trace runs that are being timed.
NEVER_INHERITED = (
    "NKI_SIMULATOR",
    "NKI_ARTIFACTS_DIR",
    "NEURON_RT_RESET_CORES",
    "NEURON_RT_NUM_CORES",
    "NEURON_RT_VISIBLE_CORES",
    "NEURON_RT_VIRTUAL_CORE_SIZE",
    "NEURON_RT_INSPECT_ENABLE",
    "NEURON_RT_ENABLE_DGE_NOTIFICATIONS",
    "NEURON_RT_FAKE_INSTANCE_TYPE",
    "TORCH_NEURONX_COMPILE_ONLY",
)
EXECUTION_LIMIT_S = 30
WARMUP_S = 3  # about as long as AWS's spectral DNS sample saw the cores of a trn1 and an inf2 gather speed
LONGEST_WARMUP_S = 60


def sdk_variables(variables: Mapping[str, str]) -> dict[str, str]:
    """Those of these variables that the SDK reads."""
    return {name: value for name, value in variables.items() if name.startswith(("NEURON_", "NKI_", "TORCH_NEURONX_"))}


def warmup_seconds() -> float:
    """How long a core is given after the runtime has reset it."""
    given = os.environ.get("TRNLAB_WARMUP_S") or str(WARMUP_S)
    with contextlib.suppress(ValueError):
        if 0 <= float(given) <= LONGEST_WARMUP_S:
            return float(given)
    raise UsageError(f"TRNLAB_WARMUP_S must be a number of seconds from 0 to {LONGEST_WARMUP_S}, not {given!r}")


def environment_folder(name: str, release: str) -> Path:
    return cache_folder() / "sdk" / release / name


@dataclass(frozen=True)
class Environment:
    """One Python with some of the SDK in it."""

    name: str
    python: Path
    versions: dict[str, str]

    @property
    def sdk_versions(self) -> dict[str, str]:
        return {name: version for name, version in self.versions.items() if name in FIRST_REAL_VERSION}

    def variables(self, lnc: int, target: str) -> dict[str, str]:
        """The process environment of a stage that holds no core."""
        variables = _search_paths(self.python)
        variables.setdefault("NEURON_RT_EXEC_TIMEOUT", str(EXECUTION_LIMIT_S))
        return variables | {
            "NEURON_LOGICAL_NC_CONFIG": str(lnc),
            "NEURON_PLATFORM_TARGET_OVERRIDE": target,
            "NKI_DEBUG_INFO": "True",
            # NKI's own caches outlive the process and miss edits to a kernel's helpers.
            "NKI_ENABLE_TRACE_CACHE": "0",
            "NKI_DISABLE_COMPILE_CACHE": "1",
        }


def find_environment(name: str, release: str) -> Environment:
    """The environment that `--install-sdk` built, or else this Python. Raises UnfitEnvironmentError if it is unfit."""
    built = environment_folder(name, release) / "bin" / "python"
    python = built if built.exists() else Path(sys.executable)
    facts = _inspect(python, name)
    versions = facts["versions"]
    faults = [_fault(package, versions.get(package), oldest) for package, oldest in NEEDS[name].items()]
    if not any(faults) and "nki" in NEEDS[name]:
        faults = [compiler_mismatch(versions)]
    if any(faults):
        raise UnfitEnvironmentError(
            f"No Neuron SDK ({name} environment): in {python}, {' and '.join(filter(None, faults))}. "
            "Run `trnlab doctor --install-sdk` or `nox -s device` to install the pinned versions from "
            "pip.repos.neuron.amazonaws.com."
        )
    if error := facts["import_error"]:
        failure = failures.classify(error).kind
        advice = (
            "It needs aws-neuronx-runtime-lib of its own release." if failure is failures.UNKNOWN else failure.advice
        )
        raise UnfitEnvironmentError(
            f"{IMPORTS[name]} {versions[next(iter(NEEDS[name]))]} does not import in {python}: {error}. {advice}"
        )
    return Environment(name, python, versions)


def installed_versions(name: str, release: str) -> dict[str, str]:
    """What an environment that was just built holds, whether or not that imports yet."""
    return _inspect(environment_folder(name, release) / "bin" / "python", "")["versions"]


def _fault(package: str, version: str | None, oldest: str) -> str:
    if version is None:
        return f"{package} is not installed"
    if Version(version) < Version(FIRST_REAL_VERSION[package]):
        return f"{package} {version} is PyPI's empty placeholder, not AWS's package"
    if Version(version) < Version(oldest):
        return f"{package} {version} is older than {oldest}"
    return ""


def _inspect(python: Path, name: str) -> dict:
    command = [str(python), str(STAGES / "stage_versions.py"), *filter(None, [IMPORTS.get(name)])]
    variables = _search_paths(python)
    if name == "torch":  # the import must neither need a core nor take one
        variables |= {"TORCH_NEURONX_COMPILE_ONLY": "1", "NEURON_RT_FAKE_INSTANCE_TYPE": "trn2.48xlarge"}
    try:
        done = subprocess.run(
            command, env=variables, capture_output=True, text=True, timeout=IMPORT_LIMIT_S, check=True
        )
    except (OSError, subprocess.SubprocessError) as error:
        said = " ".join(f"{error} {str(getattr(error, 'stderr', None) or '')[-500:]}".split())
        raise UnfitEnvironmentError(
            f"{python} does not run ({said}). Run `trnlab doctor --install-sdk` to build it again."
        ) from error
    return json.loads(next(line for line in done.stdout.splitlines() if line.startswith('{"versions"')))


def _search_paths(python: Path) -> dict[str, str]:
    variables = {name: value for name, value in os.environ.items() if name not in NEVER_INHERITED}
    if python != Path(sys.executable):
        variables.pop("PYTHONPATH", None)
    variables["PATH"] = _join(str(python.parent), variables.get("PATH"), TOOLS_FOLDER)  # nki starts neuronx-cc by name
    own = python.parent.parent.parent / OWN_RUNTIME / LIBRARY_FOLDER.lstrip("/")
    variables["LD_LIBRARY_PATH"] = _join(str(own) * own.is_dir(), LIBRARY_FOLDER, variables.get("LD_LIBRARY_PATH"))
    return variables


def _join(*folders: str | None) -> str:
    return os.pathsep.join(filter(None, folders))
