"""An earlier commit's suites and kernels, in a temporary folder, for today's lab to run."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from trnlab.cases.errors import UnfitEnvironmentError
from trnlab.vcs.checkout import GENERATED
from trnlab.vcs.git import GitError, ask, git, names

LAB = "trnlab"
"""Never taken from the old commit: both sides of a comparison must use one simulator and one timing model."""
_PREFIX = "trnlab-baseline-"
_TREE = "tree"
_LOCK = "lock"
_SUBMODULE = "160000 "
_PLAIN = ("-c", f"core.hooksPath={os.devnull}", "-c", "protocol.file.allow=always", "-c", "lfs.skipdownloaderrors=true")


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
def worktree(folder: Path, commit: str, project: Path | None = None) -> Iterator[Worktree]:
    """Check `commit` out beside the repository that holds `folder`, and remove it afterwards."""
    from filelock import FileLock  # it is slow to import, and an untracked sweep needs none

    original = Path(git(folder, "rev-parse", "--show-toplevel")).resolve()
    with tempfile.TemporaryDirectory(prefix=_PREFIX) as temporary, FileLock(Path(temporary, _LOCK)):
        scratch = Path(temporary).resolve()
        root = scratch / _TREE
        try:
            _check_out(original, root, commit)
            cwd, home = (root / each.resolve().relative_to(original) for each in (folder, project or folder))
            cwd.mkdir(parents=True, exist_ok=True)
            _lend_ignored_files(original, root)
            folders = _import_folders(original, root, [cwd, home, root])
            path = [_without_lab(entry, scratch / f"path-{index}") for index, entry in enumerate(folders)]
            yield Worktree(original, root, cwd, [str(entry) for entry in path])
        finally:
            _remove(original, root)


def remove_abandoned_worktrees(folder: Path) -> None:
    """Those of sweeps that were killed. A living sweep holds its worktree's lock."""
    from filelock import FileLock, Timeout

    for line in (ask(folder, "worktree", "list", "--porcelain") or "").splitlines():
        root = Path(line.removeprefix("worktree "))
        if line.startswith("worktree ") and root.name == _TREE and root.parent.name.startswith(_PREFIX):
            with suppress(Timeout, PermissionError), FileLock(root.parent / _LOCK, blocking=False):
                _remove(folder, root)
                shutil.rmtree(root.parent, ignore_errors=True)


def _remove(original: Path, root: Path) -> None:
    shutil.rmtree(root, ignore_errors=True)  # git refuses a worktree that was left half made
    ask(original, "worktree", "remove", "--force", "--force", str(root))


def _check_out(original: Path, root: Path, commit: str) -> None:
    try:
        git(original, *_PLAIN, "worktree", "add", "--detach", str(root), commit)
        _add_submodules(original, root)
    except GitError as error:
        raise UnfitEnvironmentError(f"cannot check out the baseline {commit[:8]}: {error}") from error


def _add_submodules(original: Path, root: Path) -> None:
    """Those that today's checkout has, from its own objects. Only a commit that it lacks is fetched."""
    present = [original / name for name in _submodules(original) if (original / name / ".git").exists()]
    for name, commit in _submodules(root).items():
        holders = (each for each in present if ask(each, "cat-file", "-e", f"{commit}^{{commit}}") is not None)
        if (source := next(holders, None)) is None:  # it may have been moved, so any of them can hold the commit
            if (source := original / name) not in present:
                continue
            git(source, "fetch", "--quiet", "origin", commit)
        git(root, *_PLAIN, "clone", "--quiet", "--shared", "--no-checkout", str(source), name)
        git(root / name, *_PLAIN, "checkout", "--quiet", "--detach", commit)
        _add_submodules(source, root / name)


def _submodules(top: Path) -> dict[str, str]:
    """Each one's commit, by its path."""
    entries = (entry.split("\t", 1) for entry in names(top, "ls-files", "--stage", "-z"))
    return {name: fields.split()[1] for fields, name in entries if fields.startswith(_SUBMODULE)}


def _lend_ignored_files(original: Path, root: Path) -> None:
    """Local settings and data belong to no commit, so both sides of a comparison use today's."""
    for name in names(original, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"):
        _lend(original / name, root / name)


def _lend(source: Path, link: Path) -> None:
    if not GENERATED.isdisjoint(source.parts[-2:]):
        return
    if link.is_dir() and not link.is_symlink() and source.is_dir():
        for entry in source.iterdir():
            _lend(entry, link / entry.name)
    elif not os.path.lexists(link):
        with suppress(FileExistsError, NotADirectoryError):  # the commit has a file where today has a folder
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(source)


def _import_folders(original: Path, root: Path, homes: list[Path]) -> list[Path]:
    """Those from which a project is usually installed, then the twins of the folders that are on the path now."""
    current = [Path(entry).resolve() for entry in sys.path if entry]
    twins = [root / entry.relative_to(original) for entry in current if entry.is_relative_to(original)]
    usual = [folder for home in homes for folder in (home, home / "src")]
    return [
        entry for entry in dict.fromkeys([*usual, *twins]) if entry.is_dir() and entry.resolve().is_relative_to(root)
    ]


def _without_lab(folder: Path, view: Path) -> Path:
    if not (folder / LAB / "__init__.py").exists():
        return folder
    view.mkdir()
    for entry in folder.iterdir():
        if entry.name != LAB:
            (view / entry.name).symlink_to(entry)
    return view
