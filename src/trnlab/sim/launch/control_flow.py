"""The rules of device loops and branches that need the whole launch."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from trnlab.sim.state.blocks import Flow, Passage
from trnlab.sim.state.machine import Core, Machine
from trnlab.trace.enums import Engine, Space
from trnlab.trace.findings import Finding, describe
from trnlab.trace.record import Allocation, Instruction

_SAME_FLOW = "give both cores the same device control flow; a core with less work can repeat some into scratch"


def check_control_flow(machine: Machine) -> Iterator[Finding]:
    for core in machine.cores:
        if core.passages:
            yield from _check_psum(core)
    if len(machine.cores) == 2:
        yield from _compare(*(core.passages for core in machine.cores))
        yield from _compare_python_loops(*machine.cores)


def _compare(first: Sequence[Passage], second: Sequence[Passage]) -> Iterator[Finding]:
    """Loops pair up by their order, since each core may have its own code for one."""
    for flow in (Flow.loop, Flow.branch):
        mine, theirs = ([passage for passage in side if passage.flow is flow] for side in (first, second))
        is_branch = flow is Flow.branch
        if len(mine) != len(theirs):
            more, fewer = (mine, theirs) if len(mine) > len(theirs) else (theirs, mine)
            pairs = zip(more, fewer, strict=False)
            extra = next((one for one, other in pairs if one.stack is not other.stack), more[len(fewer)])
            problem = f"core {int(more is theirs)} has this {flow.value}, and the other core has none to match it"
            yield describe("loops-differ", problem, _SAME_FLOW, extra.stack, lenient=is_branch)
            continue
        for one, other in zip(mine, theirs, strict=True):
            if one.count == other.count or None in (one.count, other.count):
                yield from _compare(one.inner, other.inner)
                continue
            problem = f"this device loop runs {one.count} times on core 0 and {other.count} times on core 1"
            problem = "the cores take different sides of this branch" if is_branch else problem
            yield describe("trip-counts-differ", problem, _SAME_FLOW, one.stack, lenient=is_branch)


def _compare_python_loops(first: Core, second: Core) -> Iterator[Finding]:
    """Those that test a register in Python, but are no plain `while register:`."""
    for stack, count in first.iterations.items():
        if count != second.iterations.get(stack, count):
            problem = f"this device loop runs {count} times on core 0 and {second.iterations[stack]} times on core 1"
            yield describe("trip-counts-differ", problem, _SAME_FLOW, stack)


def _check_psum(core: Core) -> Iterator[Finding]:
    """A result of the Tensor Engine must be used before the next device loop has come and gone."""
    loops = [each for passage in core.passages for each in passage.walk() if each.flow is Flow.loop]
    starting: defaultdict[int, list[Passage]] = defaultdict(list)
    for loop in loops:
        starting[loop.start].append(loop)
    fresh: dict[Allocation, Instruction] = {}
    held: dict[Allocation, tuple[Instruction, Passage]] = {}
    for position, step in enumerate(core.machine.trace.instructions if loops else ()):
        if position in starting:
            held |= {tile: (maker, starting[position][0]) for tile, maker in fresh.items()}
            fresh.clear()
        if step.core != core.index:
            continue
        for read in step.reads:
            if read.allocation in held and not (step.engine is Engine.tensor and _rewrites(step, held, position)):
                maker, loop = held[read.allocation]
                is_inside = position < loop.stop
                problem = f"the result of line {maker.site.line} stays in PSUM {'into' if is_inside else 'across'} the "
                problem += f"device loop of line {loop.stack.site.line}"
                sites, remedy = (maker.site, loop.stack.site), "copy it to SBUF before the loop"
                yield describe("psum-across-loop", problem, remedy, step.stack, sites, lenient=is_inside)
        for write in step.writes:
            tile = write.allocation
            if tile.space is Space.psum and (step.engine is Engine.tensor or write.whole):
                held.pop(tile, None), fresh.pop(tile, None)
                if step.engine is Engine.tensor:
                    fresh[tile] = step


def _rewrites(step: Instruction, held: dict[Allocation, tuple[Instruction, Passage]], position: int) -> bool:
    """Whether a matmul's fault is another rule's, or none, since it may overwrite and not add."""
    return position < held[step.writes[0].allocation][1].stop or not step.form.arguments.get("accumulate")
