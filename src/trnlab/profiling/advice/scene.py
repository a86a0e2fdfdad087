"""What a rule is given, and what it gives back."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import PurePath
from typing import Any, NamedTuple, TypeVar

from trnlab.profiling.advice.change import Change
from trnlab.profiling.advice.flow import Flow
from trnlab.profiling.results import Memory
from trnlab.timing.model import Run
from trnlab.timing.pricing import Work
from trnlab.trace.enums import HBM, Space
from trnlab.trace.record import Access, Instruction
from trnlab.trace.sites import Stack

T = TypeVar("T")


class Spot(NamedTuple):
    """One place in the source where a rule applies."""

    stack: Stack
    tasks: Sequence[int]
    """Those that the change makes cheaper or earlier."""
    message: str
    apply: Callable[[Change], None]


Finder = Callable[["Scene"], Iterable[Spot]]


class Copy(NamedTuple):
    """A `dma_copy` between HBM and a tile."""

    task: int
    step: Instruction
    hbm: Access
    tile: Access
    is_load: bool

    def with_operands(self, hbm: Access, tile: Access) -> Instruction:
        dst, src = (tile, hbm) if self.is_load else (hbm, tile)
        return Instruction(self.step.form, self.step.core, self.step.stack, (src, *self.step.reads[1:]), (dst,))


class Scene:
    """A scheduled launch, with the analyses that several rules share."""

    def __init__(self, run: Run, memories: Sequence[Memory], lnc: int) -> None:
        self.run, self.memories, self.lnc = run, memories, lnc
        self.trace, self.steps, self.chip = run.graph.trace, run.graph.steps, run.costs.chip
        needed = sum(
            max(memory.needed_bytes, memory.placed_bytes)
            for memory in memories
            if memory.space == Space.sbuf.name.upper()
        )
        self.spare_bytes = max(0, self.trace.target.usable_sbuf_bytes - needed)
        """Of each partition of SBUF, at the kernel's peak."""

    @cached_property
    def flow(self) -> Flow:
        return Flow(self.steps)

    @cached_property
    def by_op(self) -> dict[str, list[int]]:
        return group(self.steps, lambda task: self.steps[task].form.op)

    def with_op(self, *ops: str) -> Iterator[tuple[int, Instruction]]:
        """In the order of the trace."""
        return ((task, self.steps[task]) for task in sorted(task for op in ops for task in self.by_op.get(op, ())))

    @cached_property
    def copies(self) -> list[Copy]:
        """Without gathers and scatters, whose rows are chosen by data."""
        copies = []
        for task, step in self.with_op("dma_copy"):
            if not step.reads:  # it fills HBM with a constant
                continue
            dst, src = step.writes[0], step.reads[0]
            is_load = src.allocation.space in HBM
            hbm, tile = (src, dst) if is_load else (dst, src)
            if hbm.allocation.space in HBM and tile.allocation.space is Space.sbuf and not hbm.gathered:
                copies += [Copy(task, step, hbm, tile, is_load)] * (not tile.dynamic)
        return copies

    @cached_property
    def iterations(self) -> dict[int, int]:
        """For each task, how many branches of device loops came before it. Nothing is merged across one."""
        counts, iterations = [0, 0], {}
        for task, step in self.steps.items():
            counts[step.core] += step.form.op == "branch"
            iterations[task] = counts[step.core]
        return iterations


def group(items: Iterable[T], key: Callable[[T], Hashable]) -> dict[Any, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def chunks(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    """Of at most this size, and at least two."""
    return (chunk for start in range(0, len(items), size) if len(chunk := items[start : start + size]) > 1)


def work_us(work: Work | None) -> float:
    return max(work.hold_us, work.transfer.duration_us if work.transfer else 0) if work else 0.0


def row_bytes(access: Access) -> int:
    return access.free_size * access.dtype.itemsize


def dense(access: Access, partitions: int, elements: int) -> Access:
    """An operand of another size, for pricing. It keeps its place, so it has the same dependencies or more."""
    return access._replace(
        shape=(partitions, elements), strides=(access.allocation.pitch, access.dtype.itemsize), partitions=partitions
    )


def name_of(access: Access) -> str:
    tensor = access.allocation
    return f"`{tensor.name}`" if tensor.name else "the tensor"


def line_of(stack: Stack, seen_from: Stack) -> str:
    """Of its calls that are not the tip's own: the innermost in the tip's file, or else the outermost."""
    own = [frame for frame in stack.frames if frame not in seen_from.frames] or [stack.frames[-1]]
    frame = next((frame for frame in reversed(own) if frame.file == seen_from.site.file), own[0])
    return f"line {frame.line}" if frame.file == seen_from.site.file else f"{PurePath(frame.file).name}:{frame.line}"
