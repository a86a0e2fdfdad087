"""The collectives whose sizes are fixed when the kernel is compiled."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from trnlab.sim.isa import rules
from trnlab.sim.isa.base import begin
from trnlab.sim.isa.collectives import operands, payloads, steps
from trnlab.sim.isa.collectives.groups import MAX_CHANNELS, ReplicaGroup, own_ring
from trnlab.sim.isa.collectives.operands import ANY_MEMORY
from trnlab.sim.isa.descriptors import check_priority
from trnlab.sim.isa.ordering import NkiInstruction
from trnlab.sim.isa.values import Values
from trnlab.sim.state.context import current, fail, shown
from trnlab.sim.state.world import Group
from trnlab.sim.tensor.view import Tensor
from trnlab.trace.collectives import ranks_per_chip, ranks_per_instance
from trnlab.trace.dtypes import DType
from trnlab.trace.enums import HBM

Tensors = Sequence[Tensor]
Roles = dict[str, Tensor]
Spread = Callable[[Sequence[Values], DType], Sequence[Values | None]]
"""For one tensor of a call: from what each member sends to what each receives, in the destination's type."""
_CHANNELS_OF_PART_OF_AN_INSTANCE = 2


def all_reduce(
    srcs: Tensors,
    dsts: Tensors,
    replica_group: ReplicaGroup,
    op: Any,
    priority: int | None = None,
    name: str | None = None,
) -> NkiInstruction:
    """Every member gets the element-wise reduction of all members' sources."""
    group = operands.start("all_reduce", replica_group, priority)
    sources, targets = operands.by_role(ANY_MEMORY, True, srcs=srcs, dsts=dsts)
    operands.require_coalescing(group, sources)
    operands.require_one_kind_of_hbm(srcs=sources, dsts=targets)
    operands.require_shapes(sources, targets)
    operator = operands.reduction(op, sources)

    def spread(sent: Sequence[Values], dtype: DType) -> list[Values]:
        return [payloads.reduced(sent, operator, dtype)] * len(sent)

    _run(group, sources, targets, spread, _widened(srcs), op=operator.name, priority=priority)
    return steps.handle(name)


def all_gather(
    srcs: Tensors,
    dsts: Tensors,
    replica_group: ReplicaGroup,
    collective_dim: int,
    priority: int | None = None,
    name: str | None = None,
) -> NkiInstruction:
    """Every member gets all members' sources, joined along an axis."""
    group = operands.start("all_gather", replica_group, priority)
    sources, targets = operands.by_role(ANY_MEMORY, True, srcs=srcs, dsts=dsts)
    operands.require_coalescing(group, sources)
    operands.require_one_kind_of_hbm(srcs=sources, dsts=targets)
    axis = operands.axis_of(collective_dim, sources, (0, 1) if srcs[0].memory.allocation.on_chip else (0,))
    if group:
        operands.require_shapes(sources, targets, axis, join=len(group.members))

    def spread(sent: Sequence[Values], dtype: DType) -> list[Values]:
        return [payloads.joined(sent, axis)] * len(sent)

    _run(group, sources, targets, spread, _moved(srcs, dsts), collective_dim=axis, priority=priority)
    return steps.handle(name)


def reduce_scatter(
    srcs: Tensors,
    dsts: Tensors,
    replica_group: ReplicaGroup,
    collective_dim: int,
    op: Any,
    priority: int | None = None,
    name: str | None = None,
) -> NkiInstruction:
    """Member i gets piece i of the reduction of all members' sources."""
    group = operands.start("reduce_scatter", replica_group, priority)
    sources, targets = operands.by_role(ANY_MEMORY, True, srcs=srcs, dsts=dsts)
    operands.require_coalescing(group, sources)
    axis, operator = operands.axis_of(collective_dim, sources, (0,)), operands.reduction(op, sources)
    if group:
        operands.require_shapes(sources, targets, axis, split=len(group.members))

    def spread(sent: Sequence[Values], dtype: DType) -> list[Values]:
        return payloads.pieces(payloads.reduced(sent, operator, dtype), len(sent), axis)

    _run(group, sources, targets, spread, _widened(srcs), collective_dim=axis, op=operator.name, priority=priority)
    return steps.handle(name)


def all_to_all(
    srcs: Tensors,
    dsts: Tensors,
    replica_group: ReplicaGroup,
    collective_dim: int,
    priority: int | None = None,
    name: str | None = None,
) -> NkiInstruction:
    """Piece j of member i's source becomes piece i of member j's destination."""
    group = operands.start("all_to_all", replica_group, priority)
    sources, targets = operands.by_role(HBM, True, srcs=srcs, dsts=dsts)
    axis, trace = operands.axis_of(collective_dim, sources, (0,)), current().machine.trace
    if group:
        count, least = len(group.members), ranks_per_chip(trace.target, trace.lnc)
        operands.require_shapes(sources, targets, axis, split=count, join=count)
        problem = f"its group has {count} ranks; nki-library runs it only on a whole chip's {least} or more"
        rules.require(count >= least, "collective-topology", problem, "use a larger group, or all_gather")

    def spread(sent: Sequence[Values], dtype: DType) -> list[Values]:
        def exchanged(by_sender: np.ndarray) -> np.ndarray:
            by_receiver = np.stack(np.split(by_sender, len(sent), axis + 1))
            return np.moveaxis(by_receiver, 1, axis + 1)

        stacked = payloads.joined([each.moved(lambda array: array[None]) for each in sent], 0)
        return payloads.pieces(stacked.moved(exchanged), len(sent), 0)

    _run(group, sources, targets, spread, _moved(srcs, dsts), collective_dim=axis, priority=priority)
    return steps.handle(name)


