"""The bodies of device loops and branches, as a core passes through them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple

from trnlab.trace.enums import Space
from trnlab.trace.record import Instruction, LoopBody
from trnlab.trace.sites import Stack


class Flow(Enum):
    loop = "device loop"
    branch = "branch"
    inline = "unrolled loop"
    """Also a loop of a constant 0 or 1 iterations. The compiler leaves no control flow of either."""


@dataclass(eq=False)
class Passage:
    """One execution of a device loop or a branch, from its start to its end."""

    flow: Flow
    stack: Stack
    start: int
    """A position in the trace, as is `stop`."""
    stop: int = 0
    count: int | None = 0
    """A loop's iterations, or whether a branch's condition held. None if skipped arithmetic would have decided."""
    inner: list[Passage] = field(default_factory=list)

    def walk(self) -> Iterator[Passage]:
        yield self
        for passage in self.inner:
            yield from passage.walk()


class Step(NamedTuple):
    """What the compiler learns from one statement of a body. It holds no tensor, whose memory must be free to go."""

    stack: Stack
    what: Any
    """A form, or a constant that no instruction records."""
    views: Sequence[tuple[Any, ...]] = ()
    """Each operand's allocation, type, shape, strides and offset, as they are before any run-time index moves it."""


@dataclass(eq=False)
class Block:
    """One run of a body."""

    passage: Passage
    outer: Block | None
    scope: LoopBody
    suffix: str = ""
    """What unrolling adds to the names of its instructions."""
    steps: list[Step] = field(default_factory=list)
    scopes: set[LoopBody] = field(default_factory=set)
    """Its own, and those of the bodies inside it."""
    is_steered_in_python: bool = False
    """Whether `while register:` ran in it, so that its steps rightly differ from run to run."""

    def enclosing(self, *flows: Flow) -> Block | None:
        """The innermost of these kinds, from this one outwards."""
        if self.passage.flow in flows:
            return self
        return self.outer and self.outer.enclosing(*flows)

    def note(self, instruction: Instruction, tiles: Sequence[Any]) -> None:
        if instruction.op == "branch":  # an inner loop has one for each of its iterations
            return
        views = [
            (tile.memory.allocation,)
            if tile.indirection and tile.indirection.kind == "pattern"
            else (tile.memory.allocation, tile.dtype, tile.shape, tile.strides, tile.offset)
            for tile in tiles
            if tile.memory.allocation.space is not Space.register  # which come and go by themselves
        ]
        self.steps.append(Step(instruction.stack, instruction.form, views))
