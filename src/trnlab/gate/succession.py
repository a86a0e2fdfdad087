"""Which sweeps ran a later form of the code that another sweep ran, and which ran what it was built on."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache

from trnlab.gate.commits import Commits
from trnlab.gate.history import Sweep


class Succession:
    """The default branch's sweeps stand in one row. All others are work on the side: a branch, or uncommitted edits."""

    def __init__(self, sweeps: Iterable[Sweep], commits: Commits) -> None:
        self.commits = commits
        self.by_time = sorted(sweeps, key=lambda sweep: sweep.time)
        self.default_branch = commits.default_branch(self.by_time)
        self.places = {sweep: place for place, sweep in enumerate(self.default_branch)}
        self._ancestry = cache(commits.ancestry)
        self.after = cache(self._after)
        self.beneath = cache(self._beneath)

    def order(self, sweep: Sweep) -> tuple[int, float]:
        """Work on the side comes before the default branch, into which it leads."""
        return self.places.get(sweep, -1), sweep.time

    def is_built_on(self, sweep: Sweep, other: Sweep) -> bool:
        """Whether its commit is, or descends from, the commit that the other sweep ran on the side."""
        if other.ran_edits:
            return False
        if sweep in self.places:
            landed = self.commits.landed
            return other.commit in landed and landed.get(sweep.commit, -1) >= landed[other.commit]
        ancestry = self._ancestry(sweep.commit)
        return sweep.commit == other.commit or bool(ancestry and other.commit in ancestry.own)

    def has_lost_its_branch(self, sweep: Sweep) -> bool:
        return sweep.branch not in self.commits.branches and self.commits.is_discarded(sweep)

    def _after(self, sweep: Sweep) -> Sequence[Sweep]:
        """Those that say what became of its code, nearest first."""
        if sweep in self.places:
            return self.default_branch[self.places[sweep] + 1 :]
        return [later for later in self.by_time if later.time > sweep.time and self._follows(later, sweep)]

    def _follows(self, later: Sweep, sweep: Sweep) -> bool:
        if sweep.ran_edits:
            return later.user == sweep.user and (later.folder == sweep.folder or later.branch == sweep.branch)
        if later.ran_edits:
            return False
        if sweep.branch and later.branch == sweep.branch:
            return True
        return (later in self.places or sweep.branch not in self.commits.branches) and self.is_built_on(later, sweep)

    def _beneath(self, sweep: Sweep) -> Sequence[Sweep]:
        """The default branch's sweeps that work on the side was built on, nearest first."""
        ancestry, landed = self._ancestry(sweep.commit), self.commits.landed

        def is_beneath(other: Sweep) -> bool:
            if ancestry and ancestry.base >= 0 and other.commit in landed:
                return landed[other.commit] <= ancestry.base
            return other.commit == sweep.commit or (other.commit_time <= sweep.commit_time and other.time < sweep.time)

        return list(filter(is_beneath, reversed(self.default_branch)))
