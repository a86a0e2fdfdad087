"""A digest of kernels' code that ignores comments, layout and where the files lie."""

from __future__ import annotations

import ast
import hashlib
import inspect
import textwrap
from collections.abc import Iterable, Iterator
from enum import Enum
from functools import lru_cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

_FOREIGN = ("nki", "numpy", "torch", "trnlab.sim", "trnlab.trace", "math")
_CONSTANTS = (bool, int, float, str, tuple, Enum)


def code_hash(kernels: Iterable[Any]) -> str:
    """Covers the kernels, the functions and classes that they name, and the constants that those read."""
    parts: set[str] = set()
    seen: set[int] = set()
    pending = list(kernels)
    while pending:
        value = pending.pop()
        value = getattr(value, "func", value)
        if id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, type) and _is_own(value.__module__):
            pending += vars(value).values()
        elif isinstance(value, FunctionType) and _is_own(value.__module__):
            parts.add(_syntax(value.__code__))
            for name, used in _used_by(value):
                if isinstance(used, _CONSTANTS) and " at 0x" not in repr(used):
                    parts.add(f"{name}={used!r}")
                elif callable(used):
                    parts.add(f"{name}={getattr(used, '__name__', '')}")  # a name may stand for one of NKI's operators
                    pending.append(used)
    return hashlib.sha256("\n".join(sorted(parts)).encode()).hexdigest()[:16] if parts else ""


def _is_own(module: str | None) -> bool:
    return not any(f"{module}.".startswith(f"{name}.") for name in _FOREIGN)


def _used_by(function: FunctionType) -> Iterator[tuple[str, Any]]:
    names = _names(function.__code__)
    used = {name: function.__globals__[name] for name in names if name in function.__globals__}
    used |= inspect.getclosurevars(function).nonlocals
    yield from used.items()
    for module in used.values():
        if isinstance(module, ModuleType) and _is_own(module.__name__):
            yield from ((name, vars(module)[name]) for name in names if name in vars(module))


def _names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


@lru_cache(maxsize=1024)
def _syntax(code: CodeType) -> str:
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(code)))
    except (OSError, SyntaxError):  # made by exec, or a lambda in the middle of an expression
        return code.co_code.hex()
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and ast.get_docstring(node) is not None:
            node.body = node.body[1:] or [ast.Pass()]
    return ast.unparse(tree)
