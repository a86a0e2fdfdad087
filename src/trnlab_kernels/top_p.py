"""The cut of nucleus (top-p) sampling, and the renormalised rows."""

from __future__ import annotations

from typing import Any

import nki
import nki.isa as nisa
import nki.language as nl

from trnlab_kernels.tiles import P_MAX, apply_and_combine, as_row, in_hbm, load
from trnlab_kernels.top_p_rows import finish_cut, first_cut
from trnlab_kernels.top_p_search import choose_spread, find_cut, load_spread, pieces, target_of

SHORTLIST_COLUMNS = 900  # for narrower tiles the full search is as quick
SHORTLIST_TILES = 8  # whose rows go through the stages together
RENORM_COLUMNS = 2048


@nki.jit
def top_p_pivot(probs: Any, top_p: Any, guesses: Any = None) -> tuple[Any, Any]:
    """Return each row's pivot and the total of its entries >= pivot: the least such total that reaches top_p.

    In:  probs [B, V] from 0 to 1, and top_p [B, 1], float32 in HBM. V is 8 to 2**20, and past 256 a multiple of 128.
         guesses [3, B] from 0 to 1, or None: pivots to start from, which change only the time.
    Out: [max(B, cores), 1] twice, float32. A row whose top_p is 1 or above its total is kept whole, with pivot 0.
    Layout: a row is spread over up to 128 partitions, so that it stays in SBUF for a whole stage. Both cores must take
         the same loops, so they take as many rows: of an odd number, both take the middle one.
    """
    total, size = probs.shape
    cores, share = nl.num_programs(0), share_of(total)
    pivot_hbm = nl.ndarray((max(total, cores), 1), dtype=nl.float32, buffer=nl.shared_hbm)
    total_hbm = nl.ndarray((max(total, cores), 1), dtype=nl.float32, buffer=nl.shared_hbm)
    first, spread = nl.program_id(0) * (total - share), choose_spread(share, size)
    targets = in_hbm(target_of(load(top_p[nl.ds(first, share), :].reshape((1, share))))).reshape((share, 1))
    is_long = size // spread >= SHORTLIST_COLUMNS
    parts, runs = pieces(share, min(P_MAX, SHORTLIST_TILES * P_MAX // spread) if is_long else P_MAX), []
    for part in parts if is_long else ():  # ahead of all loops, which no other work can overlap
        runs.append(first_cut(probs[nl.ds(first + part[0], part[1]), :], targets[nl.ds(part[0], part[1]), :], spread))
    for place in range(len(parts)):
        start, count = parts[place]
        if is_long:
            finish_cut(runs[place], None if guesses == None else guesses[:, nl.ds(first + start, count)])
            pivot_sb, total_sb = runs[place].pivot_sb, runs[place].total_sb
        else:
            pivot_sb, total_sb = find_cut(probs[nl.ds(first + start, count), :], targets[nl.ds(start, count), :])
            pivot_sb, total_sb = as_row(pivot_sb), as_row(total_sb)
        store_results(pivot_hbm, pivot_sb, start)
        store_results(total_hbm, total_sb, start)
    return pivot_hbm, total_hbm


def store_results(results_hbm: Any, row_sb: Any, start: int) -> None:
    """From `start` in this core's share. The second core leaves out a row that both have, unless B is 1."""
    total = results_hbm.shape[0]
    first = nl.program_id(0) * (total - share_of(total)) + start
    skipped = max(0, nl.program_id(0) * share_of(total) - first)
    nisa.dma_copy(results_hbm.reshape((1, total))[:, first + skipped : first + row_sb.shape[1]], row_sb[:, skipped:])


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
