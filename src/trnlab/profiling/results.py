"""What a profile says about a launch. Times are estimates in microseconds, and sizes are bytes per partition."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from trnlab.timing import Estimate
from trnlab.trace.sites import Frame, Site
from trnlab.trace.statements import Statement


@dataclass(frozen=True)
class PathCall:
    """The part of a `PathLine` that came through one chain of calls."""

    stack: tuple[Frame, ...]
    """Outermost first; the last is the line itself."""
    us: float


@dataclass(frozen=True)
class PathLine:
    """One source line's time on the critical path."""

    file: str
    line: int
    function: str
    text: str
    us: float
    parts: dict[str, float]
    """That time by an engine's name, or as "descriptors", "transfer", "spill", or "latency" until a result arrives."""
    calls: tuple[PathCall, ...]


@dataclass(frozen=True)
class Idle:
    """An engine's idle time with one cause."""

    cause: str
    """One of "data", "buffer", "descriptors", "spill", "other core", "collective", "device loop", "order",
    "activation table" and "done", which is the time after its last instruction."""
    file: str
    line: int
    """The line that it waited for; for a buffer, the line that wanted to write to it. 0 for none."""
    caller: Site | None
    """If that is a helper's line, from where it was called."""
    us: float


class Label(NamedTuple):
    op: str
    stack: tuple[Frame, ...]


class Bars(NamedTuple):
    """Stretches of time in order, counted from the end of the launch overhead."""

    starts: np.ndarray
    ends: np.ndarray
    labels: np.ndarray
    """Places in `Profile.labels`."""


@dataclass(frozen=True)
class Track:
    """One engine of one core. Its busy and idle times add up to the latency less the launch overhead."""

    core: int
    engine: str
    """"dma" is the engines that move data. Generating descriptors counts for the queue that does it."""
    busy_us: float
    idle: tuple[Idle, ...]
    """Largest first."""
    bars: Bars = field(repr=False, compare=False)


@dataclass(frozen=True)
class TileGroup:
    """The tiles of one size that one line allocates."""

    file: str
    line: int
    caller: Site | None
    shape: tuple[int, ...]
    dtype: str
    bytes_each: int
    needed: int
    """How many are live where the kernel needs most."""
    buffered: int
    """How many are live where the estimate's schedule holds most."""
    spilled_bytes: int
    """What their spills move, out and back."""


@dataclass(frozen=True)
class Memory:
    """SBUF or PSUM, on the core that needs most of it."""

    space: str
    core: int
    capacity_bytes: int
    needed_bytes: int
    """The most that is live at once if the instructions run one by one, in the order of the source."""
    placed_bytes: int
    """How far up the tiles that are placed by hand reach."""
    buffered_bytes: int
    """The most that is live at once in the estimate's schedule, where iterations overlap as far as memory allows."""
    peak_file: str
    peak_line: int
    """Where the kernel needs most."""
    tiles: tuple[TileGroup, ...]
    """Those that are live at either peak, or that spill."""
    times: np.ndarray = field(repr=False, compare=False)
    levels: np.ndarray = field(repr=False, compare=False)
    """The bytes that are live in the schedule, from each of `times` to the next."""

    def over_time(self, points: int) -> list[tuple[float, int]]:
        """At most about so many pairs of a time and the most that is live from then until the next pair's."""
        steps = (self.times * (points / (self.times[-1] or 1))).astype(int)
        firsts = np.flatnonzero(np.diff(steps, prepend=-1)) if len(steps) > points else np.arange(len(steps))
        return list(zip(self.times[firsts].tolist(), np.maximum.reduceat(self.levels, firsts).tolist(), strict=True))


@dataclass(frozen=True)
class Tip:
    rule: str
    file: str
    line: int
    message: str
    gain_us: float
    """By how much the estimate fell when the trace was scheduled again with this change, and no other."""
    also: tuple[Site, ...] = ()
    """Further lines that need the same change for that gain."""
    stack: tuple[Frame, ...] = ()


@dataclass(frozen=True)
class Profile:
    kernel: str
    target: str
    lnc: int
    rank: int
    instructions: int
    estimate: Estimate = field(repr=False)
    critical_path: tuple[PathLine, ...]
    """Largest first. It adds up to the latency less the launch overhead."""
    tracks: tuple[Track, ...]
    memories: tuple[Memory, ...]
    advice: tuple[Tip, ...]
    """Largest gain first."""
    untried: tuple[str, ...]
    """The rules that apply, but that were not tried since the trace is long."""
    path_bars: Bars = field(repr=False, compare=False)
    labels: tuple[Label, ...] = field(repr=False)
    statements: dict[Site, Statement] = field(repr=False)

    @property
    def latency_us(self) -> float:
        return self.estimate.latency_us

    @property
    def launch_us(self) -> float:
        return self.estimate.launch_us
