"""The rule for measured latency. It works on logarithms, so that every margin is a ratio.

A run is judged against the spread between runs, which is many times the error within one. The constants were fitted
on public GPU and TPU histories; `tests/benchmarks/bench_gate.py` scores them.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from statistics import median

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

WINDOW = 50
"""The runs that give the level and the noise."""
RECENT = 9
"""The runs in a running median."""
SETTLED = 5
"""The runs that it takes to know a level, and anything of its noise."""
SETTLED_SLOWER = 3
"""A slower level is believed sooner, since doubting it raises alarms."""
LEVEL_QUANTILE = 0.6
LEVEL_HALF_LIFE = 7
NOISE_HALF_LIFE = 20
DEVIATIONS = 2.8
"""The margin, in standard deviations, with a long history."""
SHORT_HISTORY = 6
"""With n runs the margin is 1 + this / n times as wide."""
LONE_SPIKE = 4
"""The largest excursion counts for at most this many times the next, so that one bad run cannot blind the gate."""


@dataclass(frozen=True)
class LatencyVerdict:
    """A measured run, held against earlier ones. With no history, only `value` is known."""

    regressed: bool
    value: float
    """The lower quartile of the run's samples."""
    improved: bool = False
    drifted: bool = False
    """The run is in line with recent ones, but together they have left the pinned level, which is then the baseline."""
    baseline: float | None = None
    change_pct: float | None = None
    noise_pct: float | None = None
    detectable_pct: float | None = None
    """The smallest slowdown that would have been flagged."""
    compared_with: range = range(0)
    """Positions among the history's runs that have samples."""


def judge_latency(history: Sequence[Sequence[float]], candidate: Sequence[float]) -> LatencyVerdict:
    """Judge one run's samples against those of earlier runs, oldest first. Earlier runs with no sample are ignored."""
    kept = [_checked(run) for run in history if len(run)]
    return judge_level(kept, _checked(candidate))


def _checked(samples: Sequence[float]) -> float:
    if not len(samples):
        raise ValueError("the candidate has no samples")
    value = typical(samples)
    if not 0 < value < math.inf:
        raise ValueError(f"latencies must be positive and finite, but a run's lower quartile is {value}")
    return value


def typical(samples: Sequence[float]) -> float:
    """The lower quartile: disturbances only ever add time."""
    return float(samples[0] if len(samples) == 1 else np.quantile(samples, 0.25))


def judge_level(
    history: Sequence[float],
    value: float,
    *,
    least_pct: float = 1.0,
    drift_pct: float = 3.0,
    unsettled_pct: float = 10.0,
    pinned_from: int = 0,
    deviations: float = DEVIATIONS,
) -> LatencyVerdict:
    """`judge_latency` for runs that are already reduced to one value each.

    `unsettled_pct` is the least effect while the noise is unknown. Drift is looked for after `pinned_from` only.
    """
    if not history:
        return LatencyVerdict(regressed=False, value=value)
    logs = np.log(history)
    window = logs[-WINDOW:].tolist()
    noise = _noise(window)
    spread = deviations * noise * (1 + SHORT_HISTORY / len(window))
    margin = math.hypot(math.log1p(max(least_pct, unsettled_pct if len(logs) < SETTLED else 0) / 100), spread)
    level, used = _level(window, margin), range(len(logs) - len(window), len(logs))
    now = math.log(value)

    drift_margin = math.hypot(math.log1p(max(drift_pct, least_pct) / 100), spread)
    pinned = _left_behind(logs, pinned_from, drift_margin)
    drifted = False
    if pinned is not None:
        pinned_level = float(np.median(logs[pinned]))
        if drifted := pinned_level + drift_margin < now <= level + margin:
            level, margin, used = pinned_level, drift_margin, pinned
    return LatencyVerdict(
        regressed=now > level + margin,
        value=value,
        improved=now < level - margin,
        drifted=drifted,
        baseline=math.exp(level),
        change_pct=100 * math.expm1(now - level),
        noise_pct=100 * math.expm1(noise),
        detectable_pct=100 * math.expm1(margin),
        compared_with=used,
    )


def _weights(count: int, half_life: float) -> np.ndarray:
    weights = 0.5 ** (np.arange(count)[::-1] / half_life)
    return weights / weights.sum()


def _noise(logs: list[float]) -> float:
    """The mean excursion above a running median, which neither fast outliers nor old shifts can inflate.

    It is scaled to be the standard deviation, were the noise normal.
    """
    side = RECENT // 2
    above = np.array([max(0.0, log - median(logs[max(0, i - side) : i + side + 1])) for i, log in enumerate(logs)])
    if len(logs) > RECENT:
        above = np.minimum(above, LONE_SPIKE * np.sort(above)[-2])
    return math.sqrt(2 * math.pi) * float(above @ _weights(len(logs), NOISE_HALF_LIFE))


def _level(logs: list[float], margin: float) -> float:
    """A little above the median, recent runs counting most. Once the newest runs have clearly moved, theirs."""
    order = np.argsort(logs)
    share = np.cumsum(_weights(len(logs), LEVEL_HALF_LIFE)[order])
    level = logs[order[np.searchsorted(share, LEVEL_QUANTILE)]]
    slower = list(takewhile(lambda log: log > level + margin, reversed(logs)))
    faster = list(takewhile(lambda log: log < level - margin, reversed(logs)))
    if len(slower) >= SETTLED_SLOWER:
        return median(slower)
    return median(faster) if len(faster) >= SETTLED else level


def _left_behind(logs: np.ndarray, start: int, margin: float) -> range | None:
    """The fastest stretch of the history, if the newest runs have crept more than `margin` above it.

    One step of that size is no creep: the history holds it only because someone let it in. The search starts after it.
    """
    if len(logs) - start < RECENT + SETTLED:
        return None
    short = np.median(sliding_window_view(logs[start:], SETTLED), axis=1)
    steps = np.flatnonzero(short[SETTLED:] - short[:-SETTLED] > margin)
    if len(steps):
        return _left_behind(logs, start + int(steps[-1]) + SETTLED, margin)
    levels = np.median(sliding_window_view(logs[start:], RECENT), axis=1)
    first = start + int(levels.argmin())
    return range(first, first + RECENT) if short[-1] > levels.min() + margin else None