def collective_permute(
    srcs: Tensors,
    dsts: Tensors,
    source_target_pairs: Any,
    priority: int | None = None,
    name: str | None = None,
) -> NkiInstruction:
    """Each target gets its source's tensor. A rank that no pair names stays out."""
    begin("collective_permute")
    check_priority(priority)
    group = own_ring(source_target_pairs)
    sources, targets = operands.by_role(HBM, False, srcs=srcs, dsts=dsts)
    operands.require_shapes(sources, targets)

    def spread(sent: Sequence[Values], dtype: DType) -> list[Values | None]:
        assert group is not None  # its members are in the order of its pairs
        return [sent[-1] if len(group.pairs) == len(sent) else None, *sent[:-1]]

    _run(group, sources, targets, spread, _moved(srcs, dsts), priority=priority)
    return steps.handle(name)


def collective_permute_implicit(
    srcs_by_channel: Sequence[Tensors],
    dsts_by_channel: Sequence[Tensors],
    replica_group: ReplicaGroup,
    channel_ids: Sequence[int] = (0,),
    priority: int | None = None,
    name: str | None = None,
) -> NkiInstruction:
    """Each member gets its predecessor's tensors. A device chooses the ring; here it is the order of the list."""
    group = operands.start("collective_permute_implicit", replica_group, priority)
    srcs, dsts = _by_channel(group, channel_ids, srcs_by_channel=srcs_by_channel, dsts_by_channel=dsts_by_channel)
    sources, targets = operands.by_role(ANY_MEMORY, True, srcs=srcs, dsts=dsts)
    operands.require_shapes(sources, targets)
    _run(group, sources, targets, _to_successor, _moved(srcs, dsts), priority=priority)
    return steps.handle(name)


def collective_permute_implicit_reduce(
    srcs0_by_channel: Sequence[Tensors],
    srcs1_by_channel: Sequence[Tensors],
    dsts_by_channel: Sequence[Tensors],
    replica_group: ReplicaGroup,
    op: Any,
    channel_ids: Sequence[int] = (0,),
    priority: int | None = None,
    name: str | None = None,
) -> NkiInstruction:
    """Each member gets its predecessor's op(src0, src1)."""
    group = operands.start("collective_permute_implicit_reduce", replica_group, priority)
    lists = {"srcs0_by_channel": srcs0_by_channel, "srcs1_by_channel": srcs1_by_channel}
    srcs0, srcs1, dsts = _by_channel(group, channel_ids, **lists, dsts_by_channel=dsts_by_channel)
    lefts, rights, targets = operands.by_role(ANY_MEMORY, True, srcs0=srcs0, srcs1=srcs1, dsts=dsts)
    operands.require_shapes(lefts, targets)
    operands.require_shapes(rights, targets)
    operator = operands.reduction(op, lefts)

    def send(channel: int) -> Values:
        shape = dsts[channel].shape
        sides = [payloads.widened(side[channel]).moved(lambda array: array.reshape(shape)) for side in (srcs0, srcs1)]
        return payloads.reduced(sides, operator, dsts[channel].dtype)

    _run(group, lefts | rights, targets, _to_successor, send, op=operator.name, priority=priority)
    return steps.handle(name)


def _to_successor(sent: Sequence[Values], dtype: DType) -> list[Values]:
    return [sent[-1], *sent[:-1]]


def _by_channel(group: Group | None, channel_ids: Sequence[int], **lists: Any) -> list[list[Tensor]]:
    """For each argument, its one tensor for each channel."""
    core, count = current(), len(channel_ids)
    for name, channels in lists.items():
        is_nested = isinstance(channels, list | tuple) and all(isinstance(each, list | tuple) for each in channels)
        if not is_nested or [*map(len, channels)] != [1] * count:
            problem = f"{core.op}: {name} is {shown(channels)}, and channel_ids is {shown(channel_ids)}"
            fail("collective-operands", problem, "pass a list of one tensor for each channel, such as [[src]]")
    is_valid = count <= MAX_CHANNELS and list(channel_ids) == list(range(count))
    remedy = f"count up from 0, with {MAX_CHANNELS} channels at most"
    rules.require(is_valid, "channel-ids", f"channel_ids is {shown(channel_ids)}", remedy)
    whole = ranks_per_instance(core.target, core.machine.trace.lnc)
    if is_valid and group and count > _CHANNELS_OF_PART_OF_AN_INSTANCE and len(group.members) < whole:
        problem = f"it uses {count} channels, which only a group of a whole instance's {whole} ranks has"
        rules.broken("collective-topology", problem, f"use {_CHANNELS_OF_PART_OF_AN_INSTANCE} channels at most")
    return [[tensor for (tensor,) in channels] for channels in lists.values()]


def _moved(srcs: Tensors, dsts: Tensors) -> Callable[[int], Values]:
    return lambda index: payloads.moved(srcs[index], dsts[index].dtype)


def _widened(srcs: Tensors) -> Callable[[int], Values]:
    return lambda index: payloads.widened(srcs[index])


def _run(
    group: Group | None, sources: Roles, targets: Roles, spread: Spread, send: Callable[[int], Values], **settings: Any
) -> None:
    """The tensors of one call are exchanged each on its own."""
    dsts = list(targets.values())

    def combine(by_member: list[list[Values]]) -> list[Any]:
        by_tensor = [spread(sent, dst.dtype) for dst, sent in zip(dsts, zip(*by_member, strict=True), strict=True)]
        return list(zip(*by_tensor, strict=True))

    def receive(results: Sequence[Values | None]) -> None:
        for dst, values in zip(dsts, results, strict=True):
            if values is not None:
                payloads.deliver(dst, values)

    transfer = steps.Transfer(lambda: [send(index) for index in range(len(dsts))], combine, receive)
    steps.run(group, targets, sources, transfer, operands.terms(sources, targets), **settings)
