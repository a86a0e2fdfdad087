"""Where a history changed level. This annotates plots; it gates nothing."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence

import numpy as np

LEAST_NOISE = 0.002
"""Keeps a history without noise from splitting at every last digit."""
SHORTEST_LEVEL = 3
PENALTY = 4.0
"""The cost of a piece, in ln(n) times the variance: twice Schwarz's, since timings have heavy tails."""


def change_points(values: Sequence[float], *, exact: bool = False) -> list[int]:
    """The positions at which a new level starts, by PELT on the logarithms. `exact` values have no noise."""
    shortest = 1 if exact else SHORTEST_LEVEL
    if len(values) < 2 * shortest or min(values) <= 0 or max(values) < min(values) * (1 + LEAST_NOISE):
        return []
    if sys.version_info >= (3, 14):  # ruptures has no release for it.
        return []
    from ruptures import KernelCPD  # It loads much of SciPy, and most histories of estimates are flat.

    logs, noise = np.log(values), LEAST_NOISE
    if not exact:
        noise = max(noise, 1.048 * float(np.median(np.abs(np.diff(logs)))))  # The deviation, were the noise normal.
        padded = np.pad(logs, 1, mode="reflect")
        logs = np.median([padded[:-2], logs, padded[2:]], axis=0)  # A lone spike is no level.
    search = KernelCPD(kernel="linear", min_size=shortest).fit((logs - logs[0]) / noise)
    return [int(stop) for stop in search.predict(pen=PENALTY * math.log(len(values)))[:-1]]
