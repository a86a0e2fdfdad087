"""`NkiScalar`, from NKI 0.7: an integer that the sequencers compute with at run time."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from trnlab.sim.isa import rules
from trnlab.sim.isa.base import begin, instruction, issue
from trnlab.sim.isa.registers import VirtualRegister, require_one_element
from trnlab.sim.isa.values import Values, load_as, load_bits, store_bits, taint_of
from trnlab.sim.state.blocks import Step
from trnlab.sim.state.context import call_stack, current, fail, report, shown
from trnlab.sim.state.features import require_feature
from trnlab.sim.tensor.view import Tensor
from trnlab.trace.differences import UNSIGNED_SCALARS, USABLE_COMPARISONS
from trnlab.trace.dtypes import DType, int32, int64, uint32
from trnlab.trace.enums import HBM, Engine

_SEQUENCERS = (Engine.tensor, Engine.vector, Engine.scalar, Engine.gpsimd, Engine.sync)


def _divide(left: int, right: int) -> int:
    """Towards zero."""
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


_AT_ANY_WIDTH = {"add": operator.add, "subtract": operator.sub, "multiply": operator.mul}
_COMPARISONS = {
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "not_equal": operator.ne,
}
_DIVISIONS = {"divide": _divide, "fmod": lambda left, right: left - right * _divide(left, right)}
_ALU: dict[str, Callable[[int, int], int]] = (
    _AT_ANY_WIDTH | _DIVISIONS | {"maximum": max, "minimum": min} | _COMPARISONS
)
_PYTHON_DIVISIONS = {"//": operator.floordiv, "%": operator.mod}
"""NKI does not say how these round, so they are simulated only where every rounding agrees."""


def _operator(op: str, reflected: bool = False) -> Callable[[NkiScalar, Any], Any]:
    def method(self: NkiScalar, other: Any) -> Any:
        if not isinstance(other, NkiScalar | int | np.integer):
            return NotImplemented
        return _compute(op, *((other, self) if reflected else (self, other)))

    return method


class NkiScalar(VirtualRegister):
    """It is also a read-only register, since a loop's index is a register in NKI 0.6 and a scalar in 0.7."""

    def __init__(self, dtype: DType = int32, engine: Engine | None = None) -> None:
        super().__init__(dtype=dtype)
        self.dtype = dtype
        self.engine = engine
        """The one sequencer that holds it; None if all do."""
        self.is_index = self.is_comparison = False
        self.counter: int | None = None
        """For the index of a loop that starts at a constant, its value, which then tells nothing of the data."""
        self._cell.memory.allocation.loop = current().loop

    def outlive_body(self) -> None:
        """For the condition that the body of a `while_loop` returns."""
        self._cell.memory.allocation.loop = None

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", reflected=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", reflected=True)
    __floordiv__, __rfloordiv__ = _operator("//"), _operator("//", reflected=True)
    __mod__, __rmod__ = _operator("%"), _operator("%", reflected=True)
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")
    __hash__ = VirtualRegister.__hash__

    def __neg__(self) -> NkiScalar:
        return _compute("subtract", 0, self)

    def __format__(self, spec: str) -> str:
        """An unrolled loop's index can number the names of its instructions."""
        return format(repr(self) if self.constant is None else self.constant, spec)

    def as_index(self) -> Tensor:
        if self.is_comparison:
            require_feature(USABLE_COMPARISONS)
        return self._cell


def loop_index(value: int, is_constant: bool = False, from_constant: bool = False) -> NkiScalar:
    """The index of one iteration of a device loop. Its value can come from data, so it is no part of the form."""
    begin("register_move")
    index = NkiScalar()
    if issue(Engine.sync, {"dst": index.as_index()}):
        store_bits(index.as_index(), np.int64(value).astype(np.int32), None)
    current().latest.digest, index.constant = value, value if is_constant else None
    index.counter = value if from_constant else None
    index.frozen = index.is_index = index.is_register = True
    return index


def scalar_load(src: Tensor, engine: Engine | None = None) -> NkiScalar:
    """The one element of an integer tensor in SBUF or HBM."""
    begin("scalar_load")
    _check_element(src=src)
    rules.require_dtype((int32, uint32, int64), src=src)
    if src.dtype is uint32:
        require_feature(UNSIGNED_SCALARS)
    scalar = NkiScalar(src.dtype if src.dtype in (uint32, int64) else int32, _sequencer(engine))
    if issue(Engine.sync, {"dst": scalar.as_index()}, {"src": src}):
        store_bits(scalar.as_index(), *load_as(src, scalar.dtype))
    scalar.frozen, scalar.is_register = True, False
    return scalar


@instruction()
def scalar_store(dst: Tensor, value: NkiScalar, engine: Engine | None = None) -> None:
    """Write a scalar to one element of its own type in SBUF or HBM."""
    _check_element(dst=dst)
    if not isinstance(value, NkiScalar):
        problem = f"scalar_store takes a scalar, not a {type(value).__name__}"
        fail("not-a-scalar", problem, "write a constant with memset")
    cell = value.as_index()
    rules.require_same_dtype(dst=dst, value=cell)
    if value.engine not in (None, _sequencer(engine)):
        _report_binding(value, "it is stored without that engine=")
    if issue(Engine.sync, {"dst": dst}, {"value": cell}):
        store_bits(dst, *load_as(cell, dst.dtype))


