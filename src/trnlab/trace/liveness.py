"""Which instructions give a result that nothing reads. The compiler very likely drops those."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence

from trnlab.trace.enums import Engine, Space
from trnlab.trace.record import Access, Allocation, Form, Instruction

_COMPUTE = frozenset((Engine.tensor, Engine.vector, Engine.scalar, Engine.gpsimd))
_COPIES = frozenset(("dma_copy", "dma_transpose", "dma_compute"))
_WITH_SIDE_EFFECTS = frozenset(("rng", "rand2", "dropout", "core_barrier"))
_EVERYTHING = -math.inf, math.inf


def find_unread(steps: Sequence[Instruction], outputs: Collection[Allocation]) -> list[int]:
    """The positions of the instructions that no output, written argument or other core depends on, in order.

    It errs towards "is read". A trace shows one way through a device loop or branch, so all that comes before the last
    branch counts as read, and so does each tile that is read anywhere. So does everything in a launch that leaves no
    result, which can only be a probe.
    """
    wanted = _Wanted(outputs)
    unread: list[int] = []
    has_result = False
    traits: dict[Form, tuple[bool, bool]] = {}
    for position in range(len(steps) - 1, -1, -1):
        step = steps[position]
        if (known := traits.get(step.form)) is None:
            if step.form.op == "branch":
                has_result = any(wanted.is_result(write) for each in steps for write in each.writes)
                unread = _never_read(steps, unread)
                break
            known = traits[step.form] = _may_be_dropped(step.form), step.form.arguments.get("oob_mode") == "skip"
        if not wanted.visit(step, *known):
            unread.append(position)
    return unread[::-1] if has_result or wanted.has_result else []


def _may_be_dropped(form: Form) -> bool:
    return (form.engine in _COMPUTE and form.op not in _WITH_SIDE_EFFECTS) or form.op in _COPIES


def _never_read(steps: Sequence[Instruction], positions: list[int]) -> list[int]:
    read = {access.allocation for each in steps for access in each.reads} if positions else ()
    return [at for at in positions if not any(w.allocation in read or w.allocation.address for w in steps[at].writes)]


class _Wanted:
    """What later instructions read: for each tile, the span of bytes in a partition that covers all those reads."""

    def __init__(self, outputs: Collection[Allocation]) -> None:
        self._outputs = {output.stack for output in outputs}
        """By where they are allocated, since each core has its own copy of one in private HBM."""
        self._spans: dict[Allocation, tuple[float, float]] = {}
        self._placed: set[tuple[Space, int, int]] = set()
        """Tiles placed by hand may share their bytes."""
        self.has_result = False

    def is_result(self, write: Access) -> bool:
        return write.allocation.stack in self._outputs or write.allocation.is_input

    def visit(self, step: Instruction, may_be_dropped: bool, may_skip: bool) -> bool:
        """Whether an instruction stays, and so its reads are wanted.

        A tile that is sure to be written whole is not wanted before that.
        """
        spans, stays = self._spans, not (may_be_dropped and step.writes)
        for write in step.writes:
            tile = write.allocation
            if tile.address:
                stays = stays or tile in spans or self._is_shared(write)
            elif tile.stack in self._outputs or tile.is_input:
                stays = self.has_result = True
            elif (span := spans.get(tile)) is not None and (
                span is _EVERYTHING or write.dynamic or (write.start < span[1] and span[0] < write.stop)
            ):
                stays = True
                if write.whole and tile.on_chip and not (write.dynamic or may_skip):
                    del spans[tile]
            elif tile.space is Space.shared_hbm:  # the other core's read may stand earlier in the trace
                stays = True
        for read in step.reads if stays else ():
            tile = read.allocation
            if (span := spans.get(tile)) is None and tile.address:
                self._placed.add((tile.space, tile.address[1], tile.address[1] + tile.row_bytes))
            if read.whole or read.dynamic:
                spans[tile] = _EVERYTHING
            elif span is None:
                spans[tile] = read.start, read.stop
            elif read.start < span[0] or read.stop > span[1]:
                spans[tile] = min(read.start, span[0]), max(read.stop, span[1])
        return stays

    def _is_shared(self, write: Access) -> bool:
        return any(
            space is write.allocation.space and (write.dynamic or (write.start < stop and start < write.stop))
            for space, start, stop in self._placed
        )
