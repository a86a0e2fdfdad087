"""Reductions, scans and statistics."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from trnlab.sim.isa import bitwise, rules
from trnlab.sim.isa.accumulator import Reduction
from trnlab.sim.isa.base import instruction, issue
from trnlab.sim.isa.elementwise import apply_stages, check_operators, in_a_row, reduce_stages, stage
from trnlab.sim.isa.operators import ALU, ARITHMETIC, BINARY_ARITHMETIC, Operator, alu_operator, combine, operator_name
from trnlab.sim.isa.repeats import Arithmetic
from trnlab.sim.isa.values import Taint, Values, load, row_taint, store, taint_of
from trnlab.sim.state.context import current, fail
from trnlab.sim.state.enums import ReduceCmd
from trnlab.sim.tensor.view import Tensor
from trnlab.trace import dtypes
from trnlab.trace.enums import ON_CHIP, Engine

BN_STATS_FMAX = 512
_REDUCERS = [name for name, operator in ALU.items() if operator.reducer]
_RUNNING = ["add", "subtract", "multiply", "maximum", "minimum"]
_NO_WORDS = [dtype for dtype in (*dtypes.FLOATS, *dtypes.INTEGERS) if dtype not in (dtypes.int32, dtypes.uint32)]


@instruction(repeats=True)
def tensor_reduce(
    dst: Tensor, op: Any, data: Tensor, axis: Any, negate: bool = False, keepdims: bool = False
) -> Arithmetic:
    """Reduce the last free axes. `keepdims` changes nothing, since `dst` brings its own shape."""
    rules.require_space(ON_CHIP, dst=dst, data=data)
    operator = alu_operator(op, _REDUCERS)
    kept = math.prod(data.shape[1 : first_reduced_axis(data, axis)])
    rules.require_extent(data.shape[0], kept, dst=dst)
    if operator.bitwise:
        bitwise.require_integers(dst, data)
        rules.require(not negate, "negate-bitwise", f"negate does not go with nl.{operator.name}", "leave negate out")
    issue(Engine.vector, {"dst": dst}, {"data": data})
    return _store_reduced, dst, operator, data, (data.shape[0], kept, -1), 2, -1 if negate else 1


@instruction()
def tensor_partition_reduce(dst: Tensor, op: Any, data: Tensor) -> None:
    """Reduce across the partitions."""
    rules.require_space(ON_CHIP, dst=dst, data=data)
    name = operator_name(op, ["add", "average", "maximum", "bitwise_or", "bitwise_and", "bitwise_xor"], "its operator")
    rules.require_extent(1, data.free_size, dst=dst)
    operator = ALU["add" if name == "average" else name]
    if operator.bitwise:
        bitwise.require_integers(dst, data)
        rules.require(name != "bitwise_xor", "partition-reduce-xor", "it has no bitwise_xor", "transpose, then reduce")
    elif data.dtype is dtypes.int32:
        rules.broken("integer-partition-reduce", "int32 data is reported not to compile", "convert it to float32 first")
    if issue(Engine.gpsimd, {"dst": dst}, {"data": data}):
        factor = 1 / data.shape[0] if name == "average" else 1
        _store_reduced(dst, operator, data, (data.shape[0], -1), axis=0, factor=factor)


def first_reduced_axis(data: Tensor, axis: Any) -> int:
    rank = max(data.ndim, 2)
    axes = sorted(a + rank if a < 0 else a for a in (axis if isinstance(axis, Sequence) else [axis]))
    if not axes or axes[0] < 1 or axes != list(range(axes[0], rank)):
        fail(
            "reduce-axes",
            f"{current().op or 'a reduction'} cannot reduce axis {axis} of shape {data.shape}",
            "reduce the last free axes; for the partition axis use a transpose or tensor_partition_reduce",
        )
    return int(axes[0])


def _store_reduced(dst: Tensor, operator: Operator, data: Tensor, shape: Any, axis: int, factor: float) -> None:
    assert operator.reducer is not None
    if operator.bitwise:
        bitwise.store_pattern(dst, bitwise.reduce(operator, bitwise.load_pattern(data), shape, axis))
        return
    values, taint = load(data)
    reduced = operator.reducer.reduce(values.reshape(shape), axis)
    taint = None if taint is None else taint.reshape(shape).max(axis=axis)
    store(dst, reduced if factor == 1 and reduced.dtype is values.dtype else reduced * np.float32(factor), taint)


@instruction(repeats=True)
def tensor_scalar_reduce(
    dst: Tensor,
    data: Tensor,
    op0: Any,
    operand0: Any,
    reduce_op: Any,
    reduce_res: Tensor | None = None,
    reverse0: bool = False,
    reduce_cmd: ReduceCmd = ReduceCmd.reset_reduce,
    reduce_init: Any = None,
    reduce_res_negate: bool = False,
) -> Arithmetic:
    """dst = data op0 operand0, with a running reduction of each row."""
    rules.require_tiles(dst=dst, data=data)
    step = stage(data, alu_operator(op0, ARITHMETIC, "op0"), "operand0", operand0, reverse0)
    if reverse0:
        rules.broken("reverse-reduce", "reverse0 is not supported", "use tensor_scalar")
    allowed = ["add", "multiply", "maximum", "minimum"]
    total = Reduction(Engine.vector, data, reduce_cmd, reduce_op, allowed, reduce_res, reduce_init)
    total.refuse(ReduceCmd.idle, ReduceCmd.reset)
    check_operators(Engine.vector, step[0])
    if data.dtype.is_integer or (reduce_res is not None and reduce_res.dtype.is_integer):
        rules.broken("integer-reduce", "integers in data or reduce_res are reported not to compile", "use float tiles")
    issue(Engine.vector, {"dst": dst, **total.writes}, {"data": data, "operand0": operand0, **total.reads})
    return reduce_stages, dst, *total.operands, reduce_res_negate, data, *in_a_row([step])


@instruction()
def tensor_scalar_cumulative(
    dst: Tensor,
    src: Tensor,
    op0: Any,
    op1: Any,
    imm0: Any,
    imm1: Any = None,
    reduce_cmd: ReduceCmd = ReduceCmd.reset_reduce,
) -> None:
    """Along each row: register = (src op0 imm0) op1 register, and dst takes each value of the register."""
    rules.require_tiles(dst=dst, src=src)
    rules.require_dtype(_NO_WORDS, dst=dst, src=src)
    step = stage(src, alu_operator(op0, ARITHMETIC, "op0"), "imm0", imm0, False)
    if reduce_cmd is ReduceCmd.idle:
        fail("reduce-command", "tensor_scalar_cumulative cannot be idle", "use reset_reduce")
    total = Reduction(Engine.vector, src, reduce_cmd, op1, _RUNNING, initial=imm1)
    total.refuse(ReduceCmd.reset)
    check_operators(Engine.vector, step[0])
    if issue(Engine.vector, {"dst": dst, **total.writes}, {"src": src, "imm0": imm0, **total.reads}):
        accumulator = total.operands[0]
        assert accumulator is not None
        terms, start = apply_stages(src, step), accumulator.start(imm1)
        result = Values(_running(accumulator.operator, start.data, terms.data), _running_taint(terms, start))
        accumulator.keep(result.moved(lambda array: array[:, -1:]))
        store(dst, *result)


@instruction()
def tensor_tensor_scan(
    dst: Tensor,
    data0: Tensor,
    data1: Tensor,
    initial: Any,
    op0: Any,
    op1: Any,
    reverse0: bool = False,
    reverse1: bool = False,
) -> None:
    """Along each row: dst[i] = (data0[i] op0 dst[i - 1]) op1 data1[i], carried in float32."""
    rules.require_tiles(dst=dst, data0=data0, data1=data1)
    rules.require_one_outside_psum(data0=data0, data1=data1)
    rules.require_per_partition(dst.shape[0], None, initial=initial)
    first, second = alu_operator(op0, BINARY_ARITHMETIC, "op0"), alu_operator(op1, BINARY_ARITHMETIC, "op1")
    check_operators(Engine.vector, first, second)
    if not issue(Engine.vector, {"dst": dst}, {"data0": data0, "data1": data1, "initial": initial}):
        return
    left, right, start = load(data0), load(data1), load(initial)
    if (first.name, second.name) == ("multiply", "add") and (left.data == 1).all():
        result = _running(second, start.data, right.data)
    else:
        columns, carried = np.empty((dst.free_size, dst.shape[0]), np.float32), np.ravel(start.data)
        for column, x, y in zip(columns, left.data.T.copy(), right.data.T.copy(), strict=True):
            column[:] = carried = combine(second, combine(first, x, carried, reverse0), y, reverse1)
        result = columns.T
    store(dst, result, _running_taint(left, right, start))


def _running(operator: Operator, start: Any, terms: np.ndarray) -> np.ndarray:
    """result[i] = terms[i] op result[i - 1]."""
    assert operator.reducer is not None
    row = np.hstack([np.broadcast_to(start, (len(terms), 1)), terms])
    if operator.name != "subtract":
        return np.asarray(operator.reducer.accumulate(row, axis=1))[:, 1:]
    signs = np.where(np.arange(row.shape[1]) % 2, np.float32(-1), np.float32(1))
    return np.asarray(np.cumsum(row * signs, axis=1) * signs)[:, 1:]


def _running_taint(*inputs: Values) -> Taint:
    taint = taint_of(*inputs)
    return None if taint is None else np.maximum.accumulate(taint, axis=1)


@instruction(repeats=True)
def bn_stats(dst: Tensor, data: Tensor) -> Arithmetic:
    """Count, mean and count times variance of each row's even elements, then of its odd ones."""
    rules.require_space(ON_CHIP, dst=dst, data=data)
    rules.require_within(1, BN_STATS_FMAX, data.free_size, "the free size of data")
    rules.require_extent(data.shape[0], 6, dst=dst)
    issue(Engine.vector, {"dst": dst}, {"data": data})
    return _store_statistics, dst, data


