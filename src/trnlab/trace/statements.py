"""What a source line says, free of comments and layout."""

from __future__ import annotations

import ast
import linecache
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import NamedTuple

from trnlab.trace.sites import Site

_Owners = dict[int, tuple[str, ast.stmt]]


class Statement(NamedTuple):
    """Both are empty where there is no source to read."""

    function: str = ""
    text: str = ""


def read_statements(sites: Iterable[Site]) -> dict[Site, Statement]:

    @cache
    def owners_in(file: str) -> _Owners:
        linecache.checkcache(file)
        return _index("".join(linecache.getlines(file)))

    found = {site: owners_in(site.file).get(site.line) for site in sites}
    return {site: Statement(owner[0], _text(owner[1])) if owner else Statement() for site, owner in found.items()}


@lru_cache(maxsize=64)
def _index(source: str) -> _Owners:
    owners: _Owners = {}

    def visit(node: ast.AST, function: str) -> None:
        if isinstance(node, ast.FunctionDef):
            function = node.name
        if isinstance(node, ast.stmt):
            owners.update(dict.fromkeys(range(node.lineno, (node.end_lineno or node.lineno) + 1), (function, node)))
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.expr):
                visit(child, function)

    try:
        visit(ast.parse(source), "")
    except SyntaxError:  # the file has been edited since it was imported
        return {}
    return owners


@lru_cache(maxsize=4096)
def _text(statement: ast.stmt) -> str:
    """Of a compound statement, only the header."""
    return ast.unparse(statement).partition("\n")[0]
