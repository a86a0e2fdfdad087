"""Which instructions give a result that nothing reads. The compiler very likely drops those."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence

from trnlab.trace.enums import Engine, Space
from trnlab.trace.record import Access, Allocation, Instruction

_COMPUTE = frozenset((Engine.tensor, Engine.vector, Engine.scalar, Engine.gpsimd))
_COPIES = frozenset(("dma_copy", "dma_transpose", "dma_compute"))
_WITH_SIDE_EFFECTS = frozenset(("rng", "rand2", "dropout", "core_barrier"))


def find_unread(steps: Sequence[Instruction], outputs: Collection[Allocation]) -> list[int]:
    """The positions of the instructions that no output, written argument or other core depends on, in order.

    It errs towards "is read". A trace shows one way through a device loop or branch, so all that comes before the last
    branch counts as read, and so does each tile that is read anywhere. So does everything in a launch that leaves no
    result, which can only be a probe.
    """
    wanted = _Wanted(outputs)
    unread: list[int] = []
    has_result = False
    for position in range(len(steps) - 1, -1, -1):
        step = steps[position]
        form = step.form
        if form.op == "branch":
            has_result = any(wanted.is_result(write) for each in steps for write in each.writes)
            read = {access.allocation for each in steps for access in each.reads}
            unread = [
                at for at in unread if not any(w.allocation in read or w.allocation.address for w in steps[at].writes)
            ]
            break
        is_pure = (form.engine in _COMPUTE and form.op not in _WITH_SIDE_EFFECTS) or form.op in _COPIES
        may_skip = form.arguments.get("oob_mode") == "skip"
        if wanted.take(step.writes, may_skip) or not is_pure or not step.writes:
            wanted.add(step.reads)
        else:
            unread.append(position)
    return unread[::-1] if has_result or wanted.has_result else []


class _Wanted:
    """What later instructions read: for each tile, the span of bytes in a partition that covers all those reads."""

    def __init__(self, outputs: Collection[Allocation]) -> None:
        self._outputs = {output.stack for output in outputs}
        """By where they are allocated, since each core has its own copy of one in private HBM."""
        self._spans: dict[Allocation, list[float]] = {}
        self._placed: set[tuple[Space, int, int]] = set()
        """Tiles placed by hand may share their bytes."""
        self.has_result = False

    def is_result(self, write: Access) -> bool:
        return write.allocation.stack in self._outputs or write.allocation.is_input

    def add(self, reads: tuple[Access, ...]) -> None:
        for read in reads:
            tile = read.allocation
            if (span := self._spans.get(tile)) is None:
                span = self._spans[tile] = [read.start, read.stop]
                if tile.address:
                    self._placed.add((tile.space, tile.address[1], tile.address[1] + tile.row_bytes))
            if read.dynamic:
                span[:] = -math.inf, math.inf
            if read.start < span[0]:
                span[0] = read.start
            if read.stop > span[1]:
                span[1] = read.stop

    def take(self, writes: tuple[Access, ...], may_skip: bool) -> bool:
        """Whether any of these is wanted. A tile that is sure to be written whole is not wanted before that."""
        found = False
        for write in writes:
            tile = write.allocation
            if tile.address:
                found = found or tile in self._spans or self._is_shared(write)
            elif tile.is_input or tile.stack in self._outputs:
                found = self.has_result = True
            elif tile.space is Space.shared_hbm:  # the other core's read may stand earlier in the trace
                found = True
            elif (span := self._spans.get(tile)) and (
                write.dynamic or (write.start < span[1] and span[0] < write.stop)
            ):
                found = True
                if write.whole and tile.on_chip and not (write.dynamic or may_skip):
                    del self._spans[tile]
        return found

    def _is_shared(self, write: Access) -> bool:
        return any(
            space is write.allocation.space and (write.dynamic or (write.start < stop and start < write.stop))
            for space, start, stop in self._placed
        )
