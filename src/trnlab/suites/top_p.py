"""The top-p cut and the renormalised rows, judged by their properties in float64. Pivots are never compared."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from hypothesis import strategies as st

import trnlab

TOLERANCE = 1e-6
SUM_ERROR = 1e-13
"""The cut is judged exactly, but for this much error in a total; float64's own is about 1e-16."""


def zipf(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """Like a language model's: at top_p 0.95 a dozen to a few hundred entries stay."""
    ranks = np.arange(1.0, shape[1] + 1)
    return rng.permuted(ranks ** -rng.uniform(1.5, 2.0, (shape[0], 1)), axis=1)


ROWS: dict[str, Callable[[np.random.Generator, tuple[int, int]], np.ndarray]] = {
    "exponential": lambda rng, shape: rng.exponential(size=shape),
    "zipf": zipf,
    "ties": lambda rng, shape: rng.integers(1, 6, shape) ** 2,
    "one_hot": lambda rng, shape: np.arange(shape[1]) == rng.integers(0, shape[1], (shape[0], 1)),
    "uniform": lambda rng, shape: np.ones(shape),
    "zeros": lambda rng, shape: rng.exponential(size=shape) * ((rng.random(shape) < 0.3) | (np.arange(shape[1]) == 0)),
    "neighbours": lambda rng, shape: 1 + rng.integers(0, shape[1], shape) * 2.0**-23,
    "wide_range": lambda rng, shape: np.exp(8 * rng.standard_normal(shape)),
}


def draw(rng: np.random.Generator, kind: str, batch: int, vocabulary: int) -> np.ndarray:
    values = ROWS[kind](rng, (batch, vocabulary))
    return (values / values.sum(axis=1, keepdims=True)).astype(np.float32)


def cut_and_renormalise(probs: Any, top_p: Any, init_pivots: Any = None) -> tuple[Any, Any, Any]:
    from trnlab_kernels.ops import top_p_pivot, top_p_renorm

    pivot, lsum = top_p_pivot(probs, top_p, init_pivots)
    return pivot, lsum, top_p_renorm(probs, pivot, lsum)


def torch_formula(probs: Any, top_p: Any, *_: Any) -> tuple[Any, Any, Any]:
    ordered = probs.sort(dim=1, descending=True).values
    last = (ordered.cumsum(dim=1) < top_p.reshape(-1, 1)).sum(dim=1, keepdim=True).clamp(max=probs.shape[1] - 1)
    pivot = ordered.gather(1, last)
    kept = probs * (probs >= pivot)
    return pivot[:, 0], kept.sum(dim=1), kept / kept.sum(dim=1, keepdim=True)


def row_faults(row: np.ndarray, top_p: float, pivot: float, lsum: float, result: np.ndarray) -> tuple[list[str], float]:
    """The properties that one row breaks, and its largest error."""
    kept = row * (row >= pivot)
    total, smallest = kept.sum(), kept[kept > 0].min(initial=np.inf)
    if total == 0:
        return [f"pivot {pivot:g} keeps nothing"], 0.0
    errors = np.abs(result - kept / total)
    properties = {
        f"keeps {total:.12f}, short of top_p {top_p:.12f}": np.array_equal(kept, row)
        or (top_p < 1 and total >= top_p - SUM_ERROR),
        f"still reaches top_p {top_p:.12f} without its entries of {smallest:g}": top_p == 1
        or kept[kept > smallest].sum() < top_p + SUM_ERROR,
        f"has lsum {lsum:.9f} for a kept total of {total:.9f}": abs(lsum - total) < TOLERANCE,
        f"is renormalised with an error of {errors.max():g}": (errors <= TOLERANCE * (1 + kept / total)).all(),
    }
    return [fault for fault, holds in properties.items() if not holds], max(errors.max(), abs(lsum - total))


def check(output: tuple[Any, Any, Any], probs: Any, top_p: Any, *_: Any) -> dict[str, Any]:
    pivots, lsums, results = (np.asarray(tensor) for tensor in output)
    rows, targets = np.asarray(probs), np.broadcast_to(np.asarray(top_p), len(probs))
    worst = 0.0
    for index, (row, target, pivot, lsum, result) in enumerate(zip(rows, targets, pivots, lsums, results, strict=True)):
        faults, error = row_faults(row.astype(np.float64), float(target), float(pivot), float(lsum), result)
        worst = max(worst, error)
        if faults:
            return {"failures": [f"row {index} {fault}" for fault in faults], "max_abs_err": worst}
    return {"max_abs_err": worst}


def case(probs: np.ndarray, top_p: Any, *init_pivots: Any) -> trnlab.Case:
    torch = trnlab.require("torch")
    args = torch.from_numpy(probs), *(torch.tensor(values, dtype=torch.float32) for values in (top_p, *init_pivots))
    return trnlab.Case(kernel=cut_and_renormalise, args=args, check=check, torch_reference=torch_formula)


@trnlab.sweep(batch=[32, 64], vocabulary=[3, 32, 64, 128])
def small(rng: np.random.Generator, batch: int, vocabulary: int) -> trnlab.Case:
    """The shapes of MLC's own test, and its guesses."""
    return case(draw(rng, "exponential", batch, vocabulary), 0.95, [0.05, 0.02, 0.01])


@trnlab.sweep(
    {"batch": 8, "vocabulary": 32_000},
    {"batch": 4, "vocabulary": 128_256},
    trnlab.full({"batch": 3, "vocabulary": 151_936}),
    trnlab.full({"batch": 64, "vocabulary": 128_256}),
    trnlab.full({"batch": 256, "vocabulary": 32_000}),
    trnlab.full({"batch": 1, "vocabulary": 262_144}),
    rows=["zipf", "exponential"],
)
def large(rng: np.random.Generator, batch: int, vocabulary: int, rows: str) -> trnlab.Case:
    """Zipf rows are settled from a shortlist. Exponential ones keep most entries, and need a second one."""
    return case(draw(rng, rows, batch, vocabulary), rng.uniform(0.1, 0.95, batch))


@trnlab.sweep(trnlab.full({"rows": "exponential", "error": 0.002}), {"rows": "ties", "error": 0.5})
def guessed(rng: np.random.Generator, rows: str, error: float) -> trnlab.Case:
    """A close guess spares the sample. A far one is given up, and so many ties take the search of whole rows."""
    probs = draw(rng, rows, 4, 32_000)
    ordered = -np.sort(-probs, axis=1)
    cuts = ordered[np.arange(4), (ordered.cumsum(axis=1, dtype=np.float64) < 0.9).sum(axis=1)]
    return case(probs, 0.9, np.outer(cuts, [2, 1 + error, 0.1]))


@trnlab.sweep(rows=["ties", "one_hot", "uniform", "zeros", "neighbours"], vocabulary=[1000, trnlab.full(128_256)])
def edges(rng: np.random.Generator, rows: str, vocabulary: int) -> trnlab.Case:
    return case(draw(rng, rows, 9, vocabulary), np.linspace(0.1, 0.99, 9))


@trnlab.sweep()
def just_short(rng: np.random.Generator) -> trnlab.Case:
    """Row by row in turn, the largest 250 of 500 entries miss 0.9, or pass it, by under 1e-9."""
    head, tail = rng.uniform(1, 1.5, (2, 16, 250))
    head = (0.9 * head / head.sum(axis=1, keepdims=True)).astype(np.float32)
    head[:, 0] += float(np.float32(0.9)) - head.sum(axis=1, dtype=np.float64) + np.resize([-4e-10, 4e-10], 16)
    probs = np.hstack([head, 0.1 * tail / tail.sum(axis=1, keepdims=True)]).astype(np.float32)
    return case(rng.permuted(probs, axis=1), 0.9)


@trnlab.sweep(rows=["exponential", "wide_range"])
def near_one(rng: np.random.Generator, rows: str) -> trnlab.Case:
    """Some of these rows add up to less than their top_p."""
    probs = draw(rng, rows, 12, 4096)
    probs[6:] *= np.float32(1 - 2**-22)
    return case(probs, [0.999, 1 - 1e-5, 1 - 1e-6, 1 - 2e-7, 1 - 2**-24, 1] * 2)


@trnlab.sweep(
    seed=st.integers(0, 65535),
    rows=st.sampled_from(list(ROWS)),
    batch=st.integers(1, 40),
    vocabulary=st.integers(1, 12) | st.integers(1, 5000),
    top_p=st.none() | st.floats(2**-10, 1, width=32),
)
def any_rows(
    rng: np.random.Generator, seed: int, rows: str, batch: int, vocabulary: int, top_p: float | None
) -> trnlab.Case:
    """Without a `top_p`, each row draws its own."""
    rng = np.random.default_rng([seed, int(rng.integers(2**32))])
    return case(draw(rng, rows, batch, vocabulary), rng.uniform(0.1, 1, batch) if top_p is None else top_p)
