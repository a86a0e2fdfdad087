"""The commits that a clone knows, on all its branches, and where each sweep lies among them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from trnlab.gate.history import Sweep

USUAL_DEFAULTS = ("main", "master", "trunk")


class Commit(NamedTuple):
    parents: Sequence[str]
    time: float
    subject: str


class Ancestry(NamedTuple):
    own: Set[str]
    """The commit and its ancestors, as far back as the default branch."""
    base: int
    """The place of the default branch's newest commit among its ancestors."""


@dataclass(frozen=True)
class Commits:
    """Without arguments, what is known outside git."""

    known: Mapping[str, Commit] = field(default_factory=dict)
    trunk: Sequence[str] = ()
    """Those at which the default branch stood, oldest first."""
    default_names: Set[str] = frozenset(USUAL_DEFAULTS)
    held: Set[str] = frozenset()
    """Those that a branch, a tag or a checkout still leads to."""
    branches: Set[str] = frozenset()
    """The names of the local and remote ones."""
    shallow: bool = False
    was_deleted: Callable[[str], bool] = lambda name: False
    """Whether the default branch had this file, and has it no more."""

    @cached_property
    def places(self) -> dict[str, int]:
        return {commit: place for place, commit in enumerate(self.trunk)}

    @cached_property
    def landed(self) -> dict[str, int]:
        """For each commit that has reached the default branch, the place at which it did."""
        landed = dict(self.places)
        for place, commit in enumerate(self.trunk):
            landed |= dict.fromkeys(self._reached(self.known[commit].parents, landed), place)
        return landed

    def ancestry(self, commit: str) -> Ancestry | None:
        """None for a commit that this clone lacks."""
        if commit not in self.known:
            return None
        own = self._reached([commit], self.places)
        edge = [commit, *(parent for each in own for parent in self.known[each].parents)]
        return Ancestry(own, max(self.places.get(each, -1) for each in edge))

    def is_discarded(self, sweep: Sweep) -> bool:
        """Whether its commit was amended, reset or deleted with its branch. Other clones learn it from the store."""
        return sweep.commit not in self.held if sweep.commit in self.known else sweep.discarded

    def default_branch(self, sweeps: Iterable[Sweep]) -> list[Sweep]:
        """The sweeps of its commits, in the order of those: running an old commit again does not make it the newest."""
        return sorted(filter(self._is_on_default_branch, sweeps), key=self._order)

    def subject(self, commit: str) -> str:
        return self.known[commit].subject if commit in self.known else ""

    def _is_on_default_branch(self, sweep: Sweep) -> bool:
        if sweep.ran_edits:
            return False
        if not sweep.commit or sweep.commit in self.places:
            return True
        if sweep.commit in self.known:
            return sweep.branch in self.default_names and sweep.commit in self.landed
        return sweep.branch in self.default_names and not sweep.discarded

    def _order(self, sweep: Sweep) -> tuple[float, float, float]:
        if (place := self.landed.get(sweep.commit)) is not None:
            return self._clock[place], place - (sweep.commit not in self.places) / 2, sweep.time
        return sweep.commit_time, -1 if self.shallow else math.inf, sweep.time

    @cached_property
    def _clock(self) -> list[float]:
        """The commit times of the default branch, made never to run backwards."""
        return list(accumulate((self.known[commit].time for commit in self.trunk), max))

    def _reached(self, start: Iterable[str], beyond: Mapping[str, int]) -> set[str]:
        found: set[str] = set()
        waiting = list(start)
        while waiting:
            if (commit := waiting.pop()) in self.known and commit not in beyond and commit not in found:
                found.add(commit)
                waiting += self.known[commit].parents
        return found
