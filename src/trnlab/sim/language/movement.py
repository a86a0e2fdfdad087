"""Loads, stores, copies and changes of layout that return a new tile."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from trnlab.sim.isa import rules
from trnlab.sim.isa.base import begin
from trnlab.sim.isa.copy import nc_stream_shuffle, tensor_copy
from trnlab.sim.isa.dma import dma_copy
from trnlab.sim.isa.dma_transpose import dma_transpose
from trnlab.sim.isa.gather import nc_n_gather
from trnlab.sim.isa.matmul import nc_matmul, nc_transpose
from trnlab.sim.state.context import current, fail, report
from trnlab.sim.tensor.allocate import ndarray
from trnlab.sim.tensor.python_values import peek
from trnlab.sim.tensor.view import Tensor
from trnlab.trace import dtypes
from trnlab.trace.enums import HBM, ON_CHIP, PSUM, Engine, Space


def require_operands(function: str, spaces: Sequence[Space] = ON_CHIP, **tensors: Any) -> None:
    begin(f"nl.{function}")
    rules.require_space(spaces, **tensors)


def load(src: Tensor, dtype: Any = None) -> Tensor:
    """A new SBUF tile with the values of a tensor in HBM."""
    require_operands("load", HBM, src=src)
    tile = ndarray(src.shape, dtype or src.dtype)
    tile.clamped_at = src.clamped_at
    dma_copy(tile, src)
    return tile


def store(dst: Tensor, value: Tensor) -> None:
    """Write an SBUF tile to HBM."""
    require_operands("store", HBM, dst=dst)
    dma_copy(dst, value)


def load_transpose2d(src: Tensor, dtype: Any = None) -> Tensor:
    """`load`, transposed."""
    require_operands("load_transpose2d", HBM, src=src)
    tile = ndarray(src.shape[::-1], src.dtype)
    tile.clamped_at = src.clamped_at
    dma_transpose(tile, src, (1, 0))
    return converted(tile, dtype)


def copy(x: Tensor, dtype: Any = None) -> Tensor:
    """A new SBUF tile with the same values. As an activation function, it is the identity."""
    require_operands("copy", x=x)
    tile = ndarray(x.shape, dtype or x.dtype)
    tensor_copy(tile, x, Engine.vector)
    return tile


def converted(x: Tensor, dtype: Any) -> Tensor:
    return x if dtype is None or x.dtype is dtype or x.dtype == dtype else copy(x, dtype)


def in_sbuf(x: Tensor) -> Tensor:
    return copy(x) if x.memory.allocation.space is PSUM else x


def from_first_partition(x: Tensor) -> Tensor:
    """So that it lines up with a tile that a function of `nki.language` has made."""
    return copy(x) if x.bind().partition else x


def transpose(x: Tensor, dtype: Any = None) -> Tensor:
    """The transpose of a tile, in PSUM unless its type changes."""
    require_operands("transpose", x=x)
    step = 2 if x.dtype in dtypes.FLOAT8 else 1
    flipped = ndarray((x.free_size, step * x.shape[0]), x.dtype, Space.psum)[:, ::step]
    nc_transpose(flipped, in_sbuf(x), Engine.tensor)
    return converted(flipped, dtype)


def matmul(x: Tensor, y: Tensor, transpose_x: bool = False) -> Tensor:
    """x.T @ y in PSUM. The form without `transpose_x` is computed too, but does not compile."""
    require_operands("matmul", x=x, y=y)
    if not transpose_x:
        problem = "nl.matmul does not compile without transpose_x=True"
        report("matmul-needs-transposed-x", problem, "load x transposed, and pass it")
        x = copy(transpose(x))
    if x.dtype.itemsize == 2:
        problem = f"nl.matmul is reported to make its result {x.dtype}, which the Tensor Engine cannot write"
        report("narrow-matmul-result", problem, "use nisa.nc_matmul with a float32 tile in PSUM")
    result = ndarray((x.free_size, y.free_size), dtypes.float32, Space.psum)
    nc_matmul(result, x, y, accumulate=False)
    return result


def expand_dims(x: Tensor, axis: int) -> Tensor:
    return x.expand_dim(axis)


def broadcast_to(x: Tensor, shape: Sequence[int], dtype: Any = None) -> Tensor:
    """A tile with its axes of length 1 repeated."""
    require_operands("broadcast_to", x=x)
    shape = tuple(map(operator.index, shape))
    if x.shape == shape:
        return converted(x, dtype)
    source = spread_free_axes(x, shape)
    if x.shape[0] == shape[0]:
        return copy(source, dtype)
    tile = ndarray(shape, x.dtype)
    for first in range(0, shape[0], 32):
        nc_stream_shuffle(tile[first : min(first + 32, shape[0])], source, [0] * 32)
    return converted(tile, dtype)


def spread_free_axes(x: Tensor, shape: tuple[int, ...]) -> Tensor:
    """A view that repeats the free axes of length 1 up to `shape`."""
    if x.ndim != len(shape) or any(size not in (1, wanted) for size, wanted in zip(x.shape, shape, strict=True)):
        fail("broadcast", f"shape {x.shape} does not broadcast to {shape}", "match the axes")
    for axis in range(1, x.ndim):
        if x.shape[axis] != shape[axis]:
            x = x.broadcast(axis, shape[axis])
    return x


def gather_flattened(data: Tensor, indices: Tensor, axis: int = 0, dtype: Any = None) -> Tensor:
    """Each partition's elements at its own indices."""
    require_operands("gather_flattened", data=data, indices=indices)
    if axis != 0:
        fail("gather-axis", f"nl.gather_flattened has no form for axis {axis}", "leave axis at 0")
    tile = ndarray(indices.shape, data.dtype)
    nc_n_gather(tile, data, converted(indices, dtypes.uint32))
    return converted(tile, dtype)


def device_print(print_prefix: str, tensor: Tensor) -> None:
    """Print a tensor's values at this point."""
    if not current().is_skipping:
        print(print_prefix, peek(tensor) if isinstance(tensor, Tensor) else tensor)