def _store_statistics(dst: Tensor, data: Tensor) -> None:
    values, columns = load(data), []
    for half in (values.data[:, 0::2], values.data[:, 1::2]):
        count = np.full(len(half), half.shape[1], np.float32)
        mean = half.sum(axis=1) / np.maximum(count, 1)
        columns += [count, mean, np.square(half - mean[:, None]).sum(axis=1)]
    store(dst, np.stack(columns, axis=1), row_taint(values))


@instruction(repeats=True)
def bn_aggr(dst: Tensor, data: Tensor) -> Arithmetic:
    """Mean and variance of each row, from any number of `bn_stats` results."""
    rules.require_space(ON_CHIP, dst=dst, data=data)
    rules.require_extent(data.shape[0], 2, dst=dst)
    if data.free_size % 3:
        rules.mismatch(f"data has {data.free_size} elements in each partition, which is not whole triples", data)
    issue(Engine.vector, {"dst": dst}, {"data": data})
    return _store_aggregate, dst, data


def _store_aggregate(dst: Tensor, data: Tensor) -> None:
    values = load(data)
    counts, means, squares = (values.data[:, field::3] for field in range(3))
    count = counts.sum(axis=1, keepdims=True)
    mean = (counts * means).sum(axis=1, keepdims=True) / count
    variance = (squares + counts * np.square(means - mean)).sum(axis=1, keepdims=True) / count
    store(dst, np.hstack([mean, variance]), row_taint(values))
