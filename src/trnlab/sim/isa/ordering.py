"""Order between instructions that a kernel asks for itself."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from trnlab.sim.state.context import current, report
from trnlab.sim.state.machine import Core
from trnlab.trace.findings import describe
from trnlab.trace.record import Instruction, LoopBody
from trnlab.trace.sites import Stack


class NkiInstruction:
    """What an `nki.isa` call returns."""

    __slots__ = ("_instruction", "_loop")

    def __init__(self, instruction: Instruction, loop: LoopBody | None) -> None:
        self._instruction, self._loop = instruction, loop

    def depends_on(self, *producers: NkiInstruction) -> NkiInstruction:
        """Make this instruction wait for others."""
        for producer in producers:
            # The documentation forbids edges into a loop, yet allows an enclosing producer; only edges out are refused.
            if producer._loop and producer._loop is not self._loop and producer._loop.finished:
                report(
                    "edge-across-loop",
                    f"a dependency leads out of the device loop of line {producer._loop.site.line}",
                    "pass the value through SBUF instead",
                )
            self._instruction.after += (producer._instruction,)
        return self


@contextmanager
def no_reorder() -> Iterator[None]:
    """Keep the instructions of a block in program order."""
    core = current()
    outermost = core.in_order is None
    if outermost:
        core.in_order = []
    try:
        yield
    finally:
        if outermost:
            core.in_order = None


def apply_schedule(core: Core, edges: Sequence[Any], definition: Stack) -> None:
    """Add the edges of `with_schedule` between a core's named instructions."""
    for consumer, producers in edges:
        names = [consumer, *([producers] if isinstance(producers, str) else producers)]
        if missing := [name for name in names if name not in core.named]:
            problem = f"with_schedule names {missing[0]!r}, but no instruction on core {core.index} has that name"
            core.machine.report(describe("schedule-name", problem, "pass name=", definition))
        else:
            core.named[consumer].after += tuple(core.named[name] for name in names[1:])
