"""Packages that a bare install leaves out."""

from __future__ import annotations

import sys
from importlib import import_module
from types import ModuleType

from trnlab.cases.errors import Skip

_EXTRAS = {"torch": "torch", "transformers": "encoder", "ray": "ray"}


def require(name: str) -> ModuleType:
    """Import a module, or skip the suite or case that asks for it, saying what to install."""
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise Skip(install_advice(name.partition(".")[0])) from None


def install_advice(package: str) -> str:
    requirement = f"'trnlab[{_EXTRAS[package]}]'" if package in _EXTRAS else package
    return f"needs {package}, which is not installed: pip install {requirement}"


def skip_reason(error: BaseException) -> str | None:
    """Why this exception means that a case cannot run here; None if it is a real failure."""
    unittest, pytest = sys.modules.get("unittest"), sys.modules.get("pytest")  # a suite may be a test file too
    if isinstance(error, (Skip, unittest.SkipTest if unittest else Skip, pytest.skip.Exception if pytest else Skip)):
        return str(error) or "skipped with no reason given"
    if isinstance(error, ModuleNotFoundError) and error.name in _EXTRAS:
        return install_advice(error.name)
    return None
