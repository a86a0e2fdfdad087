"""Shortlists of long rows: their largest entries, or the largest under a ceiling that is aimed just above the cut.

Nothing here needs to be exact but a shortlist's notes, which show afterwards whether it held the cut.
"""

from __future__ import annotations

from typing import Any

import nki.isa as nisa
import nki.language as nl

from trnlab_kernels.tiles import apply, apply_and_combine, cast, combine, filled, reciprocal, reduce_last, sbuf
from trnlab_kernels.top_p_search import RUN, below, droppable, limb_sums, over_row, pieces, search

GROUPS = 16  # a partition's entries form this many interleaved groups, and each group's largest eight are shortlisted
ADJACENT = 4  # neighbouring entries that go to one group: 16 bytes, which keeps the Vector Engine's reads at full speed
SAMPLE_BITS = 6
NO_CEILING = 2.0
LEAST_CEILING = 2.0**-100
PRIOR_ENTRIES = 8.0  # what a slope's earlier value counts for, beside the entries between two trials

# A partition's notes: what no entry under the ceiling that was left out exceeds; the total above the ceiling; itself.
LEFT_OUT, BASE, CEILING, NOTES = 0, 1, 4, 5


def picks_in(columns: int) -> int:
    return 8 * GROUPS + min(8, columns % (GROUPS * ADJACENT))


def groups_of(probs_sb: Any) -> Any:
    """[P, runs, GROUPS, ADJACENT]. A few last columns are in no group."""
    runs = probs_sb.shape[1] // (GROUPS * ADJACENT)
    return probs_sb[:, : runs * GROUPS * ADJACENT].reshape((probs_sb.shape[0], runs, GROUPS, ADJACENT))


def shortlist(probs_sb: Any, ceiling_sb: Any, size: int) -> tuple[Any, Any]:
    """Each partition's picks and notes. With a ceiling, the entries above it become 0 in `probs_sb`."""
    count, columns = probs_sb.shape
    notes_sb = filled((count, NOTES), 0.0)
    if ceiling_sb == None:
        nisa.memset(dst=notes_sb[:, CEILING:], value=NO_CEILING)
    else:
        above_sb = apply_and_combine(probs_sb, nl.greater, ceiling_sb, nl.multiply, probs_sb)
        nisa.tensor_tensor(probs_sb, probs_sb, above_sb, op=nl.subtract)
        nisa.tensor_copy(dst=notes_sb[:, BASE:CEILING], src=limb_sums(above_sb, size))
        nisa.tensor_copy(dst=notes_sb[:, CEILING:], src=ceiling_sb)
    picks_sb, groups_sb = sbuf((count, picks_in(columns))), groups_of(probs_sb)
    for group in range(GROUPS):
        nisa.max8(dst=picks_sb[:, nl.ds(8 * group, 8)], src=groups_sb[:, :, group, :])
    rest = columns % (GROUPS * ADJACENT)
    if rest >= 8:
        nisa.max8(dst=picks_sb[:, 8 * GROUPS :], src=probs_sb[:, columns - rest :])
    elif rest > 0:
        nisa.tensor_copy(dst=picks_sb[:, 8 * GROUPS :], src=probs_sb[:, columns - rest :])
    nisa.tensor_reduce(notes_sb[:, LEFT_OUT:BASE], nl.maximum, picks_sb[:, 7::8], axis=(1,))
    return picks_sb, notes_sb


def rough_slack(probs_sb: Any, target_sb: Any, size: int, same_row_sb: Any) -> Any:
    """The row's total less its target, from float32 sums of runs."""
    runs = pieces(probs_sb.shape[1], RUN)
    totals_sb = sbuf((probs_sb.shape[0], len(runs)))
    for run in range(len(runs)):
        part_sb = probs_sb[:, nl.ds(runs[run][0], runs[run][1])]
        nisa.activation_reduce(sbuf(part_sb.shape), nl.copy, part_sb, nl.add, totals_sb[:, run : run + 1])
    return droppable(totals_sb, target_sb, size, same_row_sb)


def sample_of(probs_sb: Any, slack_sb: Any) -> tuple[Any, Any]:
    """One group of each partition, and its share of the slack."""
    sample_sb = cast(groups_of(probs_sb)[:, :, 0, :], nl.float32).flatten_dims(1, 2)
    return sample_sb, apply(slack_sb, nl.multiply, sample_sb.shape[1] / probs_sb.shape[1])


