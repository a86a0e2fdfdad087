"""Where the code under test lies in its repository, and which code an earlier sweep ran."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple


class Code(NamedTuple):
    """The project's files that a sweep read. A file's content is known by its blob, which is git's name for it."""

    committed: Sequence[str]
    """The blobs of those that matched the commit."""
    uncommitted: Mapping[str, str]
    """The blobs of the others, by name."""
    edited: bool
    """Whether any tracked file differed from the commit, read or not."""

    @property
    def dirty(self) -> bool:
        return self.edited or bool(self.uncommitted)


class LocalFile(NamedTuple):
    """A file on the disk that HEAD does not have with this content."""

    blob: str
    ignored: bool


@dataclass(frozen=True)
class Lineage:
    """How the checked-out commit relates to the default branch."""

    ancestors: Mapping[str, int]
    """HEAD and its ancestors, in order and numbered from 0, so that a parent comes before its children."""
    default_names: Set[str] = frozenset()
    """The default branch's name or, in a clone that may lack it, the likely ones."""
    merged: Set[str] = frozenset()
    """The merge base and its ancestors."""
    trunk: Set[str] = frozenset()
    """Those of them that are reached by first parents alone."""
    ahead: Set[str] = frozenset()
    """The default branch's commits after the merge base."""
    horizon: float | None = None
    """In a shallow clone, the commit time before which ancestry is unknown."""
    parents: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Those of each ancestor."""
    commit_times: Mapping[float, float] = field(default_factory=dict)
    """Those of the ancestors, by their author times, which survive amending and rebasing."""
    was_committed: Callable[[str], bool] = lambda blob: False
    """Whether a file had this content in HEAD's history."""
    local_file: Callable[[str], LocalFile | None] = lambda name: None

    def descendants(self, commits: Set[str]) -> dict[str, int]:
        """The ancestors that were built on any of these, with their numbers."""
        found: dict[str, int] = {}
        for commit, position in islice(self.ancestors.items(), min(map(self.ancestors.__getitem__, commits)), None):
            if any(parent in commits or parent in found for parent in self.parents[commit]):
                found[commit] = position
        return found
