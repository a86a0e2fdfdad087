"""`sd_attention` against SciPy's softmax."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.special import softmax

import trnlab
from trnlab_kernels.attention import sd_attention

SCALE = 0.125
PUBLISHED_US = {((1, 4096, 128), "float32"): 410, ((1, 4096, 128), "bfloat16"): 350, ((1, 5120, 128), "bfloat16"): 586}
"""The reference latencies in the test of AWS's sample kernel, by (B, S, d) and type."""
ROUNDING = {"float32": 2.0**-11, "float16": 2.0**-11, "bfloat16": 2.0**-8}
"""Half a step of the type that holds the weights, relative; for float32 that type is float16."""
Shape = tuple[int, int, int]


def attention(q: np.ndarray, k: np.ndarray, v: np.ndarray) -> np.ndarray:
    """In float32, from the inputs as they are, a block of queries at a time."""
    q, k, v = (x.astype(np.float32) for x in (q, k, v))
    out = np.empty_like(q)
    for b, start in np.ndindex(len(q), -(-q.shape[2] // 512)):
        block = np.s_[b, :, 512 * start : 512 * (start + 1)]
        out[block] = (softmax(SCALE * (q[block].T @ k[b]), axis=-1) @ v[b]).T
    return out


def torch_attention(q: Any, k: Any, v: Any) -> Any:
    return ((SCALE * q.mT @ k).softmax(dim=-1) @ v).mT


def case(q: np.ndarray, k: np.ndarray, v: np.ndarray, dtype: str, **options: Any) -> trnlab.Case:
    """The result is a weighted mean of values. Rounding each weight moves it by at most one rounding of the largest
    value, and rounding the result by one of itself; float32's own errors are allowed a tenth of the former."""
    judged: dict[str, Any] = {
        "reference": attention,
        "atol": 1.1 * ROUNDING[dtype] * float(np.abs(v).max()),
        "rtol": ROUNDING[dtype],
    }
    return trnlab.Case(
        kernel=sd_attention,
        args=tuple(x.astype(dtype) for x in (q, k, v)),
        torch_reference=torch_attention,
        output_dtype=dtype,
        warmup=5,
        iterations=20,
        **(judged | options),
    )


def normal_inputs(rng: np.random.Generator, shape: Shape, keys: int | None = None) -> list[np.ndarray]:
    batch, length, head = shape
    keys = keys or length
    return [
        rng.standard_normal(size, np.float32)
        for size in ((batch, head, length), (batch, head, keys), (batch, keys, head))
    ]


PUBLISHED = [{"shape": shape, "dtype": dtype} for shape, dtype in PUBLISHED_US]


@trnlab.sweep(*PUBLISHED)
def uniform(rng: np.random.Generator, shape: Shape, dtype: str) -> trnlab.Case:
    """AWS's own test. Its tolerance also accepts the mean of V, so the lab calls it a weak gate."""
    q, k, v = (rng.random(x.shape, np.float32) for x in normal_inputs(rng, shape))
    return case(q, k, v, dtype, atol=1e-2, rtol=1e-5, budget_us=PUBLISHED_US[shape, dtype])


@trnlab.sweep(
    *PUBLISHED,
    {"shape": (3, 333, 40), "dtype": "bfloat16"},  # an odd batch, a ragged last tile and a small head
    {"shape": (2, 256, 160), "dtype": "float16"},  # a head in two parts
    {"shape": (1, 200, 256), "dtype": "float32"},  # the largest head
    trnlab.full({"shape": (8, 4096, 40), "dtype": "bfloat16"}),  # SD 1.5
    trnlab.full({"shape": (8, 1024, 80), "dtype": "bfloat16"}),
    trnlab.full({"shape": (5, 9216, 64), "dtype": "bfloat16"}),  # SD 2.1 at 768 pixels
    trnlab.full({"shape": (10, 4096, 64), "dtype": "bfloat16"}),  # SDXL
    trnlab.full({"shape": (20, 1024, 64), "dtype": "bfloat16"}),
)
def normal(rng: np.random.Generator, shape: Shape, dtype: str) -> trnlab.Case:
    q, k, v = normal_inputs(rng, shape)
    space = {"lag": [1, 2, 3, 4]} | ({} if dtype == "float32" else {"tensor_blocks": [0, 1, 2, 3, 4]})
    return case(q, k, v, dtype, budget_us=PUBLISHED_US.get((shape, dtype)), space=space)


@trnlab.sweep(*PUBLISHED[:2], trnlab.full(PUBLISHED[2]), {"shape": (3, 333, 40), "dtype": "bfloat16"})
def peaked(rng: np.random.Generator, shape: Shape, dtype: str) -> trnlab.Case:
    """A few keys carry each query, so a lost key or a wrong scale moves the result by a whole value."""
    q, k, v = normal_inputs(rng, shape)
    return case(4 * q, k, v, dtype, budget_us=PUBLISHED_US.get((shape, dtype)))


@trnlab.sweep(keys=[77, 7000], offset=[-200, 200])
def extreme(rng: np.random.Generator, keys: int, offset: int) -> trnlab.Case:
    """Scores that all overflow or underflow `exp`, rising towards the last key. 7,000 keys take two sections."""
    q, k, v = normal_inputs(rng, (1, 130, 64), keys)
    q[:, 0], k[:, 0] = 1 / SCALE, offset + np.linspace(0, 8, keys)
    return case(3 * q, k, v, "bfloat16")
