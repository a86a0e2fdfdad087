"""An estimate against its case's budget, always with the estimate's range."""

from __future__ import annotations

from typing import NamedTuple

from trnlab.cases.result import ESTIMATED_HIGH, ESTIMATED_LATENCY, ESTIMATED_LOW, Result
from trnlab.report.summary import microseconds


class Budget(NamedTuple):
    """Its times are texts, in microseconds."""

    estimate: str
    range: str
    """Empty for a result from before estimates had one."""
    budget: str
    standing: str
    share: float
    """The estimate over the budget."""

    def __str__(self) -> str:
        ranged = f" (range {self.range})" if self.range else ""
        return f"estimated {self.estimate} µs{ranged} against a budget of {self.budget} µs: {self.standing}"


def estimate_range(result: Result) -> str:
    ends = [result.metrics[name] for name in (ESTIMATED_LOW, ESTIMATED_HIGH) if name in result.metrics]
    return " to ".join(map(microseconds, ends))


def against_budget(result: Result) -> Budget | None:
    """None if there is no budget, or if it is a measurement that stands against it."""
    estimate, budget = result.metrics.get(ESTIMATED_LATENCY), result.metrics.get("budget_us")
    if estimate is None or budget is None or result.samples:
        return None
    low, high = (result.metrics.get(name, estimate) for name in (ESTIMATED_LOW, ESTIMATED_HIGH))
    standing = "over" if low > budget else "may be over" if high > budget else "within"
    share = estimate / budget if budget else float("inf")
    return Budget(microseconds(estimate), estimate_range(result), microseconds(budget), standing, share)
