"""The exact top-p cut of rows in HBM, with no sort.

A bisection on quick float32 sums finds a bound that is at most a few entries below the cut. Sums that carry about
twice float32's precision then decide among the eight smallest entries above that bound.
"""

from __future__ import annotations

from typing import Any

import nki.isa as nisa
import nki.language as nl

from trnlab_kernels.tiles import (
    EXPONENT_BITS,
    P_MAX,
    apply,
    apply_and_combine,
    combine,
    filled,
    keep_bits,
    load,
    reduce_last,
    sbuf,
)

MAX_COLUMNS = 8192  # of a tile
MIN_COLUMNS = 128  # below this, an instruction's fixed cost outweighs spreading a row further
RUN = 1200  # the most terms in one running float32 sum
LIMB_COLUMNS = 2048
ALL_BITS = 23
MARGIN = 3.0  # the error allowed in a quick sum, in entries; twice this must stay below 8
LEAST_TARGET = 2.0**-30  # less than any row's largest entry, and more than any sum's error

# What each partition reports about the entries above the bound.
SMALLEST, LIMBS, TIES, BOUND, FIELDS = 0, 8, 11, 12, 13


def find_cut(probs: Any, targets: Any) -> tuple[Any, Any]:
    """Pivots and kept totals, each [B, 1] in SBUF, for probs [B, V] and targets [B, 1] in HBM, where B <= 128."""
    size = probs.shape[1]
    pivot_sb, total_sb, _ = settle(find_bounds(probs, targets, size, ALL_BITS), load(targets), size)
    return pivot_sb, total_sb


