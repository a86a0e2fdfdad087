"""The cut of nucleus (top-p) sampling, and the renormalised rows."""

from __future__ import annotations

from typing import Any

import nki
import nki.isa as nisa
import nki.language as nl

from trnlab_kernels.tiles import (
    P_MAX,
    apply_and_combine,
    cast,
    combine,
    filled,
    has_lnc_module,
    load,
    loop_bound,
    reduce_last,
    sbuf,
)
from trnlab_kernels.top_p_search import choose_spread, find_cut, load_spread, pieces

GROUPS = 16  # a partition's entries form this many interleaved groups, and each group's largest eight are shortlisted
RUN = 4  # neighbouring entries that go to one group: 16 bytes, which keeps the Vector Engine's reads at full speed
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
    share = share_of(rows)
    spread = choose_spread(share, size)
    if size // spread < SHORTLIST_COLUMNS:
        for piece in pieces(share, P_MAX):
            start, count = piece
            cut_rows(probs, top_p, pivot_hbm, total_hbm, my_rows(rows, start, count))
        return pivot_hbm, total_hbm

    # A language model keeps few entries, so try the largest first. A pivot above all that were left out is final.
    unsettled_hbm = nl.ndarray((share, 1), dtype=nl.float32, buffer=nl.private_hbm)
    nisa.dma_copy(unsettled_hbm.reshape((1, share)), filled((1, share), 0.0))
    for piece in pieces(share, P_MAX):
        start, count = piece
        batch = my_rows(rows, start, count)
        if batch != None:
            shortlist_hbm, left_out_sb = shortlist(probs[batch, :], spread)
            pivot_sb, total_sb = find_cut(shortlist_hbm, top_p[batch, :])
            nisa.dma_copy(pivot_hbm[batch, :], pivot_sb)
            nisa.dma_copy(total_hbm[batch, :], total_sb)
            doubt_sb = combine(pivot_sb, nl.less_equal, left_out_sb)
            nisa.dma_copy(unsettled_hbm[nl.ds(start, doubt_sb.shape[0]), :], doubt_sb)
    unsettled_sb = on_either_core(load(unsettled_hbm.reshape((1, share))))
    for piece in pieces(share, min(P_MAX, 2 * P_MAX // spread)):
        start, count = piece
        again_sb = reduce_last(unsettled_sb[:, nl.ds(start, count)], nl.maximum)
        cut_rows_if(again_sb, probs, top_p, pivot_hbm, total_hbm, my_rows(rows, start, count))
    return pivot_hbm, total_hbm


@nki.jit
def top_p_renorm(probs: Any, pivot: Any, total: Any) -> Any:
    """Return probs / total where probs >= pivot, and 0 elsewhere.

    In:  probs [B, V], with V as for `top_p_pivot`; pivot and total [B, 1]; all float32 in HBM.
    Out: [B, V], float32.
    """
    rows, size = probs.shape
    result_hbm = nl.ndarray((rows, size), dtype=nl.float32, buffer=nl.shared_hbm)
    spread = choose_spread(share_of(rows), size)
    for piece in pieces(share_of(rows), P_MAX // spread):
        start, count = piece
        batch = my_rows(rows, start, count)
        if batch != None:
            renormalise(probs[batch, :], pivot[batch, :], total[batch, :], result_hbm[batch, :], spread)
    return result_hbm


def renormalise(probs: Any, pivot: Any, total: Any, result_hbm: Any, spread: int) -> None:
    shape = (probs.shape[0] * spread, probs.shape[1] // spread)
    pivot_sb, factor_sb = load_spread(pivot, spread), load_spread(total, spread)
    nisa.reciprocal(dst=factor_sb, data=factor_sb)
    for piece in pieces(shape[1], RENORM_COLUMNS):
        start, length = piece
        probs_sb = load(probs.reshape(shape)[:, nl.ds(start, length)])
        kept_sb = apply_and_combine(probs_sb, nl.greater_equal, pivot_sb, nl.multiply, probs_sb)
        nisa.activation(kept_sb, nl.copy, kept_sb, scale=factor_sb)
        nisa.dma_copy(result_hbm.reshape(shape)[:, nl.ds(start, length)], kept_sb)


def share_of(rows: int) -> int:
    return (rows + nl.num_programs(0) - 1) // nl.num_programs(0)


def my_rows(rows: int, start: int, count: int) -> Any:
    """A run of this core's share of the rows, or None: the second core's share can be a row short."""
    first = nl.program_id(0) * share_of(rows) + start
    return nl.ds(first, min(count, rows - first)) if first < rows else None


def cut_rows(probs: Any, top_p: Any, pivot_hbm: Any, total_hbm: Any, batch: Any) -> None:
    if batch != None:
        pivot_sb, total_sb = find_cut(probs[batch, :], top_p[batch, :])
        nisa.dma_copy(pivot_hbm[batch, :], pivot_sb)
        nisa.dma_copy(total_hbm[batch, :], total_sb)


def cut_rows_if(flag_sb: Any, probs: Any, top_p: Any, pivot_hbm: Any, total_hbm: Any, batch: Any) -> None:
    """A loop of one iteration or none: unlike `nl.if_else`, it is in NKI 0.7, and is known to have run on a device."""

    if batch == None:  # the compiler may drop an empty loop, and both cores must keep theirs: redo a row, into scratch
        batch = nl.ds(0, 1)
        pivot_hbm = nl.ndarray((1, 1), dtype=nl.float32, buffer=nl.private_hbm)
        total_hbm = nl.ndarray((1, 1), dtype=nl.float32, buffer=nl.private_hbm)

    def body(index: Any) -> None:
        cut_rows(probs, top_p, pivot_hbm, total_hbm, batch)

    nl.fori_loop(0, loop_bound(cast(flag_sb, nl.int32)), body)


def shortlist(probs: Any, spread: int) -> tuple[Any, Any]:
    """In one pass: some of each row's largest entries, in HBM, and [B, 1] that no other entry exceeds, in SBUF."""
    rows, columns = probs.shape[0], probs.shape[1] // spread
    runs, rest = columns // (GROUPS * RUN), columns % (GROUPS * RUN)
    picks_hbm = nl.ndarray((rows * spread, 8 * GROUPS + rest), dtype=nl.float32, buffer=nl.private_hbm)
    eighths_hbm = nl.ndarray((rows * spread, 1), dtype=nl.float32, buffer=nl.private_hbm)
    for piece in pieces(rows, P_MAX // spread):
        first, count = piece
        probs_sb = load(probs[nl.ds(first, count), :].reshape((count * spread, columns)))
        groups_sb = probs_sb[:, : columns - rest].reshape((count * spread, runs, GROUPS, RUN))
        picks_sb, parts = sbuf((count * spread, 8 * GROUPS + rest)), nl.ds(first * spread, count * spread)
        for group in range(GROUPS):
            nisa.max8(dst=picks_sb[:, nl.ds(8 * group, 8)], src=groups_sb[:, :, group, :])
        if rest > 0:
            nisa.tensor_copy(dst=picks_sb[:, 8 * GROUPS :], src=probs_sb[:, columns - rest :])
        nisa.dma_copy(picks_hbm[parts, :], picks_sb)
        nisa.dma_copy(eighths_hbm[parts, :], reduce_last(picks_sb[:, 7 : 8 * GROUPS : 8], nl.maximum))
    left_out_sb = reduce_last(load(eighths_hbm.reshape((rows, spread))), nl.maximum)
    return picks_hbm.reshape((rows, spread * picks_hbm.shape[1])), left_out_sb


def on_either_core(flags_sb: Any) -> Any:
    """The flags that either core has set, since both must take the same branches."""
    if nl.num_programs(0) == 1:
        return flags_sb
    other, theirs_sb = 1 - nl.program_id(0), sbuf(flags_sb.shape)
    if has_lnc_module():
        nki.lnc.sendrecv(src=flags_sb, dst=theirs_sb, send_to_rank=other, recv_from_rank=other)
    else:
        nisa.sendrecv(src=flags_sb, dst=theirs_sb, send_to_rank=other, recv_from_rank=other, pipe_id=0)
    return combine(flags_sb, nl.maximum, theirs_sb)
