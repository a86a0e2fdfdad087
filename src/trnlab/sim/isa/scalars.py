"""`NkiScalar`, from NKI 0.7: an integer that the sequencers compute with at run time."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from trnlab.sim.isa import rules
from trnlab.sim.isa.base import begin, instruction, issue
from trnlab.sim.isa.registers import VirtualRegister, require_one_element
from trnlab.sim.isa.values import Values, load_as, load_bits, store_bits, taint_of
from trnlab.sim.state.context import current, fail, report
from trnlab.sim.tensor.view import Tensor
from trnlab.trace.dtypes import DType, int32, int64
from trnlab.trace.enums import Engine

_DIVISIONS = (operator.floordiv, operator.mod)


def _arithmetic(apply: Callable[[int, int], int], reflected: bool = False) -> Callable[[NkiScalar, Any], Any]:
    def method(self: NkiScalar, other: Any) -> Any:
        if not isinstance(other, NkiScalar | int | np.integer):
            return NotImplemented
        return _compute(apply, self.dtype, *((other, self) if reflected else (self, other)))

    return method


class NkiScalar(VirtualRegister):
    """It is also a read-only register, since a loop's index is a register in NKI 0.6 and a scalar in 0.7."""

    def __init__(self, dtype: DType = int32) -> None:
        super().__init__(dtype=dtype)
        self.dtype = dtype

    __add__, __radd__ = _arithmetic(operator.add), _arithmetic(operator.add, reflected=True)
    __sub__, __rsub__ = _arithmetic(operator.sub), _arithmetic(operator.sub, reflected=True)
    __mul__, __rmul__ = _arithmetic(operator.mul), _arithmetic(operator.mul, reflected=True)
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv), _arithmetic(operator.floordiv, reflected=True)
    __mod__, __rmod__ = _arithmetic(operator.mod), _arithmetic(operator.mod, reflected=True)

    def __neg__(self) -> NkiScalar:
        return _compute(operator.sub, self.dtype, 0, self)

    def _compare(self, other: Any) -> Any:
        return NotImplemented if other is None else _Comparison()

    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = _compare
    __hash__ = VirtualRegister.__hash__


class _Comparison:
    """NKI traces a comparison of scalars, but nothing can use its result."""

    def __bool__(self) -> NoReturn:
        problem = "a scalar is compared in Python, but it has no value when the kernel is compiled"
        fail("scalar-as-condition", problem, "use it as a bound of fori_loop")


def loop_index(value: int) -> NkiScalar:
    """The index of one iteration of a device loop. Its value can come from data, so it is no part of the form."""
    begin("register_move")
    index = NkiScalar()
    if issue(Engine.sync, {"dst": index.as_index()}):
        store_bits(index.as_index(), np.int64(value).astype(np.int32), None)
    current().latest.digest, index.frozen = value, True
    return index


def scalar_load(src: Tensor) -> NkiScalar:
    """The one element of an int32 or int64 tensor in SBUF or HBM."""
    begin("scalar_load")
    require_one_element(src=src)
    rules.require_dtype((int32, int64), src=src)
    scalar = NkiScalar(int64 if src.dtype is int64 else int32)
    if issue(Engine.sync, {"dst": scalar.as_index()}, {"src": src}):
        store_bits(scalar.as_index(), *load_as(src, scalar.dtype))
    scalar.frozen = True
    return scalar


@instruction()
def scalar_store(dst: Tensor, value: NkiScalar) -> None:
    """Write a scalar to one element of its own width in SBUF or HBM."""
    require_one_element(dst=dst)
    if not isinstance(value, NkiScalar):
        problem = f"scalar_store takes a scalar, not a {type(value).__name__}"
        fail("not-a-scalar", problem, "write a constant with memset")
    rules.require_same_dtype(dst=dst, value=value.as_index())
    if issue(Engine.sync, {"dst": dst}, {"value": value.as_index()}):
        store_bits(dst, *load_as(value.as_index(), dst.dtype))


def _compute(apply: Callable[[int, int], int], dtype: DType, *operands: Any) -> NkiScalar:
    """The result keeps the low bits of the exact one."""
    begin("scalar_arithmetic")
    limits = np.iinfo(dtype.storage)
    for operand in operands:
        if operand.dtype is not dtype if isinstance(operand, NkiScalar) else not limits.min <= operand <= limits.max:
            other = f"an {operand.dtype} scalar" if isinstance(operand, NkiScalar) else operand
            report("scalar-width", f"an {dtype} scalar is combined with {other}", "load both at one width")
    if apply in _DIVISIONS and dtype is int64:
        report("scalar-width", "int64 scalars have only +, - and *", "divide an int32 scalar")
    result = NkiScalar(dtype)
    cells = [operand.as_index() if isinstance(operand, NkiScalar) else operand for operand in operands]
    if issue(Engine.sync, {"dst": result.as_index()}, {"left": cells[0], "right": cells[1]}):
        values = [load_bits(cell) if isinstance(cell, Tensor) else Values(np.asarray(cell)) for cell in cells]
        left, right = (value.data.item() for value in values)
        taint = taint_of(*values)
        if apply in _DIVISIONS and taint is None and (left < 0 or right < 1):
            problem = f"NKI does not document what dividing the scalar {left} by {right} gives"
            fail("scalar-division", problem, "keep both sides positive")
        exact = 0 if taint is not None else apply(left, right)
        store_bits(result.as_index(), np.uint64(exact % 2**64).astype(dtype.storage), taint)
    result.frozen = True
    return result
