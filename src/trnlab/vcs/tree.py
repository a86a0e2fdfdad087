"""What git says of single files in a checkout."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import Path

from trnlab.vcs.git import GitError, ask, git, names

BLOB_DIGITS = 10
"""Of git's name for a file's content. That tells a project's files apart, and many fit into one tag."""


class Tree:
    """The checkout that holds a folder. Outside git it is the folder itself, in which nothing is tracked or ignored."""

    def __init__(self, folder: Path) -> None:
        self.top, self.in_git = folder, False
        self._entries = cache(_entries)
        self.refusal = ""
        """Why git cannot be asked, although the folder lies in a checkout."""
        try:
            self.top, self.in_git = Path(git(folder, "rev-parse", "--show-toplevel")), True
        except GitError as error:
            if any((parent / ".git").exists() for parent in (folder, *folder.parents)):
                self.refusal = str(error)

    def name(self, path: Path) -> str:
        return path.relative_to(self.top).as_posix()

    def tracks(self, path: Path) -> bool:
        return self.name(path) in self._tracked

    def tracks_anything_in(self, folder: Path) -> bool:
        return self.in_git and any((self.top / name).is_relative_to(folder) for name in self._tracked)

    def ignores(self, path: Path) -> bool:
        """True also for a new file in a nested repository, of which this one knows nothing."""
        if not self.in_git or self.tracks(path):
            return False
        return self.name(path) not in self._new(f":(literal){self.name(path)}")

    def visible(self) -> list[Path]:
        """Every file that git tracks or would offer to add. Outside git, those that are not in hidden folders."""
        if self.in_git:
            return [path for name in sorted(self._tracked | self._new()) if (path := self.top / name).is_file()]
        return [] if self.refusal else _walk(self.top)

    def blobs(self, paths: Sequence[Path]) -> list[str]:
        """Git's names for what these files hold, after its filters, such as that for line endings."""
        if not self.in_git or not paths or any("\n" in str(path) for path in paths):
            return [_blob(path.read_bytes()) for path in paths]
        hashed = git(self.top, "hash-object", "--stdin-paths", text="".join(f"{path}\n" for path in paths))
        return [blob[:BLOB_DIGITS] for blob in hashed.split()]

    def is_committed(self, path: Path, blob: str) -> bool:
        """Whether HEAD has the file with this content. One in a submodule needs the commit that HEAD names for it."""
        return self._holds(self.top, "HEAD", path, blob)

    def blobs_at(self, commit: str) -> dict[str, str]:
        """What a commit has, by file name. Nothing if this clone lacks the commit."""
        return self._entries(self.top, commit)

    @cached_property
    def ever_committed(self) -> frozenset[str]:
        """The contents that files have at HEAD, or had in its last 2,000 commits."""
        log = ask(self.top, "log", "-2000", "--raw", "--no-abbrev", "--no-renames", "-m", "--format=", "HEAD", "--")
        changes = (line.split()[2:4] for line in (log or "").splitlines() if line.startswith(":"))
        at_head = self._entries(self.top, "HEAD").values()
        return frozenset(at_head).union(blob[:BLOB_DIGITS] for pair in changes for blob in pair)

    @cached_property
    def _tracked(self) -> frozenset[str]:
        return frozenset(names(self.top, "ls-files", "-z", "--recurse-submodules") if self.in_git else ())

    def _holds(self, top: Path, commit: str, path: Path, blob: str) -> bool:
        name, entries = path.relative_to(top), self._entries(top, commit)
        for folder in name.parents:
            if pinned := entries.get(folder.as_posix()):
                return self._holds(top / folder, pinned, path, blob)
        return entries.get(name.as_posix()) == blob

    def _new(self, *patterns: str) -> set[str]:
        return set(names(self.top, "ls-files", "-z", "--others", "--exclude-standard", "--", *patterns))


def _entries(top: Path, commit: str) -> dict[str, str]:
    entries = (entry.split("\t", 1) for entry in (ask(top, "ls-tree", "-rz", commit) or "").split("\0")[:-1])
    return {name: fields.split()[2][:BLOB_DIGITS] for fields, name in entries}


def _blob(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0" % len(content) + content, usedforsecurity=False).hexdigest()[:BLOB_DIGITS]


def _walk(folder: Path) -> list[Path]:
    """Without virtual environments, stores and what tools generate."""
    if (folder / "pyvenv.cfg").exists():
        return []
    found = []
    for path in sorted(folder.iterdir()):
        if path.is_file():
            found.append(path)
        elif path.is_dir() and not path.is_symlink() and not path.name.startswith((".", "mlruns", "__pycache__")):
            found += _walk(path)
    return found
