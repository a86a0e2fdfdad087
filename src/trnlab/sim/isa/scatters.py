"""Scatters that name a row more than once."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from trnlab.sim.isa import rules
from trnlab.sim.isa.values import Values, load_bits, spoiled
from trnlab.sim.tensor.view import Tensor


def _repeats(dst: Tensor) -> tuple[np.ndarray, np.ndarray] | None:
    """If a scatter names a row twice: the positions that were not skipped, and for each the first with its row."""
    assert dst.access is not None
    rows, firsts, inverse = np.unique(dst.access.picks, return_index=True, return_inverse=True)
    if rows.size == inverse.size:
        return None
    kept = np.arange(dst.shape[0]) if dst.access.kept is None else np.flatnonzero(dst.access.kept)
    return kept, kept[firsts[inverse]]


def check_distinct_rows(dst: Tensor, src: Tensor) -> None:
    if repeats := _repeats(dst):
        rows = np.ascontiguousarray(load_bits(src).data).reshape(dst.shape[0], -1).view(np.uint8)
        if not np.array_equal(rows[repeats[0]], rows[repeats[1]]):
            remedy = "scatter each row once, and skip padding with oob_mode.skip"
            rules.broken(
                "repeated-scatter-row", "it scatters different values to one row, so any of them may stay", remedy
            )


def with_lost_updates(dst: Tensor, total: Values, addends: Sequence[Values]) -> Values:
    """The sum, undefined where a repeated row has anything but zero added to it."""
    if not (repeats := _repeats(dst)):
        return total
    positions, firsts = repeats
    changes = np.zeros((dst.shape[0], dst.free_size), bool)
    for addend in addends:
        np.logical_or.at(changes, firsts, addend.data.reshape(changes.shape)[positions] != 0)
    lost = np.zeros_like(changes)
    lost[positions] = changes[firsts] & (np.bincount(firsts)[firsts] > 1)[:, None]
    problem = f"it scatters to {np.count_nonzero(positions != firsts):,} rows more than once, so updates can be lost"
    return spoiled(total, lost.ravel(), "repeated-scatter-index", problem, "combine equal indices first")
