"""Which instruction wrote what each instruction reads. Unlike the schedule's graph, it ignores the reuse of memory."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping

from trnlab.timing.regions import Ledger, Region
from trnlab.trace.record import Access, Instruction

Sources = tuple[int, ...]


class _Memory:
    """One tensor, or all that one core places by hand in SBUF or PSUM."""

    __slots__ = ("known", "ledger")

    def __init__(self) -> None:
        self.ledger = Ledger(max)  # only its regions are used, so nothing is ever joined
        self.known: dict[Region, _Read] = {}
        """The regions that have been read since the last write."""

    def write(self, access: Access, task: int) -> None:
        region = self.ledger.find(access)
        if not access.dynamic and not region.period:
            for other in region.neighbours:
                is_inside = region.first <= other.first and other.last <= region.last
                if is_inside and region.start <= other.start and other.stop <= region.stop:
                    other.writer = None
        region.writer = task
        self.known.clear()


class _Read:
    __slots__ = ("count", "depth", "sources")

    def __init__(self, region: Region, depths: Mapping[int, int]) -> None:
        self.sources = tuple([each.writer for each in (region, *region.neighbours) if each.writer is not None])
        self.depth = 1 + max(map(depths.__getitem__, self.sources), default=0)
        self.count = 0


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
        for access in step.reads:
            memory = self._memory(access, step.core)
            if memory is None:
                sources.append(_NONE)
                continue
            region = memory.ledger.find(access)
            if (read := memory.known.get(region)) is None:
                read = memory.known[region] = _Read(region, self.depths)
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
