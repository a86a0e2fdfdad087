"""Which ranks run a collective together, and where a rank stands among them."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any

import numpy as np

from trnlab.sim.isa import rules
from trnlab.sim.isa.base import begin, issue
from trnlab.sim.isa.registers import VirtualRegister
from trnlab.sim.isa.scalars import NkiScalar
from trnlab.sim.isa.values import store_bits
from trnlab.sim.state.context import current, fail, shown
from trnlab.sim.state.objects import NKIObject
from trnlab.sim.state.world import Group, name_ranks
from trnlab.sim.tensor.allocate import require_name
from trnlab.trace.enums import Engine

Lists = tuple[tuple[int, ...], ...]
MAX_CHANNELS = 4


class rg_partition_op(Enum):
    div = "div"
    mod = "mod"
    bitwise_and = "and"


class ReplicaGroup(NKIObject):
    """Lists of ranks. Each list runs a collective on its own."""

    def __init__(self, value: Sequence[Sequence[int]]) -> None:
        self.value = value

    @property
    def _value(self) -> Sequence[Sequence[int]]:
        """nki-library reads it under this name too."""
        return self.value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ReplicaGroup) and [*map(list, self.value)] == [*map(list, other.value)]

    def __hash__(self) -> int:
        return hash(tuple(map(tuple, self.value)))

    def __reduce__(self) -> tuple[Any, ...]:
        """By its constructor, so that AWS's class can take its place when it is sent to a device."""
        return type(self), (self.value,)

    def __repr__(self) -> str:
        return f"ReplicaGroup({self.value!r})"

    @staticmethod
    def from_partition_op(world_size: int, op: rg_partition_op, operand: int) -> ReplicaGroup:
        """Ranks for which `op(rank, operand)` is the same form one list."""
        if not isinstance(op, rg_partition_op):
            raise TypeError(f"op is a member of rg_partition_op, such as rg_partition_op.div, not {op!r}")
        apply = {"div": operator.floordiv, "mod": operator.mod, "and": operator.and_}[op.value]
        lists = defaultdict(list)
        for rank in range(world_size):
            lists[apply(rank, operand)].append(rank)
        return ReplicaGroup(list(lists.values()))


def own_group(replica_group: Any) -> Group | None:
    """The list that has this rank in it, if there is one."""
    if not isinstance(replica_group, ReplicaGroup):
        problem = f"{current().op}: replica_group is {shown(replica_group)}"
        fail("replica-group", problem, "pass a ReplicaGroup, such as ReplicaGroup([[0, 1], [2, 3]])")
    return _own(_by_list, replica_group.value, "lists of ranks, such as ReplicaGroup([[0, 1], [2, 3]])")


def own_ring(source_target_pairs: Any) -> Group | None:
    """The pairs that this rank is linked with, if there are any."""
    group = _own(_by_ring, source_target_pairs, "pairs of ranks, such as [(0, 1), (1, 0)]")
    if group and len(group.pairs) < len(group.members):
        problem = f"{group} do not form a ring, and the runtime documents only rings"
        rules.broken("open-permute", problem, "send from the last rank back to the first")
    return group


def _own(divide: Callable[[Lists], dict[int, Group]], value: Any, wanted: str) -> Group | None:
    core = current()
    world = core.machine.world
    try:
        given = tuple(map(tuple, value))
        groups = world.groups.get((divide, given))
        lists = () if groups else tuple(tuple(map(operator.index, each)) for each in given)
    except TypeError:
        groups, lists = None, ()
    if groups is None:
        if not lists or not all(lists) or (divide is _by_ring and {*map(len, lists)} != {2}):
            fail("replica-group", f"{core.op} cannot take {shown(value)} as its ranks", f"pass {wanted}")
        _require_in_launch(lists, world.size)
        groups = world.groups[divide, lists] = divide(lists)
    return groups.get(core.machine.trace.rank)


def _require_in_launch(lists: Lists, size: int) -> None:
    if missing := sorted({rank for each in lists for rank in each if not 0 <= rank < size}):
        problem = f"{current().op} names {name_ranks(missing)}, but the launch has only {name_ranks(range(size))}"
        several = "launch it on several ranks, with trnlab.sim.run_ranks or trnlab.ByRank arguments"
        fail("missing-rank", problem, several if size == 1 else "name only ranks of the launch")


def _by_list(lists: Lists) -> dict[int, Group]:
    _require_once([rank for each in lists for rank in each], "in its replica group")
    return {rank: group for group in map(Group, lists) for rank in group.members}


def _by_ring(pairs: Lists) -> dict[int, Group]:
    _require_once([source for source, _ in pairs], "as a source")
    _require_once([target for _, target in pairs], "as a target")
    targets = {pair[0]: pair[1] for pair in pairs}
    groups: dict[int, Group] = {}
    for first in [*sorted(targets.keys() - targets.values()), *sorted(targets)]:  # a chain is followed from its start
        if first not in groups:
            ring = [first]
            while targets.get(ring[-1], first) != first:
                ring.append(targets[ring[-1]])
            linked = tuple((source, targets[source]) for source in ring if source in targets)
            groups |= dict.fromkeys(ring, Group(tuple(ring), linked))
    return groups


def _require_once(ranks: list[int], where: str) -> None:
    if len(set(ranks)) < len(ranks):
        repeated = next(rank for rank in ranks if ranks.count(rank) > 1)
        fail("replica-group", f"{current().op} has rank {repeated} twice {where}", "name each rank once")


def position(group: Group) -> int:
    return group.members.index(current().machine.trace.rank)


def rank_id(name: str | None = None) -> NkiScalar:
    """This rank's number in the launch, as a run-time value."""
    return _run_time(current().machine.trace.rank, name)


def self_index_in_replica_group(replica_group: ReplicaGroup, name: str | None = None) -> NkiScalar:
    """From NKI 0.8: this rank's position in its list, as a run-time value."""
    begin("self_index_in_replica_group")
    return _run_time(position(_required_group(replica_group)), name)


def collective_permute_implicit_current_processing_rank_id(
    iteration_id: Any, replica_group: ReplicaGroup, channel_id: int = 0, name: str | None = None
) -> NkiScalar:
    """The rank whose data is here after `iteration_id` steps of the ring."""
    begin("collective_permute_implicit_current_processing_rank_id")
    group = _required_group(replica_group)
    is_channel = 0 <= operator.index(channel_id) < MAX_CHANNELS
    rules.require(is_channel, "channel-ids", f"channel_id is {channel_id}", f"use 0 to {MAX_CHANNELS - 1}")
    source = iteration_id if isinstance(iteration_id, VirtualRegister) else None
    steps = operator.index(iteration_id) if source is None else source.value("a ring's step") or 0
    return _run_time(group.members[(position(group) - steps) % len(group.members)], name, source)


def _required_group(replica_group: Any) -> Group:
    if (group := own_group(replica_group)) is None:
        problem = f"{current().op}: rank {current().machine.trace.rank} is in no list of the replica group"
        fail("replica-group", problem, "put every rank into one list")
    return group


def _run_time(value: int, name: str | None, source: VirtualRegister | None = None) -> NkiScalar:
    """Every rank runs one program, so the value is no part of the instruction's form."""
    begin("register_move")
    core, scalar = current(), NkiScalar()
    if issue(Engine.sync, {"dst": scalar.as_index()}, {"src": None if source is None else source.as_index()}):
        store_bits(scalar.as_index(), np.int32(value), None)
    core.latest.digest, scalar.frozen = value, True
    if name is not None:
        core.name_latest(require_name(name))
    return scalar
