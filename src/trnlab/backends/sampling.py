"""From timed runs to a result's metrics, the same way for every backend that measures."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from trnlab.cases.case import Case
from trnlab.cases.result import Result, Status
from trnlab.cases.task import Task
from trnlab.trace import Finding

PERCENTILES = {"min": 0, "p50": 50, "p90": 90, "p99": 99}
BUDGET_SLACK = 1.05


class Sampling(NamedTuple):
    warmup: int
    iterations: int


def sampling_of(case: Case, task: Task) -> Sampling | None:
    """None for a case that is only checked for accuracy."""
    return Sampling(case.warmup, case.iterations) if task.timed else None


def latency_metrics(clock: str, samples: Sequence[float]) -> dict[str, float]:
    return {f"{clock}_{name}_us": float(np.percentile(samples, rank)) for name, rank in PERCENTILES.items()}


def add_samples(result: Result, samples: Mapping[str, Sequence[float]]) -> None:
    for clock, values in samples.items():
        result.samples[clock] = list(values)
        result.metrics |= latency_metrics(clock, values)


def add_launches(launches: Sequence[Sequence[float]]) -> list[float]:
    """The samples of launches that follow one another: the first of each added up, then the second, and so on."""
    return [sum(run) for run in zip(*launches, strict=False)]


def hold_to_budget(result: Result, clock: str, budget_us: float | None) -> None:
    if budget_us is None or clock not in result.samples:
        return
    result.metrics["budget_us"] = budget_us
    median = result.metrics[f"{clock}_p50_us"]
    if median > BUDGET_SLACK * budget_us:
        fail(
            result,
            f"{clock} p50 is {median:.1f} µs, more than {BUDGET_SLACK - 1:.0%} over the budget of {budget_us:g} µs",
        )


def fail_by(result: Result, findings: list[Finding]) -> None:
    """Add the findings, and fail for those that are errors."""
    result.findings += findings
    for finding in findings:
        if finding.severity == "error":
            fail(result, str(finding))


def fail(result: Result, message: str) -> None:
    result.status = Status.FAILED
    add_message(result, message)


def add_message(result: Result, message: str) -> None:
    result.message = f"{result.message}\n{message}".strip()
