"""Weighted sums of bags of 4-bit rows, which are gathered and unpacked on the device."""

from __future__ import annotations

from typing import Any

import nki
import nki.isa as nisa
import nki.language as nl

from trnlab_kernels.tiles import (
    AHEAD,
    BANK,
    EXPONENT_BITS,
    apply,
    apply_and_combine,
    cast,
    combine,
    filled,
    keep_bits,
    load,
    reduce_last,
    sbuf,
)

TRAILER = 4  # a row ends with its float16 scale and bias
LOW_NIBBLES = 0x0F0F0F0F
CHUNK_CODES = 8192  # unpacked at a time, in each partition
FLOAT16_LEAST_NORMAL = 2.0**-14
FLOAT32_MAX = 3.4028234e38
TWELVE_BITS = -(1 << 12)  # as a mask on a float32: its sign, its exponent and 12 significant bits


@nki.jit
def embedding_bag_4bit(table: Any, indices: Any, weights: Any, depths: tuple[int, ...], half: bool) -> Any:
    """Return each bag's weighted sum of rows: with `half` as float16 accumulators give it, else in float32.

    In:  table [R, D/2 + 4], uint8. indices (int32) and weights (float32), both [min(B, 128), S]: tile t is the next
         depths[t] columns, an even number, and its row p holds one bag, padded with index -1 and weight 0.
    Out: [len(depths) * min(B, 128), D], float32.
    Layout: a bag has a partition, so one gather brings an entry for every bag, and the order of a sum is the bag's.
    """
    height, width = indices.shape[0], 2 * (table.shape[1] - TRAILER)
    sums_hbm = nl.ndarray((len(depths) * height, width), dtype=nl.float32, buffer=nl.shared_hbm)
    for part in my_share(depths, height):
        tile, column, first, count = part
        sums_sb = sbuf((count, width))
        if depths[tile] == 0:
            nisa.memset(dst=sums_sb, value=0.0)
        else:
            bags, slots = nl.ds(first, count), nl.ds(column, depths[tile])
            planes_sb = sum_bags(table, indices[bags, slots], weights[bags, slots], half)
            nisa.tensor_copy(dst=sums_sb.reshape((count, width // 2, 2)).permute((0, 2, 1)), src=planes_sb)
        nisa.dma_copy(sums_hbm[nl.ds(tile * height + first, count), :], sums_sb, dge_mode=AHEAD)
    return sums_hbm


def my_share(depths: tuple[int, ...], height: int) -> list[tuple[int, int, int, int]]:
    """This core's (tile, first column, first bag, bags). A tile goes to the less loaded core; a lone one is split."""
    core, cores = nl.program_id(0), nl.num_programs(0)
    if len(depths) == 1:
        count = (height + cores - 1) // cores
        return [(0, 0, core * count, min(count, height - core * count))] if core * count < height else []
    share, column, lead = [], 0, 0
    for tile in range(len(depths)):
        owner = 1 if cores == 2 and lead > 0 else 0
        if owner == core:
            share.append((tile, column, 0, height))
        lead += (depths[tile] + 1) * (1 - 2 * owner)
        column += depths[tile]
    return share


def sum_bags(table: Any, indices: Any, weights: Any, half: bool) -> Any:
    """[bags, 2, D/2]: the sums of the even columns, then of the odd ones."""
    count, depth = indices.shape
    pairs = table.shape[1] - TRAILER
    # With the sum in PSUM, the Vector Engine reads both of its inputs in one cycle.
    plain_psum = nl.ndarray((count, 2, pairs), dtype=nl.float32, buffer=nl.psum)
    nisa.memset(dst=plain_psum, value=0.0)
    bias_sb = filled((count, 1), 0.0)
    lanes = 2 if pairs <= 48 and pairs % 2 == 0 else 1
    rounded_sb = filled((count, lanes, 2, pairs), 0.0) if half else None
    step = 2 * max(1, min(32, CHUNK_CODES // (4 * pairs)))
    for start in range(0, depth, step):
        slots = nl.ds(start, min(step, depth - start))
        rows_sb = gather(table, load(indices[:, slots], AHEAD))
        codes_sb = unpack(rows_sb, pairs)
        gains_sb, offsets_sb = weigh(rows_sb, pairs, load(weights[:, slots], AHEAD), half)
        for slot in range(codes_sb.shape[1]):
            gain_sb = gains_sb[:, slot : slot + 1]
            nisa.scalar_tensor_tensor(plain_psum, codes_sb[:, slot], nl.multiply, gain_sb, nl.add, plain_psum)
        bias_sb = combine(bias_sb, nl.add, reduce_last(offsets_sb, nl.add))
        if half:
            rounded_sb = add_rounded(rounded_sb, codes_sb, gains_sb, offsets_sb)
    plain_sb = apply(plain_psum, nl.add, bias_sb)
    return finish_rounded(rounded_sb, plain_sb) if half else plain_sb


def gather(table: Any, indices_sb: Any) -> Any:
    """[bags, slots, bytes], each row padded to whole words. Index -1 is skipped, and leaves a row of zeros."""
    count, slots = indices_sb.shape
    size = table.shape[1]
    words_sb = sbuf((count, slots, (size + 3) // 4), nl.uint32)
    nisa.memset(dst=words_sb, value=0, engine=nisa.engine.gpsimd)  # on Vector it would wait for the sums before it
    rows_sb = words_sb.view(nl.uint8)
    for slot in range(slots):
        picked = table.ap([[size, count], [1, size]], vector_offset=indices_sb[:, slot : slot + 1], indirect_dim=0)
        nisa.dma_copy(dst=rows_sb[:, slot, :size], src=picked, oob_mode=nisa.oob_mode.skip)
    return rows_sb


def unpack(rows_sb: Any, pairs: int) -> Any:
    """[bags, slots, 2, D/2] codes: the low nibbles, then the high ones. Masking whole words does four at once."""
    count, slots, words = rows_sb.shape[0], rows_sb.shape[1], (pairs + 3) // 4
    packed_sb = rows_sb.view(nl.uint32)[:, :, :words]
    codes_sb = sbuf((count, slots, 2, words), nl.uint32)
    nisa.tensor_scalar(codes_sb[:, :, 0], packed_sb, nl.bitwise_and, LOW_NIBBLES)
    nisa.tensor_scalar(codes_sb[:, :, 1], packed_sb, nl.right_shift, 4, op1=nl.bitwise_and, operand1=LOW_NIBBLES)
    return codes_sb.view(nl.uint8)[:, :, :, :pairs]


def weigh(rows_sb: Any, pairs: int, weights_sb: Any, half: bool) -> tuple[Any, Any]:
    """[bags, slots] scale * weight and bias * weight. A product of two float16 values is exact in float32."""
    trailers_sb = cast(rows_sb[:, :, pairs : pairs + TRAILER], nl.uint8).view(nl.float16)  # the copy aligns them
    if half:
        weights_sb = cast(weights_sb, nl.float16)
    gains_sb = combine(weights_sb, nl.multiply, trailers_sb[:, :, 0])
    if half:
        gains_sb = cast(cast(gains_sb, nl.float16), nl.float32)
    return gains_sb, combine(weights_sb, nl.multiply, trailers_sb[:, :, 1])


def add_rounded(sums_sb: Any, codes_sb: Any, gains_sb: Any, offsets_sb: Any) -> Any:
    """Add entries to [bags, lanes, 2, D/2] float16 accumulators, which take them in turn: bias first, then codes."""
    count, lanes, pairs = sums_sb.shape[0], sums_sb.shape[1], sums_sb.shape[3]
    for slot in range(0, codes_sb.shape[1], lanes):
        offset_sb = offsets_sb[:, slot : slot + lanes].reshape((count, lanes, 1, 1))
        products_sb = sbuf(sums_sb.shape)
        for lane in range(lanes):
            gain_sb = gains_sb[:, slot + lane : slot + lane + 1]
            nisa.tensor_scalar(products_sb[:, lane], codes_sb[:, slot + lane], nl.multiply, gain_sb)
        sums_sb = add_once(add_once(sums_sb, offset_sb.broadcast(2, 2).broadcast(3, pairs)), products_sb)
    return sums_sb


def add_once(total_sb: Any, term_sb: Any) -> Any:
    """total + term with one rounding, to float16's precision but with no upper limit. A term has at most 22 bits.

    Rounding the float32 sum would round twice. So the sum is cut to 12 bits, a grid that holds every float16 value
    and every tie, and then moved part of a grid step towards the exact sum: it now rounds as the exact sum does.
    """
    second_port = nl.psum if total_sb.size <= BANK * total_sb.shape[0] else nl.sbuf
    cut_sb = keep_bits(combine(total_sb, nl.add, term_sb), TWELVE_BITS)
    # Each is exact sum - cut. The one that takes off the larger input is exact; the other has its sign or is zero.
    first_sb = combine(total_sb, nl.subtract, combine(cut_sb, nl.subtract, term_sb, second_port))
    second = combine(term_sb, nl.subtract, combine(cut_sb, nl.subtract, total_sb, second_port), second_port)
    side = nl.ndarray(total_sb.shape, dtype=nl.float32, buffer=second_port)
    nisa.activation(dst=side, op=nl.sign, data=combine(first_sb, nl.add, second))
    binade_sb = keep_bits(cut_sb, EXPONENT_BITS)
    # Beside this number, float32's last place is float16's last place in that binade, subnormals included.
    shift_sb = apply(binade_sb, nl.maximum, FLOAT16_LEAST_NORMAL, nl.multiply, 1.5 * 2.0**13)
    nudge = apply_and_combine(side, nl.multiply, 2.0**-13, nl.multiply, binade_sb, second_port)
    shifted = combine(combine(nudge, nl.add, cut_sb, second_port), nl.add, shift_sb, second_port)
    return combine(shifted, nl.subtract, shift_sb)


def finish_rounded(sums_sb: Any, plain_sb: Any) -> Any:
    """The accumulators' float16 total. `add_once` turns an infinite term into NaN, so there the plain sum stands."""
    total_sb = sums_sb[:, 0] if sums_sb.shape[1] == 1 else combine(sums_sb[:, 0], nl.add, sums_sb[:, 1])
    finite_sb = sbuf(plain_sb.shape, nl.uint8)
    nisa.tensor_scalar(finite_sb, apply(plain_sb, nl.abs, 0.0), nl.less_equal, FLOAT32_MAX)
    nisa.tensor_copy_predicated(dst=plain_sb, src=total_sb, predicate=finite_sb)
    return cast(plain_sb, nl.float16)
