"""A small code for each byte of a memory."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from trnlab.sim.state.layout import Shape, runs
from trnlab.trace.record import Access

_EVERY_BYTE = {1: 0x01, 2: 0x0101, 4: 0x01010101, 8: 0x0101010101010101}
_WIDEST = max(_EVERY_BYTE)


class Shadow:
    """Codes are kept by byte so that they survive a reinterpreting view.

    No array exists while all are equal, or while the memory is being filled with one code from left to right.
    """

    __slots__ = (
        *("_codes", "_exempt", "_front", "_front_code", "_grain", "_nbytes", "_set_since_scan", "_uniform"),
        "clear_to",
    )

    def __init__(self, nbytes: int, code: int = 0) -> None:
        self._nbytes = nbytes
        self._uniform = code
        self._codes: np.ndarray | None = None
        self._exempt: np.ndarray | None = None
        """The bits of each byte that its code does not apply to."""
        self._grain = _WIDEST
        """The bytes of the smallest element that has a code of its own; 0 once single bits have."""
        self._set_since_scan = 0
        self._front = self._front_code = 0
        """The first `_front` bytes of each partition have `_front_code`, in place of `_uniform`."""
        self.clear_to = 0 if code else nbytes
        """Up to this byte of each partition, the codes are known to be zero."""

    def get(self, access: Access) -> int | np.ndarray:
        """Each element's highest code, as one number if the region is all zero or is known to be uniform."""
        if self._codes is not None and self._set_since_scan >= self._nbytes:
            self._set_since_scan = 0
            if (lowest := int(self._codes.min())) == self._codes.max():
                self._codes, self._uniform, self.clear_to = None, lowest, 0 if lowest else self._nbytes
        if self._codes is None and access.start >= self._front:
            return self._uniform
        if self._codes is None and access.stop <= self._front:
            return self._front_code
        codes = access.take(self._array(access), access.dtype.bits)
        if not codes.max(initial=0):
            return 0
        if codes.itemsize == 8:
            codes = np.maximum(codes >> 32, codes & 0xFFFFFFFF)
        if codes.itemsize >= 4:
            codes = np.maximum(codes >> 16, codes & 0xFFFF)
        if codes.itemsize > 1:
            codes = np.maximum(codes >> 8, codes & 0xFF)
        return codes.astype(np.uint8)

    def get_bits(self, access: Access) -> np.ndarray | None:
        """The bits of each element that have a code; None if no element has one for only some of its bits."""
        if access.dtype.itemsize <= self._grain:
            return None
        codes = np.ascontiguousarray(access.take(self._array(access), access.dtype.bits))
        bits = as_mask(codes.view(np.uint8), access)
        return bits if self._exempt is None else bits & ~access.take(self._exempt, bits.dtype)

    def keep_bits(self, access: Access, bits: np.ndarray) -> None:
        """Narrow the codes that were just set to these bits of each element."""
        whole_bytes = as_mask(np.ascontiguousarray(bits).view(np.uint8), access)
        array, self._grain = self._array(access), 0
        access.put(array, bits.dtype, access.take(array, bits.dtype) & whole_bytes)
        if (exempt := whole_bytes & ~bits).any():
            if self._exempt is None:
                self._exempt = np.zeros(self._nbytes, np.uint8)
            access.put(self._exempt, bits.dtype, exempt)

    def set(self, access: Access, codes: int | np.ndarray, where: np.ndarray | None = None) -> None:
        if access.dtype.itemsize < self._grain:
            self._grain = access.dtype.itemsize
        if self._exempt is not None:
            kept = 0 if where is None else access.take(self._exempt, access.dtype.bits) * ~where
            access.put(self._exempt, access.dtype.bits, kept)
        if isinstance(codes, int) and self._codes is None and self._set_without_array(access, codes, where):
            return
        array, bits = self._array(access), access.dtype.bits
        spread = np.multiply(codes, _EVERY_BYTE[bits.itemsize], dtype=bits, casting="unsafe")
        if where is not None:
            spread = np.where(where, spread, access.take(array, bits))
        access.put(array, bits, spread)
        self._set_since_scan += access.nbytes

    def cover(self, access: Access, code: int, where: np.ndarray | None = None) -> None:
        """`set`, in a memory that is all one allocation's."""
        if access.whole and where is None:
            self.fill(code)
        else:
            self.set(access, code, where)

    def fill(self, code: int) -> None:
        self._codes, self._uniform, self._set_since_scan, self._front = None, code, 0, 0
        self._exempt, self._grain, self.clear_to = None, _WIDEST, 0 if code else self._nbytes

    def _set_without_array(self, access: Access, code: int, where: np.ndarray | None) -> bool:
        if code == self._uniform and access.start >= self._front:
            return True
        if self._front and code != self._front_code:
            return False
        if access.stop <= self._front:
            return True
        if where is not None or access.start > self._front or not _fills_its_columns(access):
            return False
        self._front, self._front_code, self.clear_to = access.stop, code, 0 if code else access.stop
        if self._front == access.allocation.row_bytes:
            self._uniform, self._set_since_scan, self._front = code, 0, 0
        return True

    def _array(self, access: Access) -> np.ndarray:
        if self._codes is None:
            fresh, self.clear_to = np.zeros(self._nbytes, np.uint8), 0
            self._codes = fresh + self._uniform if self._uniform else fresh
            if self._front:
                self._codes.reshape(access.allocation.partitions, -1)[:, : self._front] = self._front_code
                self._front = 0
        return self._codes


def as_mask(by_byte: np.ndarray, access: Access) -> np.ndarray:
    """Elements with all bits set in the bytes for which `by_byte` is not zero."""
    return np.asarray((by_byte != 0) * np.uint8(0xFF)).view(access.dtype.bits)


def _fills_its_columns(access: Access) -> bool:
    """Whether a region is every byte from its start to its stop, in every partition of a memory of its own."""
    allocation, first = access.allocation, int(access.allocation.on_chip)
    if access.picks is not None or allocation.address is not None:
        return False
    if allocation.on_chip and not access.shape[0] == access.partitions == allocation.partitions:
        return False
    return _is_one_run(access.shape[first:], access.strides[first:], access.dtype.itemsize)


@lru_cache(maxsize=1024)
def _is_one_run(shape: Shape, strides: Shape, itemsize: int) -> bool:
    axes = runs(shape, strides)
    return not axes or (len(axes) == 1 and axes[0][1] == itemsize)
