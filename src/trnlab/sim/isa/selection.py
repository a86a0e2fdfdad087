"""Index patterns, and choosing between values."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from trnlab.sim.isa import rules
from trnlab.sim.isa.accumulator import Reduction, finish, spoil_registers
from trnlab.sim.isa.base import instruction, issue
from trnlab.sim.isa.copy import fill_value
from trnlab.sim.isa.operators import COMPARISONS, operator_name
from trnlab.sim.isa.repeats import Arithmetic
from trnlab.sim.isa.rules import require
from trnlab.sim.isa.values import Values, choose, constant, load, load_as, load_bits, store, store_bits, taint_of
from trnlab.sim.state.enums import ReduceCmd
from trnlab.sim.tensor.addressing import read_indices
from trnlab.sim.tensor.view import Tensor
from trnlab.trace import dtypes
from trnlab.trace.enums import ON_CHIP, Engine

FP32_MIN = float(np.finfo(np.float32).min)
_EXACT_IN_FLOAT32 = 1 << 24
_UNSIGNED = (dtypes.uint8, dtypes.uint16, dtypes.uint32, dtypes.bool_)
_SMALL_INTEGERS = (dtypes.int8, dtypes.uint8, dtypes.int16, dtypes.uint16, dtypes.bool_)
Pattern = Sequence[Sequence[int]]


@instruction()
def iota(dst: Tensor, pattern: Pattern, offset: Any = 0, channel_multiplier: int = 0) -> None:
    """dst = offset + partition * channel_multiplier + the pattern's steps, in 32-bit integers."""
    rules.require_space(ON_CHIP, dst=dst)
    _check_pattern(dst, pattern)
    rules.require_int32(offset=offset, channel_multiplier=channel_multiplier)
    if issue(Engine.gpsimd, {"dst": dst}, {"offset": _register(offset)}):
        values = _affine(dst, pattern, offset, channel_multiplier)
        if dst.dtype.is_integer and dst.dtype.itemsize == 4:
            store_bits(dst, values.view(dst.dtype.storage), None)
        else:
            store(dst, values.astype(np.float32), None)


@instruction()
def affine_select(
    dst: Tensor,
    pattern: Pattern,
    channel_multiplier: int,
    on_true_tile: Tensor,
    on_false_value: float,
    cmp_op: Any = None,
    offset: Any = 0,
) -> None:
    """Keep the elements whose `iota` value passes `cmp_op` (by default, equal) against zero."""
    rules.require_tiles(dst=dst, on_true_tile=on_true_tile)
    rules.require_number(on_false_value=on_false_value)
    _check_pattern(dst, pattern)
    rules.require_int32(offset=offset, channel_multiplier=channel_multiplier)
    compare = getattr(np, "equal" if cmp_op is None else operator_name(cmp_op, COMPARISONS, "cmp_op"))
    if issue(Engine.gpsimd, {"dst": dst}, {"on_true_tile": on_true_tile, "offset": _register(offset)}):
        keep = Values(compare(_affine(dst, pattern, offset, channel_multiplier), 0))
        store_bits(dst, *choose(keep, load_as(on_true_tile, dst.dtype), Values(constant(on_false_value, dst.dtype))))


def _check_pattern(dst: Tensor, pattern: Pattern) -> None:
    rules.require_within(1, 4, len(pattern), "the number of axes in the pattern")
    for step, _ in pattern:
        rules.require_int32(step=step)
    if (count := math.prod(size for _, size in pattern)) != dst.free_size:
        rules.mismatch(f"the pattern has {count} elements, and each partition of dst has {dst.free_size}", dst)


def _register(offset: Any) -> Tensor | None:
    return offset.as_index() if hasattr(offset, "as_index") else None


def _affine(dst: Tensor, pattern: Pattern, offset: Any, channel_multiplier: int) -> np.ndarray:
    register = _register(offset)
    row = np.array(offset if register is None else read_indices(register).item(), np.int64)
    for step, size in pattern:
        row = row[..., None] + step * np.arange(size)
    return (channel_multiplier * np.arange(dst.shape[0])).astype(np.int32)[:, None] + row.ravel().astype(np.int32)


@instruction(repeats=True)
def tensor_copy_predicated(dst: Tensor, src: Any, predicate: Tensor, reverse_pred: bool = False) -> Arithmetic:
    """Copy a tile or a number where the predicate is non-zero; leave the rest of `dst` as it is."""
    rules.require_tiles(dst=dst, predicate=predicate, **({"src": src} if isinstance(src, Tensor) else {}))
    rules.require_dtype(_UNSIGNED, predicate=predicate)
    rules.require_one_outside_psum(src=src, predicate=predicate)
    if isinstance(src, Tensor):
        rules.require_same_dtype(dst=dst, src=src)
    issue(Engine.vector, {"dst": dst}, {"src": src, "predicate": predicate, "dst": dst})
    return _copy_predicated, dst, src, predicate, reverse_pred


