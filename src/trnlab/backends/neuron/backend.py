"""The backend that runs a case on a Neuron device, or only compiles it."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from trnlab.backends.base import Examples, blank_result
from trnlab.backends.launches import add_kernel_time
from trnlab.backends.neuron import (
    ON_DEVICE_VARIABLE,
    estimates,
    models,
    profile,
    programs,
    runtime,
    source_lines,
    turns,
)
from trnlab.backends.neuron.compiler import Compiled
from trnlab.backends.neuron.kernels import Launches, Served
from trnlab.backends.neuron.outcomes import conclude, mark_untimed
from trnlab.backends.neuron.readiness import Toolkit
from trnlab.backends.neuron.speedup import add_speedup
from trnlab.backends.neuron.workbench import Workbench
from trnlab.backends.sampling import add_launches, add_message, add_samples, fail, fail_by, hold_to_budget, sampling_of
from trnlab.backends.source_digest import code_hash
from trnlab.cases.case import Case
from trnlab.cases.judge import judge, launch_problem
from trnlab.cases.model import Model
from trnlab.cases.result import DEVICE_LATENCY, MODEL_ESTIMATE, Result, Status
from trnlab.cases.task import Task
from trnlab.timing import CostTable

COMPILED = "compiled; not run"


@dataclass(frozen=True)
class Neuron:
    """Each worker simulates and compiles its case first, and takes a core only to run what is compiled."""

    toolkit: Toolkit
    timeout_s: float
    compile_only: bool = False
    ignore_findings: bool = False
    costs: CostTable | None = None
    examples = Examples.FEW
    real_nki = False

    @property
    def name(self) -> str:
        return "neuron-compile" if self.compile_only else "neuron"

    def blank(self, task: Task) -> Result:
        if self.compile_only or self.toolkit.host is None:
            return blank_result(task, backend=self.name, machine=task.target, method="compile only")
        return blank_result(task, backend=self.name, machine=self.toolkit.host.machine, method=runtime.METHOD)

    def prepare(self) -> None:
        os.environ[ON_DEVICE_VARIABLE] = "1"

    def resources(self, task: Task) -> dict[str, float]:
        return {} if self.compile_only else {"neuron_cores": 1}

    def run(self, case: Case, task: Task, workdir: Path) -> Result:
        result = self.blank(task)
        bench = Workbench.for_task(self.toolkit, task, workdir, self.timeout_s)
        bench.costs = self.costs
        run = self._run_model if isinstance(case.kernel, Model) else self._run_kernels
        return conclude(result, bench, case, lambda: run(result, bench, case, task))

    def _run_kernels(self, result: Result, bench: Workbench, case: Case, task: Task) -> Result:
        sampling = sampling_of(case, task)
        launches = Launches(bench, sampling, self.ignore_findings, for_turns=task.against is not None)
        try:
            launches.rehearse(case)
            launches.compile()
            output, overwritten = (None, []) if self.compile_only else launches.perform(case)
        finally:
            result.findings = list(launches.findings)
            result.code_hash = code_hash(launches.kernels)
            result.toolchain = self._versions("nki", "nrtpy")
        if self.compile_only:
            _add_compilation(result, list(launches.compiled.values()))
            return _compiled(result, launch_problem(case, [kernel.name for kernel in launches.kernels]))
        result = judge(result, case, output, bench.workdir, [launch.name for launch in launches.served])
        fail_by(result, overwritten)
        if launches.served:
            _add_compilation(result, [launch.compiled for launch in launches.served])
            _add_comparison(result, launches.served)
            _add_profile(result, launches.served)
        if untimed := next((launch.timing_error for launch in launches.served if launch.timing_error), None):
            mark_untimed(result, untimed)
        elif launches.served and sampling:
            estimates.add_estimates(result, bench, [launch.simulated.trace for launch in launches.served])
            _add_times(result, launches.served)
            if task.against and result.neffs and result.status is Status.PASSED:
                turns.add_pairs(result, bench, launches.fed, task.against, sampling)
            elif case.torch_reference is not None and result.status is Status.PASSED:
                add_speedup(result, bench, case, sampling)
            hold_to_budget(result, DEVICE_LATENCY, case.budget_us)
        return result

    def _run_model(self, result: Result, bench: Workbench, case: Case, task: Task) -> Result:
        model = case.kernel
        assert isinstance(model, Model)
        programs.require_torch(bench)
        result.toolchain = self._versions("torch")
        result.method = result.method if self.compile_only else programs.METHOD
        models.simulate_first_batch(result, bench, case, model, self.ignore_findings)
        runs = models.run_modules(bench, case, model, sampling_of(case, task), self.compile_only)
        if not self.compile_only:
            return models.judge_model(result, bench, case, model, runs)
        result.metrics["compile_s"] = runs["nki"].first_call_s
        missing = [f"the {role} model gave no NEFF" for role, run in runs.items() if not run.neffs]
        return _compiled(result, "; ".join(missing) or launch_problem(case, models.launched(case, runs["nki"])))

    def _versions(self, *names: str) -> dict[str, str]:
        found = (self.toolkit.environments[name] for name in names if name in self.toolkit.environments)
        return {package: version for environment in found for package, version in environment.sdk_versions.items()}


def _compiled(result: Result, problem: str) -> Result:
    result.status, result.message = (Status.FAILED, problem) if problem else (Status.PASSED, COMPILED)
    return result


def _add_compilation(result: Result, launches: list[Compiled]) -> None:
    distinct = {launch.neff: launch for launch in launches}.values()
    result.metrics |= {
        "neffs": len(distinct),
        "neffs_cached": sum(neff.cached for neff in distinct),
        "compile_s": sum(neff.seconds for neff in distinct),
    }
    _add_total(result, "compiler_estimate_us", [launch.estimate_us for launch in launches])


def _add_comparison(result: Result, served: list[Served]) -> None:
    result.metrics["launches"] = len(served)
    largest = max((each.largest for launch in served for each in launch.differences), default=0.0)
    if math.isfinite(largest) and all(launch.simulated.finished for launch in served):
        result.metrics["simulator_max_abs_diff"] = largest
    lines = (
        f"launch {number} ({launch.name}), {each.text}"
        for number, launch in enumerate(served, start=1)
        for each in launch.differences
    )
    if differences := "\n".join(lines):
        result.details["simulator_differences"] = differences
        if result.status is Status.FAILED:
            add_message(result, f"The device and the simulator differ in {differences}")
    for name in dict.fromkeys(launch.name for launch in served if not launch.deterministic):
        fail(result, f"not deterministic: two runs of {name} on the same inputs gave different outputs")


def _add_profile(result: Result, served: list[Served]) -> None:
    """A sum over some of the launches would look like a speed-up, so it is over all or none."""
    traced = [launch.traced for launch in served]
    if all(each.summaries for each in traced):
        result.metrics |= profile.profile_metrics([summary for each in traced for summary in each.summaries])
        result.details["traced_by"] = ", ".join(dict.fromkeys(each.route for each in traced))
    if all(each.lines for each in traced):
        files = {file for launch in served for file in launch.simulated.files}
        result.measured_profile = source_lines.as_profile((line for each in traced for line in each.lines), files)


def _add_times(result: Result, served: list[Served]) -> None:
    add_samples(result, {clock: add_launches([each.samples[clock] for each in served]) for clock in served[0].samples})
    for launch in served:
        add_kernel_time(result.by_kernel, launch.name, float(np.median(launch.samples[DEVICE_LATENCY])))
    result.metrics["device_samples"] = len(result.samples[DEVICE_LATENCY])
    if all(launch.stored for launch in served):
        result.neffs = [launch.stored for launch in served if launch.stored]
    if MODEL_ESTIMATE in result.metrics:
        result.metrics["estimate_ratio"] = result.metrics[MODEL_ESTIMATE] / result.metrics[f"{DEVICE_LATENCY}_p50_us"]


def _add_total(result: Result, metric: str, parts: list[float | None]) -> None:
    if parts and None not in parts:
        result.metrics[metric] = sum(filter(None, parts))
