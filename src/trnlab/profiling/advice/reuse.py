"""Rules that keep data in SBUF instead of loading it, as far as SBUF has room."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from trnlab.profiling.advice.change import Change
from trnlab.profiling.advice.scene import Copy, Scene, Spot, group, line_of, name_of, row_bytes
from trnlab.profiling.sizes import size

_PERIODS = 512
_SHARE_TO_FILL = 0.85
"""The rest of the free SBUF is left for the other tiles' buffers."""


class _Room:
    """The free bytes of each core's SBUF over the length of the trace."""

    def __init__(self, scene: Scene) -> None:
        self._free = np.full((scene.trace.lnc, _PERIODS), int(_SHARE_TO_FILL * scene.spare_bytes))
        self._scale = _PERIODS / len(scene.trace.instructions)

    def keep(self, copy: Copy, until: int) -> bool:
        """Take room for a copy's tile up to this task, if there is any."""
        free = self._free[copy.step.core, int(copy.task * self._scale) : int(until * self._scale) + 1]
        if fits := bool(free.min() >= row_bytes(copy.tile)):
            free -= row_bytes(copy.tile)
        return fits


def repeated_loads(scene: Scene) -> Iterator[Spot]:
    """What is loaded again soonest is kept first."""

    def content(copy: Copy) -> object:
        task, step, hbm, tile, _ = copy
        written_by = scene.flow.sources[task][0]
        return (
            step.core,
            hbm.allocation,
            hbm.offset,
            hbm.shape,
            hbm.strides,
            tile.shape,
            tile.partition,
            tile.dtype,
            written_by,
        )

    loads = [copy for copy in scene.copies if copy.is_load and not copy.hbm.dynamic]
    repeated = [same for same in group(loads, content).values() if len(same) > 1]
    repeated.sort(key=lambda same: (same[-1].task - same[0].task) / (len(same) - 1))
    room = _Room(scene) if repeated else None
    kept = [same for same in repeated if room and room.keep(same[0], same[-1].task)]
    totals = Counter(copy.step.stack for same in repeated for copy in same[1:])
    pairs = [(copy, same[0]) for same in kept for copy in same[1:]]
    for stack, own in group(pairs, lambda pair: pair[0].step.stack).items():
        remedy = "Keep the tiles in SBUF, by moving the load out of the loop that repeats it."
        if own[0][1].step.stack is not stack:
            remedy = f"Keep the tiles of {line_of(own[0][1].step.stack, stack)} in SBUF."
        if len(own) < totals[stack]:
            remedy += f" The gain is for the {len(own) / totals[stack]:.0%} that fit; blocking the loops can save more."
        message = (
            f"{totals[stack]:,} of these loads fetch data of {name_of(own[0][0].hbm)} that was loaded before. {remedy}"
        )
        yield Spot(stack, [copy.task for copy, _ in own], message, partial(_load_once, own))


def _load_once(pairs: Sequence[tuple[Copy, Copy]], change: Change) -> None:
    for again, first in pairs:
        change.drop(again.task, [first.task])


def round_trips(scene: Scene) -> Iterator[Spot]:
    """Loads of what the same core stored from the same partitions. Any other round trip changes the layout."""
    flow = scene.flow
    stores = {copy.task: copy for copy in scene.copies if not copy.is_load and flow.readers[copy.task]}
    loads = [
        (copy, sources)
        for copy in scene.copies
        if copy.is_load and (sources := flow.sources[copy.task][0])
        if all(source in stores and _same_rows(stores[source], copy) for source in sources)
    ]
    if not loads:
        return
    room, last_loads = _Room(scene), {source: copy.task for copy, sources in loads for source in sources}
    kept = {source for source, until in last_loads.items() if room.keep(stores[source], until)}
    outputs = {output.stack for output in scene.trace.outputs.values()}
    saved = [(copy, sources) for copy, sources in loads if kept.issuperset(sources)]
    for stack, own in group(saved, lambda load: load[0].step.stack).items():
        reads = Counter(source for _, sources in own for source in sources)
        store = stores[next(iter(reads))]
        is_result = store.hbm.allocation.is_input or store.hbm.allocation.stack in outputs
        needless = [source for source, count in reads.items() if count == flow.readers[source] and not is_result]
        message = (
            f"It loads what {line_of(store.step.stack, stack)} stored, {size(row_bytes(store.tile))} per partition "
            "at a time. Keep those tiles in SBUF, or join the two loops."
        )
        yield Spot(stack, [*(copy.task for copy, _ in own), *needless], message, partial(_stay, scene, own, needless))


def _same_rows(store: Copy, load: Copy) -> bool:
    one, other = store.hbm, load.hbm
    if one.dynamic or other.dynamic or store.step.core != load.step.core or store.tile.shape[0] != load.tile.shape[0]:
        return False
    if one.strides != other.strides or one.shape[0] != other.shape[0] or one.shape[0] != store.tile.shape[0]:
        return False
    return one.offset == other.offset or (
        one.strides[0] > 0 and one.offset // one.strides[0] == other.offset // one.strides[0]
    )


def _stay(scene: Scene, loads: Sequence[tuple[Copy, Sequence[int]]], stores: Sequence[int], change: Change) -> None:
    for copy, sources in loads:
        change.drop(copy.task, [need for source in sources for need in scene.run.graph.needs[source]])
    for store in stores:
        change.drop(store)
