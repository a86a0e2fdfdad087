"""Rules about the descriptors of a DMA: how many it needs, and who makes them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

from trnlab.profiling.advice.change import Change
from trnlab.profiling.advice.scene import Copy, Scene, Spot, dense, group, name_of, row_bytes
from trnlab.profiling.sizes import size
from trnlab.timing.transfers import count_runs
from trnlab.trace.dtypes import bfloat16, float16, float32
from trnlab.trace.enums import Engine, Space
from trnlab.trace.record import Access, Allocation, Form, Instruction

_LONG_RUN_BYTES = 2048
"""From which AWS's guide finds a DMA efficient."""
_WIDEST_GAP = 8
"""Up to this stride, in elements, it is better to move the gaps too."""
_LEAST_ROWS = 16
_MAKERS = {"hwdge": "A hardware unit", "swdge": "GpSimd"}


def strided_dmas(scene: Scene) -> Iterator[Spot]:
    """DMAs that need several descriptors for each partition."""
    strided = [
        c for c in scene.copies if (runs := _runs(c)) > c.tile.shape[0] and c.hbm.nbytes < runs * _LONG_RUN_BYTES
    ]
    for stack, copies in group(strided, lambda copy: copy.step.stack).items():
        copy = max(copies, key=_runs)
        if remedy := _remedy(copy):
            run = size(copy.hbm.nbytes / _runs(copy))
            message = f"Each DMA needs {_runs(copy):,} descriptors, one for each contiguous run of {run}. {remedy}"
            yield Spot(stack, [copy.task for copy in copies], message, partial(_make_contiguous, copies))


def _runs(copy: Copy) -> int:
    return max(count_runs(copy.hbm), count_runs(copy.tile))


def _gap(copy: Copy) -> int:
    """For a load of every second element, or the like: that stride. Otherwise 1."""
    stride, rest = divmod(copy.hbm.strides[-1], copy.hbm.dtype.itemsize)
    return stride if copy.is_load and not rest and 1 < stride <= _WIDEST_GAP and not _transposes(copy.hbm) else 1


def _transposes(hbm: Access) -> bool:
    return any(n > 1 and stride == hbm.dtype.itemsize for n, stride in zip(hbm.shape[:-1], hbm.strides, strict=False))


def _remedy(copy: Copy) -> str:
    """Nothing for a store in short runs of a layout that the kernel's caller asks for."""
    hbm, verb = copy.hbm, "Load" if copy.is_load else "Store"
    if count_runs(hbm) <= copy.tile.shape[0]:
        return f"The tile's side is strided. {verb} a contiguous tile, and reorder it with tensor_copy."
    if _gap(copy) > 1:
        return "Load the rows whole, and take the strided elements from the tile."
    if _transposes(hbm):
        return (
            f"The access pattern transposes. {verb} contiguous rows and use nc_transpose, or keep {name_of(hbm)} "
            "transposed in HBM."
        )
    if 0 in hbm.strides[1:]:
        return "It repeats elements. Load them once, and broadcast them in the instruction that uses them."
    if len(hbm.shape) == 3 and hbm.strides[:2] == (row := hbm.shape[2] * hbm.dtype.itemsize, hbm.shape[0] * row):
        return "Rows go to the partitions in turn. If any order will do, give each partition consecutive rows."
    if copy.is_load and hbm.allocation.is_input:
        return (
            f"If you choose the layout of {name_of(hbm)}, as for weights, put each partition's elements side by side."
        )
    return ""


def _make_contiguous(copies: Sequence[Copy], change: Change) -> None:
    for copy in copies:
        rows, elements, item = copy.tile.shape[0], copy.tile.free_size * _gap(copy), copy.hbm.dtype.itemsize
        hbm = copy.hbm._replace(shape=(rows, elements), strides=(2 * elements * item, item))  # a run for each row
        change.price_as(copy.task, copy.with_operands(hbm, dense(copy.tile, rows, elements)))


