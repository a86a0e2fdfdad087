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
from urllib.parse import unquote, urlsplit

from trnlab.backends import supervisor
from trnlab.backends.neuron.folders import cache_folder, lock_folder
from trnlab.cases.reads import LAB, Read, Stamp, is_installed, stamp
from trnlab.execution.callers import callers
from trnlab.execution.unseen import Unseen
from trnlab.privacy import secrets

T = TypeVar("T")

_KERNEL = ("/proc/", "/sys/")
_SYSTEM = ("/dev/", "/etc/", "/run/", "/usr/", "/System/", "/Library/", "/private/etc/")


class Seen(NamedTuple):
    reads: list[Read]
    secrets: set[tuple[str, str]]
    """Those of the worker's environment, to which a suite may have added."""
    unseen: list[str]
    """The ways in which this process may have got data that `reads` lacks."""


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
_asked_for: set[str] = set()
_secrets: set[tuple[str, str]] = set()
_unseen = Unseen()
_pid = 0


def start(*, whole_process: bool) -> None:
    """Begin afresh. A worker is watched as a whole; in the command's own process, only `call` is."""
    global _everywhere, _hooked, _unseen, _pid
    _everywhere, _unseen, _pid = whole_process, Unseen(), os.getpid()
    for noted in (_opened, _written, _ran, _reported, _modules, _asked_for, _secrets):
        noted.clear()
    if not _hooked:
        sys.addaudithook(_audit)
        _hooked = True


def call(top: Path, own_packages: Collection[str], function: Callable[..., T], *args: Any) -> tuple[T, Seen]:
    """The function's value, and what was read since the last call."""
    if not _everywhere:  # the command has loaded libraries of its own
        for name, module in list(sys.modules.items()):
            _unseen.loaded(name, str(_file_of(module)))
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
            _unseen.loaded(name, file)
            path = Path(abspath(file))  # noqa: PTH100  (it leaves links as they are)
            if str(path) in _written and str(path) not in _ran:  # a copy that `load_script` made for the SDK
                continue
            if not is_installed(path) or name.partition(".")[0] in own_packages:
                reads.append(Read(path, opened.pop(str(path), None) or stamp(path), name, ran=True))
    for file, seen in opened.items():
        if seen and file not in _written and _is_an_input(Path(file), top, own_packages):
            reads.append(Read(Path(file), seen, ran=file in _ran))
    fresh = [read for read in reads if read.stamp and read not in _reported]
    _reported.update(fresh)
    _unseen.ran(read.path for read in fresh if read.ran and not read.path.is_relative_to(LAB))
    return Seen(fresh, _secrets | secrets.secrets_in(os.environ), _unseen.routes)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "exec":
        if (file := getattr(arguments[0], "co_filename", "")).endswith(".py"):
            _ran.add(abspath(file))  # noqa: PTH100
    elif event in _HANDLERS and (_everywhere or _watch.on):
        with suppress(OSError, ValueError, TypeError):  # the call itself reports a bad argument
            _HANDLERS[event](*arguments)


def _opening(file: Any, mode: object, flags: int) -> None:
    if not isinstance(file, int):
        _note(abspath(os.fsdecode(file)), flags)  # noqa: PTH100


def _opening_database(database: Any) -> None:
    name = os.fsdecode(database)
    _opening(unquote(urlsplit(name).path) if name.startswith("file:") else name, None, os.O_RDONLY)


def _setting(name: bytes, value: bytes) -> None:
    """The variable may be gone again when the case ends, and the worker too."""
    if fresh := secrets.secrets_in({os.fsdecode(name): os.fsdecode(value)}) - _secrets:
        _secrets.update(fresh)
        if supervisor.connection and _watch.on and os.getpid() == _pid:
            supervisor.connection.send((supervisor.SECRETS, fresh))


_HANDLERS: dict[str, Callable[..., None]] = {
    "open": _opening,
    "sqlite3.connect": _opening_database,
    "os.putenv": _setting,
    "import": lambda module, file, *_: _unseen.loading(module, file) if file else None,
    "subprocess.Popen": lambda *_: _unseen.starting_program(),
    "socket.connect": lambda _, address: _unseen.connecting(address),
}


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
    if _opened.get(file) and ("/." in file or file.startswith(_SYSTEM)) and not is_installed(Path(file)):
        _asked_for.update([file] if callers().asked_for(file) else [])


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
    """Outside the project, libraries read the system's files and hidden folders for their own caches and logins."""
    if any(part.endswith((".dist-info", ".egg-info")) for part in path.parts):
        return False
    if path.is_relative_to(cache_folder() / "neff") or (path.parent == lock_folder() and path.suffix == ".lock"):
        return False  # the device backend's own
    if is_installed(path):
        return any(f"-packages/{package}/" in str(path) for package in own_packages)
    if path.is_relative_to(top):
        return ".git" not in path.parts[len(top.parts) :]
    hidden = any(part.startswith(".") for part in path.parent.parts if part not in top.parts)
    return str(path) in _asked_for or not (hidden or str(path).startswith(_SYSTEM + _KERNEL))
