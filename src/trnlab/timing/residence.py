"""How the compiler shares SBUF or PSUM among tiles.

A new tile takes the memory that has been free longest, so loops are buffered as deeply as the capacity allows. When
none is free, the tile that is needed last goes out to HBM whole, and comes back piece by piece as it is used. What has
not changed since it came from HBM is not written out.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Callable
from heapq import heappop, heappush

import numpy as np

from trnlab.timing.edges import Edges
from trnlab.trace.columns import Columns, Lives, column, footprint
from trnlab.trace.record import Access, Allocation

Spill = Callable[[Allocation, int, list[int]], int]
"""Makes the task that moves so many bytes per partition of a tile to or from HBM, after other tasks."""


class Tile:
    __slots__ = (
        "allocation",
        "changed",
        "ends",
        "held",
        "is_settled",
        "pieces",
        "size",
        "stored",
        "user",
        "uses",
        "waits",
    )

    def __init__(self, allocation: Allocation, uses: list[int]) -> None:
        self.allocation = allocation
        self.size = footprint(allocation)
        self.uses = uses[::-1]
        """When the accesses still to come take place, the next one last."""
        self.user: int | None = None
        """The task of the latest access."""
        self.held = 0
        """Bytes per partition that are on chip."""
        self.changed = False
        """Whether those are more than a copy of what is in HBM."""
        self.ends: list[int] = []
        """The tile's memory comes in parts; this is where each ends. Empty until the first use."""
        self.waits: list[int | None] = []
        """The task after which each part is the tile's."""
        self.is_settled = False
        """Whether it is all on chip, and no access has to wait for its memory any more."""
        self.pieces: list[tuple[int, int, int]] | None = None
        """Once it has been spilled: the start, stop and task of each piece that has come back, in order."""
        self.stored: int | None = None
        """The task after which HBM has it."""


def order_reuse(columns: Columns, uses: np.ndarray, tasks: np.ndarray, lives: Lives, capacity: int) -> Edges:
    """What `Residence` comes to if all tiles fit: each gets the next bytes of those that were freed, in that order.

    `uses` are the operands in one memory, in order, and `tasks` theirs.
    """
    tiles, first, last = lives
    sizes, leaving = columns.footprint[tiles], np.argsort(last)
    # All bytes that are ever handed out lie in a row: first the empty memory, then each tile's as it leaves.
    freed_to = np.cumsum(np.append(capacity, sizes[leaving]))
    starts, is_settled = np.zeros(len(columns.allocations), np.int64), np.zeros(len(columns.allocations), bool)
    starts[tiles] = np.cumsum(sizes) - sizes
    # A first use waits for its bytes. So do later ones, unless the first was whole or the bytes were never used.
    is_settled[tiles] = columns.is_whole[uses[first]] | (starts[tiles] + sizes <= capacity)
    waits = ~is_settled[columns.tensor[uses]]
    waits[first] = True
    low, high = starts[columns.tensor[uses[waits]]] + _bytes_in_tile(columns, uses[waits])
    begin = np.maximum(1, np.searchsorted(freed_to, low, "right"))
    counts = np.searchsorted(freed_to, high) + 1 - begin
    freed = np.arange(counts.sum()) + np.repeat(begin - np.cumsum(counts) + counts, counts)  # each range in turn
    return Edges.of(tasks[last[leaving]][freed - 1], tasks[waits], counts)


def _bytes_in_tile(columns: Columns, operands: np.ndarray) -> np.ndarray:
    """A row of starts and a row of stops. A run-time address may fall anywhere in its tile."""
    bounds = np.array([np.zeros_like(operands), columns.footprint[columns.tensor[operands]]])
    parts = np.flatnonzero(~columns.is_whole[operands])
    regions = columns.regions(operands[parts])
    is_known = ~column(regions, "dynamic", bool)
    bounds[:, parts[is_known]] = [column(regions, end)[is_known] for end in ("start", "stop")]
    return bounds


