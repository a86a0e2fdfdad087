"""Why no rank can go on."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from trnlab.sim.state.machine import Machine
from trnlab.sim.state.world import Meeting, name_ranks
from trnlab.trace.findings import Finding, describe
from trnlab.trace.sites import Site

_STATES_NAMED = 6


def explain_hang(
    machines: Sequence[Machine], stuck: Sequence[int], faults: Mapping[int, Finding]
) -> dict[int, Finding]:
    """A finding for ranks that wait, and for those that returned without them.

    Where a rank waits for one that a fault has stopped, that fault is the cause, and no deadlock is reported.
    """
    world = machines[0].world
    meetings = {rank: world.waiting[rank][0] for rank in stuck}
    causes = {rank: faults[gone] for rank in stuck for gone in meetings[rank].group.members[::-1] if gone in faults}
    if causes:
        return causes
    states = {rank: _state(machine, meetings.get(rank)) for rank, machine in enumerate(machines)}
    findings = {rank: _deadlock(rank, meetings, states) for rank in stuck}
    for rank, meeting in meetings.items():
        for absent in meeting.absent:
            findings.setdefault(absent, findings[rank])
    return findings


def _state(machine: Machine, meeting: Meeting | None) -> tuple[str, Site | None]:
    """What a rank does, with the verb's ending left open, and where."""
    if meeting is not None:
        site = meeting.arrivals[machine.trace.rank].stack.site
        return f"wait{{s}} for ever at line {site.line} in {meeting.op} with {meeting.group}", site
    if not machine.trace.instructions:
        return "returned", None
    site = machine.trace.instructions[-1].site
    return f"returned after line {site.line}", site


def _deadlock(rank: int, meetings: Mapping[int, Meeting], states: Mapping[int, tuple[str, Site | None]]) -> Finding:
    meeting = meetings[rank]
    alike = defaultdict(list)
    for member in [*sorted(meeting.arrivals), *meeting.absent]:
        alike[states[member]].append(member)
    texts = [f"{name_ranks(ranks)} {text.format(s='s' * (len(ranks) == 1))}" for (text, _), ranks in alike.items()]
    problem = "; ".join(texts[:_STATES_NAMED] + ["and so on"] * (len(texts) > _STATES_NAMED))
    stack = meeting.arrivals[rank].stack
    related = [site for _, site in list(alike)[1:_STATES_NAMED] if site]
    others = [meetings[absent] for absent in meeting.absent if absent in meetings]
    if any(other.op == meeting.op and other.group != meeting.group for other in others):
        remedy = "give every rank the same replica groups or pairs, in the same order"
        return describe("groups-differ", problem, remedy, stack, related)
    remedy = "make every rank of a group call the same collectives in the same order"
    return describe("unmatched-collective", problem, remedy, stack, related)
