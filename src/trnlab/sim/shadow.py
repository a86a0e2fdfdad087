"""A small code for each byte of a memory."""

from __future__ import annotations

import numpy as np

from trnlab.sim.stream import Access

_EVERY_BYTE = {1: 0x01, 2: 0x0101, 4: 0x01010101, 8: 0x0101010101010101}


class Shadow:
    """Codes are kept by byte so that they survive a reinterpreting view. While all are equal, no array exists."""

    __slots__ = ("_codes", "_nbytes", "_set_since_scan", "_uniform")

    def __init__(self, nbytes: int, code: int = 0) -> None:
        self._nbytes = nbytes
        self._uniform = code
        self._codes: np.ndarray | None = None
        self._set_since_scan = 0

    def get(self, access: Access) -> int | np.ndarray:
        """Each element's highest code, as one number if the region is all zero or the whole shadow is uniform."""
        if self._codes is not None and self._set_since_scan >= self._nbytes:
            self._set_since_scan = 0
            if (lowest := int(self._codes.min())) == self._codes.max():
                self._codes, self._uniform = None, lowest
        if self._codes is None:
            return self._uniform
        codes = access.take(self._codes, access.dtype.bits)
        if not codes.max(initial=0):
            return 0
        if codes.itemsize == 8:
            codes = np.maximum(codes >> 32, codes & 0xFFFFFFFF)
        if codes.itemsize >= 4:
            codes = np.maximum(codes >> 16, codes & 0xFFFF)
        if codes.itemsize > 1:
            codes = np.maximum(codes >> 8, codes & 0xFF)
        return codes.astype(np.uint8)

    def set(self, access: Access, codes: int | np.ndarray, where: np.ndarray | None = None) -> None:
        if isinstance(codes, int) and self._codes is None and codes == self._uniform:
            return
        if self._codes is None:
            fresh = np.zeros(self._nbytes, np.uint8)
            self._codes = fresh + self._uniform if self._uniform else fresh
        bits = access.dtype.bits
        spread = np.multiply(codes, _EVERY_BYTE[bits.itemsize], dtype=bits, casting="unsafe")
        if where is not None:
            spread = np.where(where, spread, access.take(self._codes, bits))
        access.put(self._codes, bits, spread)
        self._set_since_scan += access.nbytes

    def fill(self, code: int) -> None:
        self._codes, self._uniform, self._set_since_scan = None, code, 0
