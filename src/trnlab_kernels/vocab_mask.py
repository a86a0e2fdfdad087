"""Maps token ids into one shard of a vocabulary that is split over ranks."""

from __future__ import annotations

from typing import Any

import nki
import nki.isa as nisa
import nki.language as nl

from trnlab_kernels.tiles import AHEAD, BANK, P_MAX

FLOAT_EXACT = 1 << 23  # below this, float32 holds the integers and the halves between them

Range = tuple[int, int, int]
"""First id, end id, and the first id's local index."""


@nki.jit
def get_masked_input_and_mask(
    ids: Any, org_start: int, org_end: int, padding: int, added_start: int, added_end: int
) -> tuple[Any, Any]:
    """Return each id's index in this shard (0 if it has none), and 1 where it has none.

    In:  ids [N, W], int32 in HBM: W = 1, or W = 2 for the low and high words of int64. The two ranges are half-open
         and disjoint, and every bound and local index is from 0 to 2**31 - 1.
    Out: [N] int32 and [N] uint8. Both are exact.
    """
    count = ids.shape[0]
    local_hbm = nl.ndarray((count,), dtype=nl.int32, buffer=nl.shared_hbm)
    mask_hbm = nl.ndarray((count,), dtype=nl.uint8, buffer=nl.shared_hbm)
    added_base = org_end - org_start + padding
    ranges = []
    for owned in ((org_start, org_end, 0), (added_start, added_end, added_base)):
        if owned[0] < owned[1]:
            ranges.append(owned)
    small = max(org_end, added_end, added_base + added_end - added_start) < FLOAT_EXACT

    share = (count + nl.num_programs(0) - 1) // nl.num_programs(0)
    first = nl.program_id(0) * share
    for block in blocks(first, min(count, first + share)):
        start, rows, columns = block
        span = nl.ds(start, rows * columns)
        local_sb = nl.ndarray((rows, columns), dtype=nl.int32, buffer=nl.sbuf)
        mask_sb = nl.ndarray((rows, columns), dtype=nl.uint8, buffer=nl.sbuf)
        if len(ranges) == 0:
            nisa.memset(dst=local_sb, value=0)
            nisa.memset(dst=mask_sb, value=1)
        elif small:
            locate_in_floats(load_ids(ids[span, :], rows), ranges, local_sb, mask_sb)
        else:
            locate_in_integers(load_ids(ids[span, :], rows), ranges, local_sb, mask_sb)
        nisa.dma_copy(dst=mask_hbm[span].reshape((rows, columns)), src=mask_sb, dge_mode=AHEAD)
        nisa.dma_copy(dst=local_hbm[span].reshape((rows, columns)), src=local_sb)
    return local_hbm, mask_hbm


def blocks(start: int, stop: int) -> list[tuple[int, int, int]]:
    """(start, rows, columns) of tiles that cover a run of ids: full-height ones, then one row for what is left."""
    tiles = []
    total = max(0, stop - start) // P_MAX
    for column in range(0, total, BANK):
        tiles.append((start + column * P_MAX, P_MAX, min(BANK, total - column)))
    if start + total * P_MAX < stop:
        tiles.append((start + total * P_MAX, 1, stop - start - total * P_MAX))
    return tiles


def load_ids(ids: Any, rows: int) -> Any:
    """[rows, columns] int32. A 64-bit id outside 0 to 2**31 - 1 comes out negative, so no shard owns it."""
    columns, words = ids.shape[0] // rows, ids.shape[1]
    words_sb = nl.ndarray((rows, columns * words), dtype=nl.int32, buffer=nl.sbuf)
    nisa.dma_copy(dst=words_sb, src=ids.reshape((rows, columns * words)), dge_mode=AHEAD)
    if words == 1:
        return words_sb
    ids_sb = nl.ndarray((rows, columns), dtype=nl.int32, buffer=nl.sbuf)
    nisa.tensor_scalar(ids_sb, words_sb[:, 1::2], op0=nl.not_equal, operand0=0.0, op1=nl.multiply, operand1=-1.0)
    nisa.tensor_tensor(ids_sb, ids_sb, words_sb[:, 0::2], op=nl.bitwise_or, engine=nisa.engine.vector)
    return ids_sb


