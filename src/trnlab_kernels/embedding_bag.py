"""Weighted sums of bags of 4-bit rows, which are gathered and unpacked on the device.

A bag has a partition, so the order of its sum is its own. Device loops take the bags' entries a step at a time, so
nothing that is compiled depends on their lengths.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import nki
import nki.isa as nisa
import nki.language as nl

from trnlab_kernels.half_sums import add_once, split
from trnlab_kernels.packed_rows import TRAILER, codes_of, gather, in_gather_order, trailers_of
from trnlab_kernels.tiles import AHEAD, P_MAX, VECTOR, apply, cast, combine, filled, load, loop_bound, reduce_last, sbuf

LEAST_STEP = 4
STACK_SUMS = 512  # in each partition: enough that an instruction's fixed cost is small
GATHER_CODES = 2048  # in each partition, from one gather
FLOAT32_MAX = 3.4028234e38


@dataclass
class Stack(nl.NKIObject):
    """Tiles of 128 bags that share their instructions. A row of sums has the even columns, then the odd ones."""

    next_sb: Any  # [128, tiles]: the place of each bag's next entry
    end_sb: Any
    sums_sb: Any  # [128, tiles, D] in float32, without the biases
    biases_sb: Any  # [128, tiles]
    rounded_sb: Any  # [128, accumulators, tiles, D] with float16's precision, or None


@nki.jit
def embedding_bag_4bit(table: Any, entries: Any, bags: Any, half: bool, step: int = 16, group: int = 4) -> Any:
    """Return each bag's weighted sum of rows: with `half` as float16 accumulators give it, else in float32.

    In:  table [R, D/2 + 4], uint8. entries [N, 2], int32: an index and the bits of a float32 weight, where every index
         is valid, N <= 2**24, and the last 64 are spare. bags [2, 128, T], int32: the first and the end entry of
         the bags of T tiles, which are in descending order of length.
    Out: [T * 128, D], float32. If the second core has no tile in the last group, a copy of the last tile follows.
    Settings: a core's loops take `group` tiles at a time, as far as their longest bag. They take `step` entries in
         an iteration, a power of two from 4 to 64, and the rest in steps of half that, a quarter and so on.
    """
    assert step in (4, 8, 16, 32, 64), "step must be a power of two from 4 to 64"
    tiles, width, cores = bags.shape[2], 2 * (table.shape[1] - TRAILER), nl.num_programs(0)
    spare = 1 if cores == 2 and tiles % (2 * group) == 1 else 0
    sums_hbm = nl.ndarray(((tiles + spare) * P_MAX, width), dtype=nl.float32, buffer=nl.shared_hbm)
    bounds_sb = load(bags.permute((1, 0, 2)), AHEAD)
    lanes = 2 if half and width <= 96 and width % 4 == 0 else 1
    depth = max(1, min(group, STACK_SUMS // (lanes * width)))
    for first in range(0, tiles, group * cores):
        # Both cores must take the same loops, so they take turns at the tiles, and one with none repeats the other's.
        stop = min(tiles, first + group * cores)
        start = min(first + nl.program_id(0), stop - 1)
        stacks = []
        for tile in range(start, stop, depth * cores):
            stacks.append(
                new_stack(bounds_sb[:, :, tile : min(stop, tile + depth * cores) : cores], width, lanes, half)
            )
        if first == 0 and stop > cores:  # one long bag must not hold up the whole group
            done_sb = add_all(table, entries, stacks, longest(bounds_sb, cores), step)
            rest_sb = integers(longest(bounds_sb, 0), nl.add, step - 1)
            nisa.tensor_tensor(rest_sb, rest_sb, done_sb, op=nl.subtract, engine=VECTOR)
            add_steps(table, entries, [first_tile(stacks[0])], step, steps_in(integers(rest_sb, nl.maximum, 0), step))
        else:
            add_all(table, entries, stacks, longest(bounds_sb, first), step)
        start = first + nl.program_id(0)
        for stack in stacks:
            sums_sb = finish(stack)
            for place in range(sums_sb.shape[1]):
                nisa.dma_copy(sums_hbm[nl.ds(start * P_MAX, P_MAX), :], sums_sb[:, place], dge_mode=AHEAD)
                start += cores
    return sums_hbm


def new_stack(bounds_sb: Any, width: int, lanes: int, half: bool) -> Stack:
    tiles = bounds_sb.shape[2]
    rounded_sb = filled((P_MAX, lanes, tiles, width), 0.0) if half else None
    sums_sb, biases_sb = filled((P_MAX, tiles, width), 0.0), filled((P_MAX, tiles), 0.0)
    return Stack(cast(bounds_sb[:, 0], nl.int32), bounds_sb[:, 1], sums_sb, biases_sb, rounded_sb)


def first_tile(stack: Stack) -> Stack:
    rounded_sb = None if stack.rounded_sb == None else stack.rounded_sb[:, :, :1]
    return Stack(stack.next_sb[:, :1], stack.end_sb[:, :1], stack.sums_sb[:, :1], stack.biases_sb[:, :1], rounded_sb)


def integers(data_sb: Any, op0: Any, operand0: int, op1: Any = None, operand1: int | None = None) -> Any:
    result_sb = sbuf(data_sb.shape, nl.int32)
    nisa.tensor_scalar(result_sb, data_sb, op0, operand0, op1=op1, operand1=operand1, engine=VECTOR)
    return result_sb


def longest(bounds_sb: Any, tile: int) -> Any:
    """[1, 1]: the length of a tile's first bag."""
    length_sb, column = sbuf((1, 1), nl.int32), nl.ds(tile, 1)
    nisa.tensor_tensor(length_sb, bounds_sb[:1, 1, column], bounds_sb[:1, 0, column], op=nl.subtract, engine=VECTOR)
    return length_sb


