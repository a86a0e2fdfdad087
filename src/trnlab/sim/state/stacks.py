"""The call stacks of a launch, each made once. `traceback.extract_stack` would cost more than a small instruction."""

from __future__ import annotations

import os
import sysconfig
from collections.abc import Iterable
from functools import lru_cache
from inspect import CO_GENERATOR
from pathlib import Path
from types import CodeType, FrameType

from trnlab.trace.sites import Frame, Stack

_OWN_FOLDERS = tuple(f"{Path(__file__).parents[2] / name}{os.sep}" for name in ("sim", "trace", "checks"))
_PYTHON = (f"{sysconfig.get_path('stdlib')}{os.sep}", "<frozen ")
ARRAY_LIBRARIES = frozenset({"numpy", "scipy", "ml_dtypes", "torch", "jax"})
_LIBRARY_FOLDERS = tuple(f"-packages{os.sep}{name}{os.sep}" for name in ARRAY_LIBRARIES)
_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>")
_identity = object.__hash__
"""In place of `id`, each call of which goes through a worker's audit hook."""
_NO_FRAME = object()


class _OwnFiles(dict[object, bool]):
    def __missing__(self, file: object) -> bool:
        self[file] = isinstance(file, str) and file.startswith(_OWN_FOLDERS)
        return self[file]


_OWN_MODULES = _OwnFiles()
"""By a module's `__file__`, since reading a frame's code goes through the audit hook too."""


def is_simulator_code(code: CodeType) -> bool:
    return code.co_filename.startswith(_OWN_FOLDERS)


def is_kernel_code(code: CodeType) -> bool:
    """Whether it is neither the simulator's, nor of Python's own library, nor of an array library."""
    return _is_kernel_file(code.co_filename)


@lru_cache(maxsize=1024)
def _is_kernel_file(file: str) -> bool:
    is_python = file.startswith(_PYTHON) and "-packages" not in file
    return not (file.startswith(_OWN_FOLDERS) or is_python or any(folder in file for folder in _LIBRARY_FOLDERS))


def kernel_frames(outermost_first: Iterable[tuple[CodeType, int]]) -> tuple[Frame, ...]:
    """The frames for these codes and lines, less those that are not kernel code."""
    frames: list[Frame] = []
    for code, line in outermost_first:
        file, function = code.co_filename, code.co_name
        if is_kernel_code(code):
            if function in _COMPREHENSIONS and frames:  # it has a frame of its own only before Python 3.12
                function = frames.pop().function
            frames.append(Frame(file, line, function))
    return tuple(frames)


class Stacks:
    def __init__(self, definition: Stack) -> None:
        self.definition = definition
        """Stands in where none of the kernel's own code is running."""
        self._by_callers: dict[tuple[int, ...], dict[int, Stack]] = {}
        self._by_frames: dict[tuple[Frame, ...], Stack] = {}
        self._codes: list[CodeType] = []
        """Kept alive, since their identities are keys."""
        self._latest: object = _NO_FRAME
        self._by_offset: dict[int, Stack] = {}
        """The stacks that end in the latest frame. Its callers stand still for as long as it runs."""

    def capture(self, innermost: FrameType, entry: FrameType | None) -> Stack:
        """The stack from `innermost` up to `entry`. Lines are slow to look up, so the key is the bytecode offset."""
        frame: FrameType | None = innermost
        while frame is not self._latest:
            if frame is entry or frame is None:
                return self.definition
            if _OWN_MODULES[frame.f_globals.get("__file__")]:
                frame = frame.f_back
                continue
            self._enter(frame, entry)
            break
        assert frame is not None
        stack = self._by_offset.get(frame.f_lasti)
        if stack is None:
            stack = self._by_offset[frame.f_lasti] = self._make(frame, entry)
        return stack

    def _enter(self, innermost: FrameType, entry: FrameType | None) -> None:
        code, frame = innermost.f_code, innermost.f_back
        position = [_identity(code)]
        while frame is not entry and frame is not None:
            position += _identity(frame.f_code), frame.f_lasti
            frame = frame.f_back
        self._by_offset = self._by_callers.setdefault(tuple(position), {})
        self._latest = _NO_FRAME if code.co_flags & CO_GENERATOR else innermost  # another caller may resume it

    def close(self) -> None:
        """Let go of the latest frame, and so of its tiles."""
        self._latest = _NO_FRAME

    def _make(self, frame: FrameType | None, entry: FrameType | None) -> Stack:
        calls = []
        while frame is not entry and frame is not None:
            calls.append((frame.f_code, frame.f_lineno))
            self._codes.append(frame.f_code)
            frame = frame.f_back
        frames = kernel_frames(reversed(calls))
        return self._by_frames.setdefault(frames, Stack(frames)) if frames else self.definition
