"""Non-linear functions. The device approximates them by polynomials, so its last bits will differ from these."""

from __future__ import annotations

from typing import Any

import numpy as np

from trnlab.sim.isa import rules
from trnlab.sim.isa.accumulator import Reduction, finish, spoil_registers
from trnlab.sim.isa.base import instruction, issue
from trnlab.sim.isa.elementwise import Stage, apply_stages, in_a_row
from trnlab.sim.isa.operators import ACTIVATIONS, ALU, VALID_RANGES, alu_operator, operator_name
from trnlab.sim.isa.repeats import Arithmetic
from trnlab.sim.isa.rules import require
from trnlab.sim.isa.values import Values, load, loaded_ahead, result_array, spoiled, taint_of
from trnlab.sim.state.context import current
from trnlab.sim.state.enums import ReduceCmd
from trnlab.sim.tensor.view import Tensor
from trnlab.trace import dtypes
from trnlab.trace.enums import Engine

_NO_UINT32 = (*dtypes.FLOATS, *(dtype for dtype in dtypes.INTEGERS if dtype is not dtypes.uint32))
_NO_TFLOAT32 = (*dtypes.INTEGERS, *(dtype for dtype in dtypes.FLOATS if dtype is not dtypes.tfloat32))
_ACTIVATE2_STAGES = {
    ("multiply", "add"),
    ("multiply", "subtract"),
    *((first, "bypass") for first in ("multiply", "add", "subtract", "bypass")),
}


@instruction(repeats=True)
def activation(
    dst: Tensor,
    op: Any,
    data: Tensor,
    bias: Any = None,
    scale: Any = 1.0,
    reduce_op: Any = None,
    reduce_res: Tensor | None = None,
    reduce_cmd: ReduceCmd = ReduceCmd.idle,
    engine: Engine = Engine.scalar,
) -> Arithmetic:
    """dst = op(data * scale + bias), with an optional running sum of each row."""
    return _activation(dst, op, data, bias, scale, reduce_op, reduce_res, reduce_cmd, engine)


@instruction(repeats=True)
def activation_reduce(
    dst: Tensor, op: Any, data: Tensor, reduce_op: Any, reduce_res: Tensor | None, bias: Any = None, scale: Any = 1.0
) -> Arithmetic:
    """`activation`, with each row's sum started afresh."""
    return _activation(dst, op, data, bias, scale, reduce_op, reduce_res, ReduceCmd.reset_reduce, Engine.scalar)


def _activation(
    dst: Tensor, op: Any, data: Tensor, bias: Any, scale: Any, reduce_op: Any, result: Any, command: Any, engine: Any
) -> Arithmetic:
    rules.require_tiles(dst=dst, data=data)
    rules.require_per_partition(data.shape[0], scale=scale)
    rules.require_per_partition(data.shape[0], _NO_TFLOAT32, bias=bias)
    stages: list[Stage] = []
    if scale is not None and (isinstance(scale, Tensor) or scale != 1):
        stages.append((ALU["multiply"], scale, False))
    if bias is not None:
        stages.append((ALU["add"], bias, False))
        if current().target.generation < 3:
            _check_bias(op, bias)
    if getattr(op, "__name__", "") == "prelu":
        rules.broken(
            "prelu-in-activation", "nl.prelu is reported to compile only in activate2", "use activate2 or nl.relu"
        )
    reduction = Reduction(Engine.scalar, data, command, reduce_op, ["add"], result)
    return _activate(dst, op, data, stages, reduction, engine, scale=scale, bias=bias)


@instruction(since=4, repeats=True)
def activate2(
    dst: Tensor,
    op: Any,
    data: Tensor,
    imm0: Any,
    imm1: Any,
    op0: Any,
    op1: Any,
    relu_param: Any = 0.0,
    reverse0: bool = False,
    reverse1: bool = False,
    reduce_op: Any = None,
    reduce_res: Tensor | None = None,
    reduce_cmd: ReduceCmd = ReduceCmd.idle,
    engine: Engine = Engine.scalar,
) -> Arithmetic:
    """dst = op((data op0 imm0) op1 imm1), with an optional running reduction of each row."""
    rules.require_tiles(dst=dst, data=data)
    rules.require_per_partition(data.shape[0], None, imm0=imm0, imm1=imm1, relu_param=relu_param)
    first, second = alu_operator(op0, role="op0"), alu_operator(op1, role="op1")
    known = (first.name, second.name) in _ACTIVATE2_STAGES
    problem = f"it has no form with {first.name} then {second.name}"
    require(known, "activate2-operators", problem, "multiply first, or bypass the second")
    if (reverse0 and first.name == "bypass") or (reverse1 and second.name == "bypass"):
        rules.broken("reverse-without-operator", "a stage is reversed, but its operator is bypass", "drop the reverse")
    if isinstance(imm0, Tensor) and isinstance(imm1, Tensor):
        rules.require_same_dtype(imm0=imm0, imm1=imm1)
    reductions = ["add", "maximum", "minimum", "abs_max", "abs_min"]
    reduction = Reduction(Engine.scalar, data, reduce_cmd, reduce_op, reductions, reduce_res)
    stages = [(first, imm0, reverse0), (second, imm1, reverse1)]
    return _activate(dst, op, data, stages, reduction, engine, relu_param=relu_param, imm0=imm0, imm1=imm1)


