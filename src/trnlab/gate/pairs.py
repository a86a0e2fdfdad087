"""The rule for two programs that were timed in turns. Whatever slows the machine slows both, and leaves their ratio."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

DEVIATIONS = 3.0
"""The width of the ratio's interval to each side. The true ratio lies under it about once in 700."""
LEAST_PAIRS = 12
"""With fewer, the signed-rank test cannot reach that confidence."""
MOST_PAIRS = 2000


@dataclass(frozen=True)
class PairedVerdict:
    regressed: bool
    improved: bool
    change_pct: float
    noise_pct: float
    """The standard error of the change."""
    detectable_pct: float
    """The smallest slowdown that would have been flagged."""
    is_clear: bool
    """Whether the whole interval lies on one side of the least effect, so that more pairs would change nothing."""


def judge_pairs(baseline: Sequence[float], candidate: Sequence[float], least_pct: float = 1.0) -> PairedVerdict:
    """Judge times of which each pair was taken side by side.

    A change counts if it is over `least_pct`, and surely over half of that. It is the Hodges-Lehmann estimate of the
    log ratios, with the interval of Wilcoxon's signed-rank test, so a few disturbed pairs move neither.
    """
    if len(baseline) != len(candidate) or not LEAST_PAIRS <= len(baseline) <= MOST_PAIRS:
        raise ValueError(
            f"it takes {LEAST_PAIRS} to {MOST_PAIRS} pairs, but there are {len(baseline)} and {len(candidate)} times"
        )
    if not all(0 < time < math.inf for time in (*baseline, *candidate)):
        raise ValueError("latencies must be positive and finite")
    logs, count = np.log(candidate) - np.log(baseline), len(baseline)
    means = np.sort(np.add.outer(logs, logs)[np.triu_indices(count)] / 2)
    rank = int(count * (count + 1) / 4 - DEVIATIONS * math.sqrt(count * (count + 1) * (2 * count + 1) / 24))
    low, change, high = float(means[rank]), float(np.median(means)), float(means[-1 - rank])
    least = math.log1p(least_pct / 100)
    return PairedVerdict(
        regressed=change > least and low > least / 2,
        improved=change < -least and high < -least / 2,
        change_pct=100 * math.expm1(change),
        noise_pct=100 * math.expm1((high - low) / (2 * DEVIATIONS)),
        detectable_pct=100 * math.expm1(least if high < least else max(least, least / 2 + change - low)),
        is_clear=not low <= least <= high,
    )
