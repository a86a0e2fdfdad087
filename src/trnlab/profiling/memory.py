"""SBUF and PSUM: what the kernel needs, and what the estimate's schedule holds over time."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from trnlab.checks.capacity import find_peaks
from trnlab.profiling.labels import caller_of
from trnlab.profiling.results import Memory, TileGroup
from trnlab.timing.model import Run
from trnlab.trace.columns import footprint
from trnlab.trace.enums import Space
from trnlab.trace.record import Allocation
from trnlab.trace.sites import Site
from trnlab.trace.targets import PSUM_BYTES

Lives = dict[Allocation, list[float]]
"""From when to when each tile is live."""


def memories(run: Run) -> tuple[Memory, ...]:
    return tuple(_memories(run))


def _memories(run: Run) -> Iterator[Memory]:
    trace, by_core = run.graph.trace, {}
    for space, peak in find_peaks(trace).items():
        if peak is None:
            continue
        core = peak.instruction.core
        if core not in by_core:
            by_core[core] = _lives(run, core)
        lives = {tile: life for tile, life in by_core[core].items() if tile.space is space}
        capacity = trace.target.usable_sbuf_bytes if space is Space.sbuf else PSUM_BYTES
        times, levels = _levels(lives)
        levels = np.minimum(levels, capacity)  # the rest is spilled, or still waits for a part of its memory
        fullest = float(times[levels.argmax()])
        buffered = [tile for tile, (start, end) in lives.items() if start <= fullest < end]
        spilled: Counter[Allocation] = Counter()
        for task, tile in run.graph.spilled.items():
            if tile in lives:
                spilled[tile] += run.graph.spills[task]
        tiles = _groups(peak.live, buffered, spilled)
        sizes, site = (peak.live_bytes, peak.placed_end, int(levels.max())), peak.instruction.site
        yield Memory(space.name.upper(), core, capacity, *sizes, *site, tiles, times, levels)


def _lives(run: Run, core: int) -> Lives:
    """From the start of a tile's first use to the end of its last."""
    lives: Lives = {}
    starts, holds, moves = run.schedule.starts, run.schedule.holds, run.schedule.moves
    for task, step in run.graph.steps.items():
        if step.core != core:
            continue
        start = starts[task]
        end = moves[task].end_us if task in moves else start + holds[task]
        for access in step.writes + step.reads:
            if (life := lives.get(access.allocation)) is None:
                lives[access.allocation] = [start, end]
            else:
                if end > life[1]:
                    life[1] = end
                if start < life[0]:
                    life[0] = start
    return lives


def _levels(lives: Lives) -> tuple[np.ndarray, np.ndarray]:
    """Bytes that tiles placed by hand share count once."""
    free = [tile for tile in lives if not tile.address]
    sizes = np.array([footprint(tile) for tile in free], np.int64)
    starts, ends = np.array([lives[tile] for tile in free]).reshape(-1, 2).T
    parts = [(np.zeros(1), np.zeros(1, np.int64)), (starts, sizes), (ends, -sizes)]
    for size, (starts, ends) in _placed(lives):
        parts += (starts, np.full(len(starts), size)), (ends, np.full(len(ends), -size))
    times, changes = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(times, kind="stable")
    times, levels = times[order], np.cumsum(changes[order])
    settled = np.append(times[1:] > times[:-1], True)
    return times[settled], levels[settled]


def _placed(lives: Lives) -> Iterator[tuple[int, tuple[np.ndarray, np.ndarray]]]:
    """Each stretch of addresses between two tiles' edges: its size, and when any tile that covers it is live."""
    slots: dict[tuple[int, int], list[list[float]]] = defaultdict(list)
    for tile, life in lives.items():
        if tile.address:
            slots[tile.address[1], tile.address[1] + footprint(tile)].append(life)
    times = {slot: np.array(own) for slot, own in slots.items()}
    for low, high in pairwise(sorted({edge for slot in slots for edge in slot})):
        if covering := [own for (start, stop), own in times.items() if start <= low and high <= stop]:
            yield high - low, _union(np.concatenate(covering))


def _union(intervals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    starts, ends = intervals[intervals[:, 0].argsort()].T
    reached = np.maximum.accumulate(ends)
    apart = starts[1:] > reached[:-1]
    return starts[np.append(True, apart)], reached[np.append(apart, True)]


def _groups(
    needed: Sequence[Allocation], buffered: Sequence[Allocation], spilled: Counter[Allocation]
) -> tuple[TileGroup, ...]:
    counts: dict[tuple[str, int, Site | None, tuple[int, ...], str, int], list[int]] = defaultdict(lambda: [0, 0, 0])
    for column, amounts in enumerate((Counter(needed), Counter(buffered), spilled)):
        for tile, amount in amounts.items():
            counts[*tile.site, caller_of(tile.stack.frames), tile.shape, str(tile.dtype), footprint(tile)][column] += (
                amount
            )
    groups = [TileGroup(*key, *amounts) for key, amounts in counts.items()]
    return tuple(sorted(groups, key=lambda g: (-g.bytes_each * g.needed, -g.spilled_bytes, -g.bytes_each * g.buffered)))
