"""Transposes by the DMA engines."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from trnlab.sim.isa import rules
from trnlab.sim.isa.base import instruction, issue
from trnlab.sim.isa.descriptors import descriptor_mode, is_gather, require_index_to_skip, skips, transferred
from trnlab.sim.isa.repeats import Arithmetic
from trnlab.sim.isa.rules import DMA_SPACES, SBUF, require
from trnlab.sim.isa.values import load_as, store_bits
from trnlab.sim.state.context import fail, report
from trnlab.sim.state.enums import OobMode
from trnlab.sim.state.features import require_feature
from trnlab.sim.tensor.places import WIDEST_ALIGNMENT
from trnlab.sim.tensor.view import Tensor
from trnlab.trace.differences import SMALL_HWDGE_TRANSPOSES
from trnlab.trace.dtypes import uint32
from trnlab.trace.enums import DgeMode, Engine, Space

TRANSPOSE_AXES = {2: (1, 0), 3: (2, 1, 0), 4: (3, 1, 2, 0)}
_RUN_ALIGNMENT = WIDEST_ALIGNMENT  # a repeated call is told apart by no more than this


@instruction(repeats=True)
def dma_transpose(
    dst: Tensor,
    src: Tensor,
    axes: Sequence[int] | None = None,
    priority: int | None = None,
    dge_mode: DgeMode = DgeMode.unknown,
    oob_mode: OobMode = OobMode.error,
) -> Arithmetic:
    """dst = src with its first and last axes swapped."""
    rules.require_space(SBUF, dst=dst)
    rules.require_space(DMA_SPACES, src=src)
    order = TRANSPOSE_AXES.get(src.ndim)
    if order is None or (axes is not None and tuple(axes) != order):
        problem = f"dma_transpose cannot permute shape {src.shape} by {axes}"
        fail("transpose-axes", problem, "use (1, 0), (2, 1, 0) or (3, 1, 2, 0)")
    _require_transposed_shape(dst, src, tuple(src.shape[axis] for axis in order))
    rules.require_same_dtype(dst=dst, src=src)
    mode = descriptor_mode(dge_mode, priority, dst, src)
    _check_transpose_limits(src, mode)
    require_index_to_skip(oob_mode, src)
    issue(Engine.dma, {"dst": dst}, {"src": src}, skip=skips(oob_mode), mode=mode._name_)
    _check_transpose_layout(dst, src)
    return _transpose, dst, src


def _transpose(dst: Tensor, src: Tensor) -> None:
    def transposed(array: np.ndarray) -> np.ndarray:
        # Gathering each plane first is several times quicker than one copy that strides through the whole tile.
        planes = np.ascontiguousarray(np.moveaxis(array.reshape(src.shape), 0, -2))
        return np.moveaxis(np.ascontiguousarray(planes.swapaxes(-1, -2)), (-2, -1), (0, -1))

    data, taint = load_as(src, dst.dtype).moved(transposed)
    kept = transferred(src)
    store_bits(dst, data, taint, None if kept is None else transposed(kept))


def _require_transposed_shape(dst: Tensor, src: Tensor, shape: tuple[int, ...]) -> None:
    if dst.shape == shape:
        return
    problem = f"dst has shape {dst.shape}, but src {src.shape} transposes to {shape}"
    if [size for size in dst.shape if size > 1] != [size for size in shape if size > 1]:
        rules.mismatch(problem, dst, src)
    report("transpose-rank", f"dma_transpose: {problem}", "match the ranks")


def _check_transpose_limits(src: Tensor, mode: DgeMode) -> None:
    if mode in (DgeMode.none, DgeMode.swdge) and not src.indirection:
        problem = f"without indices it is documented only for hwdge, not for dge_mode.{mode.name}"
        rules.broken("transpose-dge-mode", problem, "leave dge_mode out", lenient=mode is DgeMode.none)
    if src.dtype.itemsize not in (2, 4):
        rules.broken("transpose-dtype", f"it moves 2-byte and 4-byte elements, not {src.dtype}", "use nc_transpose")
    elif mode is DgeMode.hwdge or is_gather(src):
        problem = f"with hwdge or indices it moves 2-byte elements, not {src.dtype}"
        require(src.dtype.itemsize == 2, "transpose-dtype", problem, "use a 16-bit type")
        rules.require_within(1, 128, src.shape[-1], "the last axis of src")
    if mode is DgeMode.hwdge:
        if (src.shape[0], src.shape[-1]) != (16, 128):
            require_feature(SMALL_HWDGE_TRANSPOSES)
        rows = src.shape[0] * (src.shape[-2] if src.ndim > 2 else 1)
        problem = f"with hwdge, src {src.shape} must have a first axis that divides 16, and rows in multiples of 16"
        require(16 % src.shape[0] == 0 and rows % 16 == 0, "transpose-rows", problem, "leave dge_mode out")
    if src.indirection is not None and is_gather(src):
        indices = src.indirection.indices
        rules.require_generation(3, "dma_transpose with indices")
        rules.require_dtype([uint32], vector_offset=indices)
        problem = f"src has shape {src.shape}, but with indices axis 1 or 2 must have length 1"
        require(src.ndim < 4 or 1 in src.shape[1:3], "transpose-middle-axes", problem, "loop over one of them")
        problem = f"{src.shape[0]} rows are gathered with indices of shape {indices.shape}"
        fits = src.shape[0] % 16 == indices.shape[0] % 16 == 0 and (indices.free_size == 1 or indices.shape[0] == 128)
        require(fits, "transpose-indices", problem, "use multiples of 16, and 128 rows for several columns")


def _check_transpose_layout(dst: Tensor, src: Tensor) -> None:
    access = dst.access
    assert access is not None
    steps = [step for size, step in zip(access.shape[1:-1], access.strides[1:-1], strict=True) if size > 1]
    if stray := [place for place in (access.start, *steps) if place % _RUN_ALIGNMENT]:
        where = "starts at" if stray[0] == access.start else "has a step of"
        problem = (
            f"dst {where} {stray[0]:,} bytes, but each run that it writes must start on a multiple of {_RUN_ALIGNMENT}"
        )
        rules.broken(
            "transpose-alignment", problem, f"pad the tile's last axis to a multiple of {_RUN_ALIGNMENT} bytes"
        )
    if src.strides[-1] != 1 and src.shape[-1] > 1:
        problem = f"the last axis of src has a step of {src.strides[-1]}, not 1"
        rules.broken("transpose-source-step", problem, "load it with dma_copy, and use nc_transpose")
    if src.buffer is Space.sbuf:
        rules.broken("transpose-within-sbuf", "on trn1 it reads only HBM", "use nc_transpose")
