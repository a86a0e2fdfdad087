"""The one rule for which of the user's files may be stored, or quoted in what is stored."""

from __future__ import annotations

from collections.abc import Sequence
from fnmatch import fnmatchcase
from glob import glob
from os.path import normpath
from pathlib import Path

from trnlab.vcs import Tree

LARGEST_FILE = 16 << 20
HOLDS_SECRET = "it holds a secret"


class Policy:
    """What git tracks may be stored, and new source that was imported. So may what the settings list."""

    def __init__(self, root: Path, listed: Sequence[str] = ()) -> None:
        self.root = root
        self.tree = Tree(root)
        self.top = self.tree.top
        """The top of the checkout, or outside git the project's root."""
        self._listed = [normpath(root / Path(entry.replace("\\", "/")).expanduser()) for entry in listed]

    def lists(self, path: Path) -> bool:
        """Whether the settings name the file, or a folder above it. Only `*` and `?` are special."""
        patterns = (entry.replace("[", "[[]") for entry in self._listed)
        return any(fnmatchcase(str(path), pattern) or fnmatchcase(str(path), f"{pattern}/*") for pattern in patterns)

    def objection(self, path: Path, *, imported: bool) -> str:
        """Why the file must stay on this machine; nothing if it may be stored. A link is judged with its target."""
        if self.lists(path):
            return ""
        for each in dict.fromkeys([path, path.resolve()]):
            if reason := self._objection(each, imported and each.suffix == ".py"):
                return reason
        return f"it is larger than {LARGEST_FILE >> 20} MiB" if path.stat().st_size > LARGEST_FILE else ""

    def listed_files(self) -> dict[str, list[Path]]:
        """The files that each entry of the settings names."""
        found = {entry: map(Path, glob(entry.replace("[", "[[]"), recursive=True)) for entry in self._listed}  # noqa: PTH207
        return {
            entry: [file for path in paths for file in (path, *sorted(path.rglob("*"))) if _is_content(file)]
            for entry, paths in found.items()
        }

    def _objection(self, path: Path, is_imported_source: bool) -> str:
        if not path.is_relative_to(self.top):
            return "it lies outside the project"
        if self.tree.refusal:
            return "git refuses this checkout, so what it ignores is unknown"
        if self.tree.tracks(path):
            return ""
        if self.tree.ignores(path):
            return "git ignores it"
        return "" if is_imported_source else "git does not track it"


def _is_content(path: Path) -> bool:
    return path.is_file() and "__pycache__" not in path.parts
