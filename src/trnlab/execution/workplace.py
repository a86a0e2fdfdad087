"""Where the user's code runs, and what it may import."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Workplace:
    cwd: Path
    first_paths: tuple[str, ...] = ()
    """Searched before the working folder and the installed packages."""
    last_paths: tuple[str, ...] = ()

    @classmethod
    def of_project(cls, root: Path) -> Workplace:
        """The current folder, in a project whose packages import even if they are not installed."""
        return cls(Path.cwd(), last_paths=(str(root), str(root / "src")))

    def enter_paths(self) -> None:
        sys.path[:] = dict.fromkeys([*self.first_paths, str(self.cwd), *sys.path, *self.last_paths])
