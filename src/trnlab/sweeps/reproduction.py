"""Running a stored sweep again from its own wheel, suites, pins and seed, and comparing."""

from __future__ import annotations

import os
import platform
import subprocess
import sys
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from trnlab.backends import venvs
from trnlab.cases.errors import UnfitEnvironmentError
from trnlab.cases.result import Result, Status
from trnlab.privacy.secrets import MASK, scrub
from trnlab.sweeps.device import DeviceRequest
from trnlab.sweeps.stored_tree import Original, rebuild
from trnlab.tracking import embedded, layout
from trnlab.tracking.provenance import Provenance, installed_packages

_ACCURACY = ("max_abs_err", "max_rel_err", "mismatches")


def rerun(original: Original, say: Callable[[str], None], install_pins: bool) -> list[Result]:
    """Run the logged wheel in front of this environment, into a store of its own that is then thrown away."""
    folder, provenance = original.folder, original.provenance
    if (python := provenance.versions.get("python")) != platform.python_version():
        say(f"Python differs: {python} then, {platform.python_version()} now")
    if provenance.platform != platform.platform():
        say(f"The platform differs: {provenance.platform} then, {platform.platform()} now")
    wheel = next((folder / layout.WHEEL).glob("*.whl"))
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder / "lab")
    _restore_pins(provenance, folder, say, install_pins)

    (top, workdir, paths), output = rebuild(original), folder / "rerun.jsonl"
    path = [folder / "lab", *paths, folder / "pins"]
    # The scratch run must not reach the real store or the summary of a CI job.
    environment = {n: v for n, v in os.environ.items() if n not in ("MLFLOW_TRACKING_URI", "GITHUB_STEP_SUMMARY")}
    environment |= {"PYTHONPATH": os.pathsep.join(map(str, path)), "TRNLAB_WHEEL": str(wheel)}
    scratch = ["--tracking-uri", embedded.uri_of(folder / embedded.DEFAULT), "--results", str(output)]
    command = [sys.executable, "-m", "trnlab", *_subcommand(original), *_arguments(original, top), *scratch]
    done = subprocess.run(command, cwd=workdir, env=environment, capture_output=True, text=True)
    if done.returncode not in (0, 1) or not output.exists():
        said = done.stderr.strip() or done.stdout.strip()
        raise UnfitEnvironmentError(scrub(f"the rerun exited {done.returncode}:\n{said[-2000:]}"))
    return [Result.model_validate_json(line) for line in output.read_bytes().splitlines()]


def differences(before: Result, after: Result | None, simulated: bool) -> Iterator[str]:
    """What is not the same to the last bit. Of a measured result, only the status and the accuracy are compared."""
    if after is None:
        yield "the rerun has no such case"
        return
    if after.status is Status.ERROR and before.status is not Status.ERROR:
        yield "the rerun ended in an error: " + after.message.partition("\nrepeat: ")[0]
        return
    old, new = _facts(before, simulated), _facts(after, simulated)
    for name in dict.fromkeys([*old, *new]):
        if old.get(name) != new.get(name):
            yield f"{name}: {old.get(name, '(none)')} -> {new.get(name, '(none)')}"


def _facts(result: Result, simulated: bool) -> dict[str, str]:
    """A float's repr is exact, and equal for two NaNs. The rerun has no baseline, so it cannot regress."""
    facts = {"status": Status.PASSED.value if result.status is Status.REGRESSED else result.status.value}
    if not simulated:
        return facts | {name: repr(result.metrics[name]) for name in _ACCURACY if name in result.metrics}
    facts["findings"] = ", ".join(f"{finding.kind} at line {finding.line}" for finding in result.findings) or "(none)"
    facts["output"] = result.details.get("output_digest", "(none)")
    return facts | {name: repr(value) for name, value in result.metrics.items()}


def _subcommand(original: Original) -> list[str]:
    """The command that made it, with the flags that are its own."""
    options: dict[str, Any] = original.provenance.options
    if original.is_measured:
        return DeviceRequest.of(options["device"]).command
    flags = ["--estimate-only"] if options.get("estimate_only") else []
    return ["simulate", f"--simulator={options.get('simulator', 'trnlab')}", *flags]


def _arguments(original: Original, top: Path) -> list[str]:
    provenance, options, results = original.provenance, original.provenance.options, original.results
    arguments = [f"--suite={top / suite if (top / suite).is_file() else suite}" for suite in provenance.suites]
    arguments += [f"--seed={provenance.seed}", *(f"--lnc={lnc}" for lnc in sorted({r.lnc for r in results}))]
    arguments += [f"--{name}={options[name]}" for name in ("target", "timeout") if options.get(name)]
    arguments += [f"--nki={provenance.given_release}"] if provenance.given_release else []
    if provenance.costs:
        (costs := original.folder / "costs.toml").write_text(provenance.costs, encoding="utf-8")
        arguments.append(f"--costs={costs}")
    for keyword in [results[0].case] if original.one_case else provenance.keywords:
        arguments += ["-k", keyword.partition(MASK)[0]]
    return [*arguments, "--full"] if options.get("full") else arguments


def _restore_pins(provenance: Provenance, folder: Path, say: Callable[[str], None], install: bool) -> None:
    """Install the pinned version of each package that this environment has at another, or lacks."""
    present = installed_packages()
    pins = {n: version for n, version in provenance.packages.items() if n != "trnlab" and present.get(n) != version}
    if pins and install:
        say(f"Installing {len(pins)} of the run's pinned packages")
        with suppress(subprocess.CalledProcessError):  # each pin is then reported below
            venvs.create(folder / "installer", sys.executable)  # an environment made by uv has no pip

    def installs(names: list[str]) -> bool:
        wanted = [f"--target={folder / 'pins'}", "--", *(f"{name}=={pins[name]}" for name in names)]
        with suppress(subprocess.CalledProcessError, FileNotFoundError):
            if install:
                venvs.pip_install(folder / "installer", "--no-deps", "--upgrade", *wanted)
            return install
        return False

    if pins and not installs(list(pins)):
        for name in pins:
            if len(pins) == 1 or not installs([name]):
                why = "; the pin could not be installed" if install else ""
                say(f"{name} differs: {pins[name]} then, {present.get(name, 'absent')} now{why}")
