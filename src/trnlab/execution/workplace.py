"""Where the user's code runs, and what it may import."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType

from trnlab.cases.reads import LAB, is_installed
from trnlab.execution import watching


@dataclass(frozen=True)
class Workplace:
    cwd: Path
    top: Path
    """The folder that holds the whole project."""
    paths: tuple[str, ...] = ()
    """Searched after the working folder and before the installed packages."""
    own_packages: frozenset[str] = frozenset()
    """The packages that were installed from this project."""
    original: Path | None = None
    """If `top` is a checkout of another commit: the checkout that it stands in for."""

    def enter(self, *, whole_process: bool = True) -> None:
        """Let this process import the user's code, and watch what that reads."""
        watching.start(whole_process=whole_process)
        sys.path[:] = dict.fromkeys([str(self.cwd), *self.paths, *sys.path])
        if self.original:
            sys.meta_path.insert(0, _Redirect(self.original, self.top))


def import_folders(root: Path) -> tuple[str, ...]:
    """A project's packages import from these, even if they are not installed, and hide copies that are."""
    return str(root), str(root / "src")


@dataclass(frozen=True)
class _Redirect:
    """Turns an import from the original checkout, by an editable install or any other route, to its twin."""

    original: Path
    twin: Path

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, specs), None)
        if spec is None or not spec.has_location or not self._is_original(origin := Path(str(spec.origin))):
            return spec
        twin = self.twin / origin.relative_to(self.original)
        if not twin.is_file():
            raise ModuleNotFoundError(f"No module named {name!r} at this commit", name=name)
        return spec_from_file_location(name, twin)

    def _is_original(self, file: Path) -> bool:
        elsewhere = file.is_relative_to(self.twin) or file.is_relative_to(LAB) or is_installed(file)
        return file.is_relative_to(self.original) and not elsewhere
