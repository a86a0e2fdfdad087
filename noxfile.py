"""The project's tasks. `nox` runs `simulate`; `nox -l` lists the rest, and arguments after `--` reach the command."""

import importlib
import pkgutil
import sys
from pathlib import Path

import nox

nox.needs_version = ">=2025.2.9"
nox.options.default_venv_backend = "venv"
nox.options.reuse_venv = "yes"
nox.options.sessions = ["simulate"]

ROOT = Path(__file__).resolve().parent
sys.path.insert(0, str(ROOT))
for module in pkgutil.iter_modules([str(ROOT / "sessions")]):
    importlib.import_module(f"sessions.{module.name}")
