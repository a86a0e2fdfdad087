"""Unwritten bits that masks and shifts remove, against plain integers with the unwritten bits set both ways."""

import operator

import numpy as np
import pytest

from tests.sim.variants.tiles import stored
from trnlab import sim
from trnlab.sim.nki import isa as nisa
from trnlab.sim.nki import language as nl

BYTES = np.array([[0x12, 0xB4, 0x56, 0xF8]], np.uint8)
PLAIN = {
    nl.bitwise_and: operator.and_,
    nl.bitwise_or: operator.or_,
    nl.bitwise_xor: operator.xor,
    nl.left_shift: operator.lshift,
    nl.right_shift: operator.rshift,
}


def partly_written(x, dtype, written, address=None):
    tile = nl.ndarray((1, 1), dtype, address=address)
    for byte in written:
        nisa.dma_copy(tile.view(nl.uint8)[:, byte], x[:, byte])
    return tile


def outcome(kernel, *args):
    launch = sim.run(kernel, (BYTES, *args))
    assert {error.kind for error in launch.errors} <= {"uninitialized-read"}
    return None if launch.errors else int(launch.outputs.view(f"u{launch.outputs.itemsize}").item())


def masked(x, dtype, written, steps, form):
    if form == "placed":
        nisa.memset(nl.ndarray((1, 8), nl.uint8, address=(0, 0)), 1)
    tile = partly_written(x, dtype, written, (0, 0) if form == "placed" else None)
    for op, number in steps:
        if form == "copied":
            tile = nl.load(stored(tile))
        operand = nl.full((1, 1), number, dtype)
        if form == "tiles":
            nisa.tensor_tensor(tile, tile, operand, op)
        else:
            nisa.tensor_scalar(tile, tile, op, operand if form == "by partition" else number)
    return stored(tile)


@pytest.mark.parametrize("form", ["numbers", "tiles", "by partition", "copied", "placed"])
@pytest.mark.parametrize("dtype", [nl.uint8, nl.int16, nl.uint16, nl.int32, nl.uint32])
def test_it_is_an_error_exactly_if_an_unwritten_bit_is_left(dtype, form):
    rng, width, outcomes = np.random.default_rng(0), 8 * dtype.itemsize, set()
    for _ in range(30):
        written = tuple(byte for byte in range(dtype.itemsize) if rng.random() < 0.6)
        if form == "placed" and not written:
            continue  # such a tile is a second name for the one beneath
        known = sum(0xFF << 8 * byte for byte in written)
        extremes = [int(BYTES.view("<u4").item()) & known | fill & ~known for fill in (0, 2**width - 1)]
        steps = []
        for op in rng.choice(list(PLAIN), rng.integers(1, 5)):
            ones = (1 << int(rng.integers(width + 1))) - 1
            number = int(rng.integers(width) if "shift" in op.__name__ else rng.choice([ones, 2**width - 1 - ones]))
            steps.append((op, number))
            extremes = [PLAIN[op](value, number) % 2**width for value in extremes]
        expected = extremes[0] if extremes[0] == extremes[1] else None
        assert outcome(masked, dtype, written, tuple(steps), form) == expected, (written, steps)
        outcomes.add(expected is None)
    assert outcomes == {False, True} or (form, dtype) == ("placed", nl.uint8)


@pytest.mark.parametrize(("shift", "expected"), [(16, 0xB412), (15, None)])
def test_two_operators_in_one_instruction(shift, expected):
    def kernel(x):
        tile = partly_written(x, nl.uint32, (0, 1))
        nisa.tensor_scalar(tile, tile, nl.left_shift, shift, op1=nl.right_shift, operand1=shift)
        return stored(tile)

    assert outcome(kernel) == expected


@pytest.mark.parametrize(("dtype", "expected"), [(nl.uint16, 0x4BED), (nl.uint32, None)])
def test_a_narrower_destination_drops_the_high_bits(dtype, expected):
    assert outcome(lambda x: stored(nl.invert(partly_written(x, nl.uint32, (0, 1)), dtype))) == expected


@pytest.mark.parametrize("op", [nl.bitwise_and, nl.bitwise_or, nl.left_shift, nl.right_shift])
def test_an_unwritten_mask_or_count_removes_nothing(op):
    def kernel(x):
        return stored(op(partly_written(x, nl.uint32, (0, 1)), nl.ndarray((1, 1), nl.uint32)))

    assert outcome(kernel) is None


@pytest.mark.parametrize(
    ("op", "other", "expected"),
    [(nl.bitwise_and, 0xFF, 0x12), (nl.bitwise_or, 0xFF00, 0xFF12), (nl.bitwise_and, 0x1FF, None)],
)
def test_a_reduction_masks_too(op, other, expected):
    def kernel(x):
        row, result = nl.full((1, 2), other, nl.uint16), nl.ndarray((1, 1), nl.uint16)
        nisa.tensor_copy(row[:, 0], partly_written(x, nl.uint16, (0,)))
        nisa.tensor_reduce(result, op, row, 1)
        return stored(result)

    assert outcome(kernel) == expected


def test_arithmetic_spreads_an_unwritten_bit_over_its_element_also_where_a_mask_was():
    def kernel(x):
        tile = nl.bitwise_and(partly_written(x, nl.uint16, (0,)), 0x1FF)
        nisa.tensor_scalar(tile, tile, nl.add, 1)
        return stored(nl.bitwise_and(tile, 0xFE00))

    assert outcome(kernel) is None
