"""The stages that cut a run of long rows. Each after the first is a device loop that runs once or not at all.

1. A shortlist of each row's largest entries holds the cut of a peaked row, such as a language model's.
2. For a flat row, a ceiling is aimed just above the cut, and the largest entries under it are shortlisted.
3. If that misses too, as among hundreds of equal entries, the whole row is searched.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import nki
import nki.isa as nisa
import nki.language as nl

from trnlab_kernels.tiles import (
    P_MAX,
    apply,
    apply_and_combine,
    as_row,
    cast,
    combine,
    filled,
    has_lnc_module,
    in_hbm,
    load,
    loop_bound,
    reduce_last,
    sbuf,
)
from trnlab_kernels.top_p_search import (
    ALL_BITS,
    LIMBS,
    TIES,
    find_bounds,
    find_cut,
    load_spread,
    pieces,
    same_row_matrix,
    settle,
)
from trnlab_kernels.top_p_window import (
    BASE,
    CEILING,
    LEFT_OUT,
    NO_CEILING,
    NOTES,
    aim,
    best_guess,
    cuts_of_samples,
    picks_in,
    rough_slack,
    shortlist,
)

QUICK_BITS = 9  # enough to tell apart the entries of a peaked row, unless they are equal
ROUNDED_UP = 1 + 2.0**-21  # a target that is too small could put the search's bound above the cut
TILES_ABREAST = 4  # aimed together, so that the engines work on one while another's sums are combined
WHOLE_TILES = 4  # searched whole if one of their rows needs it


@dataclass
class Rows(nl.NKIObject):
    """Up to 128 rows, and what is known of their cuts so far."""

    probs: Any
    targets: Any  # [rows, 1] in HBM
    spread: int
    picks_hbm: Any  # [rows * spread, picks]
    notes_hbm: Any  # [rows * spread, NOTES]
    pivot_sb: Any  # [1, rows], as are the next three
    total_sb: Any
    open_sb: Any  # 1 while the pivot is not final
    limit_sb: Any = None  # where the first shortlist fell short, what the pivot cannot exceed; elsewhere NO_CEILING


def first_cut(probs: Any, targets: Any, spread: int) -> Rows:
    count, size = probs.shape
    picks_hbm = nl.ndarray((count * spread, picks_in(size // spread)), dtype=nl.float32, buffer=nl.private_hbm)
    notes_hbm = nl.ndarray((count * spread, NOTES), dtype=nl.float32, buffer=nl.private_hbm)
    rows = Rows(probs, targets, spread, picks_hbm, notes_hbm, sbuf((1, count)), sbuf((1, count)), sbuf((1, count)))
    make_shortlists(rows, None)
    pivot_sb, left_out_sb = cut_shortlists(rows, False)
    holds_sb = apply(pivot_sb, nl.greater, left_out_sb, nl.maximum, apply(left_out_sb, nl.equal, 0.0))
    rows.limit_sb = as_row(apply(holds_sb, nl.multiply, NO_CEILING, nl.maximum, left_out_sb))
    return rows


def finish_cut(rows: Rows, guesses: Any) -> None:
    """`guesses` is [3, rows] in HBM, or None."""
    count = rows.probs.shape[0]
    flat_sb = apply(rows.limit_sb, nl.less, NO_CEILING)
    wanted_sb = on_either_core(any_in_each([flat_sb, rows.open_sb]))
    ceilings_sb = filled((P_MAX, len(tiles_of(rows))), NO_CEILING)
    limits_hbm = in_hbm(rows.limit_sb).reshape((count, 1))

    def aim_from_guesses(index: Any) -> None:
        nisa.tensor_copy(dst=blind_sb, src=aim_ceilings(rows, limits_hbm, guesses, ceilings_sb))

    def aim_from_samples(index: Any) -> None:
        aim_ceilings(rows, limits_hbm, None, ceilings_sb)

    def shortlist_again(index: Any) -> None:
        make_shortlists(rows, ceilings_sb)

    def cut_again(index: Any) -> None:
        cut_shortlists(rows, True)

    flat, unsettled = once_if(wanted_sb[:, :1]), once_if(wanted_sb[:, 1:])
    blind = flat
    if guesses != None:
        blind_sb = cast(wanted_sb[:, :1], nl.float32)
        unguessed_sb = on_either_core(any_in_each([combine(flat_sb, nl.greater, has_guess(guesses, rows.limit_sb))]))
        nl.fori_loop(0, once_if(combine(blind_sb, nl.greater, unguessed_sb)), aim_from_guesses)
        blind = once_if(on_either_core(blind_sb))
    nl.fori_loop(0, blind, aim_from_samples)
    nl.fori_loop(0, flat, shortlist_again)
    nl.fori_loop(0, unsettled, cut_again)
    open_sb = on_either_core(rows.open_sb)
    for part in pieces(count, WHOLE_TILES * P_MAX // rows.spread):
        cut_whole_if(rows, nl.ds(part[0], part[1]), open_sb)


def cut_whole_if(rows: Rows, part: Any, open_sb: Any) -> None:
    def body(index: Any) -> None:
        pivot_sb, total_sb = find_cut(rows.probs[part, :], rows.targets[part, :])
        nisa.tensor_copy(dst=rows.pivot_sb[:, part], src=as_row(pivot_sb))
        nisa.tensor_copy(dst=rows.total_sb[:, part], src=as_row(total_sb))

    nl.fori_loop(0, once_if(reduce_last(open_sb[:, part], nl.maximum)), body)


def once_if(flag_sb: Any) -> Any:
    """The bound of a loop of one iteration or none: unlike `nl.if_else`, it is in NKI 0.7, and has run on a device."""
    return loop_bound(cast(flag_sb, nl.int32))


def any_in_each(flags: list[Any]) -> Any:
    """[1, len(flags)]: whether each row of flags has one set."""
    any_sb = sbuf((1, len(flags)))
    for place in range(len(flags)):
        nisa.tensor_reduce(any_sb[:, place : place + 1], nl.maximum, flags[place], axis=(1,))
    return any_sb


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


def has_guess(guesses: Any, limit_sb: Any) -> Any:
    """[1, rows]: 1 where a guess is positive, and is not already known to be too high."""
    guesses_sb = load(guesses.expand_dim(0))
    low_sb = combine(guesses_sb, nl.less_equal, limit_sb.expand_dim(1).broadcast(1, 3))
    usable_sb = apply_and_combine(guesses_sb, nl.greater, 0.0, nl.multiply, low_sb)
    return reduce_last(usable_sb.permute((0, 2, 1)), nl.maximum)


def tiles_of(rows: Rows) -> list[tuple[int, int]]:
    return pieces(rows.probs.shape[0], P_MAX // rows.spread)


def load_tile(rows: Rows, tile: tuple[int, int]) -> Any:
    shape = (tile[1] * rows.spread, rows.probs.shape[1] // rows.spread)
    return load(rows.probs[nl.ds(tile[0], tile[1]), :].reshape(shape))


def make_shortlists(rows: Rows, ceilings_sb: Any) -> None:
    tiles = tiles_of(rows)
    for tile in range(len(tiles)):
        probs_sb = load_tile(rows, tiles[tile])
        ceiling_sb = None if ceilings_sb == None else ceilings_sb[: probs_sb.shape[0], tile : tile + 1]
        picks_sb, notes_sb = shortlist(probs_sb, ceiling_sb, rows.probs.shape[1])
        parts = nl.ds(tiles[tile][0] * rows.spread, probs_sb.shape[0])
        nisa.dma_copy(rows.picks_hbm[parts, :], picks_sb)
        nisa.dma_copy(rows.notes_hbm[parts, :], notes_sb)


def cut_shortlists(rows: Rows, again: bool) -> tuple[Any, Any]:
    """Renew the rows' results. Returns the pivots, and what no entry that was left out exceeds, both [rows, 1]."""
    count, size = rows.probs.shape
    picks = rows.picks_hbm.reshape((count, rows.spread * rows.picks_hbm.shape[1]))
    notes_sb, target_sb = load(rows.notes_hbm.reshape((count, rows.spread, NOTES))), load(rows.targets)
    if again:  # the entries above the ceiling count towards the target
        base_sb = reduce_last(notes_sb[:, :, BASE:CEILING].permute((0, 2, 1)), nl.add)
        rest_sb = apply(target_sb, nl.subtract, base_sb[:, :1], nl.subtract, base_sb[:, 1:2])
        rest_sb = apply(rest_sb, nl.subtract, base_sb[:, 2:], nl.multiply, ROUNDED_UP)
        rest_hbm = in_hbm(as_row(rest_sb)).reshape((count, 1))
        reports_sb = find_bounds(picks, rest_hbm, size, ALL_BITS)
        nisa.tensor_tensor(reports_sb[:, 0, LIMBS:TIES], reports_sb[:, 0, LIMBS:TIES], base_sb, op=nl.add)
    else:
        size = picks.shape[1]
        reports_sb = find_bounds(picks, rows.targets, size, QUICK_BITS)
    pivot_sb, total_sb, surplus_sb = settle(reports_sb, target_sb, size)
    left_out_sb = reduce_last(notes_sb[:, :, LEFT_OUT], nl.maximum)
    low_sb = apply(pivot_sb, nl.less_equal, left_out_sb, nl.multiply, apply(left_out_sb, nl.greater, 0.0))
    high_sb = apply(pivot_sb, nl.greater, notes_sb[:, 0, CEILING:], nl.maximum, low_sb)
    nisa.tensor_copy(dst=rows.open_sb, src=as_row(apply(surplus_sb, nl.greater_equal, 0.0, nl.maximum, high_sb)))
    nisa.tensor_copy(dst=rows.pivot_sb, src=as_row(pivot_sb))
    nisa.tensor_copy(dst=rows.total_sb, src=as_row(total_sb))
    return pivot_sb, left_out_sb


