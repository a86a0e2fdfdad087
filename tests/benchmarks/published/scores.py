"""The figures by which estimates are held against the published times."""

import math
from collections import Counter
from itertools import combinations
from statistics import median
from typing import NamedTuple

import numpy as np

from tests.benchmarks.published.rows import SHORT_US

APART, TIED, GATE = 1.1, 1.03, 1.02
INSIDE = 0.8
"""The share of measurements that a range is meant to hold."""
FEWEST_FAMILIES, FEWEST_ROWS = 2, 10
"""A bound with fewer than these takes the range of all rows, widened to its own."""
TARGETS = {
    "matmuls": 0.08,
    "norms and prefill attention": 0.08,
    "decode attention, trn2": 0.051,
    "decode attention, trn3": 0.10,
    "mixture of experts": 0.10,
    "tile settings that spill": 0.15,
}
"""The median error that each group is to reach with its family left out of the fit."""
ORDER_TARGET, TIES_TARGET = 0.95, 1 / 3


class Score(NamedTuple):
    median_error: float
    worst_error: float
    in_order: int
    apart: int
    """Pairs of one chain that differ by over 10% on the device."""
    moved: int
    tied: int
    """Pairs within 3% on the device. `moved` are those whose estimates differ by over 2%."""
    median_move: float


def group_of(row):
    if "source_bytes" in row.counters:
        return "tile settings that spill" if row.spills else "tile settings that fit"
    if row.family == "attention_decode":
        return f"decode attention, {row.chip}"
    if row.family == "moe_decode":
        return "mixture of experts"
    if row.latency_us < SHORT_US:
        return f"under {SHORT_US} µs"
    return "matmuls" if row.family.startswith("matmul") else "norms and prefill attention"


def score(rows, estimates):
    errors = [estimates[row.id] / row.latency_us - 1 for row in rows]
    orders, moves = [], []
    for fast, slow in combinations(sorted(rows, key=lambda row: row.latency_us), 2):
        if fast.chain and fast.chain == slow.chain:
            ratio = estimates[slow.id] / estimates[fast.id]
            if slow.latency_us > APART * fast.latency_us:
                orders.append(ratio > 1)
            elif slow.latency_us <= TIED * fast.latency_us:
                moves.append(max(ratio, 1 / ratio))
    moved, move = sum(move > GATE for move in moves), median(moves or [1]) - 1
    return Score(median(map(abs, errors)), max(errors, key=abs), sum(orders), len(orders), moved, len(moves), move)


def ranges(rows, ratios, bounds):
    """For each bound, the ends between which the middle of the rows' `ratios` of measurement to estimate lie."""
    pooled, found = _middle(rows, ratios), {}
    for bound in sorted(set(bounds.values())):
        members = [row for row in rows if bounds[row.id] == bound]
        low, high = _middle(members, ratios) if members else pooled
        if len({row.family for row in members}) < FEWEST_FAMILIES or len(members) < FEWEST_ROWS:
            low, high = min(low, pooled[0]), max(high, pooled[1])
        found[bound] = low, high
    return found


def _middle(rows, ratios):
    """A family weighs as the root of its size, as in the fit. The ends are rounded outwards, and include 1."""
    sizes = Counter(row.family for row in rows)
    weights = [sizes[row.family] ** -0.5 for row in rows]
    shares = [(1 - INSIDE) / 2, (1 + INSIDE) / 2]
    low, high = np.quantile([ratios[row.id] for row in rows], shares, weights=weights, method="inverted_cdf")
    return min(1, math.floor(100 * low) / 100), max(1, math.ceil(100 * high) / 100)
