"""Order between instructions that a kernel asks for itself. It is settled once the core has run to its end."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import Enum
from typing import Any, NamedTuple

from trnlab.sim.isa.slips import ArgumentError
from trnlab.sim.state.context import call_stack, current, report, shown
from trnlab.sim.state.features import note_deprecation
from trnlab.trace.differences import DEPENDENCY_WITHOUT_KIND
from trnlab.trace.record import Instruction, LoopBody
from trnlab.trace.sites import Stack


class Dependency(Enum):
    runtime = "runtime"
    """A wait on a semaphore."""
    schedule = "schedule"
    """Only the order of issue, so two engines may still overlap."""


class Selector(NamedTuple):
    """An instruction by its name, or by the names of the tensors that it reads and writes."""

    name: str | None = None
    input_name: str | None = None
    output_name: str | None = None


class Edge(NamedTuple):
    consumer: Instruction | Selector
    producer: Instruction | Selector
    kind: Dependency
    stack: Stack


class Move(NamedTuple):
    moved: Instruction | Selector
    target: Instruction | Selector
    is_after: bool
    carries_cone: bool
    stack: Stack


class NkiInstruction:
    """What an `nki.isa` call returns. Kernels also wrap a handle in another."""

    __slots__ = ("_loop", "reference")
    reference: Instruction | Selector
    _loop: LoopBody | None

    def __init__(self, handle: Instruction | Selector | NkiInstruction, loop: LoopBody | None = None) -> None:
        if isinstance(handle, NkiInstruction):
            loop, handle = handle._loop, handle.reference
        self.reference = handle
        self._loop = loop

    def depends_on(self, *producers: NkiInstruction, kind: Dependency | None = None) -> NkiInstruction:
        """Make this instruction wait for others."""
        if kind is None:
            note_deprecation(DEPENDENCY_WITHOUT_KIND)
        for producer in producers:
            self._add_edge(producer, as_kind(kind))
        return self

    def schedule_after(
        self, target: NkiInstruction, *, add_dependency: Dependency | None = None, carry_cone: bool = False
    ) -> NkiInstruction:
        """Move this instruction to just after another. With `carry_cone`, those that it is tied to move with it."""
        _ask(Move(self.reference, target.reference, True, carry_cone, call_stack()))
        if add_dependency is not None:
            self._add_edge(target, as_kind(add_dependency))
        return self

    def schedule_before(
        self, target: NkiInstruction, *, add_dependency: Dependency | None = None, carry_cone: bool = False
    ) -> NkiInstruction:
        """As `schedule_after`, to just before another."""
        _ask(Move(self.reference, target.reference, False, carry_cone, call_stack()))
        if add_dependency is not None:
            target._add_edge(self, as_kind(add_dependency))
        return self

    def _add_edge(self, producer: NkiInstruction, kind: Dependency) -> None:
        # The documentation forbids edges into a loop, yet allows an enclosing producer; only edges out are refused.
        if (
            kind is Dependency.runtime
            and producer._loop
            and producer._loop is not self._loop
            and producer._loop.finished
        ):
            problem = f"a dependency leads out of the loop or branch of line {producer._loop.site.line}"
            report("edge-across-loop", problem, "pass the value through SBUF instead")
        _ask(Edge(self.reference, producer.reference, kind, call_stack()))


def handle_for(step: Instruction, loop: LoopBody | None) -> NkiInstruction:
    """Every instruction returns one, and calling the class takes twice as long."""
    handle = object.__new__(NkiInstruction)
    handle.reference, handle._loop = step, loop
    return handle


def _ask(order: Edge | Move) -> None:
    if not (core := current()).is_skipping:
        core.orders.append(order)


def as_kind(kind: Any) -> Dependency:
    if not isinstance(kind, Dependency | None):
        raise ArgumentError(f"the kind of a dependency is a member of nisa.dependency, not {shown(kind)}")
    return kind or Dependency.runtime


def instruction(
    name: str | None = None,
    *,
    input_name: str | None = None,
    output_name: str | None = None,
    iterations: Sequence[int] | None = None,
) -> NkiInstruction:
    """A handle for the one instruction that matches. `iterations` are the indices of the unrolled loops around it."""
    if name is None and (iterations or (input_name is None and output_name is None)):
        raise ArgumentError("it needs name, or without iterations input_name or output_name")
    indices = [operator.index(getattr(index, "constant", index)) for index in iterations or ()]
    return NkiInstruction(Selector(name and "_".join(map(str, (name, *indices))), input_name, output_name))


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
