"""Importing a suite. This runs the user's code, so it belongs in a worker."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from functools import cache
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

from trnlab.cases import sources
from trnlab.cases.errors import UsageError
from trnlab.cases.sweep import Row, Sweep, sweeps_of
from trnlab.cases.totals import Part, totals_of

Cases = dict[str, tuple[Sweep, Row]]


@cache
def load(source: str) -> Cases:
    """A suite's cases by id."""
    cases = cases_of(_module(source), sources.suite_name(source))
    if not cases:
        raise UsageError(f"the suite {source} has no sweep: decorate a function with @trnlab.sweep(...)")
    return cases


@cache
def load_totals(source: str) -> dict[str, list[Part]]:
    return totals_of(_module(source), sources.suite_name(source), load(source))


@cache
def _module(source: str) -> ModuleType:
    return _import_file(Path(source)) if sources.is_file(source) else _import_module(source)


def cases_of(module: ModuleType, suite: str) -> Cases:
    cases: Cases = {}
    for sweep in sweeps_of(module):
        for row in sweep.rows:
            case_id = f"{suite}/{sweep.name}{row.suffix}"
            if case_id in cases:
                raise UsageError(
                    f"{module.__file__} has two cases with the id {case_id}: "
                    "remove the repeated value, or rename one of the functions"
                )
            cases[case_id] = sweep, row
    return cases


def _import_module(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if f"{name}.".startswith(f"{error.name}."):
            known = ", ".join(sources.bundled())
            raise UsageError(f"there is no suite {name!r}: it is no file, no module and none of {known}") from None
        raise


def _import_file(path: Path) -> ModuleType:
    """Import it under the name that its siblings would use, unless that name belongs to another module."""
    root, name = path.parent, path.stem
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root, name = root.parent, f"{root.name}.{name}"
    sys.path.insert(0, str(root))
    if root != path.parent:
        sys.path.append(str(path.parent))
    # Cached bytecode is validated by size and whole seconds, so it would hide a quick edit to a kernel.
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        return importlib.import_module(name) if _leads_to(name, path) else _execute(path)
    finally:
        sys.dont_write_bytecode = before


def _leads_to(name: str, path: Path) -> bool:
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return False
    return spec is not None and spec.origin == str(path)


def _execute(path: Path) -> ModuleType:
    loader = SourceFileLoader(f"trnlab_suite_{path.stem.replace('.', '_')}", str(path))
    spec = importlib.util.spec_from_file_location(loader.name, path, loader=loader)
    assert spec is not None
    module = sys.modules[loader.name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module
