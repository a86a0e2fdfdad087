"""The bytes of an allocation, and which of them are defined."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from trnlab.sim.state.context import current, fail
from trnlab.sim.state.definedness import UNWRITTEN
from trnlab.sim.state.shadow import Shadow
from trnlab.sim.state.unrounded import Unrounded
from trnlab.trace.dtypes import NARROW_FLOATS
from trnlab.trace.enums import PSUM
from trnlab.trace.record import Access, Allocation

_BYTES_BETWEEN_REVIEWS = 256 << 20
_BYTE = np.dtype(np.uint8)
_unwritten = [0xFF]
"""The last is the byte that unwritten memory holds. 0xFF reads as NaN in every float type, and as -1."""


@contextmanager
def unwritten_as(byte: int) -> Iterator[None]:
    """Fill unwritten memory with another byte, to learn whether anything depends on it."""
    _unwritten.append(byte)
    try:
        yield
    finally:
        _unwritten.pop()


@dataclass(slots=True)
class Budget:
    """The host memory that a launch's live tensors may take."""

    limit: int
    used: int = 0
    review_at: int = 0
    """Above this, `review` is due."""

    def review(self) -> None:
        """The collector is paused during a launch, so tiles that only a reference cycle holds are freed here."""
        if self.review_at:
            gc.collect(2 if self.used > self.limit else 1)
        if self.used > self.limit:
            fail(
                "simulator-memory",
                f"the live tensors need more than the simulator's limit of {self.limit:,} bytes",
                "look for a loop that does not end, use smaller shapes, or raise TRNLAB_MAX_BYTES",
            )
        self.review_at = min(self.limit, self.used + max(self.used, _BYTES_BETWEEN_REVIEWS))


class Memory:
    """An allocation with bytes of its own, which come into being when they are first used."""

    __slots__ = (
        *("_budget", "_data", "_nbytes", "allocation", "has_moved"),
        *("matmul_state", "shadow", "skipped", "unrounded", "written"),
    )

    def __init__(self, allocation: Allocation) -> None:
        self.allocation = allocation
        self._nbytes = nbytes = allocation.partitions * allocation.row_bytes
        self.shadow = Shadow(nbytes, UNWRITTEN)
        self.matmul_state = Shadow(nbytes) if allocation.space is PSUM else None
        """In PSUM: what last wrote each element through this allocation."""
        self.written = False
        self.skipped = False
        """Whether arithmetic into it was skipped, so that its values are unknown."""
        self.has_moved = False
        """Whether its bytes were ever replaced by others, so that an earlier array of them may be out of date."""
        self.unrounded: Unrounded | None = None
        self._data: np.ndarray | None = None
        """Bytes in a row, or the rows of the view that first wrote them all."""
        self._budget: Budget | None = None

    def __del__(self) -> None:
        if self._budget is not None:
            self._budget.used -= self._nbytes

    def direct(self, access: Access, to_write: bool) -> np.ndarray | None:
        """A region as an array, if reading it, or writing all of it, needs nothing more than the shadow."""
        machine = current().machine
        if access.dynamic or not machine.stores_plainly:
            return None
        if to_write and machine.shares_hbm and not self.allocation.on_chip:
            return None
        shape, element, data = access.shape, access.dtype.storage, self._data
        if data is None:
            if to_write and access.whole and access.strides[1:] == (element.itemsize,) and not access.offset:
                return self._allocate(machine.budget, shape, element)  # as most tiles begin, and quicker than a view
            data = self._bytes(to_write and access.whole)
        return np.ndarray(shape, element, data, access.offset, access.strides)

    def read(self, access: Access) -> np.ndarray:
        return access.take(self._bytes(), access.dtype.storage)

    def read_held(self, access: Access) -> np.ndarray:
        """As `read`, but narrow floats that were stored without rounding come as float32."""
        if self.unrounded is None or access.dtype not in NARROW_FLOATS:
            return self.read(access)
        return self.unrounded.get(access, self.read(access))

    def keep_unrounded(self, access: Access, values: np.ndarray, where: np.ndarray | None) -> None:
        """Beside the narrow floats that have just been written."""
        self.unrounded = self.unrounded or Unrounded(self.allocation.nbytes)
        self.unrounded.set(access, values, where)

    def taint(self, access: Access) -> np.ndarray | None:
        """For each element, 0 or the code of the bad read that it stems from; None if all are defined."""
        codes = self.shadow.get(access)
        if isinstance(codes, int):
            if not codes:
                return None
            codes = np.full(self.read(access).shape, codes, np.uint8)
        return current().machine.origins.blame_unwritten(codes, self.allocation)

    def undefined_bits(self, access: Access) -> np.ndarray | None:
        """Which bits of each element `taint` is about; None if it is about whole elements."""
        return self.shadow.get_bits(access)

    def write(self, access: Access, values: np.ndarray, taint: np.ndarray | None, where: np.ndarray | None) -> None:
        whole = access.whole and where is None and self.allocation.address is None
        data = self._bytes(overwritten=whole)
        if where is not None:
            values = np.where(where, values, access.take(data, access.dtype.storage))
        access.put(data, access.dtype.storage, values)
        if whole and taint is None:
            self.shadow.fill(0)
        else:
            self.shadow.set(access, 0 if taint is None else taint, where)
        self.written = True

    def _bytes(self, overwritten: bool = False) -> np.ndarray:
        data = self._data
        if data is None:
            data = self._allocate(current().machine.budget, self._nbytes, _BYTE)
            if not overwritten:
                data.fill(_unwritten[-1])
        return data if data.ndim == 1 else data.reshape(-1).view(_BYTE)

    def _allocate(self, budget: Budget, shape: Any, element: np.dtype[Any]) -> np.ndarray:
        self._budget = budget
        budget.used += self._nbytes
        if budget.used > budget.review_at:
            budget.review()
        self._data = np.empty(shape, element)
        return self._data

    def snapshot(self, access: Access) -> np.ndarray:
        """A copy of a region, for use outside the launch."""
        if self._data is None or self.skipped:
            shape, byte = (*access.shape, access.dtype.itemsize), 0 if self.skipped else _unwritten[-1]
            return np.full(shape, byte, np.uint8).view(access.dtype.host)[..., 0]
        values = self.read_held(access).copy()
        return values if access.dtype.lane is None else values.view(access.dtype.host)

    def hand_over(self, access: Access) -> np.ndarray:
        """`snapshot`, once the launch is over. The first to ask for all of the bytes needs no copy."""
        is_plain = access.whole and not self.skipped and self.unrounded is None and access.dtype.lane is None
        if self._budget is None or not is_plain or not (values := self.read(access)).flags.c_contiguous:
            return self.snapshot(access)
        self._budget.used -= self._nbytes
        self._budget = None
        return values