def cuts_of_samples(tiles: list[Any], slacks: list[Any], size: int, same_row_sb: Any) -> list[Any]:
    samples, shares = [], []
    for tile in range(len(tiles)):
        sample_sb, share_sb = sample_of(tiles[tile], slacks[tile])
        samples.append(sample_sb)
        shares.append(share_sb)
    return search(samples, shares, size // GROUPS, same_row_sb, SAMPLE_BITS)


def best_guess(probs_sb: Any, slack_sb: Any, guesses: list[Any], same_row_sb: Any) -> Any:
    """The guess that drops most nearly the right part of a sample."""
    sample_sb, share_sb = sample_of(probs_sb, slack_sb)
    guesses_sb, misses_sb = sbuf((probs_sb.shape[0], len(guesses))), sbuf((probs_sb.shape[0], len(guesses)))
    for place in range(len(guesses)):
        dropped = over_row(below(sample_sb, guesses[place])[:, :1], same_row_sb)
        nisa.tensor_copy(dst=misses_sb[:, place : place + 1], src=distance(dropped, share_sb))
        nisa.tensor_copy(dst=guesses_sb[:, place : place + 1], src=guesses[place])
    least_sb = reduce_last(misses_sb, nl.minimum)
    return reduce_last(apply_and_combine(misses_sb, nl.equal, least_sb, nl.multiply, guesses_sb), nl.maximum)


def distance(left: Any, right_sb: Any) -> Any:
    return apply(combine(left, nl.subtract, right_sb), nl.abs, 0.0)


def aim(
    tiles: list[Any], slacks: list[Any], starts: list[Any], spread: int, same_row_sb: Any, passes: int, judges: bool
) -> tuple[list[Any], list[Any]]:
    """Ceilings a few entries above the cut, by the secant method; if it `judges`, 1 where the last step was long."""
    headroom, size = 8.0 + 2 * spread, spread * tiles[0].shape[1]  # well within what a shortlist holds
    trials, doubts = [], []
    lasts: list[tuple[Any, Any, Any]] = []  # each pass's trial, the total below it, and the slope
    for start_sb in starts:
        trials.append(apply(start_sb, nl.maximum, LEAST_CEILING))
    for turn in range(passes):
        for tile in range(len(tiles)):
            trial_sb = trials[tile]
            sums_sb = cast(over_row(below(tiles[tile], trial_sb), same_row_sb), nl.float32)
            dropped_sb, prior_sb = sums_sb[:, :1], apply(trial_sb, nl.multiply, PRIOR_ENTRIES)
            if turn == 0:  # the total below t grows as t**2 in a flat row, and by t for each entry kept in a steep one
                kept_sb = apply(sums_sb[:, 1:], nl.multiply, -1.0, nl.add, float(size))
                flat_sb = apply(dropped_sb, nl.multiply, 2.0)
                run_sb, rise_sb = trial_sb, apply(kept_sb, nl.multiply, trial_sb, nl.minimum, flat_sb)
            else:
                last_sb, last_dropped_sb, slope_sb = lasts[(turn - 1) * len(tiles) + tile]
                run_sb = apply(prior_sb, nl.multiply, slope_sb, nl.add, distance(trial_sb, last_sb))
                rise_sb = distance(dropped_sb, last_dropped_sb)
            slope_sb = combine(run_sb, nl.multiply, reciprocal(combine(rise_sb, nl.add, prior_sb)))
            lasts.append((trial_sb, dropped_sb, slope_sb))
            goal_sb = apply(trial_sb, nl.multiply, headroom, nl.add, slacks[tile])
            step_sb = apply(goal_sb, nl.subtract, dropped_sb, nl.multiply, slope_sb)
            moved_sb = apply(step_sb, nl.add, trial_sb, nl.maximum, apply(trial_sb, nl.multiply, 0.5))
            trials[tile] = apply(trial_sb, nl.multiply, 2.0, nl.minimum, moved_sb)
            if judges and turn == passes - 1:
                doubts.append(apply(trial_sb, nl.multiply, 2 * headroom, nl.less, distance(goal_sb, dropped_sb)))
    return trials, doubts
