"""Rounding, saturation and exactness, as documented for the device."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.sim.isa.harness import compute, findings_of, floats, launch, nisa, nl, psum

BIG = np.array([[2**24 + 1, -(2**24) - 3, 2**31 - 65]], np.int32)
BIG_BY_FLOAT32 = [[2**24, -(2**24) - 4, 2**31 - 128]]


@pytest.mark.parametrize("copy", [nisa.tensor_copy, nisa.dma_copy])
@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [
        ("int8", -128, 127),
        ("uint8", 0, 255),
        ("int16", -32768, 32767),
        ("int32", -(2**31), 2**31 - 1),
        ("uint32", 0, 2**32 - 1),
    ],
)
def test_float_to_integer_rounds_to_even_and_saturates(copy, dtype, low, high):
    x = floats([0.5, 1.5, 2.5, 2.51, -1.5, 1e20, -1e20, np.inf])
    assert compute(copy, x, dtype=dtype).tolist() == [[0, 2, 2, 3, max(low, -2), high, low, high]]


@pytest.mark.parametrize(
    ("dtype", "bits"), [("bfloat16", 7), ("float16", 10), ("tfloat32", 10), ("float8_e4m3", 3), ("float8_e5m2", 2)]
)
def test_narrow_floats_round_to_nearest_even(dtype, bits):
    step = 2.0**-bits
    x = floats([1 + step / 2, 1 + 3 * step / 2, 1 + step * 0.51, -1 - step * 0.49])
    assert compute(nisa.tensor_copy, x, dtype=dtype).astype(float).tolist() == [[1, 1 + 2 * step, 1 + step, -1]]


def test_the_two_e4m3_types_have_different_ranges():
    x = floats([240, 448])
    assert compute(nisa.tensor_copy, x, dtype="float8_e4m3").astype(float).tolist() == [[240, math.inf]]
    assert compute(nisa.tensor_copy, x, dtype="float8_e4m3fn", target="trn3").astype(float).tolist() == [[240, 448]]


def test_two_fused_operators_share_one_rounding():
    fused = compute(
        lambda d, x: nisa.tensor_scalar(d, x, nl.add, 256.0, op1=nl.subtract, operand1=256.0),
        floats([0.5]),
        dtype="bfloat16",
    )
    assert float(fused[0, 0]) == 0.5  # 256.5 is not a bfloat16


@pytest.mark.parametrize(
    "body",
    [
        nisa.dma_copy,
        nisa.tensor_copy,
        lambda d, x: nisa.tensor_copy(d, x, nisa.engine.gpsimd),
        lambda d, x: nisa.tensor_scalar(d, x, nl.bitwise_or, 0),
        lambda d, x: nisa.tensor_tensor(d, x, nl.zeros(x.shape, nl.int32), nl.add),
    ],
    ids=["dma", "vector-copy", "gpsimd-copy", "bitwise", "int32-tensor-tensor"],
)
def test_integer_paths_are_exact(body):
    assert_array_equal(compute(body, BIG, dtype="int32"), BIG)


@pytest.mark.parametrize(
    "body",
    [
        lambda d, x: nisa.tensor_copy(d, x, nisa.engine.scalar),
        lambda d, x: nisa.tensor_scalar(d, x, nl.add, 0),
        lambda d, x: nisa.activation(d, nl.copy, x),
        lambda d, x: nisa.tensor_tensor(d, x, nl.zeros(x.shape, nl.int32), nl.add, nisa.engine.vector),
        lambda d, x: nisa.tensor_tensor(d, x, nl.zeros(x.shape, nl.int32, nl.psum), nl.add),
        lambda d, x: nisa.tensor_tensor(d, x, nl.zeros(x.shape, nl.float16), nl.add),
    ],
    ids=["scalar-copy", "tensor-scalar", "activation", "forced-vector", "psum-operand", "narrow-operand"],
)
def test_float32_paths_lose_bits_past_2_to_the_24(body):
    assert compute(body, BIG, dtype="int32").tolist() == BIG_BY_FLOAT32


def test_a_dma_between_integer_types_goes_by_float32():
    assert compute(nisa.dma_copy, BIG[:, :1], dtype="uint32").tolist() == [[2**24]]


def test_iota_and_memset_keep_all_32_bits():
    assert compute(lambda d: nisa.iota(d, [[1, 2]], 2**24 + 1, 4), shape=(2, 2), dtype="int32").tolist() == [
        [2**24 + 1, 2**24 + 2],
        [2**24 + 5, 2**24 + 6],
    ]
    assert compute(lambda d: nisa.memset(d, 2**24 + 1), shape=(1, 1), dtype="int32").item() == 2**24 + 1


@pytest.mark.parametrize(("dtype", "expected"), [("int32", 2**28 - 1), ("int16", 2**12 - 1), ("int8", 15)])
def test_right_shift_is_logical(dtype, expected):
    shifted = compute(lambda d, x: nisa.tensor_scalar(d, x, nl.right_shift, 4), np.array([[-1]], dtype), dtype=dtype)
    assert shifted.item() == expected


def test_overlapping_psum_windows_add():
    def body(dst, one, x):
        total = psum((1, 5))
        for start in (0, 1, 2):
            nisa.nc_matmul(total[:, start : start + 3], one, x)
        nisa.tensor_copy(dst, total)

    assert compute(body, floats([1]), floats([1, 10, 100]), shape=(1, 5)).tolist() == [[1, 11, 111, 110, 100]]


def test_a_new_tile_on_a_used_bank_is_overwritten_by_its_first_matmul():
    def body(dst, x):
        for _ in range(2):
            total = nl.ndarray((1, 1), nl.float32, buffer=nl.psum, address=(0, 2048))
            nisa.nc_matmul(total, x, x)
        nisa.tensor_copy(dst, total)

    assert compute(body, floats([3])).item() == 9


@pytest.mark.parametrize(
    ("start", "target", "severities"), [(0.0, "trn2", ["warning"]), (5.0, "trn2", ["error"]), (5.0, "trn3", [])]
)
def test_adding_onto_memset_psum_gives_the_sum(start, target, severities):
    def body(dst, x):
        total = nl.full((1, 1), start, nl.float32, nl.psum)
        nisa.nc_matmul(total, x, x)
        nisa.tensor_copy(dst, total)

    result = launch(body, floats([3]), outputs=[((1, 1), "float32")], target=target)
    assert result.outputs[0].item() == start + 9
    assert [finding.severity for finding in findings_of(result)] == severities


@pytest.mark.parametrize(("target", "spreads"), [("trn1", True), ("trn2", False)])
def test_a_tensor_transpose_spreads_nan_only_on_trn1(target, spreads):
    def body(dst, x):
        flipped = psum((2, 2))
        nisa.nc_transpose(flipped, x)
        nisa.tensor_copy(dst, flipped)

    result = compute(body, floats([np.nan, 2], [3, 4]), target=target)
    assert_array_equal(result, [[np.nan, np.nan if spreads else 3], [2, 4]])


@pytest.mark.parametrize(
    ("name", "inside", "outside"),
    [
        ("sin", 3.1, 3.2),
        ("arctan", -1.5, -1.6),
        ("log", 1e-19, 1e-20),
        ("sqrt", 0, -1),
        ("rsqrt", 1e29, 1e30),
        ("reciprocal", -4e12, -5e12),
    ],
)
def test_an_activation_outside_its_range_is_reported(name, inside, outside):
    def kinds(value):
        result = launch(
            lambda d, x: nisa.activation(d, getattr(nl, name), x), floats([value]), outputs=[((1, 1), "float32")]
        )
        return [finding.kind for finding in findings_of(result)]

    assert (kinds(inside), kinds(outside)) == ([], ["activation-range"])


def test_only_nl_sin_reduces_its_argument():
    raw = launch(lambda d, x: nisa.activation(d, nl.sin, x), floats([9]), outputs=[((1, 1), "float32")])
    assert_allclose(raw.outputs[0], 27.65, atol=0.01)  # the figure in AWS's reference
    assert_allclose(compute(lambda d, x: nisa.tensor_copy(d, nl.sin(x)), floats([9])), math.sin(9), rtol=1e-6)
