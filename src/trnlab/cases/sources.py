"""From what the user typed after `--suite` to files and module names. Nothing is imported here."""

from __future__ import annotations

import pkgutil
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from trnlab import suites
from trnlab.cases.errors import UsageError

_SWEEP = re.compile(rb"\bsweep\(|@[\w.]*\bsweep\b|\bimport [^#\n]*\bsweep as ")
_COPIES = {"build", "dist", "mlartifacts", "mlruns", "node_modules", "site-packages"}
"""Folders that hold copies of a project's suites, or other people's."""
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


def bundled() -> dict[str, str]:
    """The bundled suites' modules, by suite name."""
    names = (module.name for module in pkgutil.iter_modules(suites.__path__))
    return {name: f"{suites.__name__}.{name}" for name in names if not name.startswith("_")}


def is_bundled(source: str) -> bool:
    return source.startswith(f"{suites.__name__}.")


def is_file(source: str) -> bool:
    """A source is either an absolute path or a module's name."""
    return Path(source).is_absolute()


def suite_name(source: str) -> str:
    return Path(source).stem if is_file(source) else source.rpartition(".")[2]


def resolve(given: Iterable[str], folder: Path) -> list[str]:
    """The sources that these files, folders, bundled suites and modules stand for, each once."""
    by_name: dict[str, str] = {}
    for source in (source for text in given for source in _expand(text, folder)):
        other = by_name.setdefault(suite_name(source), source)
        if other != source:
            raise UsageError(
                f"two suites are named {suite_name(source)}, so their cases would share ids: {other} and {source}. "
                "Rename one."
            )
    return list(by_name.values())


def has_sweep(path: Path) -> bool:
    return _SWEEP.search(path.read_bytes()) is not None


def _expand(text: str, folder: Path) -> list[str]:
    if text in (known := bundled()):
        return [known[text]]
    path = (folder / Path(text.replace("\\", "/")).expanduser()).resolve()
    if path.is_file():
        return [str(path)]
    if text and path.is_dir():
        return _suites_in(path)
    if not text.endswith(".py") and all(part.isidentifier() for part in text.split(".")):
        return [text]
    raise UsageError(f"there is no suite {text!r}: {path} does not exist")


def _suites_in(folder: Path) -> list[str]:
    found = [str(path) for path in _python_files(folder, set()) if has_sweep(path)]
    if not found:
        raise UsageError(f"no Python file in {folder} has a sweep")
    return found


def _python_files(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """A folder's own files, then those of the folders in it. A link to a folder is followed once."""
    seen.add(folder)
    yield from filter(Path.is_file, sorted(folder.glob("*.py")))
    for inner in filter(Path.is_dir, sorted(folder.iterdir())):
        foreign = inner.name.startswith(".") or inner.name in _COPIES
        if not (foreign or inner.resolve() in seen or any((inner / mark).exists() for mark in _ENVIRONMENT_MARKS)):
            yield from _python_files(inner.resolve(), seen)
