"""The cut of nucleus (top-p) sampling, and the renormalised rows."""

from __future__ import annotations

from typing import Any

import nki
import nki.isa as nisa
import nki.language as nl

from trnlab_kernels.tiles import P_MAX, apply_and_combine, cast, combine, filled, load, reduce_last, sbuf
from trnlab_kernels.top_p_search import choose_spread, find_cut, pieces

HANDS = 16  # a partition's entries are dealt into this many hands, and each hand's largest eight are shortlisted
DEAL = 4  # entries dealt at a time: 16 bytes, which keeps the Vector Engine's reads at full speed
SHORTLIST_COLUMNS = 900  # for narrower tiles the full search is as quick
RENORM_COLUMNS = 2048


@nki.jit
def top_p_pivot(probs: Any, top_p: Any) -> tuple[Any, Any]:
    """Return each row's pivot and the total of its entries >= pivot: the least such total that reaches top_p.

    In:  probs [B, V] from 0 to 1, and top_p [B, 1], float32 in HBM. V is 8 to 2**20, and past 256 a multiple of 128.
    Out: [B, 1] twice, float32. A row whose top_p is 1 or above its total is kept whole, with pivot 0.
    Layout: a row is spread over up to 128 partitions, so that it stays in SBUF for the whole search.
    """
    rows, size = probs.shape
    pivot_hbm = nl.ndarray((rows, 1), dtype=nl.float32, buffer=nl.shared_hbm)
    total_hbm = nl.ndarray((rows, 1), dtype=nl.float32, buffer=nl.shared_hbm)
    batches = my_batches(rows, P_MAX)

    def search_whole_rows(trip: Any) -> None:
        for batch in batches:
            pivot_sb, total_sb = find_cut(probs[batch, :], top_p[batch, :])
            nisa.dma_copy(dst=pivot_hbm[batch, :], src=pivot_sb)
            nisa.dma_copy(dst=total_hbm[batch, :], src=total_sb)

    spread = choose_spread((rows + nl.num_programs(0) - 1) // nl.num_programs(0), size)
    if size // spread < SHORTLIST_COLUMNS:
        search_whole_rows(0)
        return pivot_hbm, total_hbm

    # A language model keeps few entries, so try the largest first. A pivot above all that were left out is final.
    unsettled_sb = filled((1, 1), 0.0)
    for batch in batches:
        shortlist_hbm, left_out_sb = shortlist(probs[batch, :], spread)
        pivot_sb, total_sb = find_cut(shortlist_hbm, top_p[batch, :])
        nisa.dma_copy(dst=pivot_hbm[batch, :], src=pivot_sb)
        nisa.dma_copy(dst=total_hbm[batch, :], src=total_sb)
        any_sb = sbuf((1, 1))
        nisa.tensor_partition_reduce(any_sb, nl.maximum, combine(pivot_sb, nl.less_equal, left_out_sb))
        unsettled_sb = combine(unsettled_sb, nl.maximum, any_sb)
    nl.fori_loop(0, on_either_core(unsettled_sb), search_whole_rows)
    return pivot_hbm, total_hbm


@nki.jit
def top_p_renorm(probs: Any, pivot: Any, total: Any) -> Any:
    """Return probs / total where probs >= pivot, and 0 elsewhere.

    In:  probs [B, V], with V as for `top_p_pivot`; pivot and total [B, 1]; all float32 in HBM.
    Out: [B, V], float32.
    """
    rows, size = probs.shape
    result_hbm = nl.ndarray((rows, size), dtype=nl.float32, buffer=nl.shared_hbm)
    spread = choose_spread((rows + nl.num_programs(0) - 1) // nl.num_programs(0), size)
    for batch in my_batches(rows, P_MAX // spread):
        shape = (probs[batch, :].shape[0] * spread, size // spread)
        pivot_sb, factor_sb = sbuf((shape[0], 1)), sbuf((shape[0], 1))
        nisa.dma_copy(dst=pivot_sb, src=pivot[batch, :].broadcast(1, spread))
        nisa.dma_copy(dst=factor_sb, src=total[batch, :].broadcast(1, spread))
        nisa.reciprocal(dst=factor_sb, data=factor_sb)
        for start, length in pieces(shape[1], RENORM_COLUMNS):
            probs_sb = load(probs[batch, :].reshape(shape)[:, nl.ds(start, length)])
            kept_sb = apply_and_combine(probs_sb, nl.greater_equal, pivot_sb, nl.multiply, probs_sb)
            nisa.activation(kept_sb, nl.copy, kept_sb, scale=factor_sb)
            nisa.dma_copy(dst=result_hbm[batch, :].reshape(shape)[:, nl.ds(start, length)], src=kept_sb)
    return result_hbm


def my_batches(rows: int, most: int) -> list[Any]:
    """This core's share of the rows, in slices of at most `most`."""
    share = (rows + nl.num_programs(0) - 1) // nl.num_programs(0)
    first, batches = nl.program_id(0) * share, []
    for start, count in pieces(min(share, rows - first), most):
        batches.append(nl.ds(first + start, count))
    return batches


def shortlist(probs: Any, spread: int) -> tuple[Any, Any]:
    """In one pass: some of each row's largest entries, in HBM, and [B, 1] that no other entry exceeds, in SBUF."""
    rows, columns = probs.shape[0], probs.shape[1] // spread
    deals, undealt = columns // (HANDS * DEAL), columns % (HANDS * DEAL)
    picks_hbm = nl.ndarray((rows * spread, 8 * HANDS + undealt), dtype=nl.float32, buffer=nl.private_hbm)
    eighths_hbm = nl.ndarray((rows * spread, 1), dtype=nl.float32, buffer=nl.private_hbm)
    for first, count in pieces(rows, P_MAX // spread):
        probs_sb = load(probs[nl.ds(first, count), :].reshape((count * spread, columns)))
        hands_sb = probs_sb[:, : columns - undealt].reshape((count * spread, deals, HANDS, DEAL))
        picks_sb, parts = sbuf((count * spread, 8 * HANDS + undealt)), nl.ds(first * spread, count * spread)
        for hand in range(HANDS):
            nisa.max8(dst=picks_sb[:, nl.ds(8 * hand, 8)], src=hands_sb[:, :, hand, :])
        if undealt > 0:
            nisa.tensor_copy(dst=picks_sb[:, 8 * HANDS :], src=probs_sb[:, columns - undealt :])
        nisa.dma_copy(dst=picks_hbm[parts, :], src=picks_sb)
        nisa.dma_copy(dst=eighths_hbm[parts, :], src=reduce_last(picks_sb[:, 7 : 8 * HANDS : 8], nl.maximum))
    left_out_sb = reduce_last(load(eighths_hbm.reshape((rows, spread))), nl.maximum)
    return picks_hbm.reshape((rows, spread * picks_hbm.shape[1])), left_out_sb


def on_either_core(flag_sb: Any) -> Any:
    """A register that is 1 if the flag is set on either core: the cores must take the same branches."""
    if nl.num_programs(0) == 2:
        other, theirs_sb = 1 - nl.program_id(0), sbuf((1, 1))
        nisa.sendrecv(src=flag_sb, dst=theirs_sb, send_to_rank=other, recv_from_rank=other, pipe_id=0)
        flag_sb = combine(flag_sb, nl.maximum, theirs_sb)
    register = nisa.register_alloc()
    nisa.register_load(register, cast(flag_sb, nl.int32))
    return register