def made_by_the_host(scene: Scene) -> Iterator[Spot]:
    """Compilers are reported to refuse such DMAs inside a device loop."""
    if "branch" in scene.by_op:
        return iter(())
    copies = [copy for copy in scene.copies if not copy.hbm.dynamic and copy.step.form.mode != "none"]
    remedy = "Their addresses are known when the kernel is compiled, so pass dge_mode=nisa.dge_mode.none."
    return _with_mode(copies, remedy, lambda form, _: replace(form, mode="none", trigger=Engine.unknown))


def made_by_hardware(scene: Scene) -> Iterator[Spot]:
    if scene.trace.target.generation < 3:
        return iter(())
    copies = [c for c in scene.copies if c.step.form.mode in ("unknown", "swdge") and c.hbm.dtype is c.tile.dtype]
    remedy = "Pass dge_mode=nisa.dge_mode.hwdge, with engine=nisa.engine.sync and engine=nisa.engine.scalar in turn."
    triggers = Engine.sync, Engine.scalar
    return _with_mode(copies, remedy, lambda form, turn: replace(form, mode="hwdge", trigger=triggers[turn]))


def _with_mode(copies: Sequence[Copy], remedy: str, make_form: Callable[[Form, int], Form]) -> Iterator[Spot]:
    form_for = cache(make_form)
    turns = {copy.task: turn % 2 for turn, copy in enumerate(copies)}

    def apply(own: Sequence[Copy], change: Change) -> None:
        for task, step, *_ in own:
            change.price_as(task, replace(step, form=form_for(step.form, turns[task])))

    for stack, own in group(copies, lambda copy: copy.step.stack).items():
        who = _MAKERS.get(own[0].step.form.mode, "With no dge_mode, the estimate takes it that GpSimd")
        message = f"{who} generates this line's descriptors at run time. {remedy}"
        yield Spot(stack, [copy.task for copy in own], message, partial(apply, own))


def column_stores(scene: Scene) -> Iterator[Spot]:
    """Stores of one element from each partition to neighbouring addresses."""
    columns = [
        copy
        for copy in scene.copies
        if not copy.is_load and copy.tile.free_size == 1 and copy.tile.shape[0] >= _LEAST_ROWS
        if copy.tile.dtype in (float32, bfloat16, float16) and count_runs(copy.hbm) == 1
    ]
    for stack, copies in group(columns, lambda copy: copy.step.stack).items():
        message = (
            f"It stores {size(row_bytes(copies[0].tile))} from each of {copies[0].tile.shape[0]} partitions, and such "
            "small writes to neighbouring addresses are slow. Turn the column into a row with nc_transpose, and "
            "store that."
        )
        yield Spot(stack, [copy.task for copy in copies], message, partial(_store_as_rows, copies))


_TRANSPOSE = Form("nc_transpose", Engine.tensor, ("dst",), ("data",), {})
_COPY = Form("tensor_copy", Engine.vector, ("dst",), ("src",), {})


def _store_as_rows(copies: Sequence[Copy], change: Change) -> None:
    for copy in copies:
        step, hbm = copy.step, copy.hbm
        in_psum, in_sbuf = _new_row(copy, Space.psum), _new_row(copy, Space.sbuf)
        count, item = math.prod(hbm.shape), hbm.dtype.itemsize
        steps = [
            Instruction(_TRANSPOSE, step.core, step.stack, (copy.tile,), (in_psum,)),
            Instruction(_COPY, step.core, step.stack, (in_psum,), (in_sbuf,)),
            copy.with_operands(hbm._replace(shape=(1, count), strides=(count * item, item)), in_sbuf),
        ]
        change.rewrite(copy.task, steps)


def _new_row(copy: Copy, space: Space) -> Access:
    dtype, shape = copy.tile.dtype, (1, copy.tile.shape[0])
    nbytes = shape[1] * dtype.itemsize
    tile = Allocation(space, dtype, shape, copy.step.stack, "", True, 1, nbytes, nbytes)
    return Access(tile, dtype, shape, 0, (nbytes, dtype.itemsize), 0, 1, 0, nbytes, whole=True)
