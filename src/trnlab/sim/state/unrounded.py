"""With `NKI_PRECISE_FP=0`: the float32 values that a memory's narrow floats were rounded from."""

from __future__ import annotations

import numpy as np

from trnlab.trace.record import Access

_FLOAT32 = np.dtype(np.float32)


class Unrounded:
    """The memory keeps its own layout and bits, so that sizes, addresses and reinterpreting views stay as they are."""

    def __init__(self, nbytes: int) -> None:
        self._nbytes = nbytes
        self._values: np.ndarray | None = None
        """One for each byte; an element's stands at its first."""

    def set(self, access: Access, values: np.ndarray, where: np.ndarray | None) -> None:
        if self._values is None:
            self._values = np.zeros(self._nbytes, _FLOAT32)
        if where is not None:
            values = np.where(where, values.astype(_FLOAT32), access.take(self._values, _FLOAT32))
        access.put(self._values, _FLOAT32, values)

    def get(self, access: Access, stored: np.ndarray) -> np.ndarray:
        """A kept value counts while it rounds to the stored bits, which a view of another type may have changed."""
        if self._values is None:
            return stored
        kept, bits = access.take(self._values, _FLOAT32), access.dtype.bits
        with np.errstate(over="ignore", invalid="ignore"):
            is_current = kept.astype(stored.dtype).view(bits) == stored.view(bits)
            return np.where(is_current, kept, stored.astype(_FLOAT32))
