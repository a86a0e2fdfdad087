"""Making sure that the code which ran is the code that is judged, and no copy of it from another time."""

from __future__ import annotations

import filecmp
import json
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from importlib import metadata
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote, urlsplit

from trnlab import vcs
from trnlab.cases.errors import UsageError
from trnlab.cases.reads import LAB, Read, is_installed, stamp
from trnlab.execution.workplace import Workplace, import_folders

_BUILT = "/build/lib"


def workplace(root: Path) -> Workplace:
    """The current folder, in the project at `root`."""
    top = vcs.Tree(root).top
    return Workplace(Path.cwd(), top, import_folders(root), frozenset(_own_packages(root, top)))


class Origins:
    """Traces what workers read back to the files of the checkout that they work in."""

    def __init__(self, place: Workplace) -> None:
        self._place = place
        self._tree = vcs.Tree(place.top)
        self._is_clone = cache(self._shares_history)

    def traced(self, reads: Iterable[Read]) -> list[Read]:
        """A faithful copy stands for the checkout's file. A stale one is refused."""
        return [traced for read in reads if (traced := self._trace(read))]

    def _trace(self, read: Read) -> Read | None:
        path, installed = read.path, is_installed(read.path)
        twins = self._twins(read, installed) if path.is_file() else []
        if same := next((twin for twin in twins if twin.is_file() and filecmp.cmp(path, twin, shallow=False)), None):
            return read._replace(path=same, stamp=stamp(same))
        # Only the bundled suites are code under test, and a baseline is meant to run on today's lab.
        is_lab = path.is_relative_to(LAB) and (self._place.original or not path.is_relative_to(LAB / "suites"))
        if twins and not is_lab:
            raise UsageError(self._refusal(path, twins[0]))
        return None if installed else read

    def _twins(self, read: Read, installed: bool) -> list[Path]:
        """The checkout's files in whose place this one may have been read."""
        path, top, original = read.path, self._place.top, self._place.original
        if not installed and path.is_relative_to(top):
            return self._sources_of_copy(read)
        if original and path.is_relative_to(original) and not installed:
            twin = top / path.relative_to(original)
            return [twin] if twin.exists() or not self._original.ignores(path) else []
        if installed or read.module.partition(".")[0] in self._place.own_packages:
            likeness = {twin: _common_ending(twin, path) for twin in self._by_name.get(path.name, ())}
            return [twin for twin, common in likeness.items() if common == max(likeness.values())]
        other = next((folder for folder in path.parents if (folder / ".git").exists()), None) if read.ran else None
        if other and (twin := top / path.relative_to(other)).is_file() and self._is_clone(other):
            return [twin]
        return []

    def _sources_of_copy(self, read: Read) -> list[Path]:
        """A copy may be installed or built inside the checkout, in a folder that git ignores."""
        package, path = read.module.partition(".")[0], read.path
        if package not in self._place.own_packages or self._tree.tracks(path):
            return []
        if _BUILT not in f"/{self._tree.name(path)}" and not self._tree.ignores(path):
            return []
        depth = len(read.module.split(".")) + (path.stem == "__init__")
        return [twin for twin in self._by_name.get(path.name, ()) if _common_ending(twin, path) >= depth]

    def _refusal(self, path: Path, twin: Path) -> str:
        if self._place.original:
            name = twin.relative_to(self._place.top)
            return (
                f"the baseline's commit read today's {path} in place of its own {name}, so it cannot be compared. "
                "Find files relative to __file__, and install the project with `pip install -e`"
            )
        return (
            f"the suite read {path}, which differs from the checkout's {twin}, so the wrong code would be judged. "
            "Install this checkout again, best with `pip install -e`"
        )

    @cached_property
    def _original(self) -> vcs.Tree:
        return vcs.Tree(self._place.original or self._place.top)

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        """Without what `pip install` leaves in `build`, which is as stale as what it installed."""
        files: dict[str, list[Path]] = {}
        for path in self._tree.visible():
            if _BUILT not in f"/{self._tree.name(path)}" and not is_installed(path):
                files.setdefault(path.name, []).append(path)
        return files

    def _shares_history(self, other: Path) -> bool:
        ours, theirs = (vcs.Repository(top, owns_store=False).origin.roots for top in (self._place.top, other))
        return not set(ours).isdisjoint(theirs)


def _common_ending(one: Path, other: Path) -> int:
    pairs = zip(reversed(one.parts), reversed(other.parts), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _own_packages(root: Path, top: Path) -> Iterator[str]:
    """Those of the distributions that were installed from this checkout, or that have its project's name."""
    installed = [
        each for each in metadata.distributions() if (source := _source_of(each)) and source.is_relative_to(top)
    ]
    for folder in {root, top}:
        with suppress(OSError, KeyError, ValueError, TypeError, metadata.PackageNotFoundError):
            name = tomllib.loads((folder / "pyproject.toml").read_text(encoding="utf-8-sig"))["project"]["name"]
            installed += metadata.distributions(name=name)
    for each in installed:
        yield from (each.read_text("top_level.txt") or "").split()
        yield from (file.parts[0].removesuffix(".py") for file in each.files or () if file.suffix == ".py")
        yield each.name.replace("-", "_")


def _source_of(distribution: metadata.Distribution) -> Path | None:
    """The folder from which it was built, if it was built here."""
    origin = json.loads(distribution.read_text("direct_url.json") or "{}")
    return Path(unquote(urlsplit(origin["url"]).path)).resolve() if "dir_info" in origin else None
