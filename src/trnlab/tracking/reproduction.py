"""Run a stored sweep again from its own wheel, suites, pins and seed, and compare."""

from __future__ import annotations

import os
import platform
import subprocess
import sys
import venv
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from trnlab.cases.errors import UnfitEnvironmentError, UsageError
from trnlab.cases.result import Result, Status
from trnlab.tracking import embedded, layout, lookup
from trnlab.tracking.connection import Connection
from trnlab.tracking.credentials import scrub
from trnlab.tracking.provenance import Provenance, installed_packages

_ACCURACY = ("max_abs_err", "max_rel_err", "mismatches")


@dataclass(frozen=True)
class Original:
    """A stored sweep, or one case of it, with its files in `folder`."""

    run_id: str
    provenance: Provenance
    results: list[Result]
    one_case: bool
    folder: Path


def fetch(connection: Connection, run: str, folder: Path) -> Original:
    with connection.explained():
        sweep, case = lookup.find(connection, run)
        no_wheel = f"sweep {sweep.info.run_id} has no wheel to reproduce it from"
        if layout.PRUNED in sweep.data.tags:  # some S3 stores go on listing the emptied folders
            raise UsageError(f"{no_wheel}: it was pruned")
        record, wheels, _ = (
            connection.download(sweep, name, folder) for name in (layout.PROVENANCE, layout.WHEEL, layout.SUITES)
        )
        if not record or not wheels:
            raise UsageError(f"{no_wheel}: run `trnlab sync` where it ran")
        results = list(lookup.results(connection, sweep))
    if case:
        results = [result for result in results if layout.series_key(result.series) == case.data.tags[layout.SERIES]]
    if not results:
        raise UsageError(f"run {run} has no result to reproduce")
    return Original(sweep.info.run_id, Provenance.model_validate_json(record.read_bytes()), results, bool(case), folder)


def rerun(original: Original, subcommand: list[str], say: Callable[[str], None], install_pins: bool) -> list[Result]:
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

    suites, output = folder / layout.SUITES, folder / "rerun.jsonl"
    (suites / provenance.workdir).mkdir(parents=True, exist_ok=True)
    path = [folder / "lab", *(suites / root for root in provenance.python_path), folder / "pins"]
    # The scratch run must not reach the real store or the summary of a CI job.
    environment = {n: v for n, v in os.environ.items() if n not in ("MLFLOW_TRACKING_URI", "GITHUB_STEP_SUMMARY")}
    environment |= {"PYTHONPATH": os.pathsep.join(map(str, path)), "TRNLAB_WHEEL": str(wheel)}
    scratch = ["--tracking-uri", embedded.uri_of(folder / embedded.DEFAULT), "--results", str(output)]
    command = [sys.executable, "-m", "trnlab", *subcommand, *_arguments(original), *scratch]
    done = subprocess.run(command, cwd=suites / provenance.workdir, env=environment, capture_output=True, text=True)
    if done.returncode not in (0, 1) or not output.exists():
        raise UnfitEnvironmentError(scrub(f"the rerun exited {done.returncode}:\n{done.stderr.strip()[-2000:]}"))
    return [Result.model_validate_json(line) for line in output.read_bytes().splitlines()]


def differences(before: Result, after: Result | None, simulated: bool) -> Iterator[str]:
    """What is not the same to the last bit. Of a measured result, only the status and the accuracy are compared."""
    if after is None:
        yield "the rerun has no such case"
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


def _arguments(original: Original) -> list[str]:
    provenance, options, results = original.provenance, original.provenance.options, original.results
    arguments = []
    for suite in provenance.suites:
        file = original.folder / layout.SUITES / suite
        arguments.append(f"--suite={file if file.is_file() else suite}")
    arguments += [f"--seed={provenance.seed}", *(f"--lnc={lnc}" for lnc in sorted({r.lnc for r in results}))]
    arguments += [f"--{name}={options[name]}" for name in ("target", "timeout") if options.get(name)]
    if keyword := results[0].case if original.one_case else options.get("keyword"):
        arguments += ["-k", str(keyword)]
    return [*arguments, "--full"] if options.get("full") else arguments


def _restore_pins(provenance: Provenance, folder: Path, say: Callable[[str], None], install: bool) -> None:
    """Install the pinned version of each package that this environment has at another, or lacks."""
    present = installed_packages()
    pins = {n: version for n, version in provenance.packages.items() if n != "trnlab" and present.get(n) != version}
    if pins and install:
        say(f"Installing {len(pins)} of the run's pinned packages")
        venv.create(folder / "installer", with_pip=True)  # an environment made by uv has no pip
    pip = [str(folder / "installer" / "bin" / "python"), "-m", "pip", "install", "--no-deps", "--upgrade"]

    def installs(names: list[str]) -> bool:
        wanted = [f"--target={folder / 'pins'}", "--", *(f"{name}=={pins[name]}" for name in names)]
        return install and subprocess.run([*pip, *wanted], capture_output=True).returncode == 0

    if pins and not installs(list(pins)):
        for name in pins:
            if len(pins) == 1 or not installs([name]):
                why = "; the pin could not be installed" if install else ""
                say(f"{name} differs: {pins[name]} then, {present.get(name, 'absent')} now{why}")
