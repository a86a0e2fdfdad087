"""A trace as NumPy columns, for the passes that look at every operand."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import chain, count
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from trnlab.trace.enums import PSUM, Space
from trnlab.trace.record import Access, Allocation, Form, Instruction
from trnlab.trace.targets import PSUM_BANK_BYTES


def column(items: Iterable[Any], name: str, dtype: type = np.int64) -> np.ndarray:
    """An attribute of each item."""
    return np.fromiter(map(attrgetter(name), items), dtype)


def numbered(keys: Iterable[Any]) -> tuple[list[Any], np.ndarray]:
    """The distinct keys in the order in which they first come, and each key's place among those."""
    firsts: dict[Any, int] = {}
    first = np.fromiter(map(firsts.setdefault, keys, count()), np.int64)
    return list(firsts), (np.cumsum(first == np.arange(len(first))) - 1)[first]


def footprint(tile: Allocation) -> int:
    """Bytes per partition. A PSUM tile takes whole banks."""
    return -(-tile.row_bytes // PSUM_BANK_BYTES) * PSUM_BANK_BYTES if tile.space is PSUM else tile.row_bytes


class Lives(NamedTuple):
    """Some tensors in the order of their first use, with the place of that use, and of the last, among some uses."""

    tensors: np.ndarray
    first: np.ndarray
    last: np.ndarray


class Columns:
    """An operand is known by its place in `accesses`, a tensor by its place in `allocations`."""

    def __init__(self, steps: Sequence[Instruction]) -> None:
        self.steps = list(steps)
        groups = list(chain.from_iterable(map(attrgetter("writes", "reads"), steps)))
        group = np.repeat(np.arange(len(groups)), np.fromiter(map(len, groups), np.int64))
        self.accesses: list[Access] = list(chain.from_iterable(groups))
        """Each instruction's writes, then its reads."""
        self.position, self.is_write = group >> 1, group & 1 == 0
        """Of each operand: its instruction's place in the trace, and whether it is written."""
        self.allocations: list[Allocation]
        self.allocations, self.tensor = numbered(map(attrgetter("allocation"), self.accesses))
        self.core = column(steps, "core")
        """Of each instruction."""
        self._spaces, self._space = numbered(map(attrgetter("space"), self.allocations))
        self.is_placed = np.fromiter(map(bool, map(attrgetter("address"), self.allocations)), bool)
        """Of each tensor, as is `footprint`."""
        self.footprint = np.fromiter(map(footprint, self.allocations), np.int64)

    @cached_property
    def is_whole(self) -> np.ndarray:
        """Of each operand."""
        return column(self.accesses, "whole", bool)

    @cached_property
    def _forms(self) -> tuple[list[Form], np.ndarray]:
        return numbered(map(attrgetter("form"), self.steps))

    def has_form(self, test: Callable[[Form], bool]) -> np.ndarray:
        """Of each instruction."""
        forms, of_step = self._forms
        return np.fromiter(map(test, forms), bool)[of_step]

    def is_in(self, *spaces: Space) -> np.ndarray:
        """Of each tensor."""
        return np.array([space in spaces for space in self._spaces], bool)[self._space]

    def regions(self, operands: np.ndarray) -> list[Access]:
        return list(map(self.accesses.__getitem__, operands.tolist()))

    def lives(self, uses: np.ndarray) -> Lives:
        """`uses` are operands in the order of their use."""
        tensor, places = self.tensor[uses], np.arange(len(uses))
        first, last = np.full(len(self.allocations), len(uses)), np.zeros(len(self.allocations), np.int64)
        np.minimum.at(first, tensor, places)
        np.maximum.at(last, tensor, places)
        begins = np.flatnonzero(first[tensor] == places)
        return Lives(tensor[begins], begins, last[tensor[begins]])


def levels(first: np.ndarray, last: np.ndarray, sizes: np.ndarray, times: int) -> np.ndarray:
    """At each time, the sum of the sizes that last from `first` to `last`, both included."""
    changes = np.zeros(times + 1, np.int64)
    np.add.at(changes, first, sizes)
    np.subtract.at(changes, last + 1, sizes)
    return np.cumsum(changes)
