"""Calling git."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path

TIME_LIMIT_S = 300
_HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX")
"""Git sets these for hooks. Passed on, they would aim a temporary worktree's checkout at the user's own index."""


class GitError(Exception):
    """Git is missing or refused."""


def git(folder: Path, *arguments: str, text: str = "", limit_s: float = TIME_LIMIT_S) -> str:
    """The command's output, without its last newline. `text` is its input."""
    environment = {name: value for name, value in os.environ.items() if name not in _HOOK_VARIABLES}
    try:
        done = subprocess.run(
            ["git", *arguments],
            cwd=folder,
            env=environment | {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C"},
            input=text,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=limit_s,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise GitError(str(error)) from error
    if done.returncode:
        raise GitError(done.stderr.strip())
    return done.stdout.removesuffix("\n")


def names(folder: Path, *arguments: str) -> list[str]:
    """The entries that a command lists with `-z`."""
    return git(folder, *arguments).split("\0")[:-1]


def ask(folder: Path, *arguments: str) -> str | None:
    """The answer to a question that may have none."""
    try:
        return git(folder, *arguments)
    except GitError:
        return None
