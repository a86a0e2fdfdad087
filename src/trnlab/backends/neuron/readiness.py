"""Whether this machine can do what was asked, and with which devices, tools and environments."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, field

from trnlab.backends.neuron import host as hosts
from trnlab.backends.neuron import matching, system
from trnlab.backends.neuron.cores import usable_cores
from trnlab.backends.neuron.install import install
from trnlab.backends.neuron.sdk import (
    NEVER_INHERITED,
    Environment,
    find_environment,
    installed_versions,
    warmup_seconds,
)
from trnlab.cases.errors import UnfitEnvironmentError, UsageError
from trnlab.trace.targets import find_target

# By job. Unless it is required, the torch environment is used if it is there.
REQUIRED_ENVIRONMENTS = {"run": ("nki", "nrtpy"), "compile": ("nki",), "torch": ("torch",)}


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
    cautions: list[str] = field(default_factory=list)

    @property
    def versions(self) -> dict[str, str]:
        """The versions and flags that results depend on. Where environments share a package, the first one counts."""
        versions = dict(self.system_versions)
        for environment in self.environments.values():
            versions = environment.sdk_versions | versions
        return versions | compiler_settings() | _settings("NEURON_RT_")

    def require_fit(self) -> None:
        if self.problems:
            raise UnfitEnvironmentError("\n".join(self.problems))


def compiler_settings() -> dict[str, str]:
    """The user's variables that can change what the compiler makes."""
    return _settings("NEURON_CC_", "NKI_")


def _settings(*prefixes: str) -> dict[str, str]:
    names = [name for name in os.environ if name.startswith(prefixes) and name not in NEVER_INHERITED]
    return {name: os.environ[name] for name in sorted(names)}


def survey(job: str, target: str, release: str, build: bool) -> Toolkit:
    """Look for all that `job` needs, so that one message can name all that is missing.

    With `build`, the environments are installed first, but only on a host that passed its own checks.
    """
    toolkit, device, required = Toolkit(), job != "compile", REQUIRED_ENVIRONMENTS[job]
    warmup_seconds()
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
                _build(name, release, toolkit.system_versions.get(matching.RUNTIME, ""))
            toolkit.environments[name] = find_environment(name, release)
        if name in required:
            toolkit.problems += problems
        elif problems:
            toolkit.gaps[name] = problems[0]
    if device and toolkit.host:
        toolkit.system_versions |= system.own_runtime(release)
        _check_match(toolkit)
    return toolkit


def _build(name: str, release: str, runtime: str) -> None:
    install(name, release, runtime)
    if name == "nrtpy" and runtime:
        system.provide_runtime(installed_versions(name, release)["nrtpy"], runtime, release)


def _check_match(toolkit: Toolkit) -> None:
    versions = toolkit.versions
    runtime = versions.get(matching.RUNTIME)
    if runtime and "nrtpy" in versions and (mismatch := matching.runtime_mismatch(versions["nrtpy"], runtime)):
        toolkit.problems.append(mismatch)
    if "nki" in versions:
        toolkit.cautions += matching.cautions(versions["nki"], runtime)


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
    toolkit.system_versions = system.installed()


@contextlib.contextmanager
def _noting(problems: list[str]) -> Iterator[None]:
    try:
        yield
    except UnfitEnvironmentError as error:
        problems.append(str(error))
