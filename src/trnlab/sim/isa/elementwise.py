"""Arithmetic, element by element."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from trnlab.sim.isa import bitwise, rules
from trnlab.sim.isa.accumulator import Accumulator, Reduction, finish
from trnlab.sim.isa.base import instruction, issue
from trnlab.sim.isa.operators import ALU, ARITHMETIC, BINARY_ARITHMETIC, COMPARISONS, Operator, alu_operator
from trnlab.sim.isa.repeats import Arithmetic
from trnlab.sim.isa.values import Values, load, load_bits, loaded_ahead, result_array, store, store_bits, taint_of
from trnlab.sim.state.context import current, fail, report
from trnlab.sim.state.enums import ReduceCmd
from trnlab.sim.state.features import note_deprecation
from trnlab.sim.tensor.view import Tensor
from trnlab.trace import dtypes
from trnlab.trace.differences import BITWISE_OFF_VECTOR
from trnlab.trace.enums import Engine, Space

_WORDS = frozenset((dtypes.int32, dtypes.uint32))
_BINARY = dict.fromkeys(name for name, operator in ALU.items() if not operator.unary)
_EXACT = {name: getattr(np, name) for name in ("add", "subtract", "multiply", "maximum", "minimum", *COMPARISONS)}
_ON_SCALAR_ENGINE = (["multiply", "add"], ["multiply"], ["add"])
Stage = tuple[Operator, Any, bool]
"""An operator, its second operand, and whether the two change sides."""


@instruction(repeats=True)
def tensor_tensor(dst: Tensor, data1: Tensor, data2: Tensor, op: Any, engine: Engine = Engine.unknown) -> Arithmetic:
    """dst = data1 op data2. It is exact on 32-bit integers that are all in SBUF, unless sent to the Vector Engine."""
    rules.require_tiles(dst=dst, data1=data1, data2=data2)
    rules.require_one_outside_psum(data1=data1, data2=data2)
    operator, tiles = alu_operator(op, _BINARY), (dst, data1, data2)
    engine = rules.engine_among(engine, Engine.vector, Engine.gpsimd)
    if operator.bitwise and engine is Engine.gpsimd:
        note_deprecation(BITWISE_OFF_VECTOR)
    words = not operator.bitwise and _WORDS.issuperset((dst.dtype, data1.dtype, data2.dtype))
    if engine is Engine.unknown:
        is_exact = words and all(tile.buffer is Space.sbuf for tile in tiles)
        engine = Engine.gpsimd if operator.name == "power" or is_exact else Engine.vector
    elif engine is Engine.vector and operator.name == "power":
        rules.broken("engine", "nl.power is documented only for GpSimd", "leave engine= out", lenient=True)
    if operator.bitwise:
        bitwise.require_integers(*tiles)
    elif data1.dtype.is_integer:
        if data2.dtype.is_integer and data1.dtype is not data2.dtype:
            problem = f"arithmetic on {data1.dtype} with {data2.dtype} is reported not to compile"
            rules.broken("mixed-integers", problem, "convert one with tensor_copy")
    elif engine is Engine.gpsimd and operator.name == "equal":
        rules.broken(
            "float-equal-on-gpsimd", "nl.equal on floats is reported not to compile there", "leave engine= out"
        )
    issue(engine, {"dst": dst}, reads := {"data1": data1, "data2": data2})
    rules.require_same_start(reads)
    if words and engine is Engine.gpsimd and operator.name in _EXACT:
        return _store_exact, dst, _EXACT[operator.name], data1, data2
    return _staged(dst, data1, (operator, data2, False))


@instruction(repeats=True)
def tensor_scalar(
    dst: Tensor,
    data: Tensor,
    op0: Any,
    operand0: Any = None,
    reverse0: bool = False,
    op1: Any = None,
    operand1: Any = None,
    reverse1: bool = False,
    engine: Engine = Engine.unknown,
) -> Arithmetic:
    """dst = (data op0 operand0) op1 operand1, where an operand is a number or one value for each partition."""
    rules.require_tiles(dst=dst, data=data)
    stages = [stage(data, alu_operator(op0, role="op0"), "operand0", operand0, reverse0)]
    if op1 is not None:
        stages.append(stage(data, alu_operator(op1, role="op1"), "operand1", operand1, reverse1))
    elif operand1 is not None:
        rules.broken("ignored-argument", "operand1 has no effect without op1", "pass both or neither")
    names = [operator.name for operator, _, _ in stages]
    on_bits = stages[0][0].bitwise
    if stages[-1][0].bitwise != on_bits:
        problem = f"tensor_scalar mixes {names[0]} with {names[1]}, one bitwise and one arithmetic"
        fail("mixed-operators", problem, "use two instructions")
    if on_bits:
        bitwise.require_integers(dst, data, operand0, operand1)
    if on_bits and engine in (Engine.scalar, Engine.gpsimd) and note_deprecation(BITWISE_OFF_VECTOR):
        engine = Engine.vector  # the references of earlier releases allow no other
    engine = rules.engine_among(
        engine, *((Engine.vector,) if on_bits else (Engine.vector, Engine.scalar, Engine.gpsimd))
    )
    alternative = None
    if engine is Engine.unknown:
        engine = Engine.gpsimd if "rsqrt" in names else Engine.vector
        if names in _ON_SCALAR_ENGINE and current().target.generation >= 3:
            alternative = Engine.scalar
    elif engine is Engine.scalar and current().target.generation < 4 and names not in _ON_SCALAR_ENGINE:
        problem = f"the Scalar Engine of {current().target.name} has no tensor_scalar with {' then '.join(names)}"
        report("scalar-engine-operators", problem, "use multiply, add or both, or Vector")
    elif engine is Engine.gpsimd and "rsqrt" not in names:
        rules.broken("engine", "the GpSimd Engine is documented only for rsqrt", "leave engine= out", lenient=True)
    check_operators(engine, *(operator for operator, _, _ in stages))
    issue(engine, {"dst": dst}, {"data": data, "operand0": operand0, "operand1": operand1}, alternative=alternative)
    return _staged(dst, data, *stages)


@instruction(repeats=True)
def scalar_tensor_tensor(
    dst: Tensor,
    data: Tensor,
    op0: Any,
    operand0: Any,
    op1: Any,
    operand1: Tensor,
    reverse0: bool = False,
    reverse1: bool = False,
    reduce_cmd: ReduceCmd = ReduceCmd.idle,
    reduce_op: Any = None,
    reduce_res: Tensor | None = None,
) -> Arithmetic:
    """dst = (data op0 operand0) op1 operand1, where operand1 is a whole tile. The row sum is from NKI 0.7."""
    rules.require_tiles(dst=dst, data=data, operand1=operand1)
    rules.require_one_outside_psum(data=data, operand1=operand1)
    rules.require_per_partition(data.shape[0], None, operand0=operand0)
    first, second = alu_operator(op0, ARITHMETIC, "op0"), alu_operator(op1, BINARY_ARITHMETIC, "op1")
    total = Reduction(Engine.vector, data, reduce_cmd, reduce_op, ["add"], reduce_res)
    check_operators(Engine.vector, first, second)
    reads = {"data": data, "operand0": operand0, "operand1": operand1}
    issue(Engine.vector, {"dst": dst, **total.writes}, reads | total.reads)
    rules.require_same_start(reads)
    stages = in_a_row([(first, operand0, reverse0), (second, operand1, reverse1)])
    return reduce_stages, dst, *total.operands, False, data, *stages


@instruction(repeats=True)
def reciprocal(dst: Tensor, data: Tensor) -> Arithmetic:
    """dst = 1 / data on the Vector Engine, which has no limit on the range."""
    rules.require_tiles(dst=dst, data=data)
    issue(Engine.vector, {"dst": dst}, {"data": data})
    return _staged(dst, data, (ALU["reciprocal"], None, False))


def stage(data: Tensor, operator: Operator, name: str, operand: Any, reverse: bool) -> Stage:
    """Check the second operand of a tensor-scalar step."""
    if operator.unary:
        if isinstance(operand, Tensor) or operand:
            rules.broken("unary-operand", f"nl.{operator.name} is unary, but {name} is given", "pass None")
        return operator, None, False
    if operand is None:
        rules.require_number(**{name: operand})
    rules.require_per_partition(data.shape[0], None if operator.bitwise else (dtypes.float32,), **{name: operand})
    return operator, operand, reverse


def check_operators(engine: Engine, *operators: Operator) -> None:
    """For every instruction but `tensor_tensor`: the two operators that only the GpSimd Engine has."""
    for operator in operators:
        if operator.name == "power":
            rules.broken("power-operator", "only tensor_tensor has nl.power", "use that, or multiply")
        elif operator.name == "rsqrt" and engine is Engine.vector:
            remedy = "use activation, or tensor_scalar without engine="
            rules.broken("rsqrt-on-vector", "the Vector Engine is reported to have no nl.rsqrt", remedy)


def in_a_row(stages: Iterable[Stage]) -> list[Any]:
    """The items of arithmetic stages, as `apply_stages` takes them."""
    return [item for operator, operand, reverse in stages for item in (operator, loaded_ahead(operand), reverse)]


def apply_stages(data: Tensor, stages: Sequence[Any], into: Tensor | None = None) -> Values:
    """`stages` are the items of each `Stage` in a row. The result may lie in `into`, but must still be stored."""
    values = load(data)
    last = len(stages) - 3
    for first in range(0, last + 1, 3):
        operator, operand, reverse = stages[first : first + 3]
        if operator.unary:
            values = Values(operator.apply(values.data), values.taint)
        else:
            left, right = (load(operand), values) if reverse else (values, load(operand))
            out = result_array(into) if into is not None and first == last else None
            values = tuple.__new__(Values, (operator.apply(left.data, right.data, out), taint_of(left, right)))
    return values


def reduce_stages(
    dst: Tensor, accumulator: Accumulator | None, result: Any, initial: Any, negate: bool, data: Tensor, *stages: Any
) -> None:
    into = None if isinstance(initial, Tensor) else dst  # which may hold the initial value
    finish(dst, apply_stages(data, stages, into), accumulator, result, initial, negate)


def _staged(dst: Tensor, data: Tensor, *stages: Stage) -> Arithmetic:
    operator, operand, reverse = stages[0]
    if operator.bitwise:
        return _store_bitwise, dst, data, *chain(*stages)
    if len(stages) > 1 or operator.unary:
        return _store_stages, dst, data, *in_a_row(stages)
    return _store_binary, dst, data, operator.apply, loaded_ahead(operand), reverse


def _store_binary(dst: Tensor, data: Tensor, apply: Callable[..., Any], operand: Any, reverse: bool) -> None:
    left, right = load(data), load(operand)  # if both are unwritten, the first to be loaded is blamed
    if reverse:
        left, right = right, left
    store(dst, apply(left.data, right.data, result_array(dst)), taint_of(left, right))


def _store_stages(dst: Tensor, data: Tensor, *stages: Any) -> None:
    store(dst, *apply_stages(data, stages, dst))


def _store_bitwise(dst: Tensor, data: Tensor, *stages: Any) -> None:
    bits = bitwise.load_pattern(data)
    for first in range(0, len(stages), 3):
        bits = bitwise.apply(stages[first], bits, stages[first + 1], stages[first + 2])
    bitwise.store_pattern(dst, bits)


def _store_exact(dst: Tensor, function: np.ufunc, data1: Tensor, data2: Tensor) -> None:
    left, right = load_bits(data1), load_bits(data2)
    exact = function(left.data.astype(np.int64), right.data.astype(np.int64))
    store_bits(dst, exact.astype(dst.dtype.storage), taint_of(left, right))
