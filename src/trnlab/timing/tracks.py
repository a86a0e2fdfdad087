"""Several launches end to end, as one row of bars for each core and engine."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from trnlab.timing.results import Estimate

LAUNCH = "launch"
_ORDER = (LAUNCH, "tensor", "vector", "scalar", "gpsimd", "sync", "scalar dge", "dma")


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
    tracks = {Track(*key): sorted(rows[key]) for key in sorted(rows, key=lambda key: (key[0], _ORDER.index(key[1])))}
    if sum(map(len, tracks.values())) <= max_bars:
        return tracks
    return {track: _merged(bars, elapsed * len(tracks) / max_bars) for track, bars in tracks.items()}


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
