"""Several launches end to end, as one row of bars for each core and engine."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trnlab.timing.results import Estimate
from trnlab.timing.spans import Source, Spans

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
    spans, total_us = _end_to_end(estimates)
    tracks = spans.tracks()
    step_us = total_us * len(tracks) / max_bars if len(spans.source) > max_bars else 0
    return {Track(*key): _bars(spans, tracks[key], step_us) for key in sorted(tracks, key=place_of)}


def occupancy(estimates: Sequence[Estimate], span_us: float, columns: int) -> dict[Track, np.ndarray]:
    """For each track from top to bottom, the share of each of `columns` equal parts of the span in which it is busy."""
    spans, _ = _end_to_end(estimates)
    tracks, edges = spans.busy_tracks(), np.linspace(0, span_us, columns + 1)
    return {Track(*key): _shares(spans, tracks[key], edges) for key in sorted(tracks, key=place_of)}


def place_of(track: tuple[int, str]) -> tuple[int, int]:
    return track[0], _ORDER.index(track[1])


def _end_to_end(estimates: Sequence[Estimate]) -> tuple[Spans, float]:
    """The spans in order of time, each launch's overhead among them, and when the last launch ends."""
    sources, columns, elapsed = {Source(0, LAUNCH, "launch overhead", "", 0, False): 0}, [], 0.0
    for estimate in estimates:
        own = estimate.spans
        places = np.array([sources.setdefault(source, len(sources)) for source in own.sources], np.int64)
        columns += [
            ([0], [elapsed], [estimate.launch_us]),
            (places[own.source], elapsed + own.start_us, own.duration_us),
        ]
        elapsed += estimate.latency_us
    source, starts, durations = map(np.concatenate, zip(*columns, strict=True))
    order = np.lexsort((durations, starts))
    return Spans(tuple(sources), source[order], starts[order], durations[order]), elapsed


def _shares(spans: Spans, chosen: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Where spans overlap, the time counts once."""
    starts, durations = spans.start_us[chosen], spans.duration_us[chosen]
    times = np.maximum.accumulate(np.column_stack([starts, starts + durations]).ravel())
    done = np.cumsum(np.column_stack([np.zeros_like(starts), times[1::2] - times[::2]]).ravel())
    return np.clip(np.diff(np.interp(edges, times, done)) / np.diff(edges), 0, 1)


def _bars(spans: Spans, chosen: np.ndarray, step_us: float) -> list[Bar]:
    """One bar for the spans that start in the same step of time, or for each if the step is 0."""
    starts, durations = spans.start_us[chosen], spans.duration_us[chosen]
    steps = (starts / step_us).astype(np.int64) if step_us else np.arange(len(starts))
    _, firsts, counts = np.unique(steps, return_index=True, return_counts=True)
    longest = spans.source[chosen][np.lexsort((-durations, steps))[firsts]]
    times = starts[firsts], np.maximum.reduceat(starts + durations, firsts), np.add.reduceat(durations, firsts)
    rows = zip(*(each.tolist() for each in (*times, longest, counts)), strict=True)
    named = [source[2:5] for source in spans.sources]
    return [Bar._make((start, end, busy, *named[place], count)) for start, end, busy, place, count in rows]
