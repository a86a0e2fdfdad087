"""Python that runs here but that NKI's compiler may refuse, found from the source of a kernel and its helpers.

NKI's parser, the front end up to 0.6, compiles a subset of Python. Its tracer takes all of it.
"""

from __future__ import annotations

import ast
import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from types import CodeType
from typing import Any

from trnlab.reach import Reach
from trnlab.reach.code import FUNCTIONS, definition_of
from trnlab.sim.state.objects import NKIObject
from trnlab.trace.findings import Finding, describe
from trnlab.trace.sites import Site

_LOOP = "write a for loop"
_AT_THE_TOP = "define it at the top of the module, and pass it what it uses"
_TAKE_BODIES = ("fori_loop", "while_loop", "if_else")
_CONSTRUCTS: dict[type[ast.AST], tuple[str, str]] = {
    ast.ListComp: ("a list comprehension", _LOOP),
    ast.SetComp: ("a set comprehension", _LOOP),
    ast.DictComp: ("a dict comprehension", _LOOP),
    ast.GeneratorExp: ("a generator expression", _LOOP),
    ast.Lambda: ("a lambda", "define a function"),
    ast.Yield: ("yield", "return a list"),
    ast.YieldFrom: ("yield from", "return a list"),
    ast.Try: ("try", "test the condition with if or assert"),
    ast.Global: ("global", "pass the value as an argument; compiled kernels are cached, so they must be pure"),
    ast.Nonlocal: ("nonlocal", "return the value"),
    ast.Set: ("a set", "use a tuple"),
    ast.Match: ("match", "use if and elif"),
    ast.NamedExpr: (":=", "assign in a statement of its own"),
    ast.Starred: ("* expansion", "name each item"),
    ast.Import: ("an import inside a function", "import at the top of the module"),
    ast.ImportFrom: ("an import inside a function", "import at the top of the module"),
}


def check_source(function: Callable[..., Any], arguments: Any = ()) -> list[Finding]:
    """The findings for a function, and for the user's functions and methods that it reaches by name or is given."""
    reach = Reach((function, arguments), compiled=NKIObject)
    codes = (helper.__code__ for helper in reach.functions)
    findings = [finding for code in codes for finding in _check_code(code, code.co_filename)]
    findings += filter(None, map(_check_bases, reach.classes))
    return sorted(findings, key=lambda finding: (finding.file, finding.line, finding.rule))


def definition_site(code: CodeType) -> Site:
    """The line of a function's `def`; its code object knows only that of its first decorator."""
    return Site(code.co_filename, getattr(definition_of(code), "lineno", code.co_firstlineno))


@functools.lru_cache(maxsize=4096)
def _check_code(code: CodeType, file: str) -> list[Finding]:
    root = definition_of(code)
    if root is None:
        return [_keyword_only(code.co_name, Site(file, code.co_firstlineno))] if code.co_kwonlyargcount else []
    nodes = list(_executed_nodes(root))
    return [*(finding for node in nodes for finding in _check_node(node, file)), *_check_inner_functions(nodes, file)]


def _check_inner_functions(nodes: Sequence[ast.AST], file: str) -> Iterator[Finding]:
    """The first node is the function that has them."""
    inner = {node.name: node for node in nodes[1:] if isinstance(node, ast.FunctionDef)}
    unexplained = dict(inner)
    for call in (node for node in nodes if inner and isinstance(node, ast.Call)):
        if (callee := ast.unparse(call.func)) in inner:
            unexplained.pop(callee, None)
            problem = f"{callee} is defined inside a kernel, so NKI's parser takes it only as the body of a loop"
            sites = Site(file, call.lineno), Site(file, inner[callee].lineno)
            yield describe("inner-function-called", problem, _AT_THE_TOP, sites[0], sites[1:])
        elif callee.endswith(_TAKE_BODIES):
            for argument in (*call.args, *(keyword.value for keyword in call.keywords)):
                unexplained.pop(ast.unparse(argument), None)
    for name, node in unexplained.items():
        problem = f"{name} is defined inside a kernel, which NKI's parser is reported to refuse"
        yield describe("an inner function", problem, _AT_THE_TOP, Site(file, node.lineno))


def _executed_nodes(node: ast.AST, is_root: bool = True) -> Iterator[ast.AST]:
    """Like `ast.walk`, without annotations and the outer decorators, which the compiler does not evaluate."""
    yield node
    for name, value in ast.iter_fields(node):
        if name not in ("annotation", "returns") and not (is_root and name == "decorator_list"):
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, ast.AST):
                    yield from _executed_nodes(child, is_root=False)


def _check_node(node: ast.AST, file: str) -> Iterator[Finding]:
    site = Site(file, getattr(node, "lineno", 0))
    if isinstance(node, FUNCTIONS) and node.args.kwonlyargs:
        parameters = [Site(file, parameter.lineno) for parameter in node.args.kwonlyargs]
        yield _keyword_only(getattr(node, "name", "a lambda"), site, parameters)
    for construct, remedy in _unportable(node):
        problem = f"{construct} is outside the Python that NKI's parser compiles"
        yield describe(construct, problem, remedy, site)


def _unportable(node: ast.AST) -> Iterator[tuple[str, str]]:
    if type(node) in _CONSTRUCTS:
        yield _CONSTRUCTS[type(node)]
    if isinstance(node, FUNCTIONS) and (node.args.vararg or node.args.kwarg):
        yield "a *args or **kwargs parameter", "name each parameter"
    if isinstance(node, ast.Compare) and any(isinstance(op, ast.Is | ast.IsNot) for op in node.ops):
        yield "`is`", "use == or !="
    if isinstance(node, ast.For) and not isinstance(node.target, ast.Name):
        yield "unpacking in a for statement", "loop with one name, and unpack it in the body"
    if isinstance(node, ast.For | ast.While) and node.orelse:
        yield "else on a loop", "keep a flag"
    unpacked = [target for target in getattr(node, "targets", ()) if isinstance(target, ast.Tuple | ast.List)]
    if any(isinstance(item, ast.Subscript) for target in unpacked for item in target.elts):
        yield "unpacking into subscripts", "assign each in a statement of its own"
    if isinstance(node, ast.Dict) and any(type(getattr(key, "value", None)) is int for key in node.keys):
        yield "a dict with integer keys", "use a list, or strings as keys"
    if isinstance(node, ast.BinOp | ast.AugAssign) and isinstance(node.op, ast.MatMult):
        yield "`@`", "use nisa.nc_matmul"
    if (isinstance(node, ast.keyword) and node.arg is None) or (isinstance(node, ast.Dict) and None in node.keys):
        yield "** expansion", "name each item"


def _keyword_only(name: str, site: Site, parameters: Sequence[Site] = ()) -> Finding:
    problem = f"{name} has keyword-only parameters, and NKI's compiler refuses the * separator"
    remedy = "remove the *, and put parameters with defaults last"
    return describe("keyword-only-parameter", problem, remedy, site, parameters)


@functools.lru_cache(maxsize=1024)
def _check_bases(cls: type) -> Finding | None:
    if cls.__bases__ == (NKIObject,) or issubclass(cls, Enum | BaseException):
        return None
    try:
        site = Site(inspect.getfile(cls), inspect.getsourcelines(cls)[1])
    except (OSError, TypeError):
        return None
    problem = f"class {cls.__name__} does not have nl.NKIObject as its one base, as NKI's parser requires"
    return describe("class base", problem, "derive it from nl.NKIObject alone", site)
