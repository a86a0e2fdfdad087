"""Functions along a tile's last free axes."""

from __future__ import annotations

import math
from typing import Any

from trnlab.sim.isa.reduction import first_reduced_axis, tensor_reduce
from trnlab.sim.isa.repeats import once
from trnlab.sim.language import operators
from trnlab.sim.language.movement import broadcast_to, from_first_partition, require_operands
from trnlab.sim.state.context import report
from trnlab.sim.tensor.allocate import ndarray
from trnlab.sim.tensor.view import Tensor
from trnlab.trace.dtypes import float32


def _reduce(function: str, op: Any, x: Tensor, axis: Any, dtype: Any, keepdims: bool) -> Tensor:
    result = ndarray(once(_reduced_shape, function, x, axis, keepdims), dtype or x.dtype)
    tensor_reduce(result, op, x, axis)
    return result


def _reduced_shape(function: str, x: Tensor, axis: Any, keepdims: bool) -> tuple[int, ...]:
    require_operands(function, x=x)
    kept = x.shape[: first_reduced_axis(x, axis)]
    rank = x.ndim if keepdims else len(kept)
    if rank < 2 and function != "all":  # which has no keepdims
        problem = f"without keepdims, nl.{function} makes a tile of one axis, which is reported to be refused"
        report("one-axis-tile", problem, "pass keepdims=True", lenient=True)
    return kept + (1,) * (rank - len(kept)) + (1,) * (rank < 2)


def sum(x: Tensor, axis: Any, dtype: Any = None, keepdims: bool = False) -> Tensor:
    return _reduce("sum", operators.add, x, axis, dtype, keepdims)


def prod(x: Tensor, axis: Any, dtype: Any = None, keepdims: bool = False) -> Tensor:
    return _reduce("prod", operators.multiply, x, axis, dtype, keepdims)


def max(x: Tensor, axis: Any, dtype: Any = None, keepdims: bool = False) -> Tensor:
    return _reduce("max", operators.maximum, x, axis, dtype, keepdims)


def min(x: Tensor, axis: Any, dtype: Any = None, keepdims: bool = False) -> Tensor:
    return _reduce("min", operators.minimum, x, axis, dtype, keepdims)


def all(x: Tensor, axis: Any, dtype: Any = None) -> Tensor:
    return _reduce("all", operators.logical_and, x, axis, dtype, False)


def mean(x: Tensor, axis: Any, dtype: Any = None, keepdims: bool = False) -> Tensor:
    total = _reduce("mean", operators.add, x, axis, float32, keepdims)
    return operators.multiply(total, 1 / math.prod(x.shape[first_reduced_axis(x, axis) :]), dtype or x.dtype)


def var(x: Tensor, axis: Any, dtype: Any = None, keepdims: bool = False) -> Tensor:
    """As in NKI, the reduced axes are kept whatever `keepdims` says."""
    deviations = operators.subtract(x, mean(x, axis, float32, keepdims=True), float32)
    return mean(operators.square(deviations), axis, dtype or x.dtype, keepdims=True)


def softmax(x: Tensor, axis: Any = -1, dtype: Any = None) -> Tensor:
    weights = operators.exp(operators.subtract(x, max(x, axis, float32, keepdims=True), float32))
    return operators.multiply(weights, operators.reciprocal(sum(weights, axis, keepdims=True)), dtype or x.dtype)


def rms_norm(
    x: Tensor, w: Tensor, axis: Any, n: int, epsilon: float = 1e-6, dtype: Any = None, compute_dtype: Any = None
) -> Tensor:
    inner = compute_dtype or float32
    squares = sum(operators.square(x, inner), axis, float32, keepdims=True)
    scale = operators.rsqrt(operators.add(operators.multiply(squares, 1 / n), epsilon))
    return operators.multiply(
        operators.multiply(x, scale, inner), from_first_partition(broadcast_to(w, x.shape)), dtype or x.dtype
    )
