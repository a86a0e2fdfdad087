"""The exchanges of `nki.lnc`, from NKI 0.8. They have a priority, and no pipe."""

from __future__ import annotations

from typing import Any

from trnlab.sim.isa import exchange, rules
from trnlab.sim.isa.base import instruction
from trnlab.sim.isa.descriptors import check_priority
from trnlab.sim.tensor.view import Tensor
from trnlab.trace.enums import DmaEngine


@instruction(since=3, after_name=1)
def sendrecv(
    src: Tensor,
    dst: Tensor,
    send_to_rank: int,
    recv_from_rank: int,
    dma_engine: DmaEngine = DmaEngine.dma,
    priority: int | None = None,
) -> None:
    """Send `src` to a core, and wait for a core's tile in `dst`. The cores' calls pair up in program order."""
    check_priority(priority)
    if priority is not None and dma_engine is DmaEngine.gpsimd_dma:
        rules.broken("dma-priority", "dma_engine.gpsimd_dma takes no priority", "leave priority out")
    exchange.send_and_receive(src, dst, send_to_rank, recv_from_rank, None, dma_engine)


@instruction(since=3, after_name=1)
def sendrecv_compute(
    src: Tensor, dst: Tensor, send_to_rank: int, recv_from_rank: int, reduce_op: Any, priority: int | None = None
) -> None:
    """dst = reduce_op(src, the other core's src), both in SBUF or both in private HBM."""
    check_priority(priority)
    exchange.send_and_reduce(src, dst, send_to_rank, recv_from_rank, reduce_op)
