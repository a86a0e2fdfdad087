"""How the compiler shares SBUF or PSUM among tiles.

A new tile takes the memory that has been free longest, so loops are buffered as deeply as the capacity allows. When
none is free, part of the tile that is needed last goes out to HBM, and comes back piece by piece as it is used.
A tile that was only loaded is not written out, since HBM still has its data.
The compiler plans spills ahead, so the way out waits only for the tile's last write. That errs towards too fast.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Callable
from heapq import heappop, heappush

from trnlab.trace.enums import Space
from trnlab.trace.record import Access, Allocation
from trnlab.trace.targets import PSUM_BANK_BYTES

Spill = Callable[[int, list[int]], int]
"""Makes the task that moves so many bytes per partition to or from HBM, after other tasks."""


class Tile:
    __slots__ = ("absent", "computed", "ends", "size", "uses", "waits", "writer")

    def __init__(self, allocation: Allocation, uses: list[int]) -> None:
        unit = PSUM_BANK_BYTES if allocation.space is Space.psum else 1
        self.size = -(-allocation.row_bytes // unit) * unit
        self.uses = uses[::-1]
        """The positions in the trace of the accesses still to come, the next one last."""
        self.absent = 0
        """Bytes per partition that are spilled."""
        self.computed = False
        """Whether it holds more than a copy of data that stays in HBM."""
        self.writer: int | None = None
        self.ends: list[int] = []
        """The tile's memory comes in pieces; this is where each ends. Empty until the first use."""
        self.waits: list[int | None] = []
        """The task after which each piece is the tile's."""


class Residence:
    """One memory of one core."""

    def __init__(self, capacity: int, spill: Spill) -> None:
        self._free: deque[tuple[int, int | None]] = deque([(capacity, None)])
        """Sizes, each with its last user."""
        self._spill = spill
        self._idle: list[tuple[int, int, Tile]] = []
        """A heap of the tiles in use, the one needed last on top. Entries that are out of date stay in it."""
        self._touched: dict[Tile, None] = {}
        """The tiles whose place in that heap has changed."""
        self._entries = 0

    def enter(self, tile: Tile, access: Access, position: int, needs: list[int]) -> None:
        """Bring a tile in for the instruction at `position`, and add what that has to wait for to `needs`."""
        if first_use := not tile.ends:
            tile.ends, tile.waits = self._claim(tile.size, position)
        elif tile.absent:
            size = min(tile.absent, access.stop - access.start)
            tile.absent -= size
            waits = tile.waits + self._claim(size, position)[1]
            tile.ends, tile.waits = [tile.size], [self._spill(size, [task for task in waits if task is not None])]
        waits = tile.waits
        if len(waits) > 1 and not (access.dynamic or access.whole):
            waits = waits[bisect_right(tile.ends, access.start) : bisect_left(tile.ends, access.stop) + 1]
        for task in waits:
            if task is not None:
                needs.append(task)
        if access.whole and first_use:  # every later access waits for this one
            tile.ends, tile.waits = [tile.size], []

    def leave(self, tile: Tile, task: int) -> None:
        tile.uses.pop()
        if tile.uses:
            self._touched[tile] = None
        else:
            self._touched.pop(tile, None)
            self._free.append((tile.size - tile.absent, task))

    def _claim(self, size: int, position: int) -> tuple[list[int], list[int | None]]:
        """The ends of the pieces that make up `size` bytes, and their last users."""
        ends, users, taken = [], [], 0
        while taken < size and (self._free or self._evict(size - taken, position)):
            available, user = self._free.popleft()
            if taken + available > size:
                self._free.appendleft((taken + available - size, user))
            taken += available
            ends.append(taken)
            users.append(user)
        return ends or [size], users

    def _evict(self, size: int, position: int) -> bool:
        for tile in self._touched:
            self._entries += 1
            heappush(self._idle, (-tile.uses[-1], self._entries, tile))
        self._touched.clear()
        while self._idle and -self._idle[0][0] > position:
            tile = self._idle[0][2]
            if size_out := min(size, tile.size - tile.absent):
                tile.absent += size_out
                written = [] if tile.writer is None else [tile.writer]
                self._free.append((size_out, self._spill(size_out, written) if tile.computed else tile.writer))
                return True
            heappop(self._idle)
        return False
