"""Rules about the memory of tiles: too few buffers, and too many bytes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate, cycle

from trnlab.profiling.advice.change import Change
from trnlab.profiling.advice.scene import Scene, Spot, group, line_of
from trnlab.profiling.sizes import size
from trnlab.trace.columns import footprint
from trnlab.trace.enums import ON_CHIP, Space
from trnlab.trace.record import Access, Allocation
from trnlab.trace.sites import Stack
from trnlab.trace.targets import PSUM_BYTES


@dataclass(eq=False)
class _Filling:
    """One use of a tile, from the write that starts on new contents to the last read of those."""

    tile: Allocation
    core: int
    tasks: list[int] = field(default_factory=list)
    written: set[object] = field(default_factory=set)
    is_read: bool = False


def reused_tiles(scene: Scene) -> Iterator[Spot]:
    """Tiles that are filled again while their old contents may still be in use."""
    fillings, carried = _fillings(scene)
    tops = Counter[Space]()
    for tile in (filling.tile for filling in fillings if filling.tile.address):
        tops[tile.space] = max(tops[tile.space], _slot(tile)[1])
    limits = {Space.sbuf: scene.trace.target.usable_sbuf_bytes, Space.psum: PSUM_BYTES}
    by_line = group(fillings, lambda filling: (filling.tile.stack, filling.tile.space, bool(filling.tile.address)))
    for (_, space, is_placed), own in sorted(by_line.items(), key=lambda item: -len(item[1])):
        slots = group(own, lambda f: (f.core, _slot(f.tile)[0] if f.tile.address else f.tile))
        again = [same for same in slots.values() if len(same) > 1 and not any(f.tile in carried for f in same)]
        if not again:
            continue
        tile, moves = again[0][0].tile, list[tuple[_Filling, int]]()
        if is_placed:
            moves, added, tops[space] = _more_addresses(again, tops[space], limits[space])
            if not added:
                continue
            remedy = f"Give it more addresses to take in turn: {space.name.upper()} has room for {added} more."
        else:
            moves = [(filling, 0) for same in again for filling in same[1:]]
            remedy = "Allocate the tile inside the loop, so that the compiler can give each iteration its own buffer."
        writer = scene.steps[again[0][1].tasks[0]].stack
        message = (
            f"It overwrites the tile of {line_of(tile.stack, writer)} ({size(tile.row_bytes)} per partition), so it "
            f"has to wait until the earlier contents have been used. {remedy}"
        )
        tasks = [task for same in again for filling in same for task in filling.tasks]
        yield Spot(writer, tasks, message, partial(_move, moves))


def _more_addresses(again: list[list[_Filling]], top: int, limit: int) -> tuple[list[tuple[_Filling, int]], int, int]:
    """Twice as many where they fit above `top`, or else a longer ring. Gives the moves, the count, the new top."""
    slots = sorted(dict(sorted(_slot(filling.tile) for same in again for filling in same)).items())  # the widest
    *starts, end = accumulate((stop - start for start, stop in slots), initial=top)
    if end <= limit:
        shifts = {slot[0]: start - slot[0] for slot, start in zip(slots, starts, strict=True)}
        return [(f, shifts[_slot(f.tile)[0]]) for same in again for f in same[1::2]], len(slots), end
    each = slots[0][1] - slots[0][0]
    added, moves = (limit - top) // each, []
    ring = [start for start, _ in slots] + [top + number * each for number in range(added)]
    for own in group((filling for same in again for filling in same), lambda filling: filling.core).values():
        own.sort(key=lambda filling: filling.tasks[0])
        used = [_slot(filling.tile)[0] for filling in own]
        if used[len(slots) :] != used[: -len(slots)] or any(stop - start != each for start, stop in slots):
            return [], 0, top
        moves += [(filling, start - _slot(filling.tile)[0]) for filling, start in zip(own, cycle(ring))]
    return moves, added, top + added * each


def _slot(tile: Allocation) -> tuple[int, int]:
    assert tile.address is not None
    return tile.address[1], tile.address[1] + footprint(tile)


def _fillings(scene: Scene) -> tuple[list[_Filling], set[Allocation]]:
    """All fillings in order, and the tiles whose contents outlast a filling or are shared with another tile."""
    fillings, latest, carried = [], dict[Allocation, _Filling](), set[Allocation]()
    checked: set[tuple[int, _Filling | None]] = set()
    for task, step in scene.steps.items():
        for read, sources in zip(step.reads, scene.flow.sources[task], strict=True):
            if (tile := read.allocation).space not in ON_CHIP:
                continue
            if filling := latest.get(tile):
                filling.is_read = True
                filling.tasks.append(task)
            if read.dynamic:
                carried.add(tile)
            if sources and (id(sources), filling) not in checked and (tile.address or filling):
                checked.add((id(sources), filling))
                written = ({write.allocation for write in scene.steps[source].writes} for source in sources)
                aliases = {other for tiles in written if tile not in tiles for other in tiles}
                if aliases or not filling or min(sources) < filling.tasks[0]:
                    carried |= {tile, *aliases}
        for write in step.writes:
            if (tile := write.allocation).space not in ON_CHIP:
                continue
            filling, key = latest.get(tile), (write.offset, write.shape)
            if not filling or (filling.is_read and key in filling.written and filling.tasks[-1] != task):
                fillings.append(filling := _Filling(tile, step.core))
                latest[tile] = filling
            filling.written.add(key)
            filling.tasks.append(task)
    return fillings, carried


def _move(moves: Sequence[tuple[_Filling, int]], change: Change) -> None:
    """Give each filling a tile of its own, which lies so many bytes higher if it is placed by hand."""
    for filling, shift in moves:
        old = filling.tile
        new = replace(old, address=old.address and (old.address[0], old.address[1] + shift))
        moved = partial(_moved, old, new, shift)
        for task in dict.fromkeys(filling.tasks):
            step = change.current(task)
            change.rewrite(
                task, [replace(step, reads=tuple(map(moved, step.reads)), writes=tuple(map(moved, step.writes)))]
            )


def _moved(old: Allocation, new: Allocation, shift: int, access: Access) -> Access:
    if access.allocation is not old:
        return access
    return access._replace(
        allocation=new, offset=access.offset + shift, start=access.start + shift, stop=access.stop + shift
    )


def spills(scene: Scene, space: Space) -> Iterator[Spot]:
    graph = scene.run.graph
    if not (tasks := [task for task, tile in graph.spilled.items() if tile.space is space]):
        return
    memory = next(memory for memory in scene.memories if memory.space == space.name.upper())
    moved = Counter[Stack]()
    for task in tasks:
        moved[graph.spilled[task].stack] += graph.spills[task]
    need = f"needs {size(memory.needed_bytes)} of {memory.space} per partition and has {size(memory.capacity_bytes)}"
    if memory.needed_bytes <= memory.capacity_bytes:
        need = f"places tiles by hand, and the others do not fit in the {memory.space} that is left"
    message = (
        f"The kernel {need}, so this tile goes to HBM and back. Use smaller blocks, or finish with some tiles "
        "before loading others. The gain is for a kernel that loads no more than this one."
    )
    apply = (
        partial(_make_room, memory.needed_bytes + memory.placed_bytes) if space is Space.sbuf else partial(_drop, tasks)
    )
    yield Spot(moved.most_common(1)[0][0], tasks, message, apply)


def _make_room(needed_bytes: int, change: Change) -> None:
    """Smaller blocks also leave room for the next block to arrive in."""
    change.enlarge_sbuf(needed_bytes)


def _drop(tasks: Sequence[int], change: Change) -> None:
    for task in tasks:
        change.drop(task)
