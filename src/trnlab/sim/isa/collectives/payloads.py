"""Values on their way between ranks. What is undefined on the sender stays so, and still names its read."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from trnlab.sim.isa.operators import Operator
from trnlab.sim.isa.values import Taint, Values, constant, load, load_as, store_bits, taint_of
from trnlab.sim.state.context import current
from trnlab.sim.tensor.view import Tensor
from trnlab.trace.dtypes import DType


def moved(src: Tensor, dtype: DType) -> Values:
    """A source to be passed on as it is, in its own shape."""
    return _sent(load_as(src, dtype), src)


def widened(src: Tensor) -> Values:
    """A source to be reduced, in float32."""
    return _sent(load(src), src)


def _sent(values: Values, src: Tensor) -> Values:
    """A copy, whose taint is in the codes that the ranks have in common."""
    machine = current().machine
    world, rank = machine.world, machine.trace.rank

    def common(code: int) -> int:
        finding = machine.origins.finding(code)
        if finding not in world.senders:
            finding = replace(finding, message=f"on rank {rank}, {finding.message}")
        return world.origins.code(finding, rank=world.senders.setdefault(finding, rank))

    return Values(values.data.copy(), _recoded(values.taint, common)).moved(lambda array: array.reshape(src.shape))


def deliver(dst: Tensor, values: Values, where: np.ndarray | None = None) -> None:
    """Store values of the destination's type and number."""
    machine = current().machine

    def own(code: int) -> int:
        finding = machine.world.origins.finding(code)
        return machine.origins.code(finding, rank=machine.world.senders[finding])

    store_bits(dst, values.data, _recoded(values.taint, own), where)


def _recoded(taint: Taint, recode: Callable[[int], int]) -> Taint:
    if taint is None:
        return None
    table = np.zeros(256, np.uint8)
    for code in np.flatnonzero(np.bincount(taint.ravel())[1:]) + 1:
        table[code] = recode(int(code))
    return np.asarray(table[taint])


def reduced(parts: Sequence[Values], operator: Operator, dtype: DType) -> Values:
    """In the order of the list, and rounded once."""
    total = parts[0].data
    for part in parts[1:]:
        total = operator.apply(total, part.data)
    return Values(constant(total, dtype), taint_of(*parts))


def joined(parts: Sequence[Values], axis: int) -> Values:
    data = np.concatenate([part.data for part in parts], axis)
    if all(part.taint is None for part in parts):
        return Values(data)
    taints = [np.zeros(part.data.shape, np.uint8) if part.taint is None else part.taint for part in parts]
    return Values(data, np.concatenate(taints, axis))


def pieces(whole: Values, count: int, axis: int) -> list[Values]:
    taints = [None] * count if whole.taint is None else np.split(whole.taint, count, axis)
    return [Values(*piece) for piece in zip(np.split(whole.data, count, axis), taints, strict=True)]