class InputMemory(Memory):
    """A caller's array. It is copied when first written, so that a failed launch leaves it as it was."""

    __slots__ = ("_changes", "_original")

    def __init__(self, allocation: Allocation, array: np.ndarray) -> None:
        super().__init__(allocation)
        self._original = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        self._changes: np.ndarray | None = None
        """While both cores do all of the work: the bits that any store has altered."""
        self.restore()

    def restore(self) -> None:
        self._data, self.unrounded, self.written = self._original, None, False
        self.shadow.fill(0)

    def direct(self, access: Access, to_write: bool) -> np.ndarray | None:
        return None if to_write or current().machine.tracing else Memory.direct(self, access, False)

    def taint(self, access: Access) -> np.ndarray | None:
        machine, taint = current().machine, super().taint(access)
        return machine.tracing.mark(len(machine.trace.instructions) - 1, access, taint) if machine.tracing else taint

    def write(self, access: Access, values: np.ndarray, taint: np.ndarray | None, where: np.ndarray | None) -> None:
        if not self.written:
            self._data, self.has_moved = self._original.copy(), True
        machine, bits = current().machine, access.dtype.bits
        if machine.trace.lnc == 1 or machine.asked_for_core:
            super().write(access, values, taint, where)
            return
        if self._changes is None:
            self._changes = np.zeros_like(self._original)
        before = access.take(self._bytes(), bits).copy()
        super().write(access, values, taint, where)
        access.put(self._changes, bits, access.take(self._changes, bits) | (before ^ access.take(self._bytes(), bits)))

    def ever_changed(self, access: Access) -> np.ndarray:
        assert self._changes is not None
        return np.asarray(access.take(self._changes, access.dtype.bits) != 0)

    def undefined_bits(self, access: Access) -> np.ndarray | None:
        return None if current().machine.tracing else super().undefined_bits(access)
