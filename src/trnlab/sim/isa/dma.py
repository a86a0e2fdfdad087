"""Transfers by the DMA engines."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from trnlab.sim.isa import rules
from trnlab.sim.isa.base import instruction, issue
from trnlab.sim.isa.operators import operator_name
from trnlab.sim.isa.rules import DMA_SPACES, SBUF, require
from trnlab.sim.isa.values import Values, copy, load, load_as, load_bits, spoiled, store, store_bits, taint_of
from trnlab.sim.state.blocks import Flow
from trnlab.sim.state.context import current, fail, report
from trnlab.sim.state.enums import OobMode
from trnlab.sim.state.features import require_feature
from trnlab.sim.state.layout import runs
from trnlab.sim.tensor.view import Tensor
from trnlab.trace.differences import BATCHED_GATHERS, SMALL_HWDGE_TRANSPOSES
from trnlab.trace.dtypes import uint32
from trnlab.trace.enums import DgeMode, Engine, Space
from trnlab.trace.targets import PARTITIONS

_TRANSPOSE_AXES = {2: (1, 0), 3: (2, 1, 0), 4: (3, 1, 2, 0)}
_MAX_SOURCES = 16
_RUN_ALIGNMENT = 32


@instruction()
def dma_copy(
    dst: Tensor,
    src: Tensor,
    priority: int | None = None,
    oob_mode: OobMode = OobMode.error,
    dge_mode: DgeMode = DgeMode.unknown,
    engine: Engine = Engine.unknown,
) -> None:
    """dst = src, between HBM and SBUF. Only the element counts must agree; a change of type passes through float32."""
    rules.require_space(DMA_SPACES, dst=dst, src=src)
    _require_same_count(dst, src)
    mode = _descriptor_mode(dge_mode, priority, dst, src)
    _check_batching(dst, src)
    if mode is DgeMode.hwdge:
        problem = f"hwdge cannot convert {src.dtype} to {dst.dtype}"
        require(dst.dtype is src.dtype, "hwdge-cast", problem, "leave dge_mode out, or convert with tensor_copy")
    trigger = rules.engine_among(engine, Engine.sync, Engine.scalar)
    if trigger is not Engine.unknown and mode is not DgeMode.hwdge:
        report("engine-needs-hwdge", "dma_copy: engine= applies only to hwdge", "pass dge_mode too")
    if issue(Engine.dma, {"dst": dst}, {"src": src}, skip=_skips(oob_mode), mode=mode._name_, trigger=trigger):
        copy(dst, src, _transferred(src))
        if _is_gather(dst):
            _check_distinct_rows(dst, src)


@instruction()
def dma_transpose(
    dst: Tensor,
    src: Tensor,
    axes: Sequence[int] | None = None,
    priority: int | None = None,
    dge_mode: DgeMode = DgeMode.unknown,
    oob_mode: OobMode = OobMode.error,
) -> None:
    """dst = src with its first and last axes swapped."""
    rules.require_space(SBUF, dst=dst)
    rules.require_space(DMA_SPACES, src=src)
    order = _TRANSPOSE_AXES.get(src.ndim)
    if order is None or (axes is not None and tuple(axes) != order):
        problem = f"dma_transpose cannot permute shape {src.shape} by {axes}"
        fail("transpose-axes", problem, "use (1, 0), (2, 1, 0) or (3, 1, 2, 0)")
    _require_transposed_shape(dst, src, tuple(src.shape[axis] for axis in order))
    rules.require_same_dtype(dst=dst, src=src)
    mode = _descriptor_mode(dge_mode, priority, dst, src)
    _check_transpose_limits(src, mode)
    _require_index_to_skip(oob_mode, src)
    computes = issue(Engine.dma, {"dst": dst}, {"src": src}, skip=_skips(oob_mode), mode=mode._name_)
    _check_transpose_layout(dst, src)
    if computes:

        def transposed(array: np.ndarray) -> np.ndarray:
            # Gathering each plane first is several times quicker than one copy that strides through the whole tile.
            planes = np.ascontiguousarray(np.moveaxis(array.reshape(src.shape), 0, -2))
            return np.moveaxis(planes, -1, 0)

        data, taint = load_as(src, dst.dtype).moved(transposed)
        kept = _transferred(src)
        store_bits(dst, data, taint, None if kept is None else transposed(kept))


@instruction()
def dma_compute(
    dst: Tensor,
    srcs: Sequence[Tensor],
    reduce_op: Any,
    scales: Sequence[float] | None = None,
    unique_indices: bool = True,
    oob_mode: OobMode = OobMode.error,
) -> None:
    """dst = the float32 sum of `srcs`. To add in place, list `dst` among them."""
    sources = {f"srcs[{i}]": src for i, src in enumerate(srcs)}
    rules.require_space(DMA_SPACES, dst=dst, **sources)
    operator_name(reduce_op, ["add"], "reduce_op")
    rules.require_within(1, _MAX_SOURCES, len(srcs), "the number of sources")
    require(all(scale == 1 for scale in scales or ()), "dma-scale", "a scale is not 1", "drop it")
    for src in srcs:
        _require_same_count(dst, src)
    gathers = any(map(_is_gather, (dst, *srcs)))
    is_dynamic = any(view.indirection and view.indirection.kind == "pattern" for view in (dst, *srcs))
    problem = f"it has {len(srcs)} sources and a pattern that is made at run time"
    require(len(srcs) == 1 or not is_dynamic, "dma-compute-pattern", problem, "add them with tensor_tensor")
    _require_index_to_skip(oob_mode, dst, *srcs)
    if gathers:
        problem = "with vector_offset it takes two sources and unique indices"
        require(len(srcs) == 2 and unique_indices, "dma-rmw-form", problem, "add one at a time")
        if len(srcs) == 2 and not _is_update(dst, *srcs) and not _is_update(dst, *srcs[::-1]):
            problem = "with vector_offset, dst must be one of the two sources, and one side of the sum a tile in SBUF"
            rules.broken("dma-not-in-place", problem, "copy the other source into dst first, and add in place")
    mode = DgeMode.swdge if gathers or is_dynamic else DgeMode.none
    if issue(Engine.dma, {"dst": dst}, sources, skip=_skips(oob_mode), mode=mode.name):
        terms = [load(src).moved(np.ravel) for src in srcs]
        masks = [np.ravel(mask) for mask in map(_transferred, srcs) if mask is not None]
        total = Values(sum(term.data for term in terms), taint_of(*terms))
        if _is_gather(dst):
            total = _with_lost_updates(
                dst, total, [t for t, src in zip(terms, srcs, strict=True) if not _is_gather(src)]
            )
        store(dst, *total, np.logical_and.reduce(masks) if masks else None)


def _require_index_to_skip(oob_mode: Any, *views: Tensor) -> None:
    if _skips(oob_mode) and not any(view.indirection for view in views):
        rules.broken("skip-needs-index", "oob_mode.skip needs a run-time index", "leave oob_mode out")


def _is_update(dst: Tensor, old: Tensor, added: Tensor) -> bool:
    """Whether `old` is `dst`, and the sum is of rows in HBM and a tile in SBUF."""
    rows, tile = (dst, added) if _is_gather(dst) else (added, dst)
    return _region(old) == _region(dst) and _is_gather(rows) and tile.buffer is Space.sbuf


def _region(view: Tensor) -> tuple[object, ...]:
    """Equal for two views of the same elements, however they were made."""
    index = _region(view.indirection.indices) if view.indirection else None
    return view.memory, view.dtype, view.offset, runs(view.shape, view.strides), index


def _require_same_count(dst: Tensor, src: Tensor) -> None:
    if dst.size != src.size:
        rules.mismatch(f"src {src.shape} has {src.size:,} elements and dst {dst.shape} has {dst.size:,}", dst, src)


def _require_transposed_shape(dst: Tensor, src: Tensor, shape: tuple[int, ...]) -> None:
    if dst.shape == shape:
        return
    problem = f"dst has shape {dst.shape}, but src {src.shape} transposes to {shape}"
    if [size for size in dst.shape if size > 1] != [size for size in shape if size > 1]:
        rules.mismatch(problem, dst, src)
    report("transpose-rank", f"dma_transpose: {problem}", "match the ranks")


def _is_gather(tensor: Tensor) -> bool:
    return tensor.indirection is not None and tensor.indirection.kind == "rows"


def _skips(oob_mode: Any) -> bool:
    return rules.member(OobMode, oob_mode, "oob_mode") is OobMode.skip


def _transferred(src: Tensor) -> np.ndarray | None:
    """Which elements of a source were not skipped, if any were."""
    assert src.access is not None
    kept = src.access.kept
    return None if kept is None else np.repeat(kept, src.free_size)


def check_priority(priority: int | None) -> None:
    if priority is not None:
        rules.require_generation(4, "a DMA priority")
        require(priority in range(4), "dma-priority", f"priority is {priority}", "use 0 to 3")


def _descriptor_mode(dge_mode: Any, priority: int | None, *tensors: Tensor) -> DgeMode:
    mode = rules.member(DgeMode, dge_mode, "dge_mode")
    check_priority(priority)
    if mode is DgeMode.hwdge:
        rules.require_generation(3, "dge_mode.hwdge")
    gathers = any(map(_is_gather, tensors))
    if (mode is DgeMode.none and any(t.indirection for t in tensors)) or (mode is DgeMode.hwdge and gathers):
        problem = f"{current().op}: dge_mode.{mode.name} cannot make descriptors for these run-time addresses"
        report("dge-mode", problem, "use dge_mode.swdge, or leave the choice to the compiler")
    if mode is DgeMode.none and (block := current().block) and block.enclosing(Flow.loop):
        problem = "dge_mode.none is used inside a device loop, where compilers are reported to refuse static DMAs"
        rules.broken("static-dma-in-loop", problem, "leave dge_mode out, or use swdge or hwdge")
    return DgeMode.swdge if gathers else mode


def _check_batching(dst: Tensor, src: Tensor) -> None:
    """From NKI 0.7, a gather can read more rows than it has partitions, with indices that run down the columns."""
    for view in (dst, src):
        if view.indirection and _is_gather(view) and view.shape[0] > view.indirection.indices.shape[0]:
            shape = view.indirection.indices.shape
            problem = f"{view.shape[0]} rows are moved with a vector_offset of shape {shape}"
            fits = view is src and shape[0] == PARTITIONS and dst.is_contiguous()
            if math.prod(shape) >= view.shape[0]:
                require_feature(BATCHED_GATHERS)
            remedy = f"use several columns only to gather, with {PARTITIONS} partitions, into a contiguous tile"
            require(fits or math.prod(shape) < view.shape[0], "batched-indices", problem, remedy)


def _check_transpose_limits(src: Tensor, mode: DgeMode) -> None:
    if mode in (DgeMode.none, DgeMode.swdge) and not src.indirection:
        problem = f"without indices it is documented only for hwdge, not for dge_mode.{mode.name}"
        rules.broken("transpose-dge-mode", problem, "leave dge_mode out", lenient=mode is DgeMode.none)
    if src.dtype.itemsize not in (2, 4):
        rules.broken("transpose-dtype", f"it moves 2-byte and 4-byte elements, not {src.dtype}", "use nc_transpose")
    elif mode is DgeMode.hwdge or _is_gather(src):
        problem = f"with hwdge or indices it moves 2-byte elements, not {src.dtype}"
        require(src.dtype.itemsize == 2, "transpose-dtype", problem, "use a 16-bit type")
        rules.require_within(1, 128, src.shape[-1], "the last axis of src")
    if mode is DgeMode.hwdge:
        if (src.shape[0], src.shape[-1]) != (16, 128):
            require_feature(SMALL_HWDGE_TRANSPOSES)
        rows = src.shape[0] * (src.shape[-2] if src.ndim > 2 else 1)
        problem = f"with hwdge, src {src.shape} must have a first axis that divides 16, and rows in multiples of 16"
        require(16 % src.shape[0] == 0 and rows % 16 == 0, "transpose-rows", problem, "leave dge_mode out")
    if src.indirection is not None and _is_gather(src):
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


def _repeats(dst: Tensor) -> tuple[np.ndarray, np.ndarray] | None:
    """If a scatter names a row twice: the positions that were not skipped, and for each the first with its row."""
    assert dst.access is not None
    rows, firsts, inverse = np.unique(dst.access.picks, return_index=True, return_inverse=True)
    if rows.size == inverse.size:
        return None
    kept = np.arange(dst.shape[0]) if dst.access.kept is None else np.flatnonzero(dst.access.kept)
    return kept, kept[firsts[inverse]]


def _check_distinct_rows(dst: Tensor, src: Tensor) -> None:
    if repeats := _repeats(dst):
        rows = np.ascontiguousarray(load_bits(src).data).reshape(dst.shape[0], -1).view(np.uint8)
        if not np.array_equal(rows[repeats[0]], rows[repeats[1]]):
            remedy = "scatter each row once, and skip padding with oob_mode.skip"
            rules.broken(
                "repeated-scatter-row", "it scatters different values to one row, so any of them may stay", remedy
            )


def _with_lost_updates(dst: Tensor, total: Values, addends: Sequence[Values]) -> Values:
    """The sum, undefined where a repeated row has anything but zero added to it."""
    if not (repeats := _repeats(dst)):
        return total
    positions, firsts = repeats
    changes = np.zeros((dst.shape[0], dst.free_size), bool)
    for addend in addends:
        np.logical_or.at(changes, firsts, addend.data.reshape(changes.shape)[positions] != 0)
    lost = np.zeros_like(changes)
    lost[positions] = changes[firsts] & (np.bincount(firsts)[firsts] > 1)[:, None]
    problem = f"it scatters to {np.count_nonzero(positions != firsts):,} rows more than once, so updates can be lost"
    return spoiled(total, lost.ravel(), "repeated-scatter-index", problem, "combine equal indices first")
