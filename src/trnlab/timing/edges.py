"""What waits for what, as two columns."""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np


class Groups(NamedTuple):
    """A list for each task: that of task `i` is `items[bounds[i] : bounds[i + 1]]`.

    Those two are arrays, which take a fifth of the memory of lists.
    """

    items: Sequence[int]
    bounds: Sequence[int]
    counts: list[int]


class Edges(NamedTuple):
    """Task `tasks[i]` cannot start before `needs[i]` has finished."""

    needs: np.ndarray
    tasks: np.ndarray

    @classmethod
    def of(cls, needs: Any, tasks: Any, counts: Any = 1) -> Edges:
        """Each task has so many of the needs, in order."""
        return cls(np.asarray(needs, np.int64), np.repeat(np.asarray(tasks, np.int64), np.asarray(counts, np.int64)))

    @classmethod
    def joined(cls, parts: Sequence[Edges]) -> Edges:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def where(self, kept: np.ndarray) -> Edges:
        return Edges(self.needs[kept], self.tasks[kept])

    def needs_of_each(self, count: int) -> Groups:
        return _grouped(self.tasks, self.needs[np.argsort(self.tasks, kind="stable")], count)

    def followers_of_each(self, count: int) -> Groups:
        """In rising order."""
        return _grouped(self.needs, np.sort(self.needs * count + self.tasks) % count, count)


def _grouped(owners: np.ndarray, items: np.ndarray, count: int) -> Groups:
    counts = np.bincount(owners, minlength=count)
    bounds = np.append(0, np.cumsum(counts))
    return Groups(array("q", items.tobytes()), array("q", bounds.tobytes()), counts.tolist())
