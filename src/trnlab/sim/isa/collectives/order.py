"""Calls of one form that ranks make in different orders. They do not hang, but each exchanges the other's data."""

from __future__ import annotations

from collections.abc import Sequence

from trnlab.sim.state.context import current
from trnlab.sim.state.world import Arrival
from trnlab.trace.sites import Site


def find_swap(op: str, arrivals: Sequence[Arrival]) -> tuple[str, list[Site]] | None:
    """The problem and its lines, once each of two ranks makes a call that the other has made out of step before."""
    core, (first, *others) = current(), arrivals
    strays, swap = core.machine.world.strays, None
    for other in others:
        for ours, theirs in zip(first.marks, other.marks, strict=True):
            if ours and theirs and ours != theirs:
                made_here = strays[op, core.index, first.rank, other.rank]
                made_there = strays[op, core.index, other.rank, first.rank]
                if swap is None and ours in made_there and theirs in made_here:
                    swap = _describe(first, made_here[theirs], other, made_there[ours])
                made_here[ours], made_there[theirs] = first.stack.site, other.stack.site
    return swap


def _describe(first: Arrival, first_before: Site, other: Arrival, other_before: Site) -> tuple[str, list[Site]]:
    problem = (
        f"{_call(first)} meets {_call(other)}, after rank {first.rank} at line {first_before.line} and rank "
        f"{other.rank} at line {other_before.line} made these calls the other way round"
    )
    return problem, [first.stack.site, other.stack.site, first_before, other_before]


def _call(arrival: Arrival) -> str:
    data = f" with data from {', '.join(arrival.marks.arguments)}" * bool(arrival.marks.arguments)
    return f"rank {arrival.rank}'s call at line {arrival.stack.site.line}{data}"
