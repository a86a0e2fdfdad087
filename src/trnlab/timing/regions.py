"""Which earlier tasks an access has to wait for, going by the bytes that it touches."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from statistics import median_low

import numpy as np

from trnlab.timing.edges import Edges
from trnlab.trace.record import Access

Join = Callable[[list[int]], int]
"""Makes one task that stands for several, so that no list is walked twice."""

_LONGEST_LIST = 4
_FEW_REGIONS = 16
_BUCKETS = 1024


class Region:
    """One access pattern. Its bytes lie within `width` of every `period`-th byte from `start` to `stop`."""

    __slots__ = ("first", "last", "neighbours", "period", "readers", "start", "stop", "width", "writer", "writers")

    def __init__(self, access: Access) -> None:
        allocation, start, stop = access.allocation, access.start, access.stop
        self.first, self.last = access.partition, access.partition + access.partitions
        self.start, self.stop, self.period, self.width = start, stop, 0, stop - start
        if access.dynamic:  # the compiler cannot know where it falls
            self.first, self.start = allocation.address or (0, 0)
            self.last, self.stop = self.first + allocation.partitions, self.start + allocation.row_bytes
            self.width = allocation.row_bytes
        elif not access.whole:
            self._find_period(access)
        self.neighbours: list[Region] = []
        self.writer: int | None = None
        self.writers: list[int] = []
        """Of this region and of those that overlap it."""
        self.readers: list[int] = []

    def _find_period(self, access: Access) -> None:
        """Take the stride that leaves the widest gaps, of those that divide every longer one."""
        first = int(access.allocation.on_chip)
        if len(access.shape) == first + 1 and access.strides[first] == access.dtype.itemsize:
            return
        pairs = zip(access.shape[first:], access.strides[first:], strict=True)
        axes = sorted([(abs(stride), size) for size, stride in pairs if size > 1])
        width, density = access.dtype.itemsize, 1.0
        for place, (stride, size) in enumerate(axes):
            if width < density * stride and not any(longer % stride for longer, _ in axes[place + 1 :]):
                self.period, self.width, density = stride, width, width / stride
            width += (size - 1) * stride

    def overlaps(self, other: Region) -> bool:
        """Exact for blocks of a matrix; for other patterns it errs towards yes."""
        if self.start >= other.stop or other.start >= self.stop or self.first >= other.last or other.first >= self.last:
            return False
        period = self.period or other.period
        if not period or other.period not in (0, period):
            return True
        shift = (other.start - self.start) % period
        return shift < self.width or shift + other.width > period


def order_whole_uses(tensors: np.ndarray, tasks: np.ndarray, is_write: np.ndarray) -> Edges:
    """For the uses of tensors that are only ever used whole, as most tiles are, and so need no regions.

    Each use waits for the write before it, and a write also for the reads since that one.
    """
    order = np.argsort(tensors, kind="stable")
    tensors, tasks, is_write = tensors[order], tasks[order], is_write[order]
    writes, earlier = np.flatnonzero(is_write), np.cumsum(is_write) - is_write
    later_uses, earlier_reads = np.flatnonzero(earlier), np.flatnonzero(~is_write & (earlier < len(writes)))
    first = np.concatenate([writes[earlier[later_uses] - 1], earlier_reads])
    second = np.concatenate([later_uses, writes[earlier[earlier_reads]]])
    return Edges(tasks[first], tasks[second]).where(tensors[first] == tensors[second])


class Ledger:
    """The readers and writers of one tensor, or of all the tiles placed by hand in one memory."""

    __slots__ = ("_index", "_join", "_regions")

    def __init__(self, join: Join) -> None:
        self._join = join
        self._regions: dict[object, Region] = {}
        self._index: _Index | None = None

    def read(self, access: Access, task: int, needs: list[int]) -> None:
        region = self.find(access)
        if len(region.writers) > _LONGEST_LIST:
            region.writers = [self._join(region.writers)]
        needs += region.writers
        region.readers.append(task)

    def write(self, access: Access, task: int, needs: list[int]) -> None:
        region = self.find(access)
        needs += region.writers
        needs += region.readers
        for other in region.neighbours:
            if len(other.readers) > _LONGEST_LIST and other.readers[-1] != task:
                other.readers = [self._join(other.readers)]
            needs += other.readers
            if access.whole and access.allocation.address is None:  # it is covered, so its past no longer matters
                other.readers, other.writers = [], []
            other.writers.append(task)
        region.writer, region.writers, region.readers = task, [task], []

    def close(self) -> None:
        """Neighbours refer to each other, and would wait for the garbage collector."""
        for region in self._regions.values():
            region.neighbours.clear()
        self._regions.clear()

    def find(self, access: Access) -> Region:
        allocation = access.allocation
        if access.whole or access.dynamic:  # tiles placed at one address share their regions
            key: object = allocation.address, allocation.partitions, allocation.row_bytes
        else:
            key = access.offset, access.shape, access.strides, access.stop
        region = self._regions.get(key)
        if region is None:
            region = Region(access)
            if self._index is None and len(self._regions) == _FEW_REGIONS:
                self._index = _Index(list(self._regions.values()), allocation.pitch)
            for other in self._index.add(region) if self._index else self._regions.values():
                if region.overlaps(other):
                    region.neighbours.append(other)
                    other.neighbours.append(region)
                    if other.writer is not None:
                        region.writers.append(other.writer)
            self._regions[key] = region
        return region


class _Index:
    """Regions filed by position, so that a new one is compared with few others.

    If the first ones interleave, as the columns of a matrix do, position is counted within their period.
    """

    def __init__(self, regions: list[Region], pitch: int) -> None:
        periods = {region.period for region in regions}
        interleaved = max(region.start for region in regions) < min(region.stop for region in regions)
        self._period = periods.pop() if interleaved and len(periods) == 1 else 0
        self._grain = max((self._period or pitch) // _BUCKETS + 1, median_low(map(self._extent, regions)))
        self._buckets: dict[int, list[Region]] = defaultdict(list)
        for region in regions:
            self.add(region)

    def add(self, region: Region) -> Iterable[Region]:
        """File a region, and return the earlier ones that may overlap it."""
        start = region.start % self._period if self._period else region.start
        stop = start + self._extent(region)
        if 0 < self._period < stop:
            start, stop = 0, self._period
        near: list[Region] = []
        first, last = start // self._grain, (stop - 1) // self._grain
        for place in range(first, last + 1):
            bucket = self._buckets[place]
            near += bucket
            bucket.append(region)
        return near if first == last else dict.fromkeys(near)

    def _extent(self, region: Region) -> int:
        return region.width if region.period == self._period else region.stop - region.start
