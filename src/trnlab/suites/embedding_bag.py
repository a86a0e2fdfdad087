"""The weighted bag sum over 4-bit rows: bit for bit with float16 accumulators, and closely with float32 ones."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

import numpy as np
from hypothesis import strategies as st

import trnlab

WIDTHS = [8, 12, 16, 24, 32, 54, 64, 72, 128]
MODES = ["float16", "float32"]
LENGTHS = {
    "first_and_last": [0, 0, 3, 1, 4, 0],
    "throughout": [2, 0, 0] * 50,
    "no_indices": [0, 0, 0],
    "one_long": [1] * 140 + [70],
}


def decode(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Codes (N, D), scales (N, 1) and biases (N, 1), in float64."""
    codes = np.stack([rows[:, :-4] & 15, rows[:, :-4] >> 4], axis=2).reshape(len(rows), 2 * rows.shape[1] - 8)
    trailers = rows[:, -4:].copy().view("<f2").astype(np.float64)
    return codes.astype(np.float64), trailers[:, :1], trailers[:, 1:]


def to_half(values: np.ndarray) -> np.ndarray:
    return values.astype(np.float16).astype(np.float64)


def to_half_precision(values: np.ndarray) -> np.ndarray:
    """Round to 11 significant bits and a multiple of 2**-24, with no upper limit."""
    step = np.ldexp(1.0, np.maximum(np.frexp(values)[1] - 11, -24))
    return np.rint(values / step) * step


def definition(table: Any, weights: Any, indices: Any, lengths: Any, accumulate: str) -> np.ndarray:
    """Entry by entry in float64, all bags abreast."""
    table, weights, indices, lengths = (np.asarray(tensor) for tensor in (table, weights, indices, lengths))
    width, starts = 2 * table.shape[1] - 8, np.cumsum(lengths) - lengths
    narrow, fused = (to_half, to_half_precision) if accumulate == "float16" else (np.asarray, np.asarray)
    sums = np.zeros((2, len(lengths), width))
    with np.errstate(over="ignore", invalid="ignore"):
        for position in range(lengths.max(initial=0)):
            bags = np.flatnonzero(lengths > position)
            entries, lane = starts[bags] + position, position % 2 if width <= 96 and width % 4 == 0 else 0
            codes, scale, bias = decode(table[indices[entries]])
            weight = narrow(weights[entries, None].astype(np.float64))
            sums[lane, bags] = fused(narrow(scale * weight) * codes + fused(bias * weight + sums[lane, bags]))
        return narrow(sums[0] + sums[1]).astype(np.float32)


def float32_bound(table: np.ndarray, weights: np.ndarray, indices: np.ndarray, lengths: np.ndarray) -> float:
    """The worst error of n float32 additions of terms that were each rounded twice, over all bags."""
    _, scale, bias = decode(np.hstack([table[indices, :1], table[indices, -4:]]))
    sizes = np.abs(weights) * (15 * np.abs(scale) + np.abs(bias)).ravel()
    totals = np.bincount(np.repeat(np.arange(len(lengths)), lengths), sizes, len(lengths))
    return float((totals * (lengths + 4)).max() * 2.0**-24)


def torch_formula(table: Any, weights: Any, indices: Any, lengths: Any) -> Any:
    torch = trnlab.require("torch")
    rows = table[indices]
    codes = torch.stack([rows[:, :-4] & 15, rows[:, :-4] >> 4], dim=2).flatten(1)
    trailers = rows[:, -4:].reshape(-1).clone().view(torch.float16).reshape(-1, 2).float()
    terms = weights[:, None] * (codes * trailers[:, :1] + trailers[:, 1:])
    bags = torch.repeat_interleave(lengths, output_size=len(indices))
    return terms.new_zeros(len(lengths), terms.shape[1]).index_add_(0, bags, terms)


def packed(values: np.ndarray) -> np.ndarray:
    torch = trnlab.require("torch")
    from trnlab_kernels.ops import quantize_4bit_rowwise

    return quantize_4bit_rowwise(torch.from_numpy(values.astype(np.float32))).numpy()


