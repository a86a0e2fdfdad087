"""The `_v` collectives, whose counts and places come from a tensor of metadata at run time. Operands count as flat."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trnlab.sim.isa import rules
from trnlab.sim.isa.base import begin
from trnlab.sim.isa.collectives import operands, payloads, steps
from trnlab.sim.isa.collectives.groups import ReplicaGroup
from trnlab.sim.isa.ordering import NkiInstruction
from trnlab.sim.isa.values import Values, store_bits
from trnlab.sim.state.context import current, fail, shown
from trnlab.sim.state.world import Group
from trnlab.sim.tensor.addressing import read_indices
from trnlab.sim.tensor.allocate import registers
from trnlab.sim.tensor.view import Tensor
from trnlab.trace.collectives import PREPARE, TRIGGER, ranks_per_chip
from trnlab.trace.dtypes import int32, uint32
from trnlab.trace.enums import HBM
from trnlab.trace.releases import Release

_SEND_COUNTS, _SEND_STARTS, _RECEIVED_COUNTS, _RECEIVE_STARTS = range(4)
_GATHER, _TRN3 = "all_gather_v", 4


class _Call(NamedTuple):
    op: str
    group: Group | None
    src: Tensor
    dst: Tensor
    metadata: Tensor
    writes_counts: bool
    has_rdispls: bool
    priority: int | None

    def row(self, index: int) -> Tensor:
        return self.metadata[..., index : index + 1, :]


class _Plan(NamedTuple):
    """The metadata as it was read, with one entry for each member."""

    counts: np.ndarray
    starts: np.ndarray
    places: np.ndarray


class _Prepared(NkiInstruction):
    """What a `_prepare` call returns, for its trigger."""

    __slots__ = ("call", "plan", "slot")
    call: _Call
    plan: _Plan | None
    slot: Tensor


def all_to_all_v(
    srcs: Sequence[Tensor],
    dsts: Sequence[Tensor],
    replica_group: ReplicaGroup,
    metadata_tensor: Tensor,
    recv_counts_known: bool = False,
    has_rdispls: bool = False,
    priority: int | None = None,
    name: str | None = None,
) -> NkiInstruction:
    """Each member sends each member a piece of its source, of a size that the metadata gives."""
    call = _check("all_to_all_v", srcs, dsts, replica_group, metadata_tensor, recv_counts_known, has_rdispls, priority)
    return _transfer(call, None, name)


def all_gather_v(
    srcs: Sequence[Tensor],
    dsts: Sequence[Tensor],
    replica_group: ReplicaGroup,
    metadata_tensor: Tensor,
    recv_counts_known: bool = False,
    has_rdispls: bool = False,
    priority: int | None = None,
    name: str | None = None,
) -> NkiInstruction:
    """From NKI 0.6: each member sends one piece of its source to all members."""
    call = _check(_GATHER, srcs, dsts, replica_group, metadata_tensor, recv_counts_known, has_rdispls, priority)
    return _transfer(call, None, name)


def all_to_all_v_prepare(
    srcs: Sequence[Tensor],
    dsts: Sequence[Tensor],
    replica_group: ReplicaGroup,
    metadata_tensor: Tensor,
    recv_counts_known: bool = False,
    has_rdispls: bool = False,
    priority: int | None = None,
    name: str | None = None,
) -> NkiInstruction:
    """From NKI 0.7: read the metadata of an `all_to_all_v`, whose source may be filled later."""
    call = _check("all_to_all_v", srcs, dsts, replica_group, metadata_tensor, recv_counts_known, has_rdispls, priority)
    return _prepare(call, name)


def all_gather_v_prepare(
    srcs: Sequence[Tensor],
    dsts: Sequence[Tensor],
    replica_group: ReplicaGroup,
    metadata_tensor: Tensor,
    recv_counts_known: bool = False,
    has_rdispls: bool = False,
    priority: int | None = None,
    name: str | None = None,
) -> NkiInstruction:
    """From NKI 0.7: read the metadata of an `all_gather_v`, whose source may be filled later."""
    call = _check(_GATHER, srcs, dsts, replica_group, metadata_tensor, recv_counts_known, has_rdispls, priority)
    return _prepare(call, name)


def all_to_all_v_trigger(prepare_instr: NkiInstruction, name: str | None = None) -> NkiInstruction:
    """From NKI 0.7: move the data of a prepared `all_to_all_v`."""
    return _trigger("all_to_all_v", prepare_instr, name)


def all_gather_v_trigger(prepare_instr: NkiInstruction, name: str | None = None) -> NkiInstruction:
    """From NKI 0.7: move the data of a prepared `all_gather_v`."""
    return _trigger(_GATHER, prepare_instr, name)


def _check(
    op: str,
    srcs: Sequence[Tensor],
    dsts: Sequence[Tensor],
    replica_group: ReplicaGroup,
    metadata: Tensor,
    counts_known: bool,
    has_rdispls: bool,
    priority: int | None,
) -> _Call:
    group = operands.start(op, replica_group, priority)
    operands.by_role(HBM, False, srcs=srcs, dsts=dsts)
    rules.require_space(rules.DMA_SPACES, metadata_tensor=metadata)
    rules.require_dtype((uint32,), metadata_tensor=metadata)
    if op == _GATHER and has_rdispls:
        rules.broken("collective-metadata", "it does not support has_rdispls=True", "leave it out")
    if group:
        _check_metadata(metadata, len(group.members), has_rdispls)
        _check_topology(op, len(group.members))
    writes_counts = not counts_known and metadata.ndim > 1 and metadata.shape[-2] > _RECEIVED_COUNTS
    return _Call(op, group, srcs[0], dsts[0], metadata, writes_counts, bool(has_rdispls), priority)


def _check_metadata(metadata: Tensor, members: int, has_rdispls: bool) -> None:
    """NKI 0.3 also takes two rows."""
    wanted = (*(1,) * metadata.memory.allocation.on_chip, 4 if has_rdispls else 3, members)
    least = 2 if not has_rdispls and current().machine.release in (None, Release(0, 3)) else wanted[-2]
    if not any(metadata.shape == (*wanted[:-2], rows, members) for rows in range(least, 5)):
        problem = f"{current().op}: metadata_tensor has shape {metadata.shape}, for a group of {members} ranks"
        fail("collective-metadata", problem, f"give it the shape {wanted}")


def _check_topology(op: str, members: int) -> None:
    trace = current().machine.trace
    chip = ranks_per_chip(trace.target, 2)
    if op == _GATHER and (trace.lnc, members) != (2, chip):
        wanted = f"the {chip} ranks of one chip"
    elif op != _GATHER and trace.target.generation >= _TRN3 and (trace.lnc == 1 or members % chip or members == chip):
        wanted = "all ranks of several chips"
    else:
        return
    problem = f"it has {members} ranks at LNC {trace.lnc}, but is documented only for {wanted} at LNC 2"
    rules.broken("collective-topology", problem, "use such a group; a rank with nothing to send has counts of 0")


def _prepare(call: _Call, name: str | None) -> NkiInstruction:
    core = current()
    begin(call.op + PREPARE)
    problem = "Trn3 UltraServers do not support the split into prepare and trigger"
    rules.require(core.target.generation < _TRN3, "collective-topology", problem, f"call {call.op}")
    slot = registers("the prepared collective", 1, int32)
    steps.record(call.group, {"slot": slot}, {"metadata_tensor": call.metadata}, priority=call.priority)
    plan = None
    if call.group and not core.is_skipping:
        steps.join_cores(call.group)
        plan = _read_plan(call)
    steps.handle(name)
    prepared = _Prepared(core.latest, core.loop)
    prepared.call, prepared.plan, prepared.slot = call, plan, slot
    return prepared


def _trigger(op: str, prepared: NkiInstruction, name: str | None) -> NkiInstruction:
    begin(op + TRIGGER)
    if not isinstance(prepared, _Prepared) or prepared.call.op != op:
        given = f"that of {prepared.call.op}{PREPARE}" if isinstance(prepared, _Prepared) else shown(prepared)
        fail("unpaired-prepare", f"{op}{TRIGGER}: prepare_instr is {given}", f"pass what {op}{PREPARE} returned")
    return _transfer(prepared.call, prepared, name)


def _read_plan(call: _Call) -> _Plan:
    assert call.group is not None
    members = len(call.group.members)

    def read(row: int) -> np.ndarray:
        view = call.row(row)
        return np.broadcast_to(read_indices(view[..., :1] if call.op == _GATHER and row < 2 else view).ravel(), members)

    places = read(_RECEIVE_STARTS) if call.has_rdispls else np.arange(members) * (call.dst.size // members)
    plan = _Plan(read(_SEND_COUNTS), read(_SEND_STARTS), places)
    if (beyond := np.flatnonzero((plan.counts > 0) & (plan.starts + plan.counts > call.src.size))).size:
        index = beyond[0]
        problem = (
            f"{current().op} sends {plan.counts[index]:,} elements from element {plan.starts[index]:,} on to rank "
            f"{call.group.members[index]}, but its source has {call.src.size:,}"
        )
        fail("collective-counts", problem, "count in elements, and keep each piece inside the source")
    return plan


def _transfer(call: _Call, prepared: _Prepared | None, name: str | None) -> NkiInstruction:
    writes = {"dsts[0]": call.dst} | ({"counts": call.row(_RECEIVED_COUNTS)} if call.writes_counts else {})
    steering = {"metadata_tensor": call.metadata} if prepared is None else {"slot": prepared.slot}
    plan = prepared.plan if prepared else None

    def send() -> tuple[Values, _Plan]:
        nonlocal plan
        plan = plan or _read_plan(call)
        return payloads.moved(call.src, call.dst.dtype).moved(np.ravel), plan

    def receive(pieces: list[Values]) -> None:
        assert plan is not None
        _place(call, pieces, plan.places)
        if call.writes_counts:
            store_bits(writes["counts"], np.array([piece.data.size for piece in pieces], np.uint32), None)

    reads = {"srcs[0]": call.src, "dsts[0]": call.dst, **steering}
    transfer, terms = steps.Transfer(send, _cut, receive), {"types": str(call.dst.dtype)}
    steps.run(call.group, writes, reads, transfer, terms, priority=call.priority)
    return steps.handle(name)


def _cut(by_sender: list[tuple[Values, _Plan]]) -> list[list[Values]]:
    """For each receiver, its piece of each sender's source."""
    by_receiver: list[list[Values]] = [[] for _ in by_sender]
    for (data, taint), plan in by_sender:
        for pieces, start, count in zip(by_receiver, plan.starts.tolist(), plan.counts.tolist(), strict=True):
            span = slice(start, start + count)
            pieces.append(Values(data[span], None if taint is None else taint[span]))
    return by_receiver


def _place(call: _Call, pieces: list[Values], places: np.ndarray) -> None:
    assert call.group is not None
    size, arrived = call.dst.size, payloads.joined(pieces, 0)
    landed = np.zeros(size, bool)
    spans = [np.s_[place : place + piece.data.size] for piece, place in zip(pieces, places.tolist(), strict=True)]
    for sender, span in zip(call.group.members, spans, strict=True):
        if span.stop > span.start and (span.stop > size or landed[span].any()):
            where = f"past the {size:,} of its destination" if span.stop > size else "over another rank's piece"
            problem = (
                f"{current().op}: rank {current().machine.trace.rank} gets rank {sender}'s piece at elements "
                f"{span.start:,} to {span.stop - 1:,}, which is {where}"
            )
            fail("collective-counts", problem, "leave room in the destination for each rank's largest piece")
        landed[span] = True
    order = np.concatenate([np.arange(span.start, span.stop) for span in spans])

    def scattered(flat: np.ndarray) -> np.ndarray:
        whole = np.zeros(size, flat.dtype)
        whole[order] = flat
        return whole

    payloads.deliver(call.dst, arrived.moved(scattered), landed)
