"""Python that runs here but that NKI's compiler may refuse, found from the source of a kernel and its helpers.

NKI up to 0.6 compiles a subset of Python; 0.7 traces all of it by default. So only the keyword-only separator, which
the migration guide refuses and no shipped kernel has, is an error. The rest are warnings about portability.
"""

from __future__ import annotations

import ast
import functools
import inspect
import linecache
from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from trnlab.sim.state.context import is_host_library
from trnlab.sim.state.objects import NKIObject
from trnlab.trace.findings import Finding, describe
from trnlab.trace.sites import Site

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_LOOP = "write a for loop"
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


class _Reading(NamedTuple):
    """What one function's source holds."""

    findings: list[Finding]
    paths: list[tuple[str, ...]]
    """The dotted names that it mentions."""
    attributes: set[str]


_readings: WeakKeyDictionary[FunctionType, _Reading] = WeakKeyDictionary()


def check_source(function: Callable[..., Any], arguments: Any = ()) -> list[Finding]:
    """The findings for a function, and for the user's functions and methods that it reaches by name or is given."""
    findings: list[Finding] = []
    classes: list[type] = []
    attributes = {"__init__", "__post_init__", "__call__"}
    seen: set[Any] = set()
    pending: list[Any] = [function, *_held(arguments)]
    while reached := {value for value in map(_unwrap, pending) if _is_users(value) and value not in seen}:
        seen |= reached
        classes += [value for value in reached if isinstance(value, type)]
        pending = []
        for helper in reached.difference(classes):
            if helper not in _readings:
                _readings[helper] = _read(helper.__code__)
            findings += _readings[helper].findings
            attributes |= _readings[helper].attributes
            pending += _resolve(helper, _readings[helper].paths)
        # A method's receiver is unknown, so a method counts as reached when its name is used on anything.
        pending += [inspect.getattr_static(cls, name) for cls in classes for name in attributes & _names(cls)]
    findings += filter(None, map(_check_bases, classes))
    return sorted(findings, key=lambda finding: (finding.file, finding.line, finding.rule))


def _names(cls: type) -> set[str]:
    return {name for base in cls.__mro__ for name in vars(base)}


def _unwrap(value: Any) -> Any:
    """The plain function behind a decorator, a partial, a property or a method."""
    if isinstance(value, functools.partial):
        return _unwrap(value.func)
    if isinstance(value, property):
        return value.fget
    if inspect.ismethod(value):
        return value.__func__
    wrapped = getattr(value, "__dict__", {}).get("__wrapped__") if callable(value) else None
    wrapped = value.__func__ if isinstance(value, classmethod | staticmethod) else wrapped
    return value if wrapped is None else _unwrap(wrapped)


def _is_users(value: Any) -> bool:
    if not isinstance(value, FunctionType | type):
        return False
    module = value.__module__ or ""
    return not is_host_library(module) and not module.startswith("trnlab.sim.")


def _resolve(function: FunctionType, paths: list[tuple[str, ...]]) -> Iterator[Any]:
    scope = dict(zip(function.__code__.co_freevars, map(_cell_value, function.__closure__ or ()), strict=True))
    for first, *rest in paths:
        value = scope[first] if first in scope else function.__globals__.get(first)
        for name in rest:
            if not isinstance(value, ModuleType):
                break
            value = vars(value).get(name)
        yield from _held(value)
    yield from _held(function.__defaults__)


def _held(value: Any, depth: int = 4) -> Iterator[Any]:
    """A value, or what it holds: the entries of a table, or an object's class and fields."""
    if isinstance(value, NKIObject):
        yield type(value)
        value = vars(value)
    if not isinstance(value, tuple | list | dict):
        yield value
    elif depth:
        for item in value.values() if isinstance(value, dict) else value:
            yield from _held(item, depth - 1)


def _cell_value(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return None


@functools.lru_cache(maxsize=256)
def _definitions(source: str) -> dict[tuple[int, str], ast.AST]:
    """A file's functions, by first line and name as their code objects give them."""
    found: dict[tuple[int, str], ast.AST] = {}
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, _FUNCTIONS):
            first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
            found[first, getattr(node, "name", "<lambda>")] = node
    return found


