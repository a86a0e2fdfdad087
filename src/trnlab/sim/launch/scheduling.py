"""Puts the order that a kernel asked for into its trace: first the moves, then the dependencies."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from trnlab.sim.isa.ordering import Dependency, Edge, Move, NkiInstruction, Selector
from trnlab.sim.state.context import shown
from trnlab.sim.state.machine import Core
from trnlab.trace.findings import describe
from trnlab.trace.record import Access, Instruction
from trnlab.trace.sites import Stack

_FENCES = ("branch", "core_barrier")


def apply_schedule(core: Core, schedule: Sequence[Any], definition: Stack) -> None:
    """`schedule` has the edges of `with_schedule`. No move changes a value, so none is computed again."""
    edges = [*_edges(schedule, definition), *(order for order in core.orders if isinstance(order, Edge))]
    moves = [order for order in core.orders if isinstance(order, Move)]
    if not edges and not moves:
        return
    everything = core.machine.trace.instructions
    places = [place for place, step in enumerate(everything) if step.core == core.index]
    steps = [everything[place] for place in places]
    for move in moves:
        _move(core, steps, move)
    for place, step in zip(places, steps, strict=True):
        everything[place] = step
    positions = {step: position for position, step in enumerate(steps)}
    for edge in edges:
        consumer, producer = (_find(core, steps, end, edge.stack) for end in (edge.consumer, edge.producer))
        if consumer is None or producer is None or consumer not in positions or producer not in positions:
            continue  # it is in a body that the device skipped
        if positions[producer] >= positions[consumer] and edge.stack is not definition:
            problem = f"the {consumer.op} of line {consumer.site.line} depends on the {producer.op} of line "
            problem += f"{producer.site.line}, which does not come before it"
            core.machine.report(describe("producer-comes-later", problem, "use schedule_after", edge.stack))
        elif edge.kind is Dependency.runtime or producer.engine is consumer.engine:
            consumer.after += (producer,)


def _edges(schedule: Sequence[Any], definition: Stack) -> Iterator[Edge]:
    for consumer, producers, *kind in schedule:
        for producer in [producers] if isinstance(producers, str | NkiInstruction) else producers:
            ends = (end.reference if isinstance(end, NkiInstruction) else Selector(end) for end in (consumer, producer))
            yield Edge(next(ends), next(ends), Dependency(*kind or ["runtime"]), definition)


def _find(core: Core, steps: list[Instruction], wanted: Instruction | Selector, stack: Stack) -> Instruction | None:
    if isinstance(wanted, Instruction):
        return wanted
    named = steps if wanted.name is None else [core.named[wanted.name]] if wanted.name in core.named else []
    found = [step for step in named if _uses(step.reads, wanted.input_name) and _uses(step.writes, wanted.output_name)]
    if len(found) != 1:
        terms = " and ".join(f"{key} {shown(value)}" for key, value in wanted._asdict().items() if value is not None)
        problem = f"{len(found) or 'no'} instructions on core {core.index} have the {terms}"
        is_edge = stack is core.machine.stacks.definition
        rule = "schedule-name" if is_edge else "instruction-name"
        core.machine.report(describe(rule, problem, "give the one that is meant a name= of its own", stack))
    return found[0] if len(found) == 1 else None


def _uses(accesses: Sequence[Access], name: str | None) -> bool:
    return name is None or any(access.allocation.name == name for access in accesses)


def _move(core: Core, steps: list[Instruction], move: Move) -> None:
    moved, target = (_find(core, steps, end, move.stack) for end in (move.moved, move.target))
    if moved is None or target is None or moved is target or moved not in steps or target not in steps:
        return
    start, slot = steps.index(moved), steps.index(target) + move.is_after
    is_hoisted = slot <= start
    span = slice(slot, start + 1) if is_hoisted else slice(start, slot)
    carried, passed = [moved], []
    for step in steps[span][-2::-1] if is_hoisted else steps[span][1:]:
        if not any(_are_tied(step, other) for other in carried):
            passed.append(step)
        elif move.carries_cone and step is not target and not _is_fence(step):
            carried.append(step)
        else:
            problem = f"the {moved.op} of line {moved.site.line} cannot pass the {step.op} of line {step.site.line}, "
            problem += "which it is tied to, so it is simulated where it was written"
            remedy = "choose another target, or pass carry_cone=True"
            core.machine.report(describe("move-blocked", problem, remedy, move.stack, [step.site]))
            return
    steps[span] = [*reversed(carried), *reversed(passed)] if is_hoisted else [*passed, *carried]


def _is_fence(step: Instruction) -> bool:
    return step.op in _FENCES or step.partner is not None


def _are_tied(first: Instruction, second: Instruction) -> bool:
    pairs = [(write, other) for a, b in ((first, second), (second, first)) for write in a.writes for other in b.reads]
    pairs += [(write, other) for write in first.writes for other in second.writes]
    return _is_fence(first) or _is_fence(second) or any(_overlap(*pair) for pair in pairs)


def _overlap(first: Access, second: Access) -> bool:
    one, other = first.allocation, second.allocation
    share_memory = one is other or (one.space is other.space and bool(one.address and other.address))
    return share_memory and (
        first.dynamic or second.dynamic or (first.start < second.stop and second.start < first.stop)
    )
