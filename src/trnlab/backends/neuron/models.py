"""A model-level case on the device."""

from __future__ import annotations

import collections
import dataclasses
from typing import Any

import numpy as np

from trnlab import sim
from trnlab.backends.neuron import estimates, profile
from trnlab.backends.neuron.outcomes import mark_untimed
from trnlab.backends.neuron.programs import ProgramRun, run_program
from trnlab.backends.neuron.workbench import Workbench
from trnlab.backends.ranks import simulate_request
from trnlab.backends.sampling import Sampling, add_samples, fail, hold_to_budget, latency_metrics
from trnlab.backends.source_digest import code_hash
from trnlab.cases.case import Case
from trnlab.cases.judge import judge
from trnlab.cases.model import Model
from trnlab.cases.phases import phase
from trnlab.cases.result import HOST_LATENCY, Result
from trnlab.trace import Findings


def simulate_first_batch(result: Result, bench: Workbench, case: Case, model: Model, ignore_findings: bool) -> None:
    """The other batches launch the same kernels on the same shapes."""
    kernels, findings, traces = [], Findings(), []

    def simulate(request: sim.Request) -> Any:
        launch = simulate_request(request)
        kernels.append(request.kernel)
        findings.extend(launch.findings)
        if launch.errors:
            raise sim.KernelError(*launch.errors)
        traces.append(estimates.packed(launch))
        return launch.outputs

    try:
        with sim.serve(simulate), phase("in the simulation"):
            dataclasses.replace(model, stock=None)(case.args[0][:1])
    except sim.KernelError:
        if not ignore_findings:
            raise
    else:
        estimates.add_estimates(result, bench, traces)
    finally:
        result.findings = list(findings)
        result.code_hash = code_hash(kernels)


def run_modules(
    bench: Workbench, case: Case, model: Model, sampling: Sampling | None, compile_only: bool = False
) -> dict[str, ProgramRun]:
    """Each module in a process of its own, so that its profile holds its own graphs alone."""
    calls = [((), dict(batch)) for batch in case.args[0]]
    return {
        role: run_program(bench, role, build, calls, sampling=sampling, is_model=True, compile_only=compile_only)
        for role, build in model.builders.items()
    }


def launched(case: Case, run: ProgramRun) -> list[str]:
    """Each batch runs every op of the traced graph."""
    return list(collections.Counter(run.ops).elements()) * len(case.args[0])


def judge_model(result: Result, bench: Workbench, case: Case, model: Model, runs: dict[str, ProgramRun]) -> Result:
    from trnlab.backends.neuron.stages.stage_tensors import to_torch

    patched = runs["nki"]
    output = {role: to_torch(np.concatenate(run.outputs)) for role, run in runs.items()}
    result = judge(result, case, output, bench.workdir, launched(case, patched))
    result.metrics["compile_s"] = patched.first_call_s
    if patched.repeated.tobytes() != patched.outputs[0].tobytes():
        fail(result, "not deterministic: two runs of the first batch gave different outputs")
    for role, run in runs.items():
        if run.fallback_ops:
            fail(result, f"the {role} model ran {', '.join(run.fallback_ops)} on the CPU")
        if run.samples:
            median_us = float(np.median(run.samples))
            result.metrics[f"{model.unit}_per_second_{role}"] = 1e6 * len(run.outputs[0]) / median_us
        elif run.timing_error and run is not patched:
            bench.warnings.append(f"no speed-up: the {role} model could not be timed: {run.timing_error}")
    if patched.timing_error:
        mark_untimed(result, patched.timing_error)
    elif patched.samples:
        _add_times(result, patched, runs.get("stock"))
        hold_to_budget(result, HOST_LATENCY, case.budget_us)
    return result


def _add_times(result: Result, patched: ProgramRun, stock: ProgramRun | None) -> None:
    add_samples(result, {HOST_LATENCY: patched.samples})
    metrics = result.metrics
    metrics |= profile.profile_metrics(patched.summaries)
    if {"model_estimate_us", "profile_total_us"} <= metrics.keys():
        metrics["estimate_ratio"] = metrics["model_estimate_us"] / metrics["profile_total_us"]
    if stock and stock.samples:
        metrics |= latency_metrics(f"torch_{HOST_LATENCY}", stock.samples)
        metrics["speedup"] = metrics[f"torch_{HOST_LATENCY}_p50_us"] / metrics[f"{HOST_LATENCY}_p50_us"]
