"""Functions of tiles, element by element. Most also serve as an instruction's `op`, where only their name counts."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from trnlab.sim.isa import elementwise, rules
from trnlab.sim.isa.activation import activation
from trnlab.sim.isa.base import issue
from trnlab.sim.isa.copy import memset
from trnlab.sim.isa.operators import ALU
from trnlab.sim.isa.randomness import dropout as dropout_instruction
from trnlab.sim.isa.repeats import once
from trnlab.sim.isa.selection import tensor_copy_predicated
from trnlab.sim.isa.values import load, store
from trnlab.sim.language import movement
from trnlab.sim.language.movement import broadcast_to, converted, copy, in_sbuf, require_operands, spread_free_axes
from trnlab.sim.state.context import fail, report
from trnlab.sim.tensor.allocate import ndarray
from trnlab.sim.tensor.view import Tensor
from trnlab.trace import dtypes
from trnlab.trace.enums import ON_CHIP, PSUM, Engine

Function = Callable[..., Tensor]


def _named(name: str, function: Function) -> Function:
    function.__name__ = function.__qualname__ = name
    return function


def _like(function: str, x: Tensor, dtype: Any) -> Tensor:
    require_operands(function, x=x)
    return ndarray(x.shape, dtype or x.dtype)


def _binary(name: str) -> Function:
    def function(x: Any, y: Any, dtype: Any = None) -> Tensor:
        x, y = _on_chip(name, x), _on_chip(name, y)
        shape, element, reverse, per_row = once(_pair, name, x, y)
        data, other = (y, x) if reverse else (x, y)
        result = ndarray(shape, dtype or element)
        if name == "power" and not isinstance(y, Tensor):
            problem = "nl.power does not compile with a number as the exponent"
            report("scalar-exponent", problem, "pass a tile of exponents, or use nl.square")
        if name == "power" and not isinstance(other, Tensor):  # only tensor_tensor has this operator
            x, y = _as_tile(x, shape), _as_tile(y, shape)
        if name != "power" and (per_row or not isinstance(other, Tensor)):
            operand = converted(other, dtypes.float32) if per_row and not ALU[name].bitwise else other
            elementwise.tensor_scalar(result, data, function, operand, reverse)
        else:
            x, y = _spread(x, shape), _spread(y, shape)
            elementwise.tensor_tensor(result, x, in_sbuf(y) if x.memory.allocation.space is PSUM else y, function)
        return result

    return _named(name, function)


def _pair(name: str, x: Any, y: Any) -> tuple[tuple[int, ...], dtypes.DType, bool, bool]:
    """The result's shape and type, whether `y` has that shape, and whether the other has one value for each row."""
    tiles = {side: tile for side, tile in (("x", x), ("y", y)) if isinstance(tile, Tensor)}
    require_operands(name, ON_CHIP, **(tiles or {"x": x}))
    shape = _common_shape(name, list(tiles.values()))
    data, other, reverse = (x, y, False) if "x" in tiles and x.size == math.prod(shape) else (y, x, True)
    per_row = isinstance(other, Tensor) and other.size == other.shape[0] == shape[0] < data.size == math.prod(shape)
    return shape, _common_dtype([tile for tile in tiles.values() if tile.size == data.size]), reverse, per_row


def _as_tile(operand: Any, shape: tuple[int, ...]) -> Tensor:
    if isinstance(operand, Tensor):
        return movement.from_first_partition(operand)
    memset(tile := ndarray(shape, dtypes.float32), operand)
    return tile


def _on_chip(name: str, operand: Any) -> Any:
    """Operands are documented as tiles, but kernels that pass a single value in HBM are reported to run."""
    if not isinstance(operand, Tensor) or operand.memory.allocation.on_chip or operand.size != 1:
        return operand
    report("hbm-scalar-operand", f"nl.{name} is given a value in HBM", "load it first")
    return movement.load(operand)


def _common_shape(name: str, tiles: list[Tensor]) -> tuple[int, ...]:
    first, last = (tile.shape + (1,) * (max(t.ndim for t in tiles) - tile.ndim) for tile in (tiles[0], tiles[-1]))
    if (first[0], math.prod(first)) == (last[0], math.prod(last)):
        return tiles[0].shape
    if any(a != b and 1 not in (a, b) for a, b in zip(first, last, strict=True)):
        rules.mismatch(f"shapes {first} and {last} cannot be paired", *tiles)
    if first[0] != last[0]:
        problem = f"nl.{name} pairs {first[0]} partitions with {last[0]}, and engines do not broadcast across them"
        report("partition-broadcast", problem, "use nl.broadcast_to first")
    return tuple(map(max, first, last))


def _common_dtype(tiles: list[Tensor]) -> dtypes.DType:
    """Floats win over integers and wide types over narrow ones; two of one width give float32."""
    widest = max(tiles, key=lambda tile: (not tile.dtype.is_integer, tile.dtype.itemsize)).dtype
    rivals = any(
        t.dtype is not widest and t.dtype.itemsize == widest.itemsize and not t.dtype.is_integer for t in tiles
    )
    return dtypes.float32 if rivals else widest


