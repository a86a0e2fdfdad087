"""Timing a case's torch formula on the device, by the same clock as its kernel."""

from __future__ import annotations

from trnlab.backends.neuron import profile, runtime
from trnlab.backends.neuron.bundle import BundleError
from trnlab.backends.neuron.failures import StageError
from trnlab.backends.neuron.launch import named_arrays
from trnlab.backends.neuron.programs import ProgramRun, run_program
from trnlab.backends.neuron.stages.stage_files import narrow
from trnlab.backends.neuron.workbench import Workbench
from trnlab.backends.sampling import Sampling, latency_metrics
from trnlab.cases.arrays import copy_inputs
from trnlab.cases.case import Case
from trnlab.cases.errors import Skip
from trnlab.cases.result import DEVICE_LATENCY, HOST_LATENCY, Result


def add_speedup(result: Result, bench: Workbench, case: Case, sampling: Sampling) -> None:
    """A formula that cannot be timed is a warning, since it says nothing against the kernel."""
    assert case.torch_reference is not None
    try:
        run = run_program(bench, "torch-formula", case.torch_reference, [copy_inputs(case)], sampling=sampling)
    except (Skip, BundleError, StageError) as error:
        if isinstance(error, StageError):
            error.raise_if_fatal()
        bench.warnings.append(f"no speed-up: the torch formula did not run: {error}")
        return
    if run.fallback_ops:
        bench.warnings.append(f"no speed-up: the torch formula ran {', '.join(run.fallback_ops)} on the CPU")
        return
    if run.samples:
        result.metrics |= latency_metrics(f"torch_{HOST_LATENCY}", run.samples)
    if samples := _time_neff(bench, run, sampling):
        result.metrics |= latency_metrics(f"torch_{DEVICE_LATENCY}", samples)
        _divide(result, f"{DEVICE_LATENCY}_p50_us", runtime.METHOD)
    elif run.summaries and "profile_total_us" in result.metrics:
        result.metrics["torch_profile_total_us"] = profile.profile_metrics(run.summaries)["profile_total_us"]
        _divide(result, "profile_total_us", "one traced run of each")
    else:
        bench.warnings.append("no speed-up: the torch formula's time on the core is not known")


def _divide(result: Result, metric: str, method: str) -> None:
    result.metrics["speedup"] = result.metrics[f"torch_{metric}"] / result.metrics[metric]
    result.details["speedup_method"] = method


def _time_neff(bench: Workbench, run: ProgramRun, sampling: Sampling) -> list[float]:
    """Time a one-graph formula's NEFF exactly as a kernel's.

    Which tensor feeds which input of that NEFF is not documented, so the times count only if it gave torch's outputs.
    """
    if run.graph_inputs is None or len(run.neffs) != 1:
        return []
    inputs = {f"input{index}": array for index, array in enumerate(run.graph_inputs)}
    folder = bench.folder("torch-formula/replay")
    try:
        execution = runtime.execute(bench, run.neffs[0], inputs, folder, sampling=sampling, by_position=True)
    except StageError as error:
        error.raise_if_fatal()
        return []
    written = set(execution.written.as_bytes())
    same = all(written & {array.tobytes(), narrow(array).tobytes()} for _, array in named_arrays(run.outputs, ""))
    return execution.samples.get(DEVICE_LATENCY, []) if same and execution.events <= bench.lnc else []
