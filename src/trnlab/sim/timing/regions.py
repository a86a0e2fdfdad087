"""Which earlier tasks an access has to wait for, going by the bytes that it touches."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable

from trnlab.sim.stream import Access

Join = Callable[[list[int]], int]
"""Makes one task that stands for several, so that no list is walked twice."""

_LONGEST_LIST = 4
_BUCKETS = 4096


class Region:
    """One access pattern. Its bytes lie within `width` of every `period`-th byte from `start` to `stop`."""

    __slots__ = ("first", "last", "neighbours", "period", "readers", "start", "stop", "width", "writer", "writers")

    def __init__(self, access: Access) -> None:
        self.first, self.last = access.partition, access.partition + access.partitions
        self.start, self.stop = access.start, access.stop
        self.period, self.width = 0, access.stop - access.start
        allocation = access.allocation
        if access.dynamic:  # the compiler cannot know where it falls
            self.first, self.start = allocation.address or (0, 0)
            self.last, self.stop = self.first + allocation.partitions, self.start + allocation.row_bytes
            self.width = allocation.row_bytes
        elif not access.whole:
            for axis in range(allocation.on_chip, len(access.shape)):
                if access.shape[axis] > 1 and (stride := abs(access.strides[axis])) > self.period:
                    self.period, self.width = stride, self.stop - self.start - (access.shape[axis] - 1) * stride
            if self.width >= self.period:
                self.period, self.width = 0, self.stop - self.start
        self.neighbours: list[Region] = []
        self.writer: int | None = None
        self.writers: list[int] = []
        """Of this region and of those that overlap it."""
        self.readers: list[int] = []

    def overlaps(self, other: Region) -> bool:
        """Exact for blocks of a matrix; for other patterns it errs towards yes."""
        if self.start >= other.stop or other.start >= self.stop or self.first >= other.last or other.first >= self.last:
            return False
        period = self.period or other.period
        if not period or other.period not in (0, period):
            return True
        shift = (other.start - self.start) % period
        return shift < self.width or shift + other.width > period


class Ledger:
    """The readers and writers of one tensor, or of all the tiles placed by hand in one memory."""

    __slots__ = ("_buckets", "_grain", "_join", "_regions")

    def __init__(self, row_bytes: int, join: Join) -> None:
        self._grain, self._join = row_bytes // _BUCKETS + 1, join
        self._regions: dict[object, Region] = {}
        self._buckets: dict[int, list[Region]] | None = None

    def read(self, access: Access, task: int, needs: list[int]) -> None:
        region = self._find(access)
        if len(region.writers) > _LONGEST_LIST:
            region.writers = [self._join(region.writers)]
        needs += region.writers
        region.readers.append(task)

    def write(self, access: Access, task: int, needs: list[int]) -> None:
        region = self._find(access)
        needs += region.writers
        needs += region.readers
        for other in region.neighbours:
            if len(other.readers) > _LONGEST_LIST and other.readers[-1] != task:
                other.readers = [self._join(other.readers)]
            needs += other.readers
            other.writers.append(task)
        region.writer, region.writers, region.readers = task, [task], []

    def _find(self, access: Access) -> Region:
        key = access.allocation if access.dynamic else (access.offset, access.shape, access.strides, access.stop)
        region = self._regions.get(key)
        if region is None:
            region = Region(access)
            for other in self._near(region):
                if region.overlaps(other):
                    region.neighbours.append(other)
                    other.neighbours.append(region)
                    if other.writer is not None:
                        region.writers.append(other.writer)
            self._regions[key] = region
        return region

    def _near(self, region: Region) -> list[Region]:
        """The regions that may overlap a new one. Once there are many, they are filed by position."""
        if self._buckets is None:
            known = list(self._regions.values())
            if len(known) < 4 * _LONGEST_LIST:
                return known
            self._grain = max(self._grain, min(other.stop - other.start for other in known))
            self._buckets = defaultdict(list)
            for other in known:
                self._near(other)
        near: dict[Region, None] = {}
        for column in range(region.start // self._grain, (region.stop - 1) // self._grain + 1):
            bucket = self._buckets[column]
            near.update(dict.fromkeys(bucket))
            bucket.append(region)
        return list(near)
