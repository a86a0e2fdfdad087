"""Find the code that a sweep runs, without importing it: the suites, what they import, and trnlab itself."""

from __future__ import annotations

import ast
import base64
import hashlib
import os
import sys
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import metadata
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

from trnlab import settings

_PACKAGES = ("trnlab", "trnlab_kernels")
_NEVER_LOCAL = {"trnlab", "nki", *sys.stdlib_module_names}
_DATA_SUFFIXES = (".csv", ".npy", ".npz", ".pt", ".safetensors")
_LARGEST_DATA_FILE = 16 << 20


@dataclass(frozen=True)
class Snapshot:
    """Users' files, named by their paths below the folder that holds them all."""

    files: dict[str, Path]
    suites: list[str]
    python_path: list[str]
    workdir: str = "."


def of_suites(suites: Sequence[str]) -> Snapshot:
    """The settings, the suites, what they import from outside site-packages, and small data files that they name."""
    paths = {suite: Path(suite).resolve() for suite in suites if Path(suite).is_file()}
    here = Path.cwd()
    pyproject = settings.find_pyproject(here)
    walk = _ImportWalk([path.parent for path in paths.values()], pyproject.parent if pyproject else here)
    for suite in suites:
        if suite in paths:
            walk.add_file(paths[suite])
        else:
            walk.add_module(suite)
    if pyproject and settings.read_table(pyproject):
        walk.files.add(pyproject)
    if not walk.files:
        return Snapshot({}, list(suites), [])
    base = Path(os.path.commonpath([*(path.parent for path in walk.files), *walk.roots]))
    return Snapshot(
        files={path.relative_to(base).as_posix(): path for path in sorted(walk.files)},
        suites=[paths[suite].relative_to(base).as_posix() if suite in paths else suite for suite in suites],
        python_path=[root.relative_to(base).as_posix() for root in walk.roots],
        workdir=here.relative_to(base).as_posix() if here.is_relative_to(base) else ".",
    )


class _ImportWalk:
    def __init__(self, suite_folders: list[Path], project: Path) -> None:
        here = Path.cwd()
        between = [parent for folder in suite_folders for parent in folder.parents if parent.is_relative_to(here)]
        self._folders = list(dict.fromkeys([*suite_folders, *between, here, here / "src", project, project / "src"]))
        self._seen: set[str] = set()
        self.files: set[Path] = set()
        self.roots: list[Path] = []

    def add_file(self, path: Path) -> None:
        if path in self.files:
            return
        self.files.add(path)
        try:
            tree = ast.parse(path.read_bytes())
        except (SyntaxError, ValueError):  # a module that does not parse imports nothing
            return
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    self.add_module(alias.name)
            elif isinstance(node, ast.ImportFrom):
                self._add_from(node, path)
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                self._add_data(node.value, path)

    def add_module(self, name: str) -> None:
        top = name.partition(".")[0]
        if name in self._seen or top in _NEVER_LOCAL or not top.isidentifier():
            return
        self._seen.add(name)
        if root := self._root_of(top):
            if root not in self.roots:
                self.roots.append(root)
            self._add_below(root, name)

    def _add_from(self, node: ast.ImportFrom, importer: Path) -> None:
        """`from a import b` may import the module `a.b`."""
        for name in (f"{node.module}.{alias.name}" if node.module else alias.name for alias in node.names):
            if not node.level:
                self.add_module(name)
            elif node.level <= len(importer.parents):
                self._add_below(importer.parents[node.level - 1], name)

    def _add_below(self, folder: Path, name: str) -> None:
        """A regular package goes in whole, since it may import its modules by computed names."""
        for part in name.split("."):
            if (folder / part / "__init__.py").is_file():
                for path in (folder / part).rglob("*.py"):
                    self.add_file(path)
                return
            if (folder / f"{part}.py").is_file():
                self.add_file(folder / f"{part}.py")
                return
            folder /= part

    def _add_data(self, text: str, importer: Path) -> None:
        if text.endswith(_DATA_SUFFIXES) and len(text) < 200 and text.isprintable() and not Path(text).is_absolute():
            for path in (importer.parent / text, Path.cwd() / text):
                if path.is_file() and path.stat().st_size <= _LARGEST_DATA_FILE:
                    self.files.add(path.resolve())

    def _root_of(self, top: str) -> Path | None:
        """The folder from which a user's module is imported. None for one that the pins or the wheel cover."""
        if top in _PACKAGES:
            return None
        spec = PathFinder.find_spec(top, [str(folder) for folder in self._folders])
        if not (spec and spec.origin) and top not in sys.modules:
            spec = find_spec(top) or spec
        if spec is None:  # a suite may put a neighbouring folder on sys.path
            return next((path.parent for folder in self._folders for path in folder.glob(f"*/{top}.py")), None)
        location = next(iter(spec.submodule_search_locations or ()), spec.origin)
        if not location or {"site-packages", "dist-packages"} & set(Path(location).parts):
            return None
        return Path(location).resolve().parent if Path(location).exists() else None


def pack_installed_wheel(folder: Path) -> Path:
    """Pack the trnlab that is running, for when the wheel it came from is gone or never existed."""
    installed = metadata.distribution("trnlab")
    stem = f"trnlab-{installed.version}"
    members = dict(_package_files())
    for name in ("METADATA", "entry_points.txt"):
        members[f"{stem}.dist-info/{name}"] = (installed.read_text(name) or "").encode()
    members[f"{stem}.dist-info/WHEEL"] = (
        b"Wheel-Version: 1.0\nGenerator: trnlab\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    )
    record = [f"{name},sha256={_record_digest(data)},{len(data)}\n" for name, data in members.items()]
    members[f"{stem}.dist-info/RECORD"] = "".join([*record, f"{stem}.dist-info/RECORD,,\n"]).encode()
    folder.mkdir(parents=True, exist_ok=True)
    wheel = folder / f"{stem}-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, data in members.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return wheel


def _package_files() -> Iterator[tuple[str, bytes]]:
    for package in _PACKAGES:
        folder = Path(__file__).parents[2] / package
        for path in sorted(folder.rglob("*")):
            if path.is_file() and "__pycache__" not in path.parts:
                yield path.relative_to(folder.parent).as_posix(), path.read_bytes()


def _record_digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
