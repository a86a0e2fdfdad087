"""Rules that do several iterations' work with one wider DMA or instruction."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from trnlab.profiling.advice.change import Change
from trnlab.profiling.advice.scene import Copy, Scene, Spot, T, chunks, dense, group, row_bytes
from trnlab.profiling.sizes import size
from trnlab.timing.transfers import price_issue, price_transfer
from trnlab.trace.enums import ON_CHIP
from trnlab.trace.record import Access, Instruction

ELEMENTWISE = (
    *("tensor_scalar", "tensor_tensor", "scalar_tensor_tensor", "activation", "tensor_copy", "reciprocal", "memset"),
    "tensor_reduce",
)
"""Each partition's results depend on that partition alone, and one instruction can take several tiles side by side."""
_SCALARS = frozenset(("operand0", "bias", "scale", "stationary"))
"""The roles that are the same for all columns of an instruction."""
_NARROW, _WIDE = 128, 512
_SHARE_OF_ROOM = 4
"""A merged DMA needs two buffers, and leaves room for another line's."""

Batches = list[Sequence[Copy]]


def small_dmas(scene: Scene, most_bytes: int) -> Iterator[Spot]:
    """`most_bytes` is the size per partition up to which transfers are merged."""
    room = scene.spare_bytes // _SHARE_OF_ROOM
    small = [
        copy for copy in scene.copies if 2 * row_bytes(copy.tile) <= min(most_bytes, room) or copy.tile.shape[0] == 1
    ]
    for stack, copies in group(small, lambda copy: copy.step.stack).items():
        batches: Batches = []
        for alike in group(copies, partial(_likeness, scene)).values():
            most = min(most_bytes, room) // row_bytes(alike[0].tile)
            level = list(group(alike, lambda copy: copy.tile.partition).values()) if most > 1 else []
            ways = (
                _one_below_another(alike),
                [batch for own in level for batch in _in_a_row(own, most)],
                [batch for own in level for batch in _side_by_side(own, most, room)],
            )
            batches += max(ways, key=lambda way: _saved_us(scene, way))
        if _saved_us(scene, batches) > 0:
            tasks = [copy.task for batch in batches for copy in batch]
            yield Spot(stack, tasks, _dma_message(batches, len(tasks)), partial(_merge_dmas, batches))


def _likeness(scene: Scene, copy: Copy) -> object:
    """Copies may merge if they wait for the same writes to HBM, and take a run-time address from the same place."""
    task, step, hbm, tile, is_load = copy
    sources = scene.flow.sources[task]
    if not is_load and scene.flow.readers[task]:  # a store that is read again stays where it is
        return task
    between = sources[0] if is_load else ()
    index = [(read.offset, *own) for read, own in zip(step.reads[1:], sources[1:], strict=True)]
    return (
        step.core,
        step.form,
        hbm.allocation,
        hbm.shape,
        hbm.strides,
        tile.shape,
        scene.iterations[task],
        between,
        *index,
    )


def _one_below_another(copies: Sequence[Copy]) -> Batches:
    """Copies of one partition each, of neighbouring partitions of one tile, at a constant distance in HBM."""

    def goes_on(run: list[Copy], copy: Copy) -> bool:
        last, tile = run[-1].tile, copy.tile
        is_next = (tile.allocation, tile.partition, tile.start) == (last.allocation, last.partition + 1, last.start)
        return is_next and last.shape[0] == 1 and not copy.hbm.dynamic and _distance(run, copy) >= 0

    return [run for run in _runs(copies, goes_on) if len(run) > 1]


def _runs(copies: Sequence[Copy], goes_on: Callable[[list[Copy], Copy], bool]) -> list[list[Copy]]:
    runs = [[copies[0]]]
    for copy in copies[1:]:
        if goes_on(runs[-1], copy):
            runs[-1].append(copy)
        else:
            runs.append([copy])
    return runs


