"""Bitwise operators. They follow undefined values bit by bit, so that a mask or a shift can remove them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from trnlab.sim.isa.operators import Operator, combine
from trnlab.sim.isa.values import Taint, Values, load_bits, store_bits, taint_of, undefined_bits
from trnlab.sim.state.context import current, fail, report
from trnlab.sim.tensor.view import Tensor

_NONE, _ALL = np.uint32(0), np.uint32(0xFFFFFFFF)


class Bits(NamedTuple):
    """Bit patterns, zero-extended to 32 bits, so that a right shift is logical."""

    data: Any
    taint: Taint = None
    undefined: Any = _NONE
    """Which bits of each element the taint is about."""


def load_pattern(operand: Any) -> Bits:
    if not isinstance(operand, Tensor):
        return Bits(np.uint32(int(operand) & 0xFFFFFFFF))
    data, taint = load_bits(operand)
    data = data.view(operand.dtype.bits).astype(np.uint32, copy=False)
    if taint is None:
        return Bits(data)
    undefined = undefined_bits(operand, taint)
    if undefined is None:
        undefined = (taint != 0) * ~operand.dtype.bits.type(0)
    return Bits(data, taint, undefined.astype(np.uint32, copy=False))


def store_pattern(dst: Tensor, bits: Bits) -> None:
    data = bits.data.astype(dst.dtype.bits, copy=False).view(dst.dtype.storage)
    if bits.taint is None:
        store_bits(dst, data, None)
    else:
        undefined = np.broadcast_to(bits.undefined, data.shape).astype(dst.dtype.bits)
        store_bits(dst, data, bits.taint * (undefined != 0), undefined=undefined)


def apply(operator: Operator, bits: Bits, operand: Any, reverse: bool) -> Bits:
    if operator.unary:
        return bits._replace(data=operator.apply(bits.data))
    left, right = (load_pattern(operand), bits) if reverse else (bits, load_pattern(operand))
    data = combine(operator, left.data, right.data)
    if left.taint is None and right.taint is None:
        return Bits(data)
    if operator.name in ("left_shift", "right_shift"):
        undefined = np.where(right.undefined, _ALL, operator.apply(left.undefined, right.data))
    else:
        undefined = (left.undefined | right.undefined) & ~(_deciding(operator, left) | _deciding(operator, right))
    return Bits(data, taint_of(Values(None, left.taint), Values(None, right.taint)), undefined)


def reduce(operator: Operator, bits: Bits, shape: tuple[int, ...], axis: int) -> Bits:
    assert operator.reducer is not None
    data = operator.reducer.reduce(bits.data.reshape(shape), axis=axis)
    if bits.taint is None:
        return Bits(data)
    undefined, decided = (
        np.bitwise_or.reduce(mask.reshape(shape), axis=axis) for mask in (bits.undefined, _deciding(operator, bits))
    )
    return Bits(data, bits.taint.reshape(shape).max(axis=axis), undefined & ~decided)


def _deciding(operator: Operator, bits: Bits) -> Any:
    """The bits that settle the result whatever the other side holds: defined zeros for and, defined ones for or."""
    if operator.name == "bitwise_xor":
        return np.zeros_like(bits.data)
    return (~bits.data if operator.name == "bitwise_and" else bits.data) & ~bits.undefined


def require_integers(*operands: Any) -> None:
    for operand in operands:
        if isinstance(operand, Tensor) and not operand.dtype.is_integer:
            problem = f"{current().op}: a bitwise operator is used on a tile of {operand.dtype}"
            report("bitwise-needs-integers", problem, "pass an integer view, such as tile.view(nl.int32)")
        elif isinstance(operand, float) and not operand.is_integer():
            problem = f"{current().op}: a bitwise operator is used with the float {operand}"
            fail("bitwise-needs-integers", problem, "pass an integer")