def locate_in_floats(ids_sb: Any, ranges: list[Range], local_sb: Any, mask_sb: Any) -> None:
    """On the Scalar and Vector Engines. An id too large for float32 rounds, but stays far outside small ranges."""
    rank = None  # the local index plus one, or 0
    for owned in ranges:
        first, end, base = owned
        # An operand in PSUM spares the Vector Engine a second read of SBUF, which would halve its speed.
        distance_psum = nl.ndarray(ids_sb.shape, dtype=nl.float32, buffer=nl.psum)
        nisa.activation(distance_psum, nl.abs, ids_sb, bias=constant(ids_sb, -(first + end - 1) / 2, nl.float32))
        part_sb = nl.ndarray(ids_sb.shape, dtype=nl.float32, buffer=nl.sbuf)
        nisa.tensor_scalar(part_sb, ids_sb, op0=nl.add, operand0=float(base + 1 - first))
        part = part_sb if rank == None else distance_psum
        nisa.scalar_tensor_tensor(part, distance_psum, nl.less, (end - first) / 2, nl.multiply, part_sb)
        if rank == None:
            rank = part
        else:
            nisa.tensor_tensor(rank, rank, part, op=nl.add)
    nisa.tensor_scalar(mask_sb, rank, op0=nl.equal, operand0=0.0)
    nisa.activation(local_sb, nl.relu, rank, bias=constant(ids_sb, -1.0, nl.float32))


def locate_in_integers(ids_sb: Any, ranges: list[Range], local_sb: Any, mask_sb: Any) -> None:
    """For any bounds: GpSimd's exact 32-bit arithmetic, and sign bits in place of comparisons."""
    owned_sb = nl.ndarray(ids_sb.shape, dtype=nl.int32, buffer=nl.sbuf)
    nisa.memset(dst=owned_sb, value=0)
    nisa.memset(dst=local_sb, value=0)
    for owned in ranges:
        first, end, base = owned
        past_first_sb = combine(ids_sb, nl.subtract, spread(ids_sb, first))
        inside_sb = combine(past_first_sb, nl.bitwise_or, combine(spread(ids_sb, end - 1), nl.subtract, ids_sb))
        nisa.tensor_scalar(inside_sb, inside_sb, op0=nl.right_shift, operand0=31, op1=nl.bitwise_xor, operand1=1)
        index_sb = combine(combine(past_first_sb, nl.add, spread(ids_sb, base)), nl.multiply, inside_sb)
        nisa.tensor_tensor(local_sb, local_sb, index_sb, op=nl.bitwise_or)
        nisa.tensor_tensor(owned_sb, owned_sb, inside_sb, op=nl.bitwise_or)
    nisa.tensor_scalar(mask_sb, owned_sb, op0=nl.equal, operand0=0.0)


def constant(like: Any, value: float, dtype: Any) -> Any:
    """One value in each partition. As a bias it also serves trn1, which takes no number there."""
    value_sb = nl.ndarray((like.shape[0], 1), dtype=dtype, buffer=nl.sbuf)
    nisa.memset(dst=value_sb, value=value, engine=nisa.engine.gpsimd)
    return value_sb


def spread(like: Any, value: int) -> Any:
    return constant(like, value, nl.int32).broadcast(1, like.shape[1])


def combine(left_sb: Any, op: Any, right_sb: Any) -> Any:
    result_sb = nl.ndarray(left_sb.shape, dtype=nl.int32, buffer=nl.sbuf)
    nisa.tensor_tensor(result_sb, left_sb, right_sb, op=op)
    return result_sb
