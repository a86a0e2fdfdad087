"""Tensors that start with values."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from trnlab.sim.isa.base import begin, issue
from trnlab.sim.isa.copy import fill_value, memset
from trnlab.sim.isa.dma import dma_copy
from trnlab.sim.isa.elementwise import tensor_scalar
from trnlab.sim.isa.randomness import rand2, rng, set_rng_seed
from trnlab.sim.isa.values import store_bits
from trnlab.sim.language.grids import NkiGrid
from trnlab.sim.language.operators import multiply, right_shift
from trnlab.sim.state.blocks import Step
from trnlab.sim.state.context import call_stack, current, fail, report
from trnlab.sim.state.conversions import require_dtype_name
from trnlab.sim.state.memory import InputMemory
from trnlab.sim.tensor.allocate import ndarray
from trnlab.sim.tensor.view import Tensor
from trnlab.trace import dtypes
from trnlab.trace.enums import HBM, ON_CHIP, DgeMode, Engine, Space
from trnlab.trace.record import Allocation, LoopBody


def is_sbuf(buffer: Any) -> bool:
    return buffer is Space.sbuf


def is_psum(buffer: Any) -> bool:
    return buffer is Space.psum


def is_on_chip(buffer: Any) -> bool:
    return buffer in ON_CHIP


def is_hbm(buffer: Any) -> bool:
    return buffer in HBM


def fill(tensor: Tensor, value: Any) -> Tensor:
    if tensor.dtype.is_integer and float(value).is_integer():
        value = int(value)
    if tensor.buffer in ON_CHIP:
        memset(tensor, value)
        return tensor
    begin("dma_copy")
    if issue(Engine.dma, {"dst": tensor}, mode=DgeMode.unknown.name):
        store_bits(tensor, fill_value(tensor, value), None)
    return tensor


def _filled(new: Tensor, value: Any) -> Tensor:
    if is_hbm(new.buffer):
        report("fill-in-hbm", "a filled tensor in HBM is reported not to compile", "fill a tile, and store it")
    return fill(new, value)


def full(shape: Sequence[int], fill_value: Any, dtype: Any, buffer: Any = Space.sbuf, name: str = "") -> Tensor:
    return _filled(ndarray(shape, dtype, buffer, name), fill_value)


def zeros(shape: Sequence[int], dtype: Any, buffer: Any = Space.sbuf, name: str = "") -> Tensor:
    return full(shape, 0, dtype, buffer, name)


def ones(shape: Sequence[int], dtype: Any, buffer: Any = Space.sbuf, name: str = "") -> Tensor:
    return full(shape, 1, dtype, buffer, name)


def zeros_like(x: Tensor, dtype: Any = None, buffer: Any = None, name: str = "") -> Tensor:
    return _filled(empty_like(x, dtype, buffer, name), 0)


def empty_like(
    x: Tensor | NkiGrid,
    dtype: Any = None,
    buffer: Any = None,
    name: str = "",
    transpose_axes: Sequence[int] | None = None,
    address: Sequence[int] | None = None,
) -> Any:
    """With `transpose_axes`, from NKI 0.7: a destination in SBUF for `dma_transpose`."""
    if isinstance(x, NkiGrid):
        if transpose_axes is not None:
            fail("transposed-grid", "the simulator cannot transpose a grid", "pass one tile's data")
        return x.allocate_like(dtype or x.dtype, buffer or x.buffer, name, address)
    if transpose_axes is not None:
        return ndarray([x.shape[axis] for axis in transpose_axes], dtype or x.dtype, buffer, name, address)
    return ndarray(x.shape, dtype or x.dtype, buffer or x.buffer, name, address)


def shared_constant(constant: Any) -> Tensor:
    """An array, or a `.npy` file, as a tensor in shared HBM."""
    array = constant if isinstance(constant, np.ndarray) else np.load(constant)
    dtype, size = require_dtype_name(array.dtype), array.nbytes
    allocation = Allocation(Space.shared_hbm, dtype, array.shape or (1,), call_stack(), "", False, 1, size, size)
    if block := current().block:
        allocation.loop = LoopBody(block.scope.site)  # one that never ends, since a constant outlives the body
        block.steps.append(Step(allocation.stack, zlib.crc32(array.tobytes())))
    if current().machine.trace.lnc > 1:
        current().constants[allocation.stack].append((array.shape, dtype, zlib.crc32(array.tobytes())))
    return Tensor.of(InputMemory(allocation, array))


def shared_identity_matrix(n: int, dtype: Any = dtypes.uint8, dst: Tensor | None = None) -> Tensor:
    """An n x n identity in SBUF."""
    tile = ndarray((n, n), dtype) if dst is None else dst
    dma_copy(tile, shared_constant(np.eye(n, dtype=tile.dtype.storage)).view(tile.dtype))
    return tile


def rand(shape: Sequence[int], dtype: Any, buffer: Any = Space.sbuf, name: str = "") -> Tensor:
    """Numbers that are uniform from 0 to 1."""
    tile = ndarray(shape, dtype, buffer, name)
    if current().target.generation >= 4:
        rand2(tile, 0.0, 1.0)
        return tile
    bits = ndarray(shape, dtypes.uint32)
    rng(bits)
    tensor_scalar(bits, bits, right_shift, 8)
    tensor_scalar(tile, bits, multiply, 2.0**-24)
    return tile


def random_seed(seed: Tensor) -> None:
    set_rng_seed(seed)