def random_rows(rng: np.random.Generator, rows: int, width: int, scales: Any, biases: Any) -> np.ndarray:
    """Packed directly, which is quick and reaches scales and biases that no table would give."""
    table = np.frombuffer(bytearray(rng.bytes(rows * (width // 2 + 4))), np.uint8).reshape(rows, -1)
    table[:, -4:] = np.stack([scales, biases], axis=1).astype("<f2").view(np.uint8)
    return table


def case(table: np.ndarray, weights: Any, indices: Any, lengths: Any, accumulate: str) -> trnlab.Case:
    torch = trnlab.require("torch")
    from trnlab_kernels.ops import sparse_lengths_weighted_sum_4bit

    arrays = table, np.asarray(weights, np.float32), np.asarray(indices, np.int64), np.asarray(lengths, np.int32)
    return trnlab.Case(
        kernel=functools.partial(sparse_lengths_weighted_sum_4bit, accumulate=accumulate),
        args=tuple(map(torch.from_numpy, arrays)),
        reference=functools.partial(definition, accumulate=accumulate),
        atol=0 if accumulate == "float16" else float32_bound(*arrays),
        rtol=0,
        torch_reference=torch_formula if accumulate == "float32" else None,
    )


def random_bags(rng: np.random.Generator, table: np.ndarray, lengths: Any, accumulate: str) -> trnlab.Case:
    """The first and the last row are always among those read."""
    indices = rng.integers(0, len(table), sum(lengths))
    indices[:1], indices[-1:] = 0, len(table) - 1
    return case(table, rng.uniform(-0.5, 0.5, len(indices)), indices, lengths, accumulate)


@trnlab.sweep(value=[0.1, 0.3], accumulate=["float16"])
def constant_row(rng: np.random.Generator, value: float, accumulate: str) -> trnlab.Case:
    """A row of 0.3 gets a negative scale, because its bias rounds up."""
    lengths = [1, 0, 100, 2, 37]
    return case(packed(np.full((1, 2), value)), np.ones(140), np.zeros(140), lengths, accumulate)


@trnlab.sweep(width=[*WIDTHS, 96, 98, 100, trnlab.full(256)], accumulate=MODES)
def widths(rng: np.random.Generator, width: int, accumulate: str) -> trnlab.Case:
    """Values this small make every weighted scale a float16 subnormal. 96 is the last width with two accumulators."""
    return random_bags(rng, packed(rng.uniform(0, 0.001, (20, width))), rng.integers(1, 12, 32), accumulate)


@trnlab.sweep(pattern=list(LENGTHS), accumulate=MODES)
def empty_bags(rng: np.random.Generator, pattern: str, accumulate: str) -> trnlab.Case:
    return random_bags(rng, packed(rng.standard_normal((9, 24))), LENGTHS[pattern], accumulate)


@trnlab.sweep(bags=[300, trnlab.full(4096)], accumulate=["float32", trnlab.full("float16")])
def ragged(rng: np.random.Generator, bags: int, accumulate: str) -> trnlab.Case:
    """Several tiles, whose longest bags take steps of every size."""
    return random_bags(rng, packed(rng.standard_normal((50, 16))), rng.integers(0, 45, bags), accumulate)


@trnlab.sweep(accumulate=MODES)
def zero_weights(rng: np.random.Generator, accumulate: str) -> trnlab.Case:
    return case(packed(rng.standard_normal((5, 54))), np.zeros(9), rng.integers(0, 5, 9), [4, 5], accumulate)


@trnlab.sweep(
    {"rows": 1_000_000, "width": 32, "bags": 512, "length": 8, "accumulate": "float16"},
    {"rows": 1_000_000, "width": 128, "bags": 4096, "length": 50, "accumulate": "float32"},
    trnlab.full({"rows": 1_000_000, "width": 128, "bags": 4096, "length": 50, "accumulate": "float16"}),
    trnlab.full({"rows": 100_000, "width": 256, "bags": 512, "length": 200, "accumulate": "float32"}),
    trnlab.full({"rows": 2**24 + 3, "width": 8, "bags": 512, "length": 20, "accumulate": "float16"}),
)
def large_table(
    rng: np.random.Generator, rows: int, width: int, bags: int, length: int, accumulate: str
) -> trnlab.Case:
    table = random_rows(rng, rows, width, rng.uniform(0.1, 0.4, rows), rng.uniform(-3, -1, rows))
    return random_bags(rng, table, [length] * bags, accumulate)


def with_settings(table: Any, weights: Any, indices: Any, lengths: Any, *, accumulate: str, **settings: int) -> Any:
    from trnlab_kernels.embedding_bag import embedding_bag_4bit
    from trnlab_kernels.ops.bags import lay_out

    layout = lay_out(weights, indices, lengths, accumulate)
    return embedding_bag_4bit(table, layout.entries, layout.bags, accumulate == "float16", **settings)[layout.places]


@trnlab.sweep(
    trnlab.full({"bags": 4096, "accumulate": "float32"}),
    trnlab.full({"bags": 512, "accumulate": "float16"}),
    lengths=[(50, 50), (1, 100)],
)
def settings(rng: np.random.Generator, bags: int, accumulate: str, lengths: tuple[int, int]) -> trnlab.Case:
    """For `trnlab tune`: the kernel's own settings, which the op chooses."""
    table = packed(rng.standard_normal((1000, 128)))
    through_op = random_bags(rng, table, rng.integers(*lengths, bags, endpoint=True), accumulate)
    from trnlab_kernels.ops.bags import lay_out  # after the case has required torch

    _, weights, indices, counts = through_op.args
    chosen = lay_out(weights, indices, counts, accumulate)
    return dataclasses.replace(
        through_op,
        kernel=functools.partial(with_settings, accumulate=accumulate),
        kwargs={"step": chosen.step, "group": chosen.group},
        space={"step": [8, 16, 32, 64], "group": [2, 4, 8, 16]},
    )


@trnlab.sweep(
    seed=st.integers(0, 65535),
    rows=st.integers(2, 20),
    width=st.sampled_from(WIDTHS),
    bags=st.integers(1, 32),
    weighted=st.sampled_from([True, True, True, False]),
    accumulate=MODES,
)
def small_values(
    rng: np.random.Generator, seed: int, rows: int, width: int, bags: int, weighted: bool, accumulate: str
) -> trnlab.Case:
    """The distribution of caffe2's own property test."""
    rng = np.random.default_rng([seed, int(rng.integers(2**32))])
    table, lengths = packed(rng.uniform(0, 0.001, (rows, width))), rng.integers(1, rows, bags)
    weights = rng.uniform(-0.5, 0.5, lengths.sum()) * weighted
    return case(table, weights, rng.integers(1, rows, lengths.sum()), lengths, accumulate)


@trnlab.sweep(seed=st.integers(0, 65535), width=st.sampled_from([2, 6, 64, 98]), bags=st.integers(1, 160))
def any_magnitude(rng: np.random.Generator, seed: int, width: int, bags: int) -> trnlab.Case:
    """Significands whose products lie on or beside ties, and far-apart exponents: here rounding twice shows."""
    rng = np.random.default_rng([seed, int(rng.integers(2**32))])

    def draw(count: int, top: int) -> np.ndarray:
        fractions, _ = np.frexp(rng.choice([1, 3, 683, 1023, 1025, 1365, 2047], count) * rng.choice([1, -1], count))
        return np.ldexp(fractions, rng.integers(-22, top, count))

    lengths = rng.integers(0, 7, bags)
    table = random_rows(rng, 64, width, draw(64, 6), draw(64, 9))
    return case(table, draw(lengths.sum(), 3), rng.integers(0, 64, lengths.sum()), lengths, "float16")
