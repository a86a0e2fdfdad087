"""Barriers and transfers between the two cores of an LNC 2 launch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from trnlab.sim.isa import rules
from trnlab.sim.isa.base import instruction, issue
from trnlab.sim.isa.collectives.meeting import meet_on_stack
from trnlab.sim.isa.operators import alu_operator
from trnlab.sim.isa.rules import require
from trnlab.sim.isa.values import Values, load, load_as, store, store_bits, taint_of
from trnlab.sim.state.context import current, fail, report, shown
from trnlab.sim.state.interleave import wait_until
from trnlab.sim.tensor.view import Tensor
from trnlab.trace.dtypes import DType
from trnlab.trace.enums import DmaEngine, Engine, Space

_BARRIER_PIPE = "barrier"
_GPSIMD_DMA_ELEMENTS = 256


@instruction(since=3)
def core_barrier(data: Tensor, cores: Sequence[int], engine: Engine = Engine.gpsimd) -> None:
    """Wait until the other core has come here too, so that its stores to `data` can be read."""
    rules.require_space(tuple(Space), data=data)
    named = tuple(np.ravel(cores).tolist())
    is_alone = named == (0,) and current().machine.trace.lnc == 1
    require(named == (0, 1) or is_alone, "barrier-cores", f"cores is {shown(cores)}", "pass (0, 1)")
    # AWS's own library has both of these.
    if is_alone:
        report("lone-barrier", "core_barrier is documented only for cores (0, 1)", "skip it at LNC 1")
    if data.buffer != Space.shared_hbm:
        problem = f"core_barrier names {data.memory.allocation}, which the cores do not share"
        report("barrier-space", problem, "name the tensor in shared HBM that it guards")
    engine = rules.engine_among(engine, Engine.gpsimd, Engine.sync, Engine.vector, Engine.scalar, Engine.tensor)
    issue(Engine.gpsimd if engine is Engine.unknown else engine, {"data": data}, {"data": data})
    if current().is_skipping:
        return
    if not is_alone and meet_on_stack():
        report("barrier-between-ranks", "at LNC 1, core_barrier has no second core to wait for", "launch it at LNC 2")
        return
    other = 0 if is_alone else 1 - current().index
    swap(None, other, other, _BARRIER_PIPE, "at a core_barrier")


@instruction(since=3)
def sendrecv(
    src: Tensor,
    dst: Tensor,
    send_to_rank: int,
    recv_from_rank: int,
    pipe_id: int,
    dma_engine: DmaEngine = DmaEngine.dma,
) -> None:
    """Send `src` to a core, and wait for a core's tile in `dst`."""
    send_and_receive(src, dst, send_to_rank, recv_from_rank, pipe_id, dma_engine)


def send_and_receive(src: Tensor, dst: Tensor, receiver: int, sender: int, pipe_id: Any, dma_engine: Any) -> None:
    computes = _issue_exchange(src, dst, receiver, sender, dma_engine, Space.sbuf)
    sent = load_as(src, dst.dtype).moved(np.copy) if computes else None
    if received := _exchange(sent, dst, receiver, sender, pipe_id):
        store_bits(dst, *received)


@instruction(since=3)
def sendrecv_compute(src: Tensor, dst: Tensor, send_to_rank: int, recv_from_rank: int, reduce_op: Any) -> None:
    """From NKI 0.7: dst = reduce_op(src, the other core's src), both in SBUF or both in private HBM."""
    send_and_reduce(src, dst, send_to_rank, recv_from_rank, reduce_op)


def send_and_reduce(src: Tensor, dst: Tensor, receiver: int, sender: int, reduce_op: Any) -> None:
    operator = alu_operator(reduce_op, ["add", "maximum", "minimum"], "reduce_op")
    space = Space.private_hbm if getattr(src, "buffer", None) is Space.private_hbm else Space.sbuf
    computes = _issue_exchange(src, dst, receiver, sender, DmaEngine.dma, space)
    sent = load(src).moved(np.copy) if computes else None
    if (received := _exchange(sent, dst, receiver, sender)) and sent:
        store(dst, operator.apply(sent.data, received.data), taint_of(sent, received))


def _issue_exchange(src: Tensor, dst: Tensor, receiver: int, sender: int, dma_engine: Any, space: Space) -> bool:
    rules.require_space((space,), src=src, dst=dst)
    rules.require_extent(src.shape[0], src.free_size, dst=dst)
    rules.require_same_dtype(src=src, dst=dst)
    if current().machine.trace.lnc == 1 and receiver == sender == 0:  # any other core is never heard from
        rules.broken("exchange-at-lnc-1", "it needs LNC 2", "copy the tile instead when nl.num_programs() is 1")
    if receiver not in (0, 1) or sender not in (0, 1):
        fail("rank", f"{current().op} names cores {receiver} and {sender}", "use 0 or 1")
    mode = rules.member(DmaEngine, dma_engine, "dma_engine")
    if mode is DmaEngine.gpsimd_dma:
        rules.require_within(1, _GPSIMD_DMA_ELEMENTS, src.free_size, "the free size for gpsimd_dma")
    return issue(Engine.dma, {"dst": dst}, {"src": src}, mode=mode.name)


def _exchange(sent: Values | None, dst: Tensor, receiver: int, sender: int, pipe_id: Any = None) -> Values | None:
    """The other side's values; None if its arithmetic was skipped. The cores' calls pair up in program order."""
    if (core := current()).is_skipping:
        return None
    form: tuple[int, int, DType] = dst.shape[0], dst.free_size, dst.dtype
    what = f"for a {core.op} of core {sender}"
    received, their_form, their_id = swap((sent, form, pipe_id), receiver, sender, core.op, what)
    if None not in (pipe_id, their_id) and pipe_id != their_id and core.index == 0:
        problem = f"core 0 waits on pipe {shown(pipe_id)}, while core 1 sends on pipe {shown(their_id)}"
        report("pipe-ids-differ", problem, "give both sides of an exchange one pipe_id")
    if their_form != form:
        rules.mismatch("core {} sends {} x {} {}, but dst holds {} x {} {}".format(sender, *their_form, *form))
    dst.memory.skipped |= received is None
    return received


def swap(payload: Any, receiver: int, sender: int, pipe: Any, what: str) -> Any:
    core = current()
    step, mail = core.latest, core.machine.mail
    mail[core.index, receiver, pipe].append((step, payload))
    inbox = mail[sender, core.index, pipe]
    wait_until(lambda: bool(inbox), what)
    partner, received = inbox.popleft()
    if sender != core.index:
        step.partner = partner
    return received
