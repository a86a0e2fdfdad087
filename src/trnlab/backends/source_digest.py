"""A digest of code and of the values that it reads, which ignores comments, layout and where the files lie."""

from __future__ import annotations

import ast
import copy
import dis
import hashlib
import os
import re
from collections.abc import Collection, Iterable, Mapping
from enum import Enum
from functools import lru_cache
from pathlib import Path, PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from trnlab import sim
from trnlab.cases.arrays import as_numpy, is_array
from trnlab.reach import Reach
from trnlab.reach.code import definition_of
from trnlab.reach.walk import SCALARS

_ADDRESS = re.compile(r" at 0x\w+")


def code_hash(kernels: Iterable[sim.Kernel]) -> str:
    """Covers the kernels and all that they reach. It does not depend on their order, nor on how often each occurs."""
    roots = {(id(kernel.func), repr(kernel.schedule)): (kernel.func, kernel.schedule) for kernel in kernels}
    digests = sorted({digest_of(root, Reach(root)) for root in roots.values()})
    return _hash(digests)[:16] if digests else ""


def digest_of(root: Any, reach: Reach, shapes_only: Collection[np.ndarray] = ()) -> str:
    """Of `root` and of each value that it reaches, under the names that lead there."""
    own = {id(value) for value in (*reach.functions, *reach.classes)}
    known = {id(array): f"{array.dtype}{array.shape}" for array in shapes_only}
    stack = [(root, False)]
    while stack:
        value, is_ready = stack.pop()
        links = reach.links(value)
        if is_ready:
            parts = [f"{name}={_scalar(each) if type(each) in SCALARS else known[id(each)]}" for name, each in links]
            known[id(value)] = _hash(
                [known[id(value)], *(sorted(parts) if isinstance(value, set | frozenset) else parts)]
            )
        elif id(value) not in known:
            known[id(value)] = _text(value, id(value) in own, bool(links))  # this stands for it within a circle
            stack += [(value, True), *((each, False) for _, each in links if type(each) not in SCALARS)]
    return known[id(root)]


def _hash(parts: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(parts).encode(errors="backslashreplace")).hexdigest()


def _scalar(value: Any) -> str:
    if isinstance(value, str) and value.startswith(os.sep) and os.path.exists(value):  # noqa: PTH110  (it never raises)
        return f"file {Path(value).name}" if Path(value).is_file() else "folder"
    return hex(value) if type(value) is int else repr(value)


def _text(value: Any, is_own: bool, has_links: bool) -> str:
    """What a value is, apart from what it holds."""
    if isinstance(value, FunctionType) and is_own:
        return _syntax(value.__code__, value.__code__.co_filename)
    if isinstance(value, ModuleType):
        return "module" if has_links else value.__name__
    if isinstance(value, type | FunctionType):
        return f"{value.__qualname__} {value.__name__}"
    kind = type(value).__qualname__
    if isinstance(value, Enum):
        return f"{kind}.{value.name}"
    if isinstance(value, PurePath):
        return _scalar(str(value))
    try:
        if is_array(value):
            array = as_numpy(value)
            held = repr(array.tolist()).encode() if array.dtype.hasobject else array.tobytes()
            return f"{array.dtype}{array.shape} {hashlib.sha256(held).hexdigest()}"
        if isinstance(value, Mapping) or (has_links and not isinstance(value, int | float | str | bytes)):
            return kind
        return f"{kind} {_ADDRESS.sub('', repr(value))}"
    except Exception:  # such as a tensor that is not on the CPU
        return kind


@lru_cache(maxsize=4096)
def _syntax(code: CodeType, file: str) -> str:
    """`file` is for the cache, since code objects from different files may be equal."""
    tree = definition_of(code)
    if not isinstance(tree, ast.FunctionDef):  # made by `exec`, or a lambda, of which one line may hold several
        return _bytecode(code)
    tree = copy.deepcopy(tree)
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and ast.get_docstring(node) is not None:
            node.body = node.body[1:] or [ast.Pass()]
    return ast.unparse(tree)


def _bytecode(code: CodeType) -> str:
    def text(argument: Any) -> str:
        if isinstance(argument, CodeType):
            return _bytecode(argument)
        return str(sorted(map(repr, argument))) if isinstance(argument, frozenset) else repr(argument)

    return "\n".join(f"{step.opname} {step.arg} {text(step.argval)}" for step in dis.get_instructions(code))
