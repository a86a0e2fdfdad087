"""Finding the user's own line in a stack."""

from __future__ import annotations

import inspect
import sysconfig
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from types import CodeType
from typing import Any

from trnlab.trace import Site

_LAB = Path(__file__).parents[1]
_BUNDLED = (_LAB / "suites", _LAB.with_name("trnlab_kernels"))
_PACKAGE_FOLDERS = {"site-packages", "dist-packages"}


def user_site(innermost_first: Iterable[Site]) -> Site | None:
    """The innermost line of the user's code, or failing that of an installed package."""
    sites = [site for site in innermost_first if not _is_plumbing(Path(site.file))]
    own = (site for site in sites if not _is_library(Path(site.file)))
    return next(own, sites[0] if sites else None)


def definition_site(function: Callable[..., Any]) -> Site | None:
    """Where the user wrote a function or a kernel."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    return user_site([Site(code.co_filename, code.co_firstlineno)]) if isinstance(code, CodeType) else None


def describe_exception(error: BaseException, fallback: Site | None = None) -> str:
    """`file:line: Type: text`, with the user's line where there is one."""
    if isinstance(error, SyntaxError) and error.filename:
        return f"{error.filename}:{error.lineno}: {type(error).__name__}: {error.msg}"
    frames = reversed(traceback.extract_tb(error.__traceback__))
    site = user_site(Site(frame.filename, frame.lineno or 0) for frame in frames) or fallback
    text = f"{type(error).__name__}: {error}".removesuffix(": ")
    return f"{site}: {text}" if site else text


def _is_bundled(path: Path) -> bool:
    return any(path.is_relative_to(folder) for folder in _BUNDLED)


def _is_library(path: Path) -> bool:
    return not _PACKAGE_FOLDERS.isdisjoint(path.parts) and not _is_bundled(path)


def _is_plumbing(path: Path) -> bool:
    if path.name.startswith("<"):
        return True
    if path.is_relative_to(_LAB):
        return not _is_bundled(path)
    return path.is_relative_to(sysconfig.get_path("stdlib")) and _PACKAGE_FOLDERS.isdisjoint(path.parts)