def steps_in(count_sb: Any, step: int) -> Any:
    return integers(count_sb, nl.right_shift, step.bit_length() - 1)


def add_all(table: Any, entries: Any, stacks: list[Stack], length_sb: Any, step: int) -> Any:
    """Add each bag's next entries, as many as `length_sb` rounded up to the least step. Returns that number."""
    count_sb = integers(integers(length_sb, nl.add, LEAST_STEP - 1), nl.bitwise_and, -LEAST_STEP)
    loops = [(step, steps_in(count_sb, step))]
    while step > LEAST_STEP:
        step //= 2
        loops.append((step, steps_in(integers(count_sb, nl.bitwise_and, step), step)))
    for loop in loops:
        add_steps(table, entries, stacks, loop[0], loop[1])
    return count_sb


def add_steps(table: Any, entries: Any, stacks: list[Stack], step: int, iterations_sb: Any) -> None:
    def body(index: Any) -> None:
        for stack in stacks:
            add_step(table, entries, stack, step)

    nl.fori_loop(0, loop_bound(iterations_sb), body)


def add_step(table: Any, entries: Any, stack: Stack, step: int) -> None:
    """Add each bag's next `step` entries. Past its end a bag reads those that follow it, and they count for nothing."""
    _, tiles, width = stack.sums_sb.shape
    window_sb = sbuf((P_MAX, tiles, step, 2), nl.int32)
    for tile in range(tiles):
        offsets_sb = stack.next_sb[:, tile : tile + 1]
        picked = entries.ap([[2, P_MAX], [1, 2 * step]], vector_offset=offsets_sb, indirect_dim=0)
        nisa.dma_copy(dst=window_sb[:, tile], src=picked)
    live_sb = advance(stack, step)
    slots = 2
    while slots < step and 2 * slots * tiles * width <= GATHER_CODES:
        slots *= 2
    shape, by_slot_sb = (P_MAX, step // slots, slots * tiles), window_sb.permute((0, 2, 1, 3))
    indices_sb = in_gather_order(cast(by_slot_sb[:, :, :, 0], nl.int32).reshape(shape))
    weights_dtype = nl.float32 if stack.rounded_sb == None else nl.float16
    weights_sb = cast(by_slot_sb.view(nl.float32)[:, :, :, 1], weights_dtype).reshape(shape)
    for part in range(shape[1]):
        add_rows(stack, gather(table, indices_sb[:, part]), weights_sb[:, part], live_sb.reshape(shape)[:, part])


def advance(stack: Stack, step: int) -> Any:
    """Move on by a step. Returns [128, step, tiles], with all bits set for the entries passed that are a bag's own."""
    tiles = stack.next_sb.shape[1]
    live_sb = sbuf((P_MAX, step, tiles), nl.int32)
    nisa.iota(dst=live_sb, pattern=[[1, step], [0, tiles]], offset=0, channel_multiplier=0)
    left_sb = combine(stack.end_sb, nl.subtract, stack.next_sb).expand_dim(1).broadcast(1, step)
    nisa.scalar_tensor_tensor(stack.next_sb, stack.next_sb, nl.add, float(step), nl.minimum, stack.end_sb)
    return integers(combine(live_sb, nl.less, left_sb), nl.multiply, -1)


def add_rows(stack: Stack, rows_sb: Any, weights_sb: Any, live_sb: Any) -> None:
    """The columns run through the tiles, entry by entry. A product of two float16 values is exact in float32."""
    columns, tiles, codes_sb = rows_sb.shape[1], stack.sums_sb.shape[1], codes_of(rows_sb)
    factors_sb = combine(trailers_of(rows_sb).permute((0, 2, 1)), nl.multiply, weights_sb.expand_dim(1).broadcast(1, 2))
    bits_sb = factors_sb.view(nl.int32)
    nisa.tensor_tensor(bits_sb, bits_sb, live_sb.expand_dim(1).broadcast(1, 2), op=nl.bitwise_and, engine=VECTOR)
    gains_sb, offsets_sb = factors_sb[:, 0], factors_sb[:, 1]
    if stack.rounded_sb != None:
        gains_sb = cast(cast(gains_sb, nl.float16), nl.float32)
        add_rounded(stack.rounded_sb, codes_sb, gains_sb, offsets_sb)
    for column in range(columns):
        sum_sb, gain_sb = stack.sums_sb[:, column % tiles], gains_sb[:, column : column + 1]
        nisa.scalar_tensor_tensor(sum_sb, codes_sb[:, column], nl.multiply, gain_sb, nl.add, sum_sb)
    by_tile_sb = offsets_sb.reshape_dim(1, (columns // tiles, tiles)).permute((0, 2, 1))
    nisa.tensor_tensor(stack.biases_sb, stack.biases_sb, reduce_last(by_tile_sb, nl.add), op=nl.add)


def add_rounded(sums_sb: Any, codes_sb: Any, gains_sb: Any, offsets_sb: Any) -> None:
    """Add entries to the float16 accumulators, which take them in turn: the bias first, then the codes."""
    _, lanes, tiles, width = sums_sb.shape
    offsets_sb = offsets_sb.expand_dim(2)
    products_sb = combine(codes_sb, nl.multiply, gains_sb.expand_dim(2).broadcast(2, width))
    terms = (split(offsets_sb), split(products_sb))
    for first in range(0, codes_sb.shape[1], lanes * tiles):
        for term in terms:
            parts = []
            for part_sb in term:
                turn_sb = part_sb[:, nl.ds(first, lanes * tiles)].reshape_dim(1, (lanes, tiles))
                parts.append(turn_sb if turn_sb.shape[3] == width else turn_sb.broadcast(3, width))
            add_once(sums_sb, parts)


def finish(stack: Stack) -> Any:
    """[128, tiles, D], in the table's order of columns."""
    _, tiles, width = stack.sums_sb.shape
    planes_sb = combine(stack.sums_sb, nl.add, stack.biases_sb.expand_dim(2).broadcast(2, width))
    if stack.rounded_sb != None:
        planes_sb = finish_rounded(stack.rounded_sb, planes_sb)
    sums_sb = sbuf((P_MAX, tiles, width // 2, 2))
    nisa.tensor_copy(dst=sums_sb.permute((0, 1, 3, 2)), src=planes_sb.reshape((P_MAX, tiles, 2, width // 2)))
    return sums_sb.reshape((P_MAX, tiles, width))


def finish_rounded(sums_sb: Any, plain_sb: Any) -> Any:
    """The accumulators' float16 total. `add_once` turns an infinite term into NaN, so there the plain sum stands."""
    total_sb = sums_sb[:, 0] if sums_sb.shape[1] == 1 else combine(sums_sb[:, 0], nl.add, sums_sb[:, 1])
    finite_sb = sbuf(plain_sb.shape, nl.uint8)
    nisa.tensor_scalar(finite_sb, apply(plain_sb, nl.abs, 0.0), nl.less_equal, FLOAT32_MAX)
    nisa.tensor_copy_predicated(dst=plain_sb, src=total_sb, predicate=finite_sb)
    return cast(plain_sb, nl.float16)
