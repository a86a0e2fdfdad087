"""The files that a sweep's code really opened or imported."""

from __future__ import annotations

import site
import sys
import sysconfig
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

LAB = Path(__file__).parents[1]
"""The folder of the `trnlab` package that is running."""
_PACKAGE_FOLDERS = frozenset({"site-packages", "dist-packages"})
_HOMES = {*map(sysconfig.get_path, ("stdlib", "platstdlib", "scripts")), *site.getsitepackages()}
_PYTHON = tuple(f"{Path(folder)}/" for folder in _HOMES)
_VENV = Path(sys.prefix, "pyvenv.cfg")

UNSEEN = "may_have_read_through"
"""The detail of a result with arrays that names the ways in which its worker may have got data unobserved."""

Stamp = tuple[int, int]


class Read(NamedTuple):
    path: Path
    """Absolute, and with its links unresolved."""
    stamp: Stamp | None
    """The file's size and time when it was read, which tell whether it was edited afterwards."""
    module: str = ""
    """The name under which it was imported, if it was."""
    ran: bool = False
    """Whether it was run as Python, by an import or otherwise."""


def stamp(path: Path) -> Stamp | None:
    """None for what is no regular file."""
    try:
        return (status.st_size, status.st_mtime_ns) if path.is_file() and (status := path.stat()) else None
    except (OSError, ValueError):
        return None


def is_installed(path: Path) -> bool:
    """Whether the file is a part of Python or of an installed package, and so is covered by a run's pins."""
    return not _PACKAGE_FOLDERS.isdisjoint(path.parts) or f"{path}/".startswith(_PYTHON) or path == _VENV


def import_roots(reads: Iterable[Read]) -> tuple[list[Path], dict[str, Path]]:
    """The folders from which these modules import, and the packages whose folders have other names than they."""
    roots: dict[Path, None] = {}
    packages = {}
    for path, _, module, _ in (read for read in reads if read.module):
        parts = module.split(".")
        place = (
            path.parent if path.name.startswith("__init__.") else path.with_name(path.name.split(".")[0] or path.name)
        )
        if list(place.parts[-len(parts) :]) == parts:
            roots[place.parents[len(parts) - 1]] = None
        elif module.isidentifier() and place == path.parent:
            packages[module] = place
    return list(roots), packages