def find_bounds(probs: Any, targets: Any, size: int, bits: int) -> Any:
    """[B, spread, FIELDS] reports on bounds of so many bits. `probs` may be a part of rows of `size` entries."""
    rows, width = probs.shape
    # Tiles are searched two at a time, so that the engines work on one while the other's sums are combined.
    spread = choose_spread((rows + 1) // 2, width)
    same_row_sb = same_row_matrix(min(rows, P_MAX // spread), spread) if spread > 1 else None
    reports_hbm = nl.ndarray((rows * spread, FIELDS), dtype=nl.float32, buffer=nl.private_hbm)
    groups = pieces(rows, P_MAX // spread)
    for start in range(0, len(groups), 2):
        tiles, slacks = [], []
        for group in groups[start : min(start + 2, len(groups))]:
            first, count = group
            probs_sb = load(probs[nl.ds(first, count), :].reshape((count * spread, width // spread)))
            target_sb = load_spread(targets[nl.ds(first, count), :], spread)
            tiles.append(probs_sb)
            slacks.append(droppable(probs_sb, target_sb, size, same_row_sb))
        bounds = search(tiles, slacks, width, same_row_sb, bits)
        for tile in range(len(tiles)):
            first, count = groups[start + tile]
            nisa.dma_copy(
                reports_hbm[nl.ds(first * spread, count * spread), :], report(tiles[tile], bounds[tile], size)
            )
    return load(reports_hbm.reshape((rows, spread, FIELDS)))


def load_spread(column: Any, spread: int) -> Any:
    """Each row's value, in every partition of that row."""
    rows = column.shape[0]
    if spread == 1:
        return load(column)
    # A DMA is known to repeat only along the partitions, so each gets every row's value and drops the others'.
    values_sb = load(column.reshape((1, rows)).broadcast(0, rows * spread))
    if rows == 1:
        return values_sb
    nisa.affine_select(values_sb, [[-spread, rows]], 1, values_sb, 0.0, nl.greater_equal)
    nisa.affine_select(values_sb, [[spread, rows]], -1, values_sb, 0.0, nl.greater_equal, offset=spread - 1)
    return reduce_last(values_sb, nl.add)


def choose_spread(rows: int, size: int) -> int:
    """How many partitions share a row: enough that it fits, and more while some would be idle."""
    spread = 1
    while spread < P_MAX and size % (2 * spread) == 0:
        if size // spread <= MAX_COLUMNS and (2 * spread * rows > P_MAX or size // spread < 2 * MIN_COLUMNS):
            return spread
        spread *= 2
    return spread


def pieces(total: int, most: int) -> list[tuple[int, int]]:
    """(start, length) of the fewest near-equal pieces that are no longer than `most`."""
    count = (total + most - 1) // most
    result = []
    for piece in range(count):
        result.append((piece * total // count, (piece + 1) * total // count - piece * total // count))
    return result


def same_row_matrix(rows: int, spread: int) -> Any:
    """Square, with 1 where two partitions hold parts of one row."""
    gap_sb = sbuf((rows * spread, rows * spread))
    nisa.iota(dst=gap_sb, pattern=[[-spread, rows], [0, spread]], offset=0, channel_multiplier=1)
    return apply_and_combine(gap_sb, nl.less, float(spread), nl.multiply, apply(gap_sb, nl.greater_equal, 0.0))


def over_row(parts_sb: Any, same_row_sb: Any) -> Any:
    """In every partition, the sum over the partitions of its row."""
    if same_row_sb == None:
        return parts_sb
    count = parts_sb.shape[0]
    sums_psum = nl.ndarray(parts_sb.shape, dtype=nl.float32, buffer=nl.psum)
    nisa.nc_matmul(sums_psum, same_row_sb[:count, :count], parts_sb, is_stationary_onezero=True, accumulate=False)
    return sums_psum


def target_of(top_p_sb: Any) -> Any:
    """The total to reach. For a top_p of 1 it is out of reach, so the whole row stays even if its sum passes 1."""
    return apply_and_combine(top_p_sb, nl.maximum, LEAST_TARGET, nl.add, apply(top_p_sb, nl.greater_equal, 1.0))


def limb_shifts(size: int) -> tuple[float, float]:
    """Adding and removing these cuts two limbs off a value, on grids so coarse that a row's limbs add up exactly."""
    terms = 1
    while terms < size + 16:
        terms *= 2
    return 1.0, 1.5 * terms * 2.0**-25


def limb_sums(values_sb: Any, size: int) -> Any:
    """[P, 3]: each partition's sum as two exact limbs and a remainder. Its terms are each below size * 2**-48."""
    count, runs = values_sb.shape[0], pieces(values_sb.shape[1], LIMB_COLUMNS)
    shifts = limb_shifts(size)
    sums_sb = sbuf((count, 3, len(runs)))
    for run in range(len(runs)):
        rest_sb = values_sb[:, nl.ds(runs[run][0], runs[run][1])]
        for limb in range(2):
            shift = shifts[limb]
            shifted_sb = sbuf(rest_sb.shape)
            nisa.activation(shifted_sb, nl.copy, rest_sb, bias=shift)
            total_sb = sums_sb[:, limb, run : run + 1]
            nisa.activation_reduce(sbuf(rest_sb.shape), nl.copy, shifted_sb, nl.add, total_sb, bias=-shift)
            next_sb = sbuf(rest_sb.shape)
            nisa.scalar_tensor_tensor(next_sb, shifted_sb, nl.subtract, shift, nl.subtract, rest_sb, reverse1=True)
            rest_sb = next_sb
        nisa.activation_reduce(sbuf(rest_sb.shape), nl.copy, rest_sb, nl.add, sums_sb[:, 2, run : run + 1])
    return reduce_last(sums_sb, nl.add)


def droppable(probs_sb: Any, target_sb: Any, size: int, same_row_sb: Any) -> Any:
    """The row's total less its target, or 0 if it falls short."""
    total = over_row(limb_sums(probs_sb, size), same_row_sb)
    nearly_sb = combine(combine(total[:, 0:1], nl.subtract, target_sb), nl.add, total[:, 1:2])
    return apply(total[:, 2:3], nl.add, nearly_sb, nl.maximum, 0.0)


def search(tiles: list[Any], slacks: list[Any], size: int, same_row_sb: Any, bits: int) -> list[Any]:
    """For each tile, the largest float32 t such that the entries below t, and MARGIN more of size t, fit in the slack.

    Its first `bits` bits are tried from the top. It is at least slack / (size + 8), which leaves few exponents to try.
    """
    bounds = []
    for slack_sb in slacks:
        bounds.append(keep_bits(apply(slack_sb, nl.multiply, 1 / (size + 8)), EXPONENT_BITS))
    for factor in (65536, 256, 16, 4, 2):
        if factor < size + 8:
            bounds = try_steps(tiles, slacks, bounds, bounds, factor - 1.0, same_row_sb)
    binades = bounds
    for bit in range(1, bits + 1):
        bounds = try_steps(tiles, slacks, bounds, binades, 2.0**-bit, same_row_sb)
    return bounds


def try_steps(
    tiles: list[Any], slacks: list[Any], bounds: list[Any], units: list[Any], step: float, same_row_sb: Any
) -> list[Any]:
    """The bounds, raised by `step` units in the rows that allow it."""
    raised = []
    for tile in range(len(tiles)):
        trial_sb = apply(units[tile], nl.multiply, step, nl.add, bounds[tile])
        dropped = over_row(below(tiles[tile], trial_sb)[:, :1], same_row_sb)
        allowed_sb = apply(trial_sb, nl.multiply, -MARGIN, nl.add, slacks[tile])
        passed_sb = apply(dropped, nl.less_equal, allowed_sb, nl.multiply, trial_sb)
        raised.append(combine(passed_sb, nl.maximum, bounds[tile]))
    return raised


def below(probs_sb: Any, limit_sb: Any) -> Any:
    """[P, 2]: the total and the count of the entries below a limit, in one pass of the Vector and Scalar Engines each.

    The total is count * limit - sum(relu(limit - x)). The terms are at most `limit`, so the error is small beside one
    entry of that size.
    """
    count, runs = probs_sb.shape[0], pieces(probs_sb.shape[1], RUN)
    gaps_sb = sbuf((count, len(runs)))
    for run in range(len(runs)):
        part_sb, total_sb = probs_sb[:, nl.ds(runs[run][0], runs[run][1])], gaps_sb[:, run : run + 1]
        nisa.activation_reduce(sbuf(part_sb.shape), nl.relu, part_sb, nl.add, total_sb, bias=limit_sb, scale=-1.0)
    below_sb = sbuf((count, 2))
    nisa.tensor_scalar_reduce(sbuf(probs_sb.shape, nl.uint8), probs_sb, nl.less, limit_sb, nl.add, below_sb[:, 1:])
    gap_sb = gaps_sb if len(runs) == 1 else reduce_last(gaps_sb, nl.add)
    nisa.scalar_tensor_tensor(below_sb[:, :1], below_sb[:, 1:], nl.multiply, limit_sb, nl.subtract, gap_sb)
    return below_sb


def report(probs_sb: Any, bound_sb: Any, size: int) -> Any:
    """[P, FIELDS]: the eight smallest entries above the bound, negated; the total above it; the count on it; itself."""
    report_sb = sbuf((probs_sb.shape[0], FIELDS))
    work_sb = apply_and_combine(probs_sb, nl.greater, bound_sb, nl.multiply, probs_sb)
    nisa.tensor_copy(dst=report_sb[:, LIMBS:TIES], src=limb_sums(work_sb, size))
    # Negated, and with -1 for the entries that are not above the bound, which then never count as the smallest.
    nisa.activation(work_sb, nl.copy, work_sb, scale=-1.0)
    nisa.scalar_tensor_tensor(work_sb, work_sb, nl.equal, 0.0, nl.subtract, work_sb, reverse1=True)
    nisa.max8(dst=report_sb[:, SMALLEST:LIMBS], src=work_sb)
    nisa.tensor_scalar_reduce(work_sb, probs_sb, nl.equal, bound_sb, nl.add, report_sb[:, TIES:BOUND])
    nisa.tensor_copy(dst=report_sb[:, BOUND:FIELDS], src=bound_sb)
    return report_sb


def settle(reports_sb: Any, target_sb: Any, size: int) -> tuple[Any, Any, Any]:
    """From [B, spread, FIELDS] reports: the largest candidate that still reaches the target, else the bound.

    Returns that pivot, its total, and the last candidate's surplus. Unless that is negative, the cut may lie higher.
    """
    rows, bound_sb = reports_sb.shape[0], reports_sb[:, 0, BOUND:FIELDS]
    above_sb = reduce_last(reports_sb[:, :, LIMBS:BOUND].permute((0, 2, 1)), nl.add)  # three limbs, then the ties
    terms_sb = sbuf((rows, 9))  # the target, then the candidates, ascending
    candidates_sb = terms_sb[:, 1:]
    nisa.tensor_copy(dst=terms_sb[:, :1], src=target_sb)
    nisa.max8(dst=candidates_sb, src=reports_sb[:, :, SMALLEST:LIMBS])
    nisa.tensor_scalar(candidates_sb, candidates_sb, nl.multiply, -1.0)
    limbs_sb = split_limbs(terms_sb, size)

    surplus_sb = filled((rows, 8), 0.0)  # over the target, once the candidates before each one are dropped
    for limb in range(3):
        spent_sb = sbuf((rows, 8))
        nisa.tensor_scalar_cumulative(spent_sb, limbs_sb[:, limb, :8], nl.multiply, nl.add, -1.0)
        surplus_sb = apply_and_combine(spent_sb, nl.add, above_sb[:, limb : limb + 1], nl.add, surplus_sb)
    reaching_sb = apply_and_combine(surplus_sb, nl.greater_equal, 0.0, nl.multiply, candidates_sb)
    pivot_sb = combine(reduce_last(reaching_sb, nl.maximum), nl.maximum, bound_sb)

    gone_sb = apply(candidates_sb, nl.less, pivot_sb).reshape((rows, 1, 8)).broadcast(1, 3)
    kept_sb = combine(
        above_sb[:, :3], nl.subtract, reduce_last(combine(limbs_sb[:, :, 1:], nl.multiply, gone_sb), nl.add)
    )
    on_bound_sb = apply(pivot_sb, nl.equal, bound_sb, nl.multiply, combine(above_sb[:, 3:], nl.multiply, bound_sb))
    total_sb = apply(combine(kept_sb[:, 1:2], nl.add, kept_sb[:, 2:]), nl.add, on_bound_sb, nl.add, kept_sb[:, :1])
    # A positive pivot reaches the target, so rounding must not leave its total just short.
    total_sb = combine(total_sb, nl.maximum, apply(pivot_sb, nl.greater, 0.0, nl.multiply, target_sb))
    return pivot_sb, total_sb, surplus_sb[:, 7:]


def split_limbs(values_sb: Any, size: int) -> Any:
    """[P, 3, N]: each value as the limbs and the remainder that `limb_sums` adds up."""
    limbs_sb, shifts = sbuf((values_sb.shape[0], 3, values_sb.shape[1])), limb_shifts(size)
    rest_sb = values_sb
    for limb in range(2):
        nisa.tensor_scalar(limbs_sb[:, limb], rest_sb, nl.add, shifts[limb], op1=nl.subtract, operand1=shifts[limb])
        nisa.tensor_tensor(limbs_sb[:, 2], rest_sb, limbs_sb[:, limb], op=nl.subtract)
        rest_sb = limbs_sb[:, 2]
    return limbs_sb