def _distance(run: list[Copy], copy: Copy) -> int:
    """From the run's last copy in HBM, or -1 if that is not the distance between the run's own."""
    distance = copy.hbm.offset - run[-1].hbm.offset
    return distance if len(run) == 1 or distance == run[1].hbm.offset - run[0].hbm.offset else -1


def _in_a_row(copies: Sequence[Copy], most: int) -> Batches:
    """Copies that follow each other at a constant distance in HBM. A run-time address hides it, but a loop has one."""
    runs = _runs(copies, lambda run, copy: copy.hbm.dynamic or _distance(run, copy) > 0)
    return [batch for run in runs for batch in chunks(run, most)]


def _side_by_side(copies: Sequence[Copy], most: int, room: int) -> Batches:
    """Copies of neighbouring columns, if all that an outer loop moves between them fits in `room`."""
    hbm, each = copies[0].hbm, row_bytes(copies[0].tile)
    if hbm.dynamic or hbm.strides[-1] != hbm.dtype.itemsize:
        return []
    width = hbm.shape[-1] * hbm.dtype.itemsize
    waiting: dict[int, deque[tuple[int, list[Copy]]]] = {}
    batches = []
    for turn, copy in enumerate(copies):
        open_batches = waiting.get(copy.hbm.offset, deque())
        while open_batches and (turn - open_batches[0][0]) * each > room:
            open_batches.popleft()
        begun, batch = open_batches.popleft() if open_batches else (turn, [])
        batch.append(copy)
        if len(batch) == 2:
            batches.append(batch)
        if len(batch) < most and (len(hbm.shape) < 2 or len(batch) * width < abs(hbm.strides[-2])):
            waiting.setdefault(copy.hbm.offset + width, deque()).append((begun, batch))
    return list(batches)


def _merged(batch: Sequence[Copy]) -> Instruction:
    first, count = batch[0], len(batch)
    hbm, tile = first.hbm, first.tile
    if _is_taller(batch):
        hbm = hbm._replace(shape=(count, *hbm.shape), strides=(batch[1].hbm.offset - hbm.offset, *hbm.strides))
        return first.with_operands(hbm, dense(tile, count, tile.free_size))
    if _is_wider(batch):
        hbm = hbm._replace(shape=(*hbm.shape[:-1], count * hbm.shape[-1]))
    else:
        distance = hbm.allocation.row_bytes if hbm.dynamic else batch[1].hbm.offset - hbm.offset
        at = min(1, len(hbm.shape) - 1)
        hbm = hbm._replace(
            shape=(*hbm.shape[:at], count, *hbm.shape[at:]), strides=(*hbm.strides[:at], distance, *hbm.strides[at:])
        )
    return first.with_operands(hbm, dense(tile, tile.shape[0], count * tile.free_size))


def _is_taller(batch: Sequence[Copy]) -> bool:
    return batch[0].tile.partition != batch[1].tile.partition


def _is_wider(batch: Sequence[Copy]) -> bool:
    hbm = batch[0].hbm
    return not hbm.dynamic and batch[1].hbm.offset - hbm.offset == hbm.shape[-1] * hbm.strides[-1]


def _saved_us(scene: Scene, batches: Batches) -> float:
    """Roughly, to choose between the ways of merging one line's DMAs."""

    def cost_us(step: Instruction) -> float:
        return max(price_issue(step, scene.chip)[1], price_transfer(step, scene.chip).duration_us)

    kinds = group(batches, lambda batch: (len(batch), batch[0].hbm.shape, _is_wider(batch))).values()
    return sum(len(own) * (len(own[0]) * cost_us(own[0][0].step) - cost_us(_merged(own[0]))) for own in kinds)


def _merge_dmas(batches: Batches, change: Change) -> None:
    for batch in batches:
        first, *others = tasks = [copy.task for copy in batch]
        change.merge(tasks, _merged(batch), at_last=not batch[0].is_load)
        for task in others if batch[0].is_load else ():  # they no longer wait for buffers of their own
            change.drop(task, [first])


