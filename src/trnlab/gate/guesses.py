"""Saying when a change of the estimate rests on a guess about the compiler."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from trnlab.cases.result import ESTIMATED_LATENCY, GUESS_METRICS, Result
from trnlab.timing.results import GUESSES, LineCost

LEAST_SHARE = 0.25
"""Of the change, for a guess to be named."""
ORDER = "the work is the same, and tiles get their memory in the source's order, though the compiler may choose another"
_ROUNDING = 1e-4


def guesses_behind(before: Result, after: Result) -> list[str]:
    """The guesses whose time on the critical path moved with the estimate."""
    if any(ESTIMATED_LATENCY not in result.metrics for result in (before, after)):
        return []

    def growth(metric: str) -> float:
        return after.metrics.get(metric, 0) - before.metrics.get(metric, 0)

    change = growth(ESTIMATED_LATENCY)
    if not change:
        return []
    named = [GUESSES[guess] for guess, metric in GUESS_METRICS.items() if growth(metric) / change >= LEAST_SHARE]
    if not named and is_same_work(before.profile, after.profile):
        named = [ORDER]
    return [f"this rests on a guess, so measure it: {guess}" for guess in named]


def is_same_work(before: Sequence[LineCost], after: Sequence[LineCost]) -> bool:
    """Whether each engine has as much to do, so that only the order of the work can have moved the estimate."""
    growth: dict[tuple[str, int], float] = defaultdict(float)
    for sign, lines in ((-1, before), (1, after)):
        for line in lines:
            growth[line.engine, line.cores] += sign * line.busy_us
    total = sum(line.busy_us for line in before)
    return total > 0 and all(abs(us) <= _ROUNDING * total for us in growth.values())
