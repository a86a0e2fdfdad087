"""What tells one collective of a rank from another of the same form, in terms that hold on every rank."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from trnlab.trace.launch import Trace
from trnlab.trace.record import Access, Allocation, Instruction


class Marks(NamedTuple):
    """The sources are no mark: a rank may well bring another buffer than its partners, such as one of zeros."""

    destinations: tuple[Hashable, ...] = ()
    arguments: tuple[str, ...] = ()
    """Those of the kernel's arguments from which its data was computed."""


def origin(allocation: Allocation) -> Hashable:
    """The same for the buffers that one line makes on different ranks."""
    return allocation.stack.frames, allocation.name


class Lineage:
    """Follows one rank's trace as it grows."""

    def __init__(self, trace: Trace) -> None:
        self._trace, self._followed = trace, 0
        self._arguments: dict[Allocation, frozenset[str]] = {}
        self._numbers: dict[tuple[int, Allocation], int] = {}
        """For each core, a buffer's place among those of one origin, in order of first use."""
        self._counts: Counter[Hashable] = Counter()

    def marks(self, collective: Instruction) -> Marks:
        for step in self._trace.instructions[self._followed :]:
            self._follow(step)
        self._followed = len(self._trace.instructions)
        dsts = [access for role, access in collective.operands.items() if role.startswith("dsts")]
        srcs = [access for role, access in collective.operands.items() if role.startswith("srcs")]
        places = tuple(
            (origin(dst.allocation), self._numbers[collective.core, dst.allocation], 0 if dst.dynamic else dst.offset)
            for dst in dsts
        )
        return Marks(places, tuple(sorted(self._behind(srcs))))

    def _follow(self, step: Instruction) -> None:
        arguments = self._behind(step.reads)
        for write in step.writes:
            self._arguments[write.allocation] = arguments if write.whole else arguments | self._behind([write])
            if (step.core, write.allocation) not in self._numbers:
                kind = step.core, origin(write.allocation)
                self._counts[kind] += 1
                self._numbers[step.core, write.allocation] = self._counts[kind]

    def _behind(self, accesses: Iterable[Access]) -> frozenset[str]:
        names: frozenset[str] = frozenset()
        for allocation, *_ in accesses:
            names = names.union(self._arguments.get(allocation, [allocation.name] * allocation.is_input))
        return names