def _typical(batches: Sequence[Sequence[T]], kind: Callable[[Sequence[T]], Hashable]) -> Sequence[T]:
    """The longest of the kind that has most members. A ragged edge's batches may be longer, but they are few."""
    return max(max(group(batches, kind).values(), key=lambda own: sum(map(len, own))), key=len)


def _dma_message(batches: Batches, count: int) -> str:
    batch = _typical(batches, lambda batch: (row_bytes(batch[0].tile), _is_taller(batch), _is_wider(batch)))
    first = batch[0]
    verb, each = "Load" if first.is_load else "Store", row_bytes(first.tile)
    if _is_taller(batch):
        distance = (batch[1].hbm.offset - first.hbm.offset) // first.hbm.dtype.itemsize
        return (
            f"{count:,} DMAs move one partition each. {verb} {len(batch)} with one DMA, whose access pattern in HBM "
            f"steps by {distance:,} elements from one partition to the next."
        )
    how = "neighbouring blocks of columns" if _is_wider(batch) else "iterations' blocks, as a tile with one more axis,"
    return (
        f"{count:,} DMAs move only {size(each)} per partition each. {verb} {len(batch)} {how} with one DMA "
        f"({size(len(batch) * each)} per partition), and compute on slices of that tile."
    )


def small_instructions(scene: Scene) -> Iterator[Spot]:
    """Each keeps its own place and latency, and only shares the fixed cost, so the gain is on the safe side."""
    narrow = [
        task
        for task, step in scene.with_op(*ELEMENTWISE, "nc_matmul")
        if _width(step) <= _NARROW and len(step.writes) == 1 and not any(a.dynamic for a in step.writes + step.reads)
    ]
    for stack, tasks in group(narrow, lambda task: scene.steps[task].stack).items():
        batches = [
            batch
            for alike in group(tasks, partial(_side_by_side_key, scene)).values()
            for batch in chunks(alike, _WIDE // _width(scene.steps[alike[0]]))
        ]
        if batches:
            longest = _typical(batches, lambda batch: _width(scene.steps[batch[0]]))
            step, merged = scene.steps[longest[0]], [task for batch in batches for task in batch]
            message = (
                f"{len(merged):,} independent {step.op} instructions take only {_width(step)} of a partition's "
                f"elements each, so their fixed cost counts. Do {len(longest)} at once, on a wider tile."
            )
            yield Spot(stack, merged, message, partial(_widen, scene, batches))


def _width(step: Instruction) -> int:
    streamed = step.reads[:1] if step.form.op == "tensor_reduce" else step.writes
    return max(1, streamed[0].free_size)


def _is_scalar(step: Instruction, role: str) -> bool:
    return role in _SCALARS or (role == "operand1" and step.form.op == "tensor_scalar")


def _side_by_side_key(scene: Scene, task: int) -> object:
    """Equal for instructions that write slices of one tile, with the same per-partition operands or stationary tile."""
    step, flow = scene.steps[task], scene.flow
    dst = step.writes[0]
    key = [step.form, step.core, flow.depths[task], scene.iterations[task], dst.shape, dst.partition]
    for role, read, sources in zip(step.form.reads, step.reads, flow.sources[task], strict=True):
        key.append((read.allocation, read.offset, sources) if _is_scalar(step, role) else (read.shape, read.partition))
    sliced = [access.allocation for access in (dst, *step.reads) if not access.whole]
    return (*key, *sliced) if sliced else task


def _widen(scene: Scene, batches: list[Sequence[int]], change: Change) -> None:
    for batch in batches:
        step, count = scene.steps[batch[0]], len(batch)

        def wider(role: str, access: Access, step: Instruction = step, count: int = count) -> Access:
            if _is_scalar(step, role) or access.allocation.space not in ON_CHIP:
                return access
            return access._replace(shape=(*access.shape[:-1], count * access.shape[-1]))

        reads = tuple(map(wider, step.form.reads, step.reads))
        wide = replace(step, reads=reads, writes=tuple(map(wider, step.form.writes, step.writes)))
        for task in batch:
            change.price_as(task, wide, share=1 / count)