def _definition(code: CodeType) -> ast.AST | None:
    linecache.checkcache(code.co_filename)
    try:
        return _definitions("".join(linecache.getlines(code.co_filename))).get((code.co_firstlineno, code.co_name))
    except SyntaxError:  # the file is being edited, and is no longer what was imported
        return None


def definition_site(code: CodeType) -> Site:
    """The line of a function's `def`; its code object knows only that of its first decorator."""
    return Site(code.co_filename, getattr(_definition(code), "lineno", code.co_firstlineno))


def _read(code: CodeType) -> _Reading:
    root = _definition(code)
    if root is None:
        site = Site(code.co_filename, code.co_firstlineno)
        return _Reading([_keyword_only(code.co_name, site)] if code.co_kwonlyargcount else [], [], set())
    nodes = list(_executed_nodes(root))
    findings = [finding for node in nodes for finding in _check_node(node, code.co_filename)]
    local_names = {*code.co_varnames, *code.co_cellvars}
    paths = {path for node in nodes if (path := _dotted(node)) and path[0] not in local_names}
    return _Reading(findings, sorted(paths), {node.attr for node in nodes if isinstance(node, ast.Attribute)})


def _executed_nodes(node: ast.AST, is_root: bool = True) -> Iterator[ast.AST]:
    """Like `ast.walk`, without annotations and the outer decorators, which the compiler does not evaluate."""
    yield node
    for name, value in ast.iter_fields(node):
        if name not in ("annotation", "returns") and not (is_root and name == "decorator_list"):
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, ast.AST):
                    yield from _executed_nodes(child, is_root=False)


def _dotted(node: ast.AST) -> tuple[str, ...]:
    if isinstance(node, ast.Attribute):
        return (*base, node.attr) if (base := _dotted(node.value)) else ()
    return (node.id,) if isinstance(node, ast.Name) else ()


def _check_node(node: ast.AST, file: str) -> Iterator[Finding]:
    site = Site(file, getattr(node, "lineno", 0))
    if isinstance(node, _FUNCTIONS) and node.args.kwonlyargs:
        parameters = [Site(file, parameter.lineno) for parameter in node.args.kwonlyargs]
        yield _keyword_only(getattr(node, "name", "a lambda"), site, parameters)
    for construct, remedy in _unportable(node):
        problem = f"{construct} is outside the Python that NKI compiles before 0.7"
        yield describe("warning", "unsupported-python", construct, problem, remedy, site)


def _unportable(node: ast.AST) -> Iterator[tuple[str, str]]:
    if type(node) in _CONSTRUCTS:
        yield _CONSTRUCTS[type(node)]
    if isinstance(node, _FUNCTIONS) and (node.args.vararg or node.args.kwarg):
        yield "a *args or **kwargs parameter", "name each parameter"
    if isinstance(node, ast.Compare) and any(isinstance(op, ast.Is | ast.IsNot) for op in node.ops):
        yield "`is`", "use == or !="
    if isinstance(node, ast.For) and not isinstance(node.target, ast.Name):
        yield "unpacking in a for statement", "loop with one name, and unpack it in the body"
    if isinstance(node, ast.For | ast.While) and node.orelse:
        yield "else on a loop", "keep a flag"
    if isinstance(node, ast.BinOp | ast.AugAssign) and isinstance(node.op, ast.MatMult):
        yield "`@`", "use nisa.nc_matmul"
    if (isinstance(node, ast.keyword) and node.arg is None) or (isinstance(node, ast.Dict) and None in node.keys):
        yield "** expansion", "name each item"


def _keyword_only(name: str, site: Site, parameters: Sequence[Site] = ()) -> Finding:
    problem = f"{name} has keyword-only parameters, and NKI's compiler refuses the * separator"
    remedy = "remove the *, and put parameters with defaults last"
    return describe("error", "unsupported-python", "keyword-only-parameter", problem, remedy, site, parameters)


@functools.lru_cache(maxsize=1024)
def _check_bases(cls: type) -> Finding | None:
    if cls.__bases__ == (NKIObject,) or issubclass(cls, Enum | BaseException):
        return None
    try:
        site = Site(inspect.getfile(cls), inspect.getsourcelines(cls)[1])
    except (OSError, TypeError):
        return None
    problem = f"class {cls.__name__} does not have nl.NKIObject as its one base, as NKI before 0.7 requires"
    return describe("warning", "unsupported-python", "class base", problem, "derive it from nl.NKIObject alone", site)