def aim_ceilings(rows: Rows, limits_hbm: Any, guesses: Any, ceilings_sb: Any) -> Any:
    """Give each flat row a ceiling. From guesses that takes fewer passes, and returns [1, 1]: whether it fell short."""
    spread, size, tiles = rows.spread, rows.probs.shape[1], tiles_of(rows)
    same_row_sb = same_row_matrix(min(rows.probs.shape[0], P_MAX // spread), spread) if spread > 1 else None
    short_sb: Any = None if guesses == None else filled(ceilings_sb.shape, 0.0)
    for group in pieces(len(tiles), TILES_ABREAST):
        loaded, slacks, limits, starts = [], [], [], []
        for tile in range(group[0], group[0] + group[1]):
            part = nl.ds(tiles[tile][0], tiles[tile][1])
            loaded.append(load_tile(rows, tiles[tile]))
            slacks.append(rough_slack(loaded[-1], load_spread(rows.targets[part, :], spread), size, same_row_sb))
            limits.append(load_spread(limits_hbm[part, :], spread))
            if guesses != None:
                own = []
                for guess in range(3):
                    own.append(load_spread(guesses[guess, part].expand_dim(1), spread))
                starts.append(best_guess(loaded[-1], slacks[-1], own, same_row_sb))
        if guesses == None:
            starts = cuts_of_samples(loaded, slacks, size, same_row_sb)
        for place in range(group[1]):
            starts[place] = combine(starts[place], nl.minimum, limits[place])
        ceilings, doubts = aim(
            loaded, slacks, starts, spread, same_row_sb, 3 if guesses == None else 2, guesses != None
        )
        for place in range(group[1]):
            parts, column = loaded[place].shape[0], nl.ds(group[0] + place, 1)
            none_sb = apply(limits[place], nl.equal, NO_CEILING, nl.multiply, NO_CEILING)
            nisa.tensor_tensor(ceilings_sb[:parts, column], ceilings[place], none_sb, op=nl.maximum)
            if guesses != None:
                nisa.tensor_tensor(short_sb[:parts, column], doubts[place], none_sb, op=nl.greater)
    return None if guesses == None else reduce_last(as_row(reduce_last(short_sb, nl.maximum)), nl.maximum)
