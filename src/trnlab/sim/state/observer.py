"""A look at each value that a launch stores, for finding out after a failure where a wrong number came from."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np

from trnlab.trace.record import Access

HostArrays = Sequence[tuple[Access, np.ndarray]]
"""Tensors in HBM, each with the caller's array."""


class Observer(Protocol):
    rounds: bool
    """If not, narrow floats reach `store` as float32, and are held as it returns them."""

    def begin(self, machine: Any, arguments: HostArrays) -> None:
        """A launch starts, on one rank."""

    def store(self, access: Access, values: np.ndarray, where: np.ndarray | None) -> np.ndarray:
        """The running core's latest instruction is about to write. Returns the values to be written."""

    def end(self, machine: Any, results: HostArrays) -> None:
        """The launch has returned these, or has written them in place."""


observers: list[Observer] = []


@contextmanager
def observing(observer: Observer) -> Iterator[None]:
    """Show it every launch that computes values, from any thread, until the block ends."""
    observers.append(observer)
    try:
        yield
    finally:
        observers.remove(observer)