def _copy_predicated(dst: Tensor, src: Any, predicate: Tensor, reverse: bool) -> None:
    chosen = _predicate(predicate, reverse)
    values = load_as(src, dst.dtype) if isinstance(src, Tensor) else Values(fill_value(dst, src))
    where = chosen.data
    if chosen.taint is not None:
        # An undefined predicate decides nothing where `dst` already holds the value.
        old = load_bits(dst, held=True)
        is_moot = (old.data == values.data) & (True if old.taint is None else old.taint == 0)
        where, chosen = where | (chosen.taint != 0), Values(where, chosen.taint * ~is_moot)
    store_bits(dst, values.data, taint_of(values, chosen), where)


@instruction(repeats=True)
def select_reduce(
    dst: Tensor,
    predicate: Tensor,
    on_true: Tensor,
    on_false: Any,
    reduce_res: Tensor | None = None,
    reduce_cmd: ReduceCmd = ReduceCmd.idle,
    reduce_op: Any = None,
    reverse_pred: bool = False,
) -> Arithmetic:
    """dst = on_true where the predicate is non-zero, else on_false; with an optional running maximum of each row."""
    rules.require_tiles(dst=dst, predicate=predicate, on_true=on_true)
    rules.require_dtype(_SMALL_INTEGERS, predicate=predicate)
    rules.require_dtype([*_SMALL_INTEGERS, *(d for d in dtypes.FLOATS if d is not dtypes.tfloat32)], on_true=on_true)
    rules.require_one_outside_psum(on_true=on_true, predicate=predicate)
    rules.require_per_partition(dst.shape[0], None, on_false=on_false)
    largest = Reduction(Engine.vector, dst, reduce_cmd, reduce_op, ["maximum"], reduce_res)
    largest.require_float_result()
    reads = {"predicate": predicate, "on_true": on_true, "on_false": on_false, **largest.reads}
    issue(Engine.vector, {"dst": dst, **largest.writes}, reads)
    return _select, dst, predicate, reverse_pred, on_true, on_false, largest.is_idle, *largest.operands


def _select(
    dst: Tensor, predicate: Tensor, reverse: bool, on_true: Tensor, on_false: Any, is_idle: bool, *reduction: Any
) -> None:
    finish(dst, choose(_predicate(predicate, reverse), load(on_true), load(on_false)), *reduction)
    if is_idle:
        spoil_registers()


def _predicate(tile: Tensor, reverse: bool) -> Values:
    data, taint = load_bits(tile)
    return Values(data == 0 if reverse else data != 0, taint)


@instruction(since=3)
def range_select(
    dst: Tensor,
    on_true_tile: Tensor,
    comp_op0: Any,
    comp_op1: Any,
    bound0: Tensor,
    bound1: Tensor,
    reduce_cmd: ReduceCmd = ReduceCmd.reset_reduce,
    reduce_res: Tensor | None = None,
    reduce_op: Any = None,
    range_start: int = 0,
    on_false_value: float = FP32_MIN,
) -> None:
    """Keep the elements whose position passes both bounds, and fill the rest with the lowest finite float32."""
    rules.require_tiles(dst=dst, on_true_tile=on_true_tile)
    rules.require_dtype(dtypes.FLOATS, on_true_tile=on_true_tile)
    rules.require_space(ON_CHIP, bound0=bound0, bound1=bound1)
    rules.require_per_partition(dst.shape[0], bound0=bound0, bound1=bound1)
    allowed = [name for name in COMPARISONS if name != "not_equal"]
    tests = [getattr(np, operator_name(op, allowed, "a comparison")) for op in (comp_op0, comp_op1)]
    fixed = np.float32(on_false_value) == FP32_MIN
    require(fixed, "range-fill", f"on_false_value is {on_false_value}", "leave it at its default")
    if max(-range_start, range_start + dst.free_size - 1) > _EXACT_IN_FLOAT32:
        problem = f"the positions start at {range_start:,}, and are compared in float32, which is exact up to 2^24"
        rules.broken("range-start", problem, "subtract the start from the bounds instead")
    largest = Reduction(Engine.vector, dst, reduce_cmd, reduce_op, ["maximum"], reduce_res)
    if issue(
        Engine.vector,
        {"dst": dst, **largest.writes},
        {"on_true_tile": on_true_tile, "bound0": bound0, "bound1": bound1, **largest.reads},
    ):
        positions = (range_start + np.arange(dst.free_size)).astype(np.float32)
        first, second = load(bound0), load(bound1)
        keep = Values(tests[0](positions, first.data) & tests[1](positions, second.data), taint_of(first, second))
        largest.finish(dst, choose(keep, load(on_true_tile), load(FP32_MIN)))
