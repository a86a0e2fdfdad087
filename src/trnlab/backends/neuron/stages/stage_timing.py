"""Waiting until a core runs at its full speed."""

from __future__ import annotations

import math
import statistics
import time
from collections.abc import Callable

BATCH = 9
PAUSE_S = 0.25
AGREEMENT = 0.02
MOST_BATCHES = 20


def warm_up(sample: Callable[[], float], runs: int, seconds: float, in_step: bool = False) -> bool:
    """Run at least `runs` times and for `seconds`, and then until two batches agree. Returns whether they came to.

    After the runtime's reset a core gathers speed with the time that passes, and not with the number of runs.
    Ranks that run `in_step` must all run equally often, so they compare only the first two batches.
    """
    deadline = time.monotonic() + seconds
    for _ in range(runs):
        sample()
    time.sleep(max(0.0, deadline - time.monotonic()))
    before = _median(sample)
    for _ in range(1 if in_step else MOST_BATCHES):
        time.sleep(PAUSE_S)
        after = _median(sample)
        if math.isclose(before, after, rel_tol=AGREEMENT):
            return True
        before = after
    return False


def _median(sample: Callable[[], float]) -> float:
    return statistics.median(sample() for _ in range(BATCH))
