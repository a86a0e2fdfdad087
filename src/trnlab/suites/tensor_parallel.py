"""The matmuls that span several ranks, against float64."""

from __future__ import annotations

from typing import Any

import ml_dtypes
import numpy as np
from nki.collectives import ReplicaGroup

import trnlab
from trnlab_kernels import tensor_parallel

Shards = tuple[np.ndarray, ...]
Shape = tuple[int, int, int]
"""(M, K, N) on each rank."""


def shards(rng: np.random.Generator, ranks: int, shape: Shape, dtype: Any) -> tuple[trnlab.ByRank, trnlab.ByRank]:
    """x_t and w, scaled so that each rank's product is of the order of 1."""
    tokens, depth, width = shape
    x_t = rng.standard_normal((ranks, depth, tokens), np.float32)
    w = rng.standard_normal((ranks, depth, width), np.float32) / np.sqrt(depth, dtype=np.float32)
    return trnlab.ByRank(x_t.astype(dtype)), trnlab.ByRank(w.astype(dtype))


def product(x_t: np.ndarray, w: np.ndarray) -> np.ndarray:
    return x_t.astype(np.float64).T @ w.astype(np.float64)


def tolerance(dtype: Any) -> dict[str, Any]:
    """One rounding to the output's type, after float32 sums whose terms add up to less than 100 in size."""
    return {"rtol": float(ml_dtypes.finfo(dtype).eps) / 2, "atol": 100 * float(np.finfo(np.float32).eps)}


def summed_products(x_t: Shards, w: Shards, group: ReplicaGroup) -> list[np.ndarray]:
    totals: dict[int, Any] = {}
    for members in group.value:
        totals |= dict.fromkeys(members, sum(product(x_t[rank], w[rank]) for rank in members))
    return [totals[rank] for rank in range(len(x_t))]


def gathered_products(x_t: Shards, w: Shards, ranks: int) -> list[np.ndarray]:
    return [np.stack([product(tokens, columns) for tokens in x_t]) for columns in w]


@trnlab.sweep(
    {"ranks": 2, "groups": 1, "shape": (130, 200, 77), "dtype": "float32"},
    {"ranks": 4, "groups": 2, "shape": (1, 256, 1024), "dtype": "bfloat16"},
    {"ranks": 4, "groups": 1, "shape": (128, 512, 1024), "dtype": "bfloat16"},
    trnlab.full({"ranks": 8, "groups": 1, "shape": (512, 1792, 4096), "dtype": "bfloat16"}),
)
def row_parallel(rng: np.random.Generator, ranks: int, groups: int, shape: Shape, dtype: str) -> trnlab.Case:
    args = (*shards(rng, ranks, shape, dtype), ReplicaGroup(np.arange(ranks).reshape(groups, -1).tolist()))
    kernel = tensor_parallel.row_parallel_matmul
    return trnlab.Case(kernel=kernel, args=args, reference=summed_products, **tolerance(dtype))


@trnlab.sweep(
    {"ranks": 2, "shape": (130, 200, 77), "dtype": "float32"},
    {"ranks": 4, "shape": (128, 512, 1024), "dtype": "bfloat16"},
    trnlab.full({"ranks": 8, "shape": (256, 4096, 1024), "dtype": "bfloat16"}),
)
def ring(rng: np.random.Generator, ranks: int, shape: Shape, dtype: str) -> trnlab.Case:
    args = (*shards(rng, ranks, shape, dtype), ranks)
    kernel = tensor_parallel.ring_gather_matmul
    return trnlab.Case(kernel=kernel, args=args, reference=gathered_products, **tolerance(dtype))
