"""What the timing model says about a launch. Every figure here is an estimate, never a measurement."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property

from trnlab.timing.spans import Span, Spans
from trnlab.trace.sites import Frame

ENGINES = ("dma", "tensor", "vector", "scalar", "gpsimd")
GUESSES = {
    "tile_reuse": "a tile that is written again waits for its earlier uses, though the compiler may give it new memory",
    "activation_tables": "activations run in the source's order, though the compiler may group them by table",
    "repeated_loads": "a load that repeats a recent one is cheap, since the compiler often drops it",
    "spills": "tiles that do not fit go to HBM and back, though the compiler may choose others",
}
"""What the model takes the compiler to do, where that is not published."""


@dataclass(frozen=True)
class Call(Frame):
    """A frame with its statement, by which it is recognised after it has moved."""

    text: str


@dataclass(frozen=True)
class CallCost:
    """The part of a `LineCost` that came through one chain of calls."""

    stack: tuple[Call, ...]
    """Outermost first; the last is the instructions' own line."""
    op: str
    engine: str
    count: int
    busy_us: float
    bytes: int
    cores: int = 1


@dataclass(frozen=True)
class LineCost:
    """The instructions that one source line put on one engine, over all cores."""

    file: str
    line: int
    function: str
    text: str
    """The statement, without comments or layout."""
    op: str
    engine: str
    count: int
    busy_us: float
    """On the core where this line takes longest, so that work which is no longer shared shows as slower."""
    bytes: int
    cores: int = 1
    """How many cores ran the line."""
    calls: tuple[CallCost, ...] = ()
    """For a line of a helper: its cost by chain of calls."""
    operand_bytes: int = 0
    """The size of all operands together, which tells more work from a higher price. 0 if it was not recorded."""


@dataclass(frozen=True)
class Estimate:
    """The modelled run of one launch."""

    latency_us: float
    """Launch overhead included."""
    launch_us: float
    model_version: str
    busy: dict[str, float]
    """Each engine's share of the latency, on the core where it is busiest."""
    bottleneck: str
    hbm_bytes: int
    flops: int
    roofline_us: float
    lines: tuple[LineCost, ...]
    calls: tuple[CallCost, ...]
    """The same costs by call stack, in the order of the kernel's source."""
    spans: Spans = field(repr=False)
    caveats: tuple[str, ...] = ()
    low_us: float = 0.0
    high_us: float = math.inf
    """About 80% of device times lie between the two."""
    path_mostly: str = ""
    """What most of the critical path is spent on: "launch", "tensor", "compute", "dma", "waits" or "spills"."""
    guesses: dict[str, float] = field(default_factory=dict)
    """The time on the critical path that rests on each of `GUESSES`, where there is any."""
    waits_on: str = ""
    """If the launch is latency-bound, because no engine is busy: on what, such as "DMAs" or "free buffers"."""

    @cached_property
    def timeline(self) -> tuple[Span, ...]:
        return tuple(self.spans)
