"""Noting, inside a worker, which files the user's code reads."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from importlib.util import source_from_cache
from os.path import abspath
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from trnlab.cases.reads import Read, Stamp, is_installed, stamp
from trnlab.privacy import secrets

T = TypeVar("T")

_SYSTEM = ("/dev/", "/etc/", "/proc/", "/run/", "/sys/", "/usr/", "/System/", "/Library/", "/private/etc/")


class Seen(NamedTuple):
    reads: list[Read]
    secrets: set[tuple[str, str]]
    """Those of the worker's environment, to which a suite may have added."""


class _Watch(threading.local):
    on = False


_watch = _Watch()
_everywhere = False
_hooked = False
_opened: dict[str, Stamp | None] = {}
_written: set[str] = set()
_ran: set[str] = set()
_reported: set[Read] = set()
_modules: set[str] = set()


def start(*, whole_process: bool) -> None:
    """Begin afresh. A worker is watched as a whole; in the command's own process, only `call` is."""
    global _everywhere, _hooked
    _everywhere = whole_process
    for noted in (_opened, _written, _ran, _reported, _modules):
        noted.clear()
    if not _hooked:
        sys.addaudithook(_audit)
        _hooked = True


def call(top: Path, own_packages: Collection[str], function: Callable[..., T], *args: Any) -> tuple[T, Seen]:
    """The function's value, and what was read since the last call."""
    _watch.on = True
    try:
        value = function(*args)
    finally:
        _watch.on = False
    return value, _take(top, own_packages)


def _take(top: Path, own_packages: Collection[str]) -> Seen:
    """Of installed packages, only the project's own are of interest."""
    opened = {path: _opened.pop(path) for path in list(_opened)}
    reads = []
    for name, module in list(sys.modules.items()) if _everywhere else _loaded_from(top, opened):
        if name not in _modules and isinstance(file := _file_of(module), str):
            _modules.add(name)
            path = Path(abspath(file))  # noqa: PTH100  (it leaves links as they are)
            if not is_installed(path) or name.partition(".")[0] in own_packages:
                reads.append(Read(path, opened.pop(str(path), None) or stamp(path), name, ran=True))
    for file, seen in opened.items():
        if seen and file not in _written and _is_an_input(Path(file), top, own_packages):
            reads.append(Read(Path(file), seen, ran=file in _ran))
    fresh = [read for read in reads if read.stamp and read not in _reported]
    _reported.update(fresh)
    return Seen(fresh, secrets.secrets_in(os.environ))


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and (_everywhere or _watch.on) and not isinstance(arguments[0], int):
        with suppress(OSError, ValueError, TypeError):  # the open call itself reports a bad path
            _note(abspath(os.fsdecode(arguments[0])), arguments[2])  # noqa: PTH100
    elif event == "exec" and (file := getattr(arguments[0], "co_filename", "")).endswith(".py"):
        _ran.add(abspath(file))  # noqa: PTH100


def _note(file: str, flags: int) -> None:
    if "/site-packages/" in file and file.endswith((".py", ".pyc")):
        return
    if flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
        if file not in _opened:
            _written.add(file)
        return
    file = source_from_cache(file) if file.endswith(".pyc") else file
    if file not in _opened:
        _opened[file] = stamp(Path(file))


def _loaded_from(top: Path, opened: Collection[str]) -> list[tuple[str, Any]]:
    """The command's process also holds the modules of whatever called it."""
    files = ((name, module, str(_file_of(module))) for name, module in list(sys.modules.items()))
    return [(name, module) for name, module, file in files if file in opened or file.startswith(f"{top}/")]


def _file_of(module: Any) -> object:
    """Without `getattr`, which makes a lazy module import itself."""
    try:
        return object.__getattribute__(module, "__dict__").get("__file__")
    except AttributeError:
        return None


def _is_an_input(path: Path, top: Path, own_packages: Collection[str]) -> bool:
    """Outside the project, the system's files and hidden folders, which hold caches and logins, are none."""
    if any(part.endswith((".dist-info", ".egg-info")) for part in path.parts):
        return False
    if is_installed(path):
        return any(f"-packages/{package}/" in str(path) for package in own_packages)
    if path.is_relative_to(top):
        return ".git" not in path.parts[len(top.parts) :]
    hidden = any(part.startswith(".") for part in path.parent.parts if part not in top.parts)
    return not hidden and not str(path).startswith(_SYSTEM)