def scalar_alu(data1: Any, data2: Any, op: Any, name: str | None = None) -> NkiScalar | int:
    """data1 op data2, on scalars or integers. Two integers give a Python value."""
    if (op_name := getattr(op, "__name__", None)) not in _ALU:
        fail("scalar-operator", f"scalar_alu has no operator {shown(op)}", f"use one of nl.{', nl.'.join(_ALU)}")
    for operand in (data1, data2):
        if not isinstance(operand, NkiScalar | int | np.integer):
            problem = f"scalar_alu takes scalars and integers, not {shown(operand)}"
            fail("not-a-scalar", problem, "load it with scalar_load")
    if not isinstance(data1, NkiScalar) and not isinstance(data2, NkiScalar):
        return _apply(str(op_name), int(data1), int(data2))
    result = _compute(str(op_name), data1, data2)
    if name is not None:
        current().name_latest(name)
    return result


def require_everywhere(value: VirtualRegister, use: str) -> None:
    """Every sequencer follows a loop or a branch."""
    if isinstance(value, NkiScalar) and value.engine is not None:
        _report_binding(value, f"every engine needs it as {use}")


def _report_binding(scalar: NkiScalar, conflict: str) -> None:
    assert scalar.engine is not None
    problem = f"the scalar is bound to the sequencer of engine.{scalar.engine.name}, but {conflict}"
    report("scalar-engine", problem, "load it without engine=")


def _sequencer(engine: Any) -> Engine | None:
    chosen = Engine.unknown if engine is None else rules.engine_among(engine, *_SEQUENCERS)
    return None if chosen is Engine.unknown else chosen


def _check_element(**tensor: Tensor) -> None:
    require_one_element(**tensor)
    for each in tensor.values():
        if each.memory.allocation.space in HBM:
            current().machine.scalar_accesses[each.memory.allocation, call_stack()] = current().op


def _compute(op: str, *operands: Any) -> NkiScalar:
    """The result keeps the low bits of the exact one."""
    begin("scalar_arithmetic")
    scalars = [operand for operand in operands if isinstance(operand, NkiScalar)]
    _check_operands(op, operands, scalars)
    engine = next((scalar.engine for scalar in scalars if scalar.engine is not None), None)
    result = NkiScalar(int32 if op in _COMPARISONS else scalars[0].dtype, engine)
    cell, storage = result.as_index(), result.dtype.storage
    cells = [operand.as_index() if isinstance(operand, NkiScalar) else operand for operand in operands]
    known = [operand.constant if isinstance(operand, NkiScalar) else int(operand) for operand in operands]
    if block := current().block:
        block.steps.append(Step(call_stack(), (op, *(each for each in cells if not isinstance(each, Tensor)))))
    if None not in known:
        result.constant = int(np.uint64(_apply(op, *known) % 2**64).astype(storage))
    if issue(Engine.sync, {"dst": cell}, {"left": cells[0], "right": cells[1]}):
        values = [load_bits(each) if isinstance(each, Tensor) else Values(np.asarray(each)) for each in cells]
        taint = taint_of(*values)
        exact = 0 if taint is not None else _apply(op, *(value.data.item() for value in values))
        store_bits(cell, np.uint64(exact % 2**64).astype(storage), taint)
    result.frozen, result.is_comparison, result.is_register = True, op in _COMPARISONS, False
    return result


def _check_operands(op: str, operands: tuple[Any, ...], scalars: list[NkiScalar]) -> None:
    dtype = scalars[0].dtype
    limits = np.iinfo(dtype.storage)
    for operand in operands:
        if operand.dtype is not dtype if isinstance(operand, NkiScalar) else not limits.min <= operand <= limits.max:
            other = f"one of {operand.dtype}" if isinstance(operand, NkiScalar) else operand
            report("scalar-width", f"a scalar of {dtype} is combined with {other}", "load both with one type")
    if dtype is int64 and op not in _AT_ANY_WIDTH:
        report("scalar-width", "int64 scalars have only +, - and *", "use an int32 scalar")
    if len({scalar.engine for scalar in scalars} - {None}) > 1:
        _report_binding(scalars[0], "it is combined with one that is bound to another")
    if op not in _COMPARISONS and any(scalar.is_index for scalar in scalars):
        problem = "NKI's parser has no arithmetic on the index of a device loop"
        report("index-arithmetic", problem, "give the loop a step, or put the factor into the pattern's indexed axis")


def _apply(op: str, left: Any, right: Any) -> int:
    is_unknown = (right == 0) if op in _DIVISIONS else op in _PYTHON_DIVISIONS and (left < 0 or right < 1)
    if is_unknown:
        problem = f"NKI does not document what dividing the scalar {left} by {right} gives"
        remedy = "keep both sides positive, or use nisa.scalar_alu" if right else "keep the divisor from being 0"
        fail("scalar-division", problem, remedy)
    return (_ALU.get(op) or _PYTHON_DIVISIONS[op])(left, right)