class Residence:
    """One crowded memory of one core.

    Spills are planned ahead, so that `spare` bytes beyond its `capacity` are always free.
    """

    def __init__(self, capacity: int, spare: int, spill: Spill) -> None:
        self._free: deque[tuple[int, int | None]] = deque([(capacity + spare, None)])
        """Sizes, each with its last user."""
        self._room = capacity
        """How much of that may be taken."""
        self._spill = spill
        self._idle: list[tuple[int, int, Tile]] = []
        """A heap of the tiles in use, the one needed last on top. Entries that are out of date stay in it."""
        self._touched: dict[Tile, None] = {}
        """The tiles whose place in that heap has changed."""
        self._entries = 0

    def enter(self, tile: Tile, access: Access, now: int, needs: list[int]) -> None:
        """Bring a tile in for the instruction of turn `now`, and add what that has to wait for to `needs`."""
        if tile.pieces is not None:
            self._bring_back(tile, tile.pieces, access, now, needs)
            return
        if first_use := not tile.ends:
            tile.ends, tile.waits = self._claim(tile.size, now)
            tile.held = min(tile.size, tile.ends[-1])
        waits = tile.waits
        if len(waits) > 1 and not (access.dynamic or access.whole):
            waits = waits[bisect_right(tile.ends, access.start) : bisect_left(tile.ends, access.stop) + 1]
        for task in waits:
            if task is not None:
                needs.append(task)
        if first_use:  # every later access waits for a whole one
            tile.is_settled = access.whole or tile.waits == [None]

    def leave(self, tile: Tile, task: int) -> None:
        tile.uses.pop()
        if tile.uses:
            tile.user = task
            self._touched[tile] = None
        else:
            self._touched.pop(tile, None)
            self._release(tile, task)

    def _release(self, tile: Tile, user: int) -> None:
        if tile.held:
            self._free.append((tile.held, user))
            self._room += tile.held
            tile.held = 0

    def _bring_back(
        self, tile: Tile, pieces: list[tuple[int, int, int]], access: Access, now: int, needs: list[int]
    ) -> None:
        start, stop = (0, tile.size) if access.dynamic else (access.start, access.stop)
        first = bisect_right(pieces, start, key=lambda piece: piece[1])
        last = bisect_left(pieces, stop, key=lambda piece: piece[0])
        met = pieces[first:last]
        waits = [task for _, _, task in met]
        if met:
            start, stop = min(start, met[0][0]), max(stop, met[-1][1])
        if missing := stop - start - sum(end - begin for begin, end, _ in met):
            ends, users = self._claim(missing, now)
            tile.held += min(missing, ends[-1])
            waits += [task for task in (tile.stored, *users) if task is not None]
            waits = [self._spill(tile.allocation, missing, waits)]
            pieces[first:last] = [(start, stop, waits[0])]
        needs += waits

    def _claim(self, size: int, now: int) -> tuple[list[int], list[int | None]]:
        """The ends of the parts that make up `size` bytes, or as many as can be had, and their last users."""
        while self._room < size and self._evict(now):
            pass
        ends, users, taken = [], [], 0
        while taken < size and self._free:
            available, user = self._free.popleft()
            if taken + available > size:
                self._free.appendleft((taken + available - size, user))
            taken += available
            ends.append(taken)
            users.append(user)
        self._room -= min(taken, size)
        return ends or [0], users

    def _evict(self, now: int) -> bool:
        for tile in self._touched:
            self._entries += 1
            heappush(self._idle, (-tile.uses[-1], self._entries, tile))
        self._touched.clear()
        while self._idle and -self._idle[0][0] > now:
            tile = heappop(self._idle)[2]
            if tile.held and tile.user is not None:
                if tile.changed:
                    tile.user = tile.stored = self._spill(tile.allocation, tile.held, [tile.user])
                self._release(tile, tile.user)
                tile.changed, tile.is_settled, tile.pieces = False, False, []
                return True
        return False
