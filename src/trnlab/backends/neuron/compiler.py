"""Compiling a launch to a NEFF, through a cache."""

from __future__ import annotations

import hashlib
import json
import re
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import AcquireReturnProxy, BaseFileLock, FileLock, Timeout

from trnlab.backends.neuron import failures
from trnlab.backends.neuron.bundle import Bundle
from trnlab.backends.neuron.folders import cache_folder
from trnlab.backends.neuron.matching import release_of
from trnlab.backends.neuron.process import LOG_NAME, PROMPT
from trnlab.backends.neuron.readiness import compiler_settings
from trnlab.backends.neuron.sdk import Environment
from trnlab.backends.neuron.workbench import Workbench
from trnlab.backends.supervisor import restart_clock

NEFF_NAME = "kernel.neff"
COMPILER_LOG_NAME = "log-neuron-cc.txt"
FACTS_NAME = "compile.json"
NO_RUNTIME = "nki.runtime is not available"
# AWS's pages disagree on whether a profile needs this too, beside NKI_DEBUG_INFO, to name source lines.
SOURCE_LINES = {"NEURON_FRAMEWORK_DEBUG": "1"}


@dataclass(frozen=True)
class Compiled:
    neff: Path
    seconds: float
    """How long the compiler took, when it ran."""
    estimate_us: float | None
    """The compiler's own estimate."""
    cached: bool
    ending: str
    """How the compiling call ended: `ran`, or its exception."""


def compile_launch(bench: Workbench, bundle: Bundle, folder: Path, afresh: bool = False) -> Compiled:
    """Put the launch's NEFF and the compiler's log in `folder`. Workers that want the same NEFF compile it once."""
    entry = cache_folder() / "neff" / _key(bench, bundle)
    entry.parent.mkdir(parents=True, exist_ok=True)
    with _acquire(FileLock(entry.with_suffix(".lock"))):
        cached = not afresh and (entry / FACTS_NAME).exists() and _holds_something(entry / NEFF_NAME)
        if cached:
            _copy_entry(entry, folder)
        else:
            _compile(bench, bundle, folder)
            shutil.rmtree(entry, ignore_errors=True)
            entry.mkdir()
            _copy_entry(folder, entry)
    bench.keep(folder / NEFF_NAME, folder / COMPILER_LOG_NAME)
    facts = json.loads((folder / FACTS_NAME).read_text())
    estimate = parse_estimate_us((folder / COMPILER_LOG_NAME).read_text(errors="replace"))
    return Compiled(folder / NEFF_NAME, facts["seconds"], estimate, cached, facts["ending"])


def parse_estimate_us(log: str) -> float | None:
    """The log gives nanoseconds for each core; the slowest decides."""
    return max((int(ns) / 1000 for ns in re.findall(r"Time-aware simulation time:\s*(\d+)", log)), default=None)


def _key(bench: Workbench, bundle: Bundle) -> str:
    versions = {name: bench.toolkit.environments["nki"].versions[name] for name in ("nki", "neuronx-cc")}
    identity = bundle.digest, bench.lnc, bench.target, versions, compiler_settings() | SOURCE_LINES
    return hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:32]


def _compile(bench: Workbench, bundle: Bundle, folder: Path) -> None:
    # The compiler refuses a folder that it has used before.
    artifacts = Path(tempfile.mkdtemp(prefix="compiler-", dir=folder)) / "artifacts"
    job = {"bundle": bundle.write(folder / "bundle"), "lnc": bench.lnc}
    variables = {"NKI_ARTIFACTS_DIR": str(artifacts), **SOURCE_LINES}
    earlier_output = len(_output(folder))
    try:
        if bench.toolkit.host and _runs_what_it_compiles(bench.toolkit.environments["nki"]):
            facts = bench.run_on_core("nki", "stage_compile.py", job, folder, variables)
        else:
            facts = bench.run("nki", "stage_compile.py", job, folder, variables | {"NEURON_RT_NUM_CORES": "1"})
    except failures.StageError as error:
        if error.kind is failures.OUT_OF_TIME:
            error.kind = failures.COMPILER_OUT_OF_TIME
        raise
    finally:
        log = "".join(file.read_text(errors="replace") for file in sorted(artifacts.rglob(COMPILER_LOG_NAME)))
        (folder / COMPILER_LOG_NAME).write_text(log)
        bench.keep(folder / COMPILER_LOG_NAME)
    neff = next(filter(_holds_something, [artifacts / NEFF_NAME, *sorted(artifacts.rglob("*.neff"))]), None)
    if neff is None:
        raise _refusal(facts, f"{log}\n{_output(folder)[earlier_output:]}")
    neff.replace(folder / NEFF_NAME)
    (folder / FACTS_NAME).write_text(json.dumps(facts))


def _refusal(facts: dict[str, Any], output: str) -> failures.StageError:
    if facts["ending"] == "ran" or NO_RUNTIME in facts["ending"]:
        error = failures.StageError(failures.NO_NEFF, "NKI refused nothing, but left no NEFF in NKI_ARTIFACTS_DIR")
    else:
        said = "\n".join(line for line in output.splitlines() if not line.startswith(PROMPT))
        error = failures.classify(said, otherwise=failures.NOT_COMPILED)
    error.stage, error.call = "compile", facts["call"]
    return error


def _output(folder: Path) -> str:
    return (folder / LOG_NAME).read_text(errors="replace") if (folder / LOG_NAME).exists() else ""


def _runs_what_it_compiles(environment: Environment) -> bool:
    """0.7 runs a kernel only if nrtpy is beside it. Earlier releases bring a runtime, and later ones may."""
    return "nrtpy" in environment.versions or release_of(environment.versions["nki"]) != (0, 7)


def _copy_entry(source: Path, destination: Path) -> None:
    for name in NEFF_NAME, COMPILER_LOG_NAME, FACTS_NAME:  # the facts come last, and so mark an entry as whole
        shutil.copyfile(source / name, destination / name)


def _holds_something(file: Path) -> bool:
    return file.is_file() and file.stat().st_size > 0


def _acquire(lock: BaseFileLock) -> AcquireReturnProxy:
    """Wait for the lock, off the case's clock."""
    while True:
        try:
            return lock.acquire(timeout=1)
        except Timeout:
            restart_clock()
