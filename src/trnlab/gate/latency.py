"""The rule for measured latency."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

RECENT = 9


@dataclass(frozen=True)
class LatencyVerdict:
    regressed: bool
    improved: bool = False
    drifted: bool = False
    value: float = 0.0
    baseline: float | None = None
    change_pct: float | None = None
    noise_pct: float | None = None
    detectable_pct: float | None = None
    compared_with: range = range(0)


def typical(samples: Sequence[float]) -> float:
    return float(np.quantile(samples, 0.25))


def judge_level(history: Sequence[float], value: float, least_pct: float, drift_pct: float) -> LatencyVerdict:
    x = np.log(history[-40:])
    n = len(x)
    level = np.median(x[-9:])
    rest = x - [np.median(x[max(0, i - 4) : i + 5]) for i in range(n)]
    noise = math.sqrt(2 * np.sum(np.maximum(rest, 0) ** 2) / n)
    margin = math.hypot(least_pct / 100 if n >= 5 else 0.1, 2.8 * noise * (1 + 6 / n))
    change = math.log(value) - level
    return LatencyVerdict(bool(change > margin), bool(change < -margin), False, value, math.exp(level), 100 * math.expm1(change), 100 * noise, 100 * math.expm1(margin), range(len(history) - n, len(history)))


def judge_latency(history: Sequence[Sequence[float]], candidate: Sequence[float]) -> LatencyVerdict:
    return judge_level([typical(run) for run in history], typical(candidate), 1.0, 3.0)
