"""`get_masked_input_and_mask` against its definition, exactly."""

from __future__ import annotations

from typing import Any

import numpy as np
from hypothesis import strategies as st

import trnlab
from trnlab_kernels import vocab_mask

SHARDS = {
    "plain": (100, 200, 0, 300, 400),
    "added": (0, 512, 0, 1010, 1026),
    "padded": (512, 1010, 14, 1026, 1026),
    "llama3": (32064, 64128, 64, 128256, 128288),
    "past_float32": (2**24 - 3, 2**24 + 1001, 7, 2**31 - 500, 2**31 - 1),
}
"""(org_start, org_end, padding, added_start, added_end)"""
Bounds = tuple[int, int, int, int, int]


def masked(ids: np.ndarray, *bounds: int) -> tuple[np.ndarray, np.ndarray]:
    """The layout of `trnlab_kernels.ops`, in NumPy, so that this suite needs no torch."""
    local, mask = vocab_mask.get_masked_input_and_mask(ids.reshape(-1, 1).view(np.int32), *bounds)
    return local.reshape(ids.shape).astype(ids.dtype), mask.view(np.bool_).reshape(ids.shape)


def definition(ids: np.ndarray, start: int, end: int, padding: int, added: int, last: int) -> tuple[np.ndarray, ...]:
    """One id at a time, in Python's integers."""
    found = [
        x - start if start <= x < end else x - added + end - start + padding if added <= x < last else None
        for x in ids.ravel().tolist()
    ]
    local = np.array([index or 0 for index in found], ids.dtype)
    return local.reshape(ids.shape), np.array([index is None for index in found]).reshape(ids.shape)


def torch_formula(ids: Any, start: int, end: int, padding: int, added: int, last: int) -> tuple[Any, Any]:
    original, extra = (ids >= start) & (ids < end), (ids >= added) & (ids < last)
    local = original * (ids - start) + extra * (ids - (added - (end - start) - padding))
    return local, ~(original | extra)


def case(rng: np.random.Generator, shape: tuple[int, ...], dtype: str, bounds: Bounds) -> trnlab.Case:
    """Ids in and around both ranges, on every edge, at the ends of their type, and with an owned low word."""
    start, end, _, added, last = bounds
    limits = np.iinfo(dtype)
    edges = [edge + step for edge in (start, end, added, last) for step in (-1, 0)]
    edges += [limits.min, limits.max, -1] + [start + 2**32, start - 2**32] * (dtype == "int64")
    pools = [rng.integers(low - (high - low) // 2 - 1, high + 1, shape) for low, high in ((start, end), (added, last))]
    ids = np.choose(rng.integers(0, 2, shape), pools).ravel()
    places = rng.permutation(ids.size)[: len(edges)]
    ids[places] = rng.permutation(edges)[: places.size]
    args = (ids.astype(dtype).reshape(shape), *bounds)
    return trnlab.Case(kernel=masked, args=args, reference=definition, torch_reference=torch_formula)


@trnlab.sweep(
    {"shape": (3, 4, 5), "shard": "plain"},
    {"shape": (127,), "shard": "added"},
    {"shape": (129,), "shard": "padded"},
    {"shape": (7, 301), "shard": "past_float32"},
    {"shape": (131072,), "shard": "llama3"},
    trnlab.full({"shape": (64, 32768), "shard": "llama3"}),
    dtype=["int32", "int64"],
)
def shard(rng: np.random.Generator, shape: tuple[int, ...], shard: str, dtype: str) -> trnlab.Case:
    return case(rng, shape, dtype, SHARDS[shard])


@trnlab.sweep(
    shape=st.lists(st.integers(1, 12), min_size=1, max_size=3).map(tuple),
    start=st.integers(0, 300_000) | st.integers(2**23 - 600, 2**30),
    size=st.integers(0, 500),
    padding=st.integers(0, 63),
    gap=st.integers(0, 1000),
    added=st.integers(0, 64),
    dtype=st.sampled_from(["int32", "int64"]),
)
def any_shard(
    rng: np.random.Generator,
    shape: tuple[int, ...],
    start: int,
    size: int,
    padding: int,
    gap: int,
    added: int,
    dtype: str,
) -> trnlab.Case:
    end = start + size
    return case(rng, shape, dtype, (start, end, padding, end + gap, end + gap + added))
