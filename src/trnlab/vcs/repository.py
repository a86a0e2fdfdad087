"""Which repository a stored sweep came from, so that projects which share a store share no history."""

from __future__ import annotations

import hashlib
import re
import tempfile
from collections.abc import Sequence
from enum import Enum, auto
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from pydantic import BaseModel

from trnlab.vcs.checkout import is_shallow
from trnlab.vcs.git import GitError, ask, git
from trnlab.vcs.lineage import known_commits

_MOST_NAMES = 8
_ASK_REMOTE_S = 60


class Origin(BaseModel):
    """What a sweep records of its repository. Addresses and paths are kept as digests."""

    roots: list[str] = []
    """The first commits. A shallow clone does not know them."""
    remotes: list[str] = []
    folder: str = ""
    owns_store: bool = False
    """Whether the store, or the experiment in it, was this project's own. Outside git, nothing else tells."""


class Kinship(Enum):
    OURS = auto()
    PRESUMED = auto()
    """It names no repository, and nothing speaks against it. It may be a baseline, but is never deleted."""
    UNKNOWN = auto()
    """It names no repository, and its commit is not here. A branch that was squashed and deleted leaves such runs."""
    FOREIGN = auto()


class Repository:
    def __init__(self, top: Path, owns_store: bool) -> None:
        self._top, self._owns_store = top, owns_store

    @cached_property
    def origin(self) -> Origin:
        roots = "" if self._shallow else ask(self._top, "rev-list", "--max-parents=0", "HEAD", "--") or ""
        return Origin(
            roots=roots.split()[-_MOST_NAMES:],
            remotes=[_address(url, self._top) for url in self._urls[:_MOST_NAMES]],
            folder=_address(str(self._top), self._top),
            owns_store=self._owns_store,
        )

    def kinships(self, sweeps: Sequence[tuple[str, Origin | None]]) -> list[Kinship]:
        """For each sweep's commit and origin. Format 1 recorded no origin."""
        roots = set(self.origin.roots)
        found = [self._kinship(*sweep, roots, self._commits) for sweep in sweeps]
        if not self._shallow:
            return found
        # A shallow clone learns its first commits from a sweep of its own, or else from its remote.
        for (_, origin), kinship in zip(sweeps, found, strict=True):
            roots.update(origin.roots if origin and kinship is Kinship.OURS else ())
        found = [self._kinship(*sweep, roots, self._commits) for sweep in sweeps]
        undecided = (
            commit and kinship is not Kinship.OURS and not (origin and origin.roots and roots)
            for (commit, origin), kinship in zip(sweeps, found, strict=True)
        )
        if not any(undecided):
            return found
        if not (remote := self._remote_commits):
            return [Kinship.PRESUMED if kinship is Kinship.UNKNOWN else kinship for kinship in found]
        return [self._kinship(*sweep, roots | remote, self._commits | remote) for sweep in sweeps]

    def _kinship(self, commit: str, theirs: Origin | None, roots: set[str], commits: frozenset[str]) -> Kinship:
        ours = self.origin
        if commit in commits:
            return Kinship.OURS
        if theirs is None:
            if commit and commits:
                return Kinship.UNKNOWN
            if ours.owns_store:
                return Kinship.OURS
            return Kinship.FOREIGN if commit or commits else Kinship.PRESUMED
        if not (commit and commits):
            same = theirs.folder == ours.folder or (theirs.owns_store and ours.owns_store)
        elif theirs.roots and roots:
            same = not roots.isdisjoint(theirs.roots)
        else:
            same = theirs.folder in ours.remotes or not {ours.folder, *ours.remotes}.isdisjoint(theirs.remotes)
        return Kinship.OURS if same else Kinship.FOREIGN

    @cached_property
    def _shallow(self) -> bool:
        return is_shallow(self._top)

    @cached_property
    def _urls(self) -> list[str]:
        """That of `origin` first."""
        lines = (ask(self._top, "config", "--get-regexp", r"^remote\..*\.url$") or "").splitlines()
        return [
            line.partition(" ")[2] for line in sorted(lines, key=lambda line: not line.startswith("remote.origin."))
        ]

    @cached_property
    def _commits(self) -> frozenset[str]:
        return known_commits(self._top)

    @cached_property
    def _remote_commits(self) -> frozenset[str]:
        """Fetched without their files, and outside the user's clone. Nothing if the remote does not answer."""
        with tempfile.TemporaryDirectory(prefix="trnlab-remote-") as folder:
            try:
                clone = ("clone", "--quiet", "--bare", "--filter=tree:0", "--", *self._urls[:1], folder)
                git(self._top, *clone, limit_s=_ASK_REMOTE_S)
                return (
                    frozenset()
                    if is_shallow(Path(folder))
                    else frozenset(git(Path(folder), "rev-list", "--all").split())
                )
            except GitError:
                return frozenset()


def _address(url: str, top: Path) -> str:
    """A digest that is the same however the address is spelled, with or without a login."""
    if url.startswith("file://") or ":" not in url.partition("/")[0]:
        plain = str((top / (unquote(url.removeprefix("file://")) if url.startswith("file://") else url)).resolve())
    else:
        plain = re.sub(r":(\d+/)?", "/", url.rpartition("://")[2].rpartition("@")[2], count=1).lower()
    return hashlib.sha256(plain.rstrip("/").removesuffix(".git").rstrip("/").encode(errors="replace")).hexdigest()[:16]
