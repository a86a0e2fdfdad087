"""An earlier commit's suites and kernels, in a temporary folder, for today's lab to run."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from trnlab.cases.errors import UnfitEnvironmentError
from trnlab.vcs.git import GitError, ask, git

LAB = "trnlab"
"""Never taken from the old commit: both sides of a comparison must use one simulator and one timing model."""


@dataclass(frozen=True)
class Worktree:
    """The twin of a checkout at another commit."""

    original: Path
    root: Path
    cwd: Path
    python_path: list[str]
    """Goes first on the workers' path, so that it hides installed copies of the project's packages."""

    def source(self, source: str) -> str | None:
        """A suite's path or module name in this commit. None if the commit did not have it."""
        path = (self.original / self.cwd.relative_to(self.root) / source).resolve()
        if source.endswith(".py") or path.is_file():
            if not path.is_relative_to(self.original):
                return str(path)
            twin = self.root / path.relative_to(self.original)
            return str(twin) if twin.exists() else None
        if source.startswith(f"{LAB}.") and (self.root / "src" / LAB).is_dir():
            bundled = self.root.joinpath("src", *source.split("."))
            if bundled.is_dir():  # its modules import each other through the lab, so today's run the commit's kernels
                return source
            return str(file) if (file := bundled.with_suffix(".py")).exists() else None
        return source


@contextmanager
def worktree(folder: Path, commit: str) -> Iterator[Worktree]:
    """Check `commit` out beside the repository that holds `folder`, and remove it afterwards."""
    original = Path(git(folder, "rev-parse", "--show-toplevel")).resolve()
    with tempfile.TemporaryDirectory(prefix="trnlab-baseline-") as temporary:
        scratch = Path(temporary).resolve()
        root = scratch / "tree"
        try:
            _check_out(original, root, commit)
            cwd = root / folder.resolve().relative_to(original)
            cwd.mkdir(parents=True, exist_ok=True)
            folders = _import_folders(original, root, cwd)
            path = [_without_lab(entry, scratch / f"path-{index}") for index, entry in enumerate(folders)]
            yield Worktree(original, root, cwd, [str(entry) for entry in path])
        finally:
            ask(original, "worktree", "remove", "--force", "--force", str(root))


def _check_out(original: Path, root: Path, commit: str) -> None:
    try:
        git(original, "-c", f"core.hooksPath={os.devnull}", "worktree", "add", "--detach", str(root), commit)
        if (root / ".gitmodules").exists():
            git(root, "submodule", "update", "--init", "--recursive")
    except GitError as error:
        raise UnfitEnvironmentError(f"cannot check out the baseline {commit[:8]}: {error}") from error


def _import_folders(original: Path, root: Path, cwd: Path) -> list[Path]:
    """The twins of the folders that are on the path now, then those from which a project is usually installed."""
    current = [Path(entry).resolve() for entry in sys.path]
    twins = [root / entry.relative_to(original) for entry in current if entry.is_relative_to(original)]
    return [entry for entry in dict.fromkeys([*twins, cwd, cwd / "src", root, root / "src"]) if entry.is_dir()]


def _without_lab(folder: Path, view: Path) -> Path:
    if not (folder / LAB / "__init__.py").exists():
        return folder
    view.mkdir()
    for entry in folder.iterdir():
        if entry.name != LAB:
            (view / entry.name).symlink_to(entry)
    return view
