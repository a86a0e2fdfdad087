"""Whether this machine can do what was asked, and with which devices, tools and environments."""

from __future__ import annotations

import contextlib
import os
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field

from trnlab.backends.neuron import host as hosts
from trnlab.backends.neuron.cores import usable_cores
from trnlab.backends.neuron.install import install
from trnlab.backends.neuron.sdk import NEVER_INHERITED, Environment, find_environment
from trnlab.cases.errors import UnfitEnvironmentError, UsageError
from trnlab.trace.targets import find_target

# By job. Unless it is required, the torch environment is used if it is there.
REQUIRED_ENVIRONMENTS = {"run": ("nki", "nrtpy"), "compile": ("nki",), "torch": ("torch",)}
SYSTEM_PACKAGES = ("aws-neuronx-dkms", "aws-neuronx-runtime-lib", "aws-neuronx-tools")


@dataclass
class Toolkit:
    """What was found on this machine, and what was not."""

    host: hosts.Host | None = None
    explorer: str = ""
    environments: dict[str, Environment] = field(default_factory=dict)
    system_versions: dict[str, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    """What stops a sweep."""
    gaps: dict[str, str] = field(default_factory=dict)
    """Why each environment that a sweep can do without is missing."""

    @property
    def versions(self) -> dict[str, str]:
        """The versions and flags that results depend on. Where environments share a package, the first one counts."""
        versions = dict(self.system_versions)
        for environment in self.environments.values():
            versions = environment.sdk_versions | versions
        return versions | compiler_settings()

    def require_fit(self) -> None:
        if self.problems:
            raise UnfitEnvironmentError("\n".join(self.problems))


def compiler_settings() -> dict[str, str]:
    """The user's variables that can change what the compiler makes."""
    names = [name for name in os.environ if name.startswith(("NEURON_CC_", "NKI_")) and name not in NEVER_INHERITED]
    return {name: os.environ[name] for name in sorted(names)}


def survey(job: str, target: str, release: str, build: bool) -> Toolkit:
    """Look for all that `job` needs, so that one message can name all that is missing.

    With `build`, the environments are installed first, but only on a host that passed its own checks.
    """
    toolkit, device, required = Toolkit(), job != "compile", REQUIRED_ENVIRONMENTS[job]
    with _noting(toolkit.problems):
        hosts.require_compiler_platform()
    with _noting(toolkit.problems if device else []):
        toolkit.host = hosts.probe()
    if device and toolkit.host:
        _check_host(toolkit, toolkit.host, target)
    for name in dict.fromkeys((*required, "torch")):
        problems: list[str] = []
        with _noting(problems):
            if name == "torch" and target == "trn1":
                raise UnfitEnvironmentError("The SDK's native PyTorch supports trn2 and trn3 only.")
            if build and not toolkit.problems:
                install(name, release)
            toolkit.environments[name] = find_environment(name, release)
        if name in required:
            toolkit.problems += problems
        elif problems:
            toolkit.gaps[name] = problems[0]
    return toolkit


def _check_host(toolkit: Toolkit, host: hosts.Host, target: str) -> None:
    if host.chip not in (find_target(target).name, "unknown"):
        raise UsageError(f"The target is {target}, but this is a {host.machine}: pass --target {host.chip}.")
    with _noting(toolkit.problems):
        usable_cores(host.physical_cores, lnc=1)
    toolkit.explorer = hosts.find_tool("neuron-explorer") or ""
    if not toolkit.explorer:
        toolkit.problems.append(
            "neuron-explorer, which reads traces, is missing. Install aws-neuronx-tools 2.32 or newer."
        )
    toolkit.system_versions = _system_versions()


def _system_versions() -> dict[str, str]:
    """From whichever package manager this host has."""
    queries = {
        "dpkg-query": ["--show", "--showformat=${Package} ${Version}\n"],
        "rpm": ["-q", "--qf", "%{NAME} %{VERSION}\n"],
    }
    versions: dict[str, str] = {}
    for manager, flags in queries.items():
        if tool := hosts.find_tool(manager):
            listing = subprocess.run([tool, *flags, *SYSTEM_PACKAGES], capture_output=True, text=True, check=False)
            rows = (line.split() for line in listing.stdout.splitlines())
            versions |= {row[0]: row[1] for row in rows if len(row) == 2}
    return versions


@contextlib.contextmanager
def _noting(problems: list[str]) -> Iterator[None]:
    try:
        yield
    except UnfitEnvironmentError as error:
        problems.append(str(error))
