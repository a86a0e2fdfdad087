"""The call stacks of a launch, each made once. `traceback.extract_stack` would cost more than a small instruction."""

from __future__ import annotations

import os
import sysconfig
from collections.abc import Iterable
from functools import lru_cache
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
        self._by_position: dict[tuple[int, ...], Stack] = {}
        self._by_frames: dict[tuple[Frame, ...], Stack] = {}
        self._codes: list[CodeType] = []
        """Kept alive, since their identities are keys."""

    def capture(self, innermost: FrameType, entry: FrameType | None) -> Stack:
        """The stack from `innermost` up to `entry`. Lines are slow to look up, so the key is the bytecode offset."""
        position: list[int] = []
        frame: FrameType | None = innermost
        while frame is not entry and frame is not None:
            position += _identity(frame.f_code), frame.f_lasti
            frame = frame.f_back
        key = tuple(position)
        stack = self._by_position.get(key)
        if stack is None:
            stack = self._by_position[key] = self._make(innermost, entry)
        return stack

    def _make(self, frame: FrameType | None, entry: FrameType | None) -> Stack:
        calls = []
        while frame is not entry and frame is not None:
            calls.append((frame.f_code, frame.f_lineno))
            self._codes.append(frame.f_code)
            frame = frame.f_back
        frames = kernel_frames(reversed(calls))
        return self._by_frames.setdefault(frames, Stack(frames)) if frames else self.definition
