"""Running a stored sweep again from its own wheel, suites, pins and seed, and comparing."""

from __future__ import annotations

import os
import platform
import shutil
import subprocess
import sys
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from trnlab import vcs
from trnlab.backends import venvs
from trnlab.cases.errors import UnfitEnvironmentError, UsageError
from trnlab.cases.result import Result, Status
from trnlab.privacy.secrets import MASK, scrub
from trnlab.sweeps.device import DeviceRequest
from trnlab.tracking import embedded, layout, lookup
from trnlab.tracking.connection import Connection, format_of
from trnlab.tracking.provenance import Provenance, installed_packages
from trnlab.tracking.snapshot import on_disk

_ACCURACY = ("max_abs_err", "max_rel_err", "mismatches")
_COMMITTED = "committed"


@dataclass(frozen=True)
class Original:
    """A stored sweep, or one case of it, with its files in `folder`."""

    run_id: str
    provenance: Provenance
    results: list[Result]
    one_case: bool
    folder: Path
    withheld: dict[str, Path] = field(default_factory=dict)
    """The files that it read and that were not stored, where this disk has them."""

    @property
    def is_measured(self) -> bool:
        return "device" in self.provenance.options

    @property
    def subcommand(self) -> list[str]:
        """The command that made it, with the flags that are its own."""
        options: dict[str, Any] = self.provenance.options
        if self.is_measured:
            return DeviceRequest.of(options["device"]).command
        flags = ["--estimate-only"] if options.get("estimate_only") else []
        return ["simulate", f"--simulator={options.get('simulator', 'trnlab')}", *flags]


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
        results = [
            result for result in results if layout.stored_key(result, format_of(sweep)) == case.data.tags[layout.SERIES]
        ]
    if not results:
        raise UsageError(f"run {run} has no result to reproduce")
    run_id, provenance = sweep.info.run_id, Provenance.model_validate_json(record.read_bytes())
    top = vcs.Tree(connection.root).top
    _fetch_tracked_data(provenance, top, folder / _COMMITTED)
    withheld = _find_withheld(run_id, provenance, top, folder / _COMMITTED)
    return Original(run_id, provenance, results, bool(case), folder, withheld)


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

    top, output = _rebuild_tree(original), folder / "rerun.jsonl"
    (workdir := top / provenance.workdir).mkdir(parents=True, exist_ok=True)
    path = [folder / "lab", *(top / root for root in provenance.python_path), folder / "packages", folder / "pins"]
    # The scratch run must not reach the real store or the summary of a CI job.
    environment = {n: v for n, v in os.environ.items() if n not in ("MLFLOW_TRACKING_URI", "GITHUB_STEP_SUMMARY")}
    environment |= {"PYTHONPATH": os.pathsep.join(map(str, path)), "TRNLAB_WHEEL": str(wheel)}
    scratch = ["--tracking-uri", embedded.uri_of(folder / embedded.DEFAULT), "--results", str(output)]
    command = [sys.executable, "-m", "trnlab", *original.subcommand, *_arguments(original, top), *scratch]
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


def _rebuild_tree(original: Original) -> Path:
    """The project as the sweep saw it: the stored files, the withheld ones from this disk, and the commit's data."""
    provenance, folder = original.provenance, original.folder
    names = [*provenance.sources, *provenance.python_path, provenance.workdir]
    top = folder.joinpath(*["tree"] * (1 + max(name.split("/").count("..") for name in names)))
    top.parent.mkdir(parents=True, exist_ok=True)
    if (folder / layout.SUITES).exists():
        shutil.copytree(folder / layout.SUITES, top)
    for name in provenance.sources:
        source, target = original.withheld.get(name) or folder / layout.source_artifact(name), top / name
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            if source.suffix == ".py":  # a link would lead its imports back to today's checkout
                shutil.copyfile(source, target)
            else:
                target.symlink_to(source)
    for file in filter(Path.is_file, (folder / _COMMITTED).rglob("*")):
        if not os.path.lexists(target := top / file.relative_to(folder / _COMMITTED)):
            target.parent.mkdir(parents=True, exist_ok=True)
            target.symlink_to(file)
    (folder / "packages").mkdir()
    for package, name in provenance.package_folders.items():
        (folder / "packages" / package).symlink_to(top / name)
    return top


def _fetch_tracked_data(provenance: Provenance, top: Path, folder: Path) -> None:
    """Compiled code reads files unobserved, so the run may lack some. Source and settings are always seen."""
    if provenance.format == 1 or not provenance.commit or not vcs.resolve(top, provenance.commit):
        return
    # If git cannot check it out, the stored files may well be enough.
    with suppress(UnfitEnvironmentError), vcs.worktree(top, provenance.commit) as twin:
        tree = vcs.Tree(twin.root)
        for path in filter(tree.tracks, tree.visible()):
            if path.suffix != ".py" and path.name != "pyproject.toml":
                (copy := folder / tree.name(path)).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(path, copy)


def _find_withheld(run_id: str, provenance: Provenance, top: Path, committed: Path) -> dict[str, Path]:
    withheld = {name: source for name, source in provenance.sources.items() if source.withheld}
    found = {name: on_disk(name, source, [top, Path(provenance.top), committed]) for name, source in withheld.items()}
    if lacking := [f"{name} (SHA-256 {withheld[name].sha256[:16]})" for name, path in found.items() if path is None]:
        raise UnfitEnvironmentError(
            f"sweep {run_id} read files that were not stored with it, and {top} does not have them as they were: "
            + ", ".join(lacking)
        )
    return {name: path for name, path in found.items() if path}


def _arguments(original: Original, top: Path) -> list[str]:
    provenance, options, results = original.provenance, original.provenance.options, original.results
    arguments = [f"--suite={top / suite if (top / suite).is_file() else suite}" for suite in provenance.suites]
    arguments += [f"--seed={provenance.seed}", *(f"--lnc={lnc}" for lnc in sorted({r.lnc for r in results}))]
    arguments += [f"--{name}={options[name]}" for name in ("target", "timeout") if options.get(name)]
    arguments += [f"--nki={provenance.given_release}"] if provenance.given_release else []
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
