"""Several launches end to end, as one row of bars for each core and engine."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trnlab.timing.results import Estimate

LAUNCH = "launch"
_ORDER = (LAUNCH, "tensor", "vector", "scalar", "gpsimd", "sync", "scalar dge", "dma", "collective")


class Track(NamedTuple):
    core: int
    engine: str


class Bar(NamedTuple):
    start_us: float
    end_us: float
    busy_us: float
    op: str
    file: str = ""
    line: int = 0
    instructions: int = 1
    """Where several were merged, the longest gives the bar its name."""


def lay_out(estimates: Sequence[Estimate], max_bars: int) -> dict[Track, list[Bar]]:
    """The tracks from top to bottom, each in order of time, with about `max_bars` bars at most in all."""
    rows: dict[tuple[int, str], list[Bar]] = defaultdict(list)
    elapsed = 0.0
    for estimate in estimates:
        rows[0, LAUNCH].append(Bar(elapsed, elapsed + estimate.launch_us, estimate.launch_us, "launch overhead"))
        for core, engine, op, start, duration, file, line, _ in estimate.timeline:
            rows[core, engine].append(Bar(elapsed + start, elapsed + start + duration, duration, op, file, line))
        elapsed += estimate.latency_us
    tracks = {Track(*key): sorted(rows[key]) for key in sorted(rows, key=place_of)}
    if sum(map(len, tracks.values())) <= max_bars:
        return tracks
    return {track: _merged(bars, elapsed * len(tracks) / max_bars) for track, bars in tracks.items()}


def occupancy(estimates: Sequence[Estimate], span_us: float, columns: int) -> dict[Track, np.ndarray]:
    """For each track from top to bottom, the share of each of `columns` equal parts of the span in which it is busy.

    As in `Estimate.busy`, DMA is busy while descriptors are generated or data moves.
    """
    rows: dict[tuple[int, str], list[tuple[float, float]]] = defaultdict(list)
    elapsed = 0.0
    for estimate in estimates:
        rows[0, LAUNCH].append((elapsed, estimate.launch_us))
        for span in estimate.timeline:
            rows[span.core, span.engine].append((elapsed + span.start_us, span.duration_us))
            if span.issues:
                rows[span.core, "dma"].append((elapsed + span.start_us, span.duration_us))
        elapsed += estimate.latency_us
    edges = np.linspace(0, span_us, columns + 1)
    return {Track(*key): _shares(rows[key], edges) for key in sorted(rows, key=place_of)}


def place_of(track: tuple[int, str]) -> tuple[int, int]:
    return track[0], _ORDER.index(track[1])


def _shares(intervals: list[tuple[float, float]], edges: np.ndarray) -> np.ndarray:
    """Where intervals overlap, the time counts once."""
    starts, durations = np.array(sorted(intervals)).T
    times = np.maximum.accumulate(np.column_stack([starts, starts + durations]).ravel())
    done = np.cumsum(np.column_stack([np.zeros_like(starts), times[1::2] - times[::2]]).ravel())
    return np.clip(np.diff(np.interp(edges, times, done)) / np.diff(edges), 0, 1)


def _merged(bars: list[Bar], step_us: float) -> list[Bar]:
    """One bar for those that start in the same step of time."""
    groups: dict[int, list[Bar]] = defaultdict(list)
    for bar in bars:
        groups[int(bar.start_us / step_us)].append(bar)
    merged = []
    for group in groups.values():
        starts, ends, times, *_ = zip(*group, strict=True)
        longest = group[times.index(max(times))]
        merged.append(
            longest._replace(start_us=starts[0], end_us=max(ends), busy_us=sum(times), instructions=len(group))
        )
    return merged
