"""A launch's timeline as columns, since it has a span or two for every instruction."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from trnlab.trace.columns import numbered


class Span(NamedTuple):
    """One instruction on the timeline."""

    core: int
    engine: str
    op: str
    start_us: float
    """From the start of the launch, whose overhead comes first."""
    duration_us: float
    file: str
    line: int
    issues: bool = False
    """Whether this is a DMA's descriptor generation. The transfer has a span of its own."""


class Source(NamedTuple):
    """A `Span` without its times."""

    core: int
    engine: str
    op: str
    file: str
    line: int
    issues: bool


@dataclass(frozen=True, eq=False)
class Spans:
    sources: tuple[Source, ...]
    source: np.ndarray
    """Each span's place among those."""
    start_us: np.ndarray
    duration_us: np.ndarray

    def __iter__(self) -> Iterator[Span]:
        columns = self.source.tolist(), self.start_us.tolist(), self.duration_us.tolist()
        for place, start, duration in zip(*columns, strict=True):
            core, engine, op, file, line, issues = self.sources[place]
            yield Span(core, engine, op, start, duration, file, line, issues)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Spans) and tuple(self) == tuple(other)

    def chosen(self, test: Callable[[Source], object]) -> np.ndarray:
        """Whether each span's source passes."""
        return np.fromiter(map(test, self.sources), bool)[self.source]

    def tracks(self) -> dict[tuple[int, str], np.ndarray]:
        """The spans of each core and engine."""
        keys, of_source = numbered(source[:2] for source in self.sources)
        track = of_source[self.source]
        return {key: track == place for place, key in enumerate(keys)}

    def busy_tracks(self) -> dict[tuple[int, str], np.ndarray]:
        """`tracks`, where DMA is busy while descriptors are generated or data moves."""
        tracks, issues = self.tracks(), self.chosen(lambda source: source.issues)
        for (core, _), own in list(tracks.items()):
            if (core, "dma") in tracks:
                tracks[core, "dma"] = tracks[core, "dma"] | (own & issues)
        return tracks

    def covered_us(self, chosen: np.ndarray) -> float:
        """Where spans overlap, the time counts once."""
        starts, durations = self.start_us[chosen], self.duration_us[chosen]
        order = np.argsort(starts, kind="stable")
        starts, durations = starts[order], durations[order]
        reached = np.maximum.accumulate(np.append(0.0, starts + durations))
        added = np.where(starts > reached[:-1], durations, np.diff(reached))
        return float(np.cumsum(np.append(0.0, added))[-1])
