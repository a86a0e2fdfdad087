"""Writing a file so that no reader ever sees half of it."""

from __future__ import annotations

import os
import tempfile
import uuid
from collections.abc import Iterable
from pathlib import Path


def write_atomically(path: Path, texts: Iterable[str]) -> None:
    draft = path.with_name(f".{uuid.uuid4().hex}.new")
    try:
        with draft.open("w", encoding="utf-8", newline="") as file:
            file.writelines(texts)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def state_folder(name: str) -> Path:
    """One that only this user can read, outside every project."""
    folder = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "trnlab", name)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def remove_output(path: Path) -> None:
    """Clear the way for a file that the user named, and prove that it can be written."""
    if not _is_stream(path):
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        target.unlink(missing_ok=True)
        tempfile.TemporaryFile(dir=target.parent).close()


def replace_output(path: Path, text: str) -> None:
    if _is_stream(path):
        with path.open("a", encoding="utf-8") as stream:
            stream.write(text)
    else:
        write_atomically(path.resolve(), [text])


def _is_stream(path: Path) -> bool:
    """Such as a pipe or /dev/stdout, which may lead to a file that the shell has open."""
    is_descriptor = path.parent in (Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd"))
    return is_descriptor or (path.exists() and not path.is_file() and not path.is_dir())
