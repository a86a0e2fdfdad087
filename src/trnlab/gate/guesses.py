"""Saying when a change of the estimate rests on a guess about the compiler."""

from __future__ import annotations

from trnlab.cases.result import ESTIMATED_LATENCY, GUESS_METRICS, Result
from trnlab.timing.results import GUESSES

LEAST_SHARE = 0.25
"""Of the change, for a guess to be named."""


def guesses_behind(before: Result, after: Result) -> list[str]:
    """The guesses whose time on the critical path moved with the estimate."""
    if any(ESTIMATED_LATENCY not in result.metrics for result in (before, after)):
        return []

    def growth(metric: str) -> float:
        return after.metrics.get(metric, 0) - before.metrics.get(metric, 0)

    change = growth(ESTIMATED_LATENCY)
    return [
        f"this rests on a guess, so measure it: {GUESSES[guess]}"
        for guess, metric in GUESS_METRICS.items()
        if change and growth(metric) / change >= LEAST_SHARE
    ]
