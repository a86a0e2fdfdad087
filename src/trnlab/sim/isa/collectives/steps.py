"""How a collective runs: it enters the trace, joins the cores if they share an operand, and meets the other ranks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from trnlab.sim.isa import rules
from trnlab.sim.isa.base import issue
from trnlab.sim.isa.collectives.meeting import meet, meet_on_stack
from trnlab.sim.isa.exchange import swap
from trnlab.sim.isa.ordering import NkiInstruction
from trnlab.sim.state.context import call_stack, current, stop
from trnlab.sim.state.world import Group
from trnlab.sim.tensor.allocate import require_name
from trnlab.sim.tensor.view import Tensor
from trnlab.trace.collectives import COLLECTIVE
from trnlab.trace.enums import Engine, Space
from trnlab.trace.findings import describe
from trnlab.trace.record import Access


class Transfer(NamedTuple):
    """The values of one collective."""

    send: Callable[[], Any]
    """This member's payload."""
    combine: Callable[[list[Any]], list[Any]]
    """From the members' payloads to their results. It is called once, on one of them."""
    receive: Callable[[Any], None]


def record(group: Group | None, writes: Mapping[str, Tensor], reads: Mapping[str, Tensor], **settings: Any) -> bool:
    """`issue` for a collective. Its arguments in the trace are `settings`, and the ranks of its group."""
    core = current()
    core.machine.world.has_collectives = True
    core.call = _arguments, ("ranks", *settings), group.members if group else (), *settings.values()
    return issue(Engine.dma, writes, reads, mode=COLLECTIVE)


def _arguments() -> None:
    """Stands for the function of a call whose arguments all come by keyword."""


def handle(name: str | None) -> NkiInstruction:
    core = current()
    if name is not None:
        core.name_latest(require_name(name))
    return NkiInstruction(core.latest, core.loop)


def run(
    group: Group | None,
    writes: Mapping[str, Tensor],
    reads: Mapping[str, Tensor],
    transfer: Transfer,
    terms: dict[str, Any],
    **settings: Any,
) -> None:
    """`terms` and `settings` are what the members must agree on; only `settings` enter the trace."""
    computes = record(group, writes, reads, **settings)
    core = current()
    if group is None or core.is_skipping:  # this rank stays out, and its destinations stay as they are
        return
    is_joined, is_one = join_cores(group)
    if is_one and core.index == 1:
        _swap_with_other_core(None)
        return
    payload = transfer.send() if computes else None
    if is_joined and not is_one:
        _swap_with_other_core(None)  # neither stores before both have loaded
    terms = {**terms, **settings, "calls per rank": 1 if is_one else core.machine.trace.lnc}
    terms.pop("priority", None)
    marks = core.machine.world.lineage(core.machine.trace).marks(core.latest)
    result = meet(group, terms, marks, payload, transfer.combine)
    if result is not None:
        transfer.receive(result)
    for tile in writes.values():
        tile.memory.skipped |= result is None
    if is_one:
        _swap_with_other_core(None)
    elif is_joined:
        _compare_with_other_core(writes.values() if result is not None else ())
    elif core.machine.shares_hbm and core.machine.trace.lnc == 1 and core.machine.trace.rank ^ 1 in group.members:
        meet_on_stack()  # both may have stored to one destination


def join_cores(group: Group) -> tuple[bool, bool]:
    """Whether the two cores share an operand, and so wait for each other here; and whether they share all of them."""
    core = current()
    accesses = core.latest.writes + core.latest.reads
    if core.machine.trace.lnc == 1 or all(access.allocation.space is not Space.shared_hbm for access in accesses):
        return False, False
    regions = [_region(access) for access in accesses if access.allocation.space is not Space.register]
    op, their_group, their_regions, site = _swap_with_other_core((core.op, group, regions, core.latest.site))
    if (op, their_group) != (core.op, group):
        problem = (
            f"core {core.index} calls {core.op} with {group}, where the other core calls {op} with {their_group} at "
            f"line {site.line}"
        )
        remedy = "make both cores call the same collectives on shared HBM, in the same order"
        stop(describe("unmatched-collective", problem, remedy, call_stack(), (site,)))
    return True, regions == their_regions


def _region(access: Access) -> tuple[object, ...]:
    return access.allocation, access.offset, access.shape, access.strides


def _swap_with_other_core(payload: Any) -> Any:
    core = current()
    other = 1 - core.index
    return swap(payload, other, other, COLLECTIVE, f"for core {other} to call {core.op} on shared HBM too")


def _compare_with_other_core(destinations: Iterable[Tensor]) -> None:
    """Cores with sources of their own each run the collective, and may deliver different results to one place."""
    shared = [(tile.memory, tile.access) for tile in destinations if tile.buffer is Space.shared_hbm]
    mine = {_region(access): memory.read(access).tobytes() for memory, access in shared if access}
    theirs = _swap_with_other_core(mine)
    for region, values in mine.items():
        if theirs.get(region, values) != values:
            problem = f"each core runs it on its own source, and both write their different results to {region[0]}"
            rules.broken("collective-on-both-cores", problem, "put the source in shared HBM, or give each core a dst")
