"""`trnlab.load_script`: a script's kernels without its host code, which needs a device or would run again."""

from __future__ import annotations

import ast
import atexit
import functools
import hashlib
import shutil
import symtable
import sys
import tempfile
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from types import ModuleType

from trnlab.cases.errors import UsageError
from trnlab.standins import PACKAGES

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_EXPRESSION_SCOPES = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_MAIN_GUARDS = ("__name__ == '__main__'", "'__main__' == __name__")


def load_script(path: str | PathLike[str], *names: str) -> ModuleType:
    """A module with these top-level names of a Python file. Only the statements that they depend on are run."""
    file = Path(path).resolve()
    statements = list(_top_level(_WithoutStandIns().visit(ast.parse(file.read_bytes(), str(file))).body))
    tree = ast.fix_missing_locations(ast.Module(_needed(statements, set(names)), []))
    root, package = package_of(file)
    if str(root) not in sys.path:
        sys.path.insert(0, str(root))
    digest = hashlib.sha256(repr((file.name, package, names)).encode()).hexdigest()[:8]
    module = ModuleType(f"script_{digest}")
    module.__file__, module.__package__ = str(file), package
    sys.modules[module.__name__] = module
    exec(compile(tree, str(file), "exec", dont_inherit=True), vars(module))
    if missing := [name for name in names if name not in vars(module)]:
        raise UsageError(f"{file} does not define {', '.join(missing)} at its top level")
    module.__file__ = str(_saved(tree, file.name))
    return module


def package_of(file: Path) -> tuple[Path, str]:
    """The folder that a file is imported from, and the package that it is in."""
    root = file.parent
    while (root / "__init__.py").is_file():
        root = root.parent
    return root, ".".join(file.parent.relative_to(root).parts)


def imports_stand_ins(file: Path) -> bool:
    tree = ast.parse(file.read_bytes(), str(file))
    return ast.dump(tree) != ast.dump(_WithoutStandIns().visit(tree))


@functools.cache
def set_in_loops(file: str) -> set[str]:
    """The top-level names that stand for one thing after another."""
    nodes = _own_nodes(ast.parse(Path(file).read_bytes(), file))
    return {name for node in nodes if isinstance(node, ast.For | ast.While) for name in _bound(node)}


class _WithoutStandIns(ast.NodeTransformer):
    """Drops the imports, outside functions, of the packages that a sweep's workers do not have, and `wrap_nki`."""

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.decorator_list = [each for each in node.decorator_list if not _is_wrap_nki(each)]
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        return self.visit(node.args[0]) if _is_wrap_nki(node.func) and node.args else self.generic_visit(node)

    def visit_Import(self, node: ast.Import) -> ast.AST:
        kept = [alias for alias in node.names if alias.name.partition(".")[0] not in PACKAGES]
        return ast.copy_location(ast.Import(kept) if kept else ast.Pass(), node)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.AST:
        is_stand_in = not node.level and (node.module or "").partition(".")[0] in PACKAGES
        return ast.copy_location(ast.Pass(), node) if is_stand_in else node


def _is_wrap_nki(node: ast.expr) -> bool:
    return getattr(node, "id", getattr(node, "attr", None)) == "wrap_nki"


def _top_level(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """With the statements under the main guard, where a kernel's constants may be set, and one name to an import."""
    for statement in body:
        if isinstance(statement, ast.If) and ast.unparse(statement.test) in _MAIN_GUARDS:
            yield from _top_level(statement.body)
        elif isinstance(statement, ast.Import):
            yield from (ast.copy_location(ast.Import([alias]), statement) for alias in statement.names)
        else:
            yield statement


def _needed(statements: list[ast.stmt], names: set[str]) -> list[ast.stmt]:
    """Every statement that sets or changes a name which is needed, and so on for the names that those read."""
    variables = {name for statement in statements for name in _assigned(statement)}
    changes = {statement: _bound(statement) | _changed(statement) & variables for statement in statements}
    kept: set[ast.stmt] = set()
    while more := [each for each in statements if each not in kept and (changes[each] & names or _is_setting(each))]:
        kept.update(more)
        names = names.union(*map(_read, more))
    return [statement for statement in statements if statement in kept]


def _is_setting(statement: ast.stmt) -> bool:
    """Whether it decides what other statements mean or find, in a way that names do not show."""
    if isinstance(statement, ast.ImportFrom):
        return statement.module == "__future__" or statement.names[0].name == "*"
    return any(isinstance(node, ast.Attribute) and ast.unparse(node) == "sys.path" for node in _own_nodes(statement))


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Those that are in the module's own scope."""
    yield node
    if not isinstance(node, _SCOPES + _EXPRESSION_SCOPES):
        for child in ast.iter_child_nodes(node):
            yield from _own_nodes(child)


def _assigned(statement: ast.stmt) -> set[str]:
    return {node.id for node in _own_nodes(statement) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}


def _bound(statement: ast.stmt) -> set[str]:
    nodes = list(_own_nodes(statement))
    imported = {(node.asname or node.name).partition(".")[0] for node in nodes if isinstance(node, ast.alias)}
    return _assigned(statement) | imported | {node.name for node in nodes if isinstance(node, _SCOPES)}


def _changed(statement: ast.stmt) -> set[str]:
    """As in `table[key] = value`, `config.size = 4` and `sizes.append(4)`."""
    targets: list[ast.AST] = []
    for node in _own_nodes(statement):
        if isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
            targets.append(node)
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            targets += [node.value.func] if isinstance(node.value.func, ast.Attribute) else []
    names = set()
    for target in targets:
        while isinstance(target, ast.Attribute | ast.Subscript):
            target = target.value
        names |= {target.id} if isinstance(target, ast.Name) else set()
    return names


def _read(statement: ast.stmt) -> set[str]:
    """The module's names that it reads, inside its functions too."""
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return set()
    tables = [symtable.symtable(ast.unparse(statement), "<script>", "exec")]
    for table in tables:
        tables.extend(table.get_children())
    symbols = (symbol for table in tables for symbol in table.get_symbols())
    return {symbol.get_name() for symbol in symbols if symbol.is_global() and symbol.is_referenced()}


def _saved(tree: ast.Module, name: str) -> Path:
    """The device backend has the SDK's environment import a kernel's module from its file, so it needs one."""
    folder = tempfile.mkdtemp(prefix="trnlab-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    (file := Path(folder, name)).write_text(ast.unparse(tree) + "\n", encoding="utf-8")
    return file
