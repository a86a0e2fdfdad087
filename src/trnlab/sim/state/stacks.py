"""The call stacks of a kernel, each made once. `traceback.extract_stack` would cost more than a small instruction."""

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


class _Call:
    """One function, reached by one chain of calls. Lines are slow to look up, so places in it are bytecode offsets."""

    __slots__ = ("callees", "depth", "stacks", "stays")

    def __init__(self, depth: int, stays: bool) -> None:
        self.depth = depth
        self.stays = stays
        """Whether its callers stand still for as long as it runs. Another caller may resume a generator."""
        self.stacks: dict[int, Stack] = {}
        self.callees: dict[tuple[int, int], _Call] = {}
        """By offset, and by the identity of the callee's code."""


@lru_cache(maxsize=64)
def _known_for(definition: Stack) -> tuple[_Call, dict[tuple[Frame, ...], Stack], list[CodeType]]:
    """What a kernel's launches share: its calls, its stacks, and the code objects whose identities are keys."""
    return _Call(0, True), {}, []


class Stacks:
    def __init__(self, definition: Stack) -> None:
        self.definition = definition
        """Stands in where none of the kernel's own code is running."""
        self._root, self._by_frames, self._codes = _known_for(definition)
        self._running: dict[FrameType | None, _Call] = {}
        """The frames of the latest stack, outermost first."""

    def capture(self, innermost: FrameType, entry: FrameType | None) -> Stack:
        """The stack from `innermost` up to `entry`."""
        frame: FrameType | None = innermost
        if (call := self._running.get(frame)) is None:
            while frame is not entry and frame is not None and _OWN_MODULES[frame.f_globals.get("__file__")]:
                frame = frame.f_back
            if frame is entry or frame is None:
                return self.definition
            call = self._running.get(frame) or self._enter(frame, entry)
        assert frame is not None
        stack = call.stacks.get(frame.f_lasti)
        if stack is None:
            stack = call.stacks[frame.f_lasti] = self._make(frame, entry)
        return stack

    def _enter(self, innermost: FrameType, entry: FrameType | None) -> _Call:
        running, new, frame = self._running, [innermost], innermost.f_back
        while (call := running.get(frame)) is None and frame is not entry and frame is not None:
            new.append(frame)
            frame = frame.f_back
        call, offset = (self._root, 0) if call is None or frame is None else (call, frame.f_lasti)
        while len(running) > call.depth:
            running.popitem()
        while new:
            frame = new.pop()
            code = frame.f_code
            if (callee := call.callees.get(key := (offset, _identity(code)))) is None:
                callee = call.callees[key] = _Call(call.depth + 1, call.stays and not code.co_flags & CO_GENERATOR)
                self._codes.append(code)
            call, offset = callee, frame.f_lasti
            if call.stays:
                running[frame] = call
        return call

    def close(self) -> None:
        """Let go of the frames, and so of their tiles."""
        self._running.clear()

    def _make(self, frame: FrameType | None, entry: FrameType | None) -> Stack:
        calls = []
        while frame is not entry and frame is not None:
            calls.append((frame.f_code, frame.f_lineno))
            frame = frame.f_back
        frames = kernel_frames(reversed(calls))
        return self._by_frames.setdefault(frames, Stack(frames)) if frames else self.definition
