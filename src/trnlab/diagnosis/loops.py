"""The variables of the loops that a running kernel is in."""

from __future__ import annotations

import ast
import linecache
import sys
from functools import lru_cache
from types import FrameType

import numpy as np

from trnlab.sim.isa.scalars import NkiScalar
from trnlab.sim.state.stacks import is_kernel_code


class LoopReader:
    def __init__(self) -> None:
        self._parsed = lru_cache(maxsize=None)(_loops_of)
        self._names = lru_cache(maxsize=None)(self._names_at)

    def variables(self, entry: FrameType | None) -> dict[str, int]:
        """Outermost first, from the frames below `entry`. A name that comes again has its function's before it."""
        frames = []
        frame: FrameType | None = sys._getframe(1)
        while frame is not None and frame is not entry:
            frames += [frame] * is_kernel_code(frame.f_code)
            frame = frame.f_back
        found: dict[str, int] = {}
        for frame in reversed(frames):
            code, values = frame.f_code, frame.f_locals
            is_body = code.co_argcount == 1 and isinstance(values.get(code.co_varnames[0]), NkiScalar)
            names = self._names(code.co_filename, code.co_firstlineno, frame.f_lineno)
            for name in (*code.co_varnames[:is_body], *names):
                if (value := _number(values.get(name))) is not None:
                    found[f"{code.co_name}.{name}" if name in found else name] = value
        return found

    def _names_at(self, file: str, function_line: int, line: int) -> list[str]:
        around = (loop for loop in self._parsed(file) if function_line < loop.lineno <= line <= (loop.end_lineno or 0))
        names = (node.id for loop in around for node in ast.walk(loop.target) if isinstance(node, ast.Name))
        return [name for name in dict.fromkeys(names) if name != "_"]


def _loops_of(file: str) -> list[ast.For]:
    try:
        tree = ast.parse("".join(linecache.getlines(file)))
    except SyntaxError:  # it has been edited since it was imported
        return []
    return [node for node in ast.walk(tree) if isinstance(node, ast.For)]


def _number(value: object) -> int | None:
    """No other run-time value is told, since it may be the user's data, and results are stored."""
    if isinstance(value, NkiScalar):
        return value.counter
    return int(value) if isinstance(value, int | np.integer) else None