def _spread(tile: Tensor, shape: tuple[int, ...]) -> Tensor:
    if tile.shape == shape or tile.size == math.prod(shape):
        return tile
    tile = tile.reshape(tile.shape + (1,) * (len(shape) - tile.ndim))
    return spread_free_axes(tile, shape) if tile.shape[0] == shape[0] else broadcast_to(tile, shape)


def _activation(name: str) -> Function:
    def function(x: Tensor, dtype: Any = None) -> Tensor:
        result = _like(name, x, dtype)
        activation(result, function, x)
        return result

    return _named(name, function)


def _sequence(name: str, formula: Callable[[np.ndarray], np.ndarray]) -> Function:
    """A function for which AWS does not publish its instructions: exact values, as one step of the trace."""

    def function(x: Tensor, dtype: Any = None) -> Tensor:
        result = _like(name, x, dtype)
        if issue(Engine.vector, {"dst": result}, {"data": x}):
            values = load(x)
            store(result, formula(values.data), values.taint)
        return result

    return _named(name, function)


def _operator_only(name: str) -> Function:
    def function(*args: Any, **kwargs: Any) -> Tensor:
        fail("operator-only", f"nl.{name} cannot be called", "pass it to an instruction as its op")

    return _named(name, function)


add, subtract, multiply, divide = map(_binary, ("add", "subtract", "multiply", "divide"))
power, mod, fmod = map(_binary, ("power", "mod", "fmod"))
maximum, minimum, abs_max, abs_min = map(_binary, ("maximum", "minimum", "abs_max", "abs_min"))
equal, not_equal, less, less_equal = map(_binary, ("equal", "not_equal", "less", "less_equal"))
greater, greater_equal = map(_binary, ("greater", "greater_equal"))
bitwise_and, bitwise_or, bitwise_xor = map(_binary, ("bitwise_and", "bitwise_or", "bitwise_xor"))
left_shift, right_shift = map(_binary, ("left_shift", "right_shift"))
logical_and, logical_or, logical_xor = map(_binary, ("logical_and", "logical_or", "logical_xor"))

abs_, square, sqrt, sign = map(_activation, ("abs", "square", "sqrt", "sign"))
exp, log, log1p, tanh, arctan = map(_activation, ("exp", "log", "log1p", "tanh", "arctan"))
sigmoid, relu, softplus, mish = map(_activation, ("sigmoid", "relu", "softplus", "mish"))
erf, erf_dx, silu, silu_dx = map(_activation, ("erf", "erf_dx", "silu", "silu_dx"))
gelu, gelu_dx, gelu_apprx_tanh = map(_activation, ("gelu", "gelu_dx", "gelu_apprx_tanh"))
gelu_apprx_sigmoid, gelu_apprx_sigmoid_dx = map(_activation, ("gelu_apprx_sigmoid", "gelu_apprx_sigmoid_dx"))

sin, cos, tan = _sequence("sin", np.sin), _sequence("cos", np.cos), _sequence("tan", np.tan)
ceil, floor, trunc = (_sequence(name, getattr(np, name)) for name in ("ceil", "floor", "trunc"))
average, prelu, bypass = map(_operator_only, ("average", "prelu", "bypass"))


def rsqrt(x: Tensor, dtype: Any = None) -> Tensor:
    """On the GpSimd Engine, so not from PSUM."""
    result = _like("rsqrt", x, dtype)
    elementwise.tensor_scalar(result, x, rsqrt, engine=Engine.gpsimd)
    return result


def reciprocal(x: Tensor, dtype: Any = None) -> Tensor:
    result = _like("reciprocal", x, dtype)
    elementwise.reciprocal(result, x)
    return result


def negative(x: Tensor, dtype: Any = None) -> Tensor:
    return multiply(x, -1.0, dtype)


def invert(x: Tensor, dtype: Any = None) -> Tensor:
    return bitwise_xor(x, -1, dtype)


def logical_not(x: Tensor, dtype: Any = None) -> Tensor:
    return logical_xor(x, 1, dtype)


def where(condition: Tensor, x: Any, y: Any, dtype: Any = None) -> Tensor:
    """x where the condition is non-zero, else y."""
    require_operands("where", condition=condition)
    tiles = [side for side in (x, y) if isinstance(side, Tensor)]
    shape = _common_shape("where", [condition, *tiles[:1]])
    result = ndarray(shape, dtype or (_common_dtype(tiles) if tiles else dtypes.float32))
    chosen = _spread(not_equal(condition, 0, dtypes.uint8), shape)
    for side, reverse in ((x, False), (y, True)):
        source = converted(_spread(side, shape), result.dtype) if isinstance(side, Tensor) else side
        tensor_copy_predicated(result, source, chosen, reverse)
    return result


def dropout(x: Tensor, rate: Any, dtype: Any = None) -> Tensor:
    result = _like("dropout", x, None)
    dropout_instruction(result, x, rate)
    return result if dtype is None else copy(result, dtype)