@instruction(since=4)
def exponential(
    dst: Tensor,
    src: Tensor,
    max_value: Any = 0.0,
    reduce_res: Tensor | None = None,
    reduce_cmd: ReduceCmd = ReduceCmd.idle,
    reduce_init: Any = 0.0,
) -> None:
    """dst = exp(src - max_value) on the Vector Engine, with an optional running sum of each row."""
    rules.require_tiles(dst=dst, src=src)
    rules.require_per_partition(src.shape[0], max_value=max_value)
    rules.require_dtype(_NO_TFLOAT32, src=src)
    rules.require_dtype(_NO_UINT32, dst=dst)
    total = Reduction(Engine.vector, src, reduce_cmd, None, ["add"], reduce_res, reduce_init)
    total.require_float_result()
    total.refuse(ReduceCmd.reset)
    if issue(Engine.vector, {"dst": dst, **total.writes}, {"src": src, "max_value": max_value, **total.reads}):
        shifted = apply_stages(src, (ALU["subtract"], max_value, False))
        total.finish(dst, Values(np.exp(shifted.data), shifted.taint))
        if total.is_idle:
            spoil_registers()


def _check_bias(op: Any, bias: Any) -> None:
    is_copy = getattr(op, "__name__", "") == "copy"
    if is_copy and isinstance(bias, Tensor):
        remedy = "pass a number, or add the tile with tensor_scalar"
        rules.broken("tile-as-copy-bias", "on trn1, nl.copy takes no tile as its bias", remedy)
    elif not is_copy and not isinstance(bias, Tensor):
        rules.broken(
            "number-as-bias", "on trn1, only nl.copy takes a number as its bias", "pass a tile, or target trn2"
        )


def _activate(
    dst: Tensor, op: Any, data: Tensor, stages: list[Stage], reduction: Reduction, engine: Any, **operands: Any
) -> Arithmetic:
    """`operands` are the other inputs, by role."""
    name = operator_name(op, ACTIVATIONS, "its function")
    on_gpsimd = rules.engine_among(engine, Engine.scalar, Engine.gpsimd) is Engine.gpsimd or name == "log1p"
    if on_gpsimd:
        rules.require_generation(4, f"{name} on the GpSimd Engine")
    engine = Engine.gpsimd if on_gpsimd else Engine.scalar
    reads = {"data": data, **operands, **reduction.reads}
    issue(engine, {"dst": dst, **reduction.writes}, reads, mode=name)
    slope = loaded_ahead(operands.get("relu_param", 0.0))
    is_scratch = any(not operator.unary for operator, _, _ in stages)  # and not the tile's own memory
    return _compute, dst, name, slope, is_scratch, *reduction.operands, data, *in_a_row(stages)


def _compute(
    dst: Tensor,
    name: str,
    slope: Any,
    is_scratch: bool,
    accumulator: Any,
    total: Any,
    initial: Any,
    data: Tensor,
    *stages: Any,
) -> None:
    x = apply_stages(data, stages)
    if name in VALID_RANGES:
        x = _within_range(name, x)
    function, taint = ACTIVATIONS[name], x.taint
    if type(function) is np.ufunc:
        out = result_array(dst)
        values = function(x.data, x.data if out is None and is_scratch else out)
    else:
        values = function(x.data)
    if name == "prelu":
        slopes = load(slope)
        values, taint = values + slopes.data * np.minimum(x.data, 0), taint_of(x, slopes)
    finish(dst, tuple.__new__(Values, (values, taint)), accumulator, total, initial)


def _within_range(name: str, x: Values) -> Values:
    """Outside the range the result is undefined, but for `sin`. Kernels often discard what they compute on padding."""
    low, high = VALID_RANGES[name]
    size = np.abs(x.data) if name == "reciprocal" else x.data
    outside = (size < low) | (size > high)
    if name == "sqrt":
        outside &= size != 0
    if x.taint is not None:
        outside &= x.taint == 0
    if not outside.any():
        return x
    problem = (
        f"{np.count_nonzero(outside):,} inputs of {name}, such as {x.data[outside][0]:g}, are outside {low:g} to "
        f"{high:g}, where the Scalar Engine's results are invalid"
    )
    remedy = "scale or clamp the input; nl.sin and nisa.reciprocal have no such limit"
    if name == "sin":
        rules.broken("input-outside-range", problem, remedy, lenient=True)
        return x
    return spoiled(x, outside, "input-outside-range", problem, remedy)
