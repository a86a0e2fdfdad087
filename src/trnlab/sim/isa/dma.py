"""Copies and sums by the DMA engines."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from trnlab.sim.isa import rules
from trnlab.sim.isa.base import instruction, issue
from trnlab.sim.isa.descriptors import descriptor_mode, is_gather, require_index_to_skip, skips, transferred
from trnlab.sim.isa.operators import operator_name
from trnlab.sim.isa.repeats import Arithmetic
from trnlab.sim.isa.rules import DMA_SPACES, require
from trnlab.sim.isa.scatters import check_distinct_rows, with_lost_updates
from trnlab.sim.isa.values import Values, copy, load, store, taint_of
from trnlab.sim.state.context import report
from trnlab.sim.state.enums import OobMode
from trnlab.sim.state.features import require_feature
from trnlab.sim.state.layout import runs
from trnlab.sim.tensor.view import Tensor
from trnlab.trace.differences import BATCHED_GATHERS
from trnlab.trace.enums import DgeMode, Engine, Space
from trnlab.trace.targets import PARTITIONS

_MAX_SOURCES = 16


@instruction(repeats=True)
def dma_copy(
    dst: Tensor,
    src: Tensor,
    priority: int | None = None,
    oob_mode: OobMode = OobMode.error,
    dge_mode: DgeMode = DgeMode.unknown,
    engine: Engine = Engine.unknown,
) -> Arithmetic:
    """dst = src, between HBM and SBUF. Only the element counts must agree; a change of type passes through float32."""
    rules.require_space(DMA_SPACES, dst=dst, src=src)
    _require_same_count(dst, src)
    mode = descriptor_mode(dge_mode, priority, dst, src)
    _check_batching(dst, src)
    if mode is DgeMode.hwdge:
        problem = f"hwdge cannot convert {src.dtype} to {dst.dtype}"
        require(dst.dtype is src.dtype, "hwdge-cast", problem, "leave dge_mode out, or convert with tensor_copy")
    trigger = rules.engine_among(engine, Engine.sync, Engine.scalar)
    if trigger is not Engine.unknown and mode is not DgeMode.hwdge:
        report("engine-needs-hwdge", "dma_copy: engine= applies only to hwdge", "pass dge_mode too")
    issue(Engine.dma, {"dst": dst}, {"src": src}, skip=skips(oob_mode), mode=mode._name_, trigger=trigger)
    return _copy_by_index if dst.indirection or src.indirection else copy, dst, src


def _copy_by_index(dst: Tensor, src: Tensor) -> None:
    copy(dst, src, transferred(src))
    if is_gather(dst):
        check_distinct_rows(dst, src)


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
        if is_gather(src):
            _check_batching(dst, src)
    gathers = any(map(is_gather, (dst, *srcs)))
    is_dynamic = any(view.indirection and view.indirection.kind == "pattern" for view in (dst, *srcs))
    problem = f"it has {len(srcs)} sources and a pattern that is made at run time"
    require(len(srcs) == 1 or not is_dynamic, "dma-compute-pattern", problem, "add them with tensor_tensor")
    require_index_to_skip(oob_mode, dst, *srcs)
    if gathers:
        problem = "with vector_offset it takes two sources and unique indices"
        require(len(srcs) == 2 and unique_indices, "dma-rmw-form", problem, "add one at a time")
        if len(srcs) == 2 and not _is_update(dst, *srcs) and not _is_update(dst, *srcs[::-1]):
            problem = "with vector_offset, dst must be one of the two sources, and one side of the sum a tile in SBUF"
            rules.broken("dma-not-in-place", problem, "copy the other source into dst first, and add in place")
    mode = DgeMode.swdge if gathers or is_dynamic else DgeMode.none
    if issue(Engine.dma, {"dst": dst}, sources, skip=skips(oob_mode), mode=mode.name):
        terms = [load(src).moved(np.ravel) for src in srcs]
        masks = [np.ravel(mask) for mask in map(transferred, srcs) if mask is not None]
        total = Values(sum(term.data for term in terms), taint_of(*terms))
        if is_gather(dst):
            total = with_lost_updates(dst, total, [t for t, src in zip(terms, srcs, strict=True) if not is_gather(src)])
        store(dst, *total, np.logical_and.reduce(masks) if masks else None)


def _is_update(dst: Tensor, old: Tensor, added: Tensor) -> bool:
    """Whether `old` is `dst`, and the sum is of rows in HBM and a tile in SBUF."""
    rows, tile = (dst, added) if is_gather(dst) else (added, dst)
    return _region(old) == _region(dst) and is_gather(rows) and tile.buffer is Space.sbuf


def _region(view: Tensor) -> tuple[object, ...]:
    """Equal for two views of the same elements, however they were made."""
    index = _region(view.indirection.indices) if view.indirection else None
    return view.memory, view.dtype, view.offset, runs(view.shape, view.strides), index


def _require_same_count(dst: Tensor, src: Tensor) -> None:
    if dst.size != src.size:
        rules.mismatch(f"src {src.shape} has {src.size:,} elements and dst {dst.shape} has {dst.size:,}", dst, src)


def _check_batching(dst: Tensor, src: Tensor) -> None:
    """From NKI 0.7, a gather can read more rows than it has partitions, with indices that run down the columns."""
    for view, is_read in ((dst, False), (src, True)):
        if view.indirection and is_gather(view) and view.shape[0] > view.indirection.indices.shape[0]:
            shape = view.indirection.indices.shape
            problem = f"{view.shape[0]} rows are moved with a vector_offset of shape {shape}"
            fits = is_read and shape[0] == PARTITIONS and dst.is_contiguous()
            if math.prod(shape) >= view.shape[0]:
                require_feature(BATCHED_GATHERS)
            remedy = f"use several columns only to gather, with {PARTITIONS} partitions, into a contiguous tile"
            require(fits or math.prod(shape) < view.shape[0], "batched-indices", problem, remedy)
            if fits and math.prod(shape) >= view.shape[0]:
                problem += ", which is reported not to compile for trn1"
                rules.broken("batched-gather", problem, "gather by one column of indices at a time")
