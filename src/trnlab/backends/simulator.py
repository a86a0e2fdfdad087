"""The backend that runs every launch of a case on our simulator."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from trnlab import sim
from trnlab.backends.base import Examples, blank_result
from trnlab.backends.launches import Tally, estimate_version
from trnlab.backends.ranks import as_one, simulate_request, take_ranks
from trnlab.backends.unwritten import refuse_if_compared
from trnlab.cases.case import Case
from trnlab.cases.evidence import save_unjudged
from trnlab.cases.inputs import Inputs
from trnlab.cases.judge import judge, launch_problem
from trnlab.cases.model import Model
from trnlab.cases.phases import phase
from trnlab.cases.result import (
    ESTIMATE,
    ESTIMATE_ONLY,
    ESTIMATED_HIGH,
    ESTIMATED_LATENCY,
    ESTIMATED_LOW,
    Result,
    Status,
)
from trnlab.cases.shapes import describe_arrays
from trnlab.cases.task import Task
from trnlab.timing import CostTable
from trnlab.trace import Finding, KernelError

UNCHECKED = "estimate only: the arithmetic was skipped, so the output was not checked"
NO_VALUES = "estimate only: an argument is a placeholder, so the output was neither computed nor checked"


@dataclass(frozen=True)
class Simulator:
    arithmetic: bool = True
    """Without it, large shapes are estimated quickly and their outputs are not checked."""
    timeline: bool = True
    """Whether the timeline and the traces are written."""
    traces: bool = False
    """Whether the traces are written even without the timeline."""
    costs: CostTable | None = None
    name: str = "sim"
    real_nki = False
    takes_placeholders = True

    @property
    def examples(self) -> Examples:
        return Examples.ALL if self.arithmetic else Examples.NONE

    def blank(self, task: Task) -> Result:
        method = ESTIMATE if self.arithmetic else ESTIMATE_ONLY
        result = blank_result(task, backend=self.name, machine=task.target, method=method)
        result.model_version, result.checked = estimate_version(task.target, self.costs), self.arithmetic
        return result

    def prepare(self) -> None:
        if self.timeline:
            import_module("trnlab.timing.picture")

    def run(self, case: Case, task: Task, workdir: Path) -> Result:
        if self.arithmetic and not case.has_values:
            return replace(self, arithmetic=False).run(case, task, workdir)
        return refuse_if_compared(self._run_once(case, task, workdir), partial(self._run_once, case, task))

    def diagnose(self, case: Case, task: Task, result: Result, seconds: float) -> Result:
        from trnlab.diagnosis.diagnose import diagnose  # a run that passes never needs it

        def run_again() -> Any:
            output = self._launch(case, Inputs(case), tally := Tally(task.lnc, False), self.blank(task), False)
            return None if tally.errors else output

        return diagnose(result, case, run_again, seconds)

    def _run_once(self, case: Case, task: Task, workdir: Path) -> Result:
        tally = Tally(task.lnc, task.timed, self.costs)
        inputs = Inputs(case)
        result = self.blank(task)
        if release := sim.chosen_release():
            result.toolchain["nki"] = str(release)
        output = self._launch(case, inputs, tally, result, task.timed)
        result.kernels = sorted(set(tally.names))
        tally.fill(result)
        if self.timeline or self.traces:
            tally.traces.write(result, workdir)
        overwritten = [] if tally.errors else inputs.overwritten(output)
        result.findings += overwritten
        if errors := tally.errors + overwritten:
            raised = any(finding.kind == "kernel-exception" for finding in errors)
            result.status = Status.ERROR if raised else Status.FAILED
            result.message = "\n".join(map(str, errors))
            if not task.timed:
                result.artifacts |= save_unjudged(case, output, workdir)
            return result
        if self.timeline:
            result.artifacts |= tally.write_timeline(workdir)
        _hold_against_budget(result, case)
        if self.arithmetic and tally.has_values:
            return judge(result, case, output, workdir, tally.names)
        problem = launch_problem(case, tally.names)
        why = NO_VALUES if self.arithmetic or not case.has_values else UNCHECKED
        result.status, result.message = (Status.FAILED, problem) if problem else (Status.PASSED, why)
        result.method, result.checked = ESTIMATE_ONLY, False
        return result

    def _launch(self, case: Case, inputs: Inputs, tally: Tally, result: Result, timed: bool) -> Any:
        """The case's output. After an error finding, what the faulty launch returned, if it got that far."""
        faulty_output = None

        def collect() -> None:
            while launches:
                tally.add(launch := as_one(ranks := take_ranks(launches), timed))
                if len(ranks) > 1:
                    result.metrics["ranks"] = max(len(ranks), result.metrics.get("ranks", 0))
                inputs.note(launch.updates)

        def simulate(request: sim.Request) -> Any:
            nonlocal faulty_output
            result.inputs = result.inputs or describe_arrays((request.args, request.kwargs))
            outputs = simulate_request(request, timed, arithmetic=self.arithmetic).outputs
            collect()
            if tally.errors:
                faulty_output = outputs
                raise KernelError(*tally.errors)
            return outputs

        with sim.record() as launches, sim.serve(simulate), phase("in the simulation"):
            try:
                return case.kernel(*inputs.args, **inputs.kwargs)
            except BaseException as error:  # not even a skip hides an error finding
                collect()
                if not tally.errors or isinstance(error, KeyboardInterrupt):
                    raise
                return faulty_output
            finally:
                collect()


def _hold_against_budget(result: Result, case: Case) -> None:
    """A budget is for measurements, so an estimate over it only warns."""
    estimate = result.metrics.get(ESTIMATED_LATENCY)
    if estimate is None:
        return
    if isinstance(case.kernel, Model):
        result.metrics["estimated_batch_us"] = estimate / len(case.args[0] if case.args else case.kwargs["batches"])
    if case.budget_us is not None:
        result.metrics["budget_us"] = case.budget_us
        if estimate > case.budget_us:
            low, high = result.metrics[ESTIMATED_LOW], result.metrics[ESTIMATED_HIGH]
            stands = "is all over it" if low > case.budget_us else "includes the budget"
            message = (
                f"the estimate, {estimate:.1f} µs, is over the budget of {case.budget_us:g} µs. Its range, "
                f"{low:.1f} to {high:.1f} µs, {stands}. Measure it."
            )
            result.findings.append(Finding("over-budget", "warning", *case.site, message, rule="over-budget"))
