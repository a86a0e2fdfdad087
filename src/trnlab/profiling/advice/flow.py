"""Which instruction wrote what each instruction reads. Unlike the schedule's graph, it ignores the reuse of memory."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from trnlab.timing.regions import Ledger, Region
from trnlab.trace.record import Access, Allocation, Instruction

Sources = tuple[int, ...]


class _Write(NamedTuple):
    task: int
    region: Region
    tile: Allocation
    is_solid: bool
    """Whether it surely wrote every byte within its region's bounds."""


class _Memory:
    """One tensor, or all that one core places by hand in SBUF or PSUM."""

    __slots__ = ("known", "ledger", "writes")

    def __init__(self) -> None:
        self.ledger = Ledger(max)  # only its regions are used, so nothing is ever joined
        self.writes: dict[Region, _Write] = {}
        """The latest to each region."""
        self.known: dict[object, _Read] = {}
        """What has been read since the last write."""

    def write(self, access: Access, task: int) -> None:
        region, tile = self.ledger.find(access), access.allocation
        per_row = access.nbytes // access.shape[0] if tile.on_chip else access.nbytes
        is_solid = not access.dynamic and per_row == region.stop - region.start
        self.writes[region] = _Write(task, region, tile, is_solid)
        self.known.clear()

    def sources(self, read: Region, within: Allocation | None) -> Sources:
        """The writes that later ones have not covered. With `within`, only those through that tile."""
        writes = [write for write in map(self.writes.get, (read, *read.neighbours)) if write]
        if within:
            writes = [write for write in writes if write.tile is within]
        if len(writes) < 2:
            return tuple([write.task for write in writes])
        uncovered, found = [(read.start, read.stop)], []
        for task, region, _, is_solid in sorted(writes, key=lambda write: -write.task):
            if any(start < region.stop and region.start < stop for start, stop in uncovered):
                found.append(task)
                if is_solid and region.first <= read.first and read.last <= region.last:
                    sides = (((a, min(b, region.start)), (max(a, region.stop), b)) for a, b in uncovered)
                    uncovered = [(start, stop) for pair in sides for start, stop in pair if start < stop]
        return tuple(found[::-1])


class _Read:
    __slots__ = ("count", "depth", "sources")

    def __init__(self, sources: Sources, depths: Mapping[int, int]) -> None:
        self.sources, self.count = sources, 0
        self.depth = 1 + max(map(depths.__getitem__, sources), default=0)


class Flow:
    """It errs towards more sources than there are."""

    def __init__(self, steps: Mapping[int, Instruction]) -> None:
        self.sources: dict[int, list[Sources]] = {}
        """For each of a task's reads, the tasks that wrote those bytes."""
        self.depths: dict[int, int] = {}
        """The length of the longest chain of results that leads to a task. Tasks of one depth are independent."""
        self.readers: Counter[int] = Counter()
        """How many operands read a task's result."""
        self._memories: dict[object, _Memory] = {}
        self._reads: list[_Read] = []
        for task, step in steps.items():
            self._add(task, step)
        for read in self._reads:
            for source in read.sources:
                self.readers[source] += read.count
        for memory in self._memories.values():
            memory.ledger.close()

    def _add(self, task: int, step: Instruction) -> None:
        sources, depth = [], 0
        for role, access in zip(step.form.reads, step.reads, strict=True):
            memory = self._memory(access, step.core)
            if memory is None:
                sources.append(_NONE)
                continue
            region = memory.ledger.find(access)
            within = access.allocation if role == "dst" else None  # a new tile starts a new sum, wherever it lies
            if (read := memory.known.get((region, within))) is None:
                read = memory.known[region, within] = _Read(memory.sources(region, within), self.depths)
                self._reads.append(read)
            read.count += 1
            sources.append(read.sources)
            depth = max(depth, read.depth)
        self.sources[task], self.depths[task] = sources, depth
        for access in step.writes:
            memory = self._memory(access, step.core) or self._memories.setdefault(_key(access, step.core), _Memory())
            memory.write(access, task)

    def _memory(self, access: Access, core: int) -> _Memory | None:
        return self._memories.get(_key(access, core))

    def upstream(self, tasks: Iterable[int]) -> set[int]:
        """The tasks, with all that their values come from."""
        found, seen = set(tasks), set[int]()
        waiting = list(found)
        while waiting:
            for sources in self.sources[waiting.pop()]:
                if id(sources) not in seen:  # reads of the same bytes share their tuple
                    seen.add(id(sources))
                    waiting += [source for source in sources if source not in found]
                    found.update(sources)
        return found


_NONE: Sources = ()


def _key(access: Access, core: int) -> object:
    allocation = access.allocation
    return (allocation.space, core) if allocation.address else allocation
