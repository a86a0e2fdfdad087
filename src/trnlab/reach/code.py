"""Reading a function's code: the names that it mentions, and its definition in the source."""

from __future__ import annotations

import ast
import dis
import linecache
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_GLOBAL_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM")


class Import(NamedTuple):
    module: str
    names: tuple[str, ...] | None
    level: int


class Mentions(NamedTuple):
    """What a function names, with the functions inside it."""

    paths: tuple[tuple[str, ...], ...]
    """Each global or variable of its closure, with the attributes that are read from it in a row."""
    attributes: frozenset[str]
    strings: frozenset[str]
    imports: tuple[Import, ...]


@lru_cache(maxsize=4096)
def mentions_of(code: CodeType) -> Mentions:
    steps = [step for inner in _nested(code) for step in dis.get_instructions(inner) if step.opname != "EXTENDED_ARG"]
    paths: list[list[str]] = []
    path: list[str] = []
    for step in steps:
        if step.opname in _GLOBAL_LOADS or (step.opname == "LOAD_DEREF" and step.argval in code.co_freevars):
            paths.append(path := [step.argval])
        elif step.opname in _ATTRIBUTE_LOADS:
            path.append(step.argval)
        else:
            path = []
    imports = (
        Import(step.argval, names.argval, level.argval)
        for level, names, step in zip(steps, steps[1:], steps[2:], strict=False)
        if step.opname == "IMPORT_NAME"
    )
    return Mentions(
        tuple(sorted(set(map(tuple, paths)))),
        frozenset(step.argval for step in steps if step.opname in _ATTRIBUTE_LOADS),
        frozenset(text for step in steps if step.opname == "LOAD_CONST" for text in _strings(step.argval)),
        tuple(imports),
    )


def definition_of(code: CodeType) -> ast.AST | None:
    """A function's node in its file; None if there is no source to read. The node is shared, so do not change it."""
    linecache.checkcache(code.co_filename)
    try:
        return _definitions("".join(linecache.getlines(code.co_filename))).get((code.co_firstlineno, code.co_name))
    except SyntaxError:  # the file is being edited, and is no longer what was imported
        return None


@lru_cache(maxsize=256)
def _definitions(source: str) -> dict[tuple[int, str], ast.AST]:
    """A file's functions, by first line and name as their code objects give them."""
    found: dict[tuple[int, str], ast.AST] = {}
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, FUNCTIONS):
            first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
            found[first, getattr(node, "name", "<lambda>")] = node
    return found


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _strings(constant: Any) -> list[str]:
    return [item for item in (constant if isinstance(constant, tuple) else [constant]) if isinstance(item, str)]
