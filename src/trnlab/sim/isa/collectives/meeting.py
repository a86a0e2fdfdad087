"""Where ranks meet.

Calls carry no tag, so a rank's next collective meets the next one of each other member. At LNC 2, each core meets the
same core of the other ranks.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from trnlab.sim.isa.collectives.order import find_swap
from trnlab.sim.state.context import current, stop
from trnlab.sim.state.interleave import wait_until
from trnlab.sim.state.lineage import Marks, origin
from trnlab.sim.state.world import Arrival, Group, Meeting, name_ranks
from trnlab.trace.findings import describe
from trnlab.trace.record import Allocation
from trnlab.trace.sites import Site

_RULES_BY_TERM = {"shapes": "shapes-differ-by-rank", "types": "types-differ-by-rank"}
_KINDS_NAMED = 4
_SAME_ORDER = "make every rank call the same collectives in the same order"


def meet(
    group: Group, terms: dict[str, Any], marks: Marks, payload: Any, combine: Callable[[list[Any]], list[Any]]
) -> Any:
    """Wait for the other members, and return this one's result; None if some member's arithmetic was skipped."""
    core = current()
    world, rank, step = core.machine.world, core.machine.trace.rank, core.latest
    key = core.op, core.index, group
    meeting = world.meetings.setdefault(key, Meeting(core.op, group))
    operands = tuple(access.allocation for access in step.reads + step.writes)
    meeting.arrivals[rank] = Arrival(core.machine.trace, step.stack, terms, marks, operands, [payload])
    if len(meeting.arrivals) == len(group.members):
        del world.meetings[key]
        _conclude(meeting, combine)
    waiting = world.waiting.setdefault(rank, [])
    waiting.append(meeting)
    try:
        wait_until(lambda: meeting.is_over, f"in {core.op}")
    finally:
        waiting.remove(meeting)
    if meeting.dispute is not None:
        rule, problem, remedy, sites = meeting.dispute
        stop(describe(rule, problem, remedy, step.stack, sites))
    if meeting.swap is not None:
        problem, sites = meeting.swap
        is_permute = core.op.startswith("collective_permute")  # neighbours may send each other opposite edges
        core.machine.report(
            describe("collective-order", f"{core.op}: {problem}", _SAME_ORDER, step.stack, sites, is_permute)
        )
    return None if meeting.results is None else meeting.results[group.members.index(rank)]


def meet_on_stack() -> bool:
    """At LNC 1, wait for the rank that has the other core of this HBM stack. False if the launch has no such rank."""
    machine = current().machine
    first = machine.trace.rank & ~1
    if machine.trace.lnc > 1 or first + 1 >= machine.world.size:
        return False
    meet(Group((first, first + 1)), {}, Marks(), None, list)
    return True


def _conclude(meeting: Meeting, combine: Callable[[list[Any]], list[Any]]) -> None:
    first, *others = arrivals = [meeting.arrivals[rank] for rank in meeting.group.members]
    payloads = [arrival.payload.pop() for arrival in arrivals]
    if odd := next((other for other in others if other.terms != first.terms), None):
        meeting.dispute = _dispute(meeting.op, arrivals, odd)
    else:
        meeting.swap = find_swap(meeting.op, arrivals)
        if all(payload is not None for payload in payloads):
            meeting.results = combine(payloads)
    meeting.is_over = True


def _origins(allocations: Iterable[Allocation]) -> tuple[object, ...]:
    """What tells a call's buffers from those of another call, on any rank."""
    return tuple(map(origin, allocations))


def _dispute(op: str, arrivals: Sequence[Arrival], odd: Arrival) -> tuple[str, str, str, list[Site]]:
    first = arrivals[0]
    term = next(name for name, value in first.terms.items() if odd.terms.get(name) != value)
    alike = defaultdict(list)
    for arrival in arrivals:
        alike[arrival.terms.get(term), arrival.stack.site].append(arrival.rank)
    sides = list(alike.items())[:_KINDS_NAMED]
    listing = "; ".join(f"{value} on {name_ranks(ranks)} at line {site.line}" for (value, site), ranks in sides)
    problem, sites = f"the ranks call {op} with different {term}: {listing}", [site for (_, site), _ in sides]
    if _are_two_calls(first, odd):
        return "unmatched-collective", problem, _SAME_ORDER, sites
    return _RULES_BY_TERM.get(term, "arguments-differ-by-rank"), problem, f"give every rank the same {term}", sites


def _are_two_calls(first: Arrival, other: Arrival) -> bool:
    """Whether ranks that disagree are at different calls, and not at one call with a slip in its arguments."""
    if _origins(first.operands) == _origins(other.operands):
        return False
    has_the_other_source_too = _origins(first.operands)[0] in _origins(other.trace.allocations)
    return first.stack.frames != other.stack.frames or (
        has_the_other_source_too and _origins(first.operands)[0] != _origins(other.operands)[0]
    )
