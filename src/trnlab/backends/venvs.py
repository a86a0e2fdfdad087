"""Virtual environments, for the SDK and for a rerun's pinned packages."""

from __future__ import annotations

import subprocess
from pathlib import Path


def create(folder: Path, python: str) -> None:
    """Raises `CalledProcessError`, as `pip_install` does, with what was printed as its output."""
    _run(python, "-m", "venv", "--clear", folder)


def pip_install(folder: Path, *arguments: str | Path) -> None:
    _run(folder / "bin" / "python", "-m", "pip", "install", "--quiet", *arguments)


def _run(*command: str | Path) -> None:
    subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=True)
