"""What a failure or a warning of the device path means for a case's result."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from pathlib import Path

from trnlab.backends.neuron import health
from trnlab.backends.neuron.bundle import BundleError
from trnlab.backends.neuron.failures import Action, StageError
from trnlab.backends.neuron.folders import cache_folder
from trnlab.backends.neuron.workbench import Workbench
from trnlab.backends.sampling import add_message
from trnlab.cases.case import Case
from trnlab.cases.errors import UnfitEnvironmentError
from trnlab.cases.result import Result, Status
from trnlab.trace import Finding, KernelError

FAILURE = "failure"
"""The detail that names a failure's kind."""
STAGE = "failed_stage"


def conclude(result: Result, bench: Workbench, case: Case, work: Callable[[], Result]) -> Result:
    """The result of `work`, or `result` marked with what went wrong; either way with the files that were kept."""
    try:
        result = work()
    except KernelError as error:
        raised = any(finding.kind == "kernel-exception" for finding in error.findings)
        result.status = Status.ERROR if raised else Status.FAILED
        result.message = f"{error}\nkept off the device by the simulator's findings; --ignore-findings runs it anyway"
    except BundleError as error:
        result.status, result.message = Status.ERROR, str(error)
    except StageError as error:
        _mark_failure(result, bench, error)
    if not result.stops_sweep:
        _test_suspects(result, bench)
    result.artifacts |= bench.artifacts
    result.findings += [Finding("device", "warning", *case.site, warning) for warning in dict.fromkeys(bench.warnings)]
    if bench.retries:
        result.details["retries"] = ", ".join(bench.retries)
    return result


def mark_untimed(result: Result, error: StageError) -> None:
    """The accuracy stands, but a case whose latency was not judged has not passed."""
    if result.status is Status.PASSED:
        result.status = Status.ERROR
        result.message = "The outputs are right, but there is no latency to judge."
    add_message(result, str(error))
    result.details |= {FAILURE: error.kind.name, STAGE: error.stage}


def _test_suspects(result: Result, bench: Workbench) -> None:
    for core, error in bench.suspects.items():
        try:
            fault = health.fault_of(bench, core)
        except StageError as fatal:
            _mark_failure(result, bench, fatal)
            return
        if fault:
            raise UnfitEnvironmentError(
                f"Core {core} is faulty. A case ended in [{error.kind.name}] {error.evidence}\n"
                f"A small kernel then failed on the same core: {fault}\nReboot or replace the instance, and finish "
                f"the sweep with --resume. The output is in {_rescue_logs(bench)}."
            ) from error
        if fault is not None and result.details.get(FAILURE) == error.kind.name:
            add_message(result, f"A small kernel then ran on core {core}, so the core is not at fault.")
            if error.kind.name == "aborted":
                result.status = Status.FAILED


def _mark_failure(result: Result, bench: Workbench, error: StageError) -> None:
    action = error.kind.action
    if action is Action.STOP:
        raise UnfitEnvironmentError(f"{error}\nThe output is in {_rescue_logs(bench)}.") from error
    result.status = Status.FAILED if action is Action.FAIL else Status.ERROR
    result.message = str(error)
    result.details[FAILURE] = error.kind.name
    if error.stage:
        result.details[STAGE] = error.stage
    result.metrics, result.samples = {}, {}
    if action is Action.DISCARD:
        result.stops_sweep = True
        result.message += " This sweep's results are discarded: they will not be a baseline, and it cannot be resumed."


def _rescue_logs(bench: Workbench) -> Path:
    """A case that stops the sweep is not tracked, so its output needs another home."""
    folder = cache_folder() / "failures"
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("wb", suffix=".log", dir=folder, delete=False) as rescued:
        for name, file in bench.artifacts.items():
            if file.suffix in (".log", ".txt"):
                rescued.write(f"== {name}\n".encode() + file.read_bytes())
    return Path(rescued.name)
