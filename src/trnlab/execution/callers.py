"""On whose behalf a worker opens a file or loads a library: the user's code, or a library with its own reasons."""

from __future__ import annotations

import inspect
import os
import sys
from functools import cache
from itertools import chain
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

from trnlab.cases.reads import LAB, is_installed

_WATCHER = "trnlab.execution.watching"


class Callers(NamedTuple):
    libraries: list[FrameType]
    """The frames between an audited event and the user's code, innermost first."""
    reach_user: bool
    reach_lab: bool = False
    """With neither, they are the whole stack of a thread."""

    @property
    def modules(self) -> set[str]:
        return set(map(_module, self.libraries))

    @property
    def packages(self) -> set[str]:
        """Those of the frames, without Python's own."""
        return {_module(frame).partition(".")[0] for frame in self.libraries if not _is_pythons(frame)}

    def asked_for(self, file: str) -> bool:
        """Whether the user's code opened the file itself, or gave a library its name or that of a folder above it."""
        if self.reach_lab or not self.libraries:
            return self.reach_user
        entries = self.libraries[-1:]
        if not self.reach_user:  # a thread's work, as from `pool.map(np.load, paths)`
            entries = [frame for frame in self.libraries if not _is_pythons(frame)][-1:] or self.libraries
        given = (os.path.expanduser(path) for frame in entries for path in _paths_given_to(frame))  # noqa: PTH111
        return any(Path(file).is_relative_to(os.path.abspath(path)) for path in given if path.strip("./"))  # noqa: PTH100


def callers() -> Callers:
    """Those of the event that is being audited."""
    frame = inspect.currentframe()
    while frame and _module(frame).startswith("trnlab.execution."):
        frame = frame.f_back
    libraries: list[FrameType] = []
    while frame and _module(frame) != _WATCHER:
        if _is_users(frame.f_code.co_filename):
            return Callers(libraries, reach_user=True)
        libraries.append(frame)
        frame = frame.f_back
    return Callers(libraries, reach_user=False, reach_lab=frame is not None)


@cache
def _is_users(file: str) -> bool:
    path = Path(file)
    is_ours = path.is_relative_to(LAB) or path.is_relative_to(LAB.with_name("trnlab_kernels"))
    return not (file.startswith("<") or is_ours or is_installed(path))


def _is_pythons(frame: FrameType) -> bool:
    return _module(frame).partition(".")[0] in sys.stdlib_module_names


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _paths_given_to(frame: FrameType) -> list[str]:
    if frame.f_code.co_name == "<module>":
        return []
    described = inspect.getargvalues(frame)
    values: list[Any] = [
        described.locals.get(name or "") for name in (*described.args, described.varargs, described.keywords)
    ]
    inner = (each.values() if type(each) is dict else each for each in values if type(each) in (dict, list, tuple))
    given = values if _is_pythons(frame) else chain(values, *inner)  # `mimetypes` fills a list with the system's files
    paths = (each for each in given if isinstance(each, str | os.PathLike))
    return [os.fsdecode(path) for path in paths]
