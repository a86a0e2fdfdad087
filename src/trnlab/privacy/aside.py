"""A folder for the files of results that may not be stored. It lies outside `mlruns`, which CI jobs publish."""

from __future__ import annotations

import hashlib
from contextlib import suppress
from pathlib import Path

from trnlab.files import state_folder

ROOM_BYTES = 1 << 30


def set_aside(source: Path) -> Path | None:
    """A copy that only this user can read, or None if none can be written. The oldest copies make room for it."""
    try:
        folder = state_folder("not-stored")
        content = source.read_bytes()
        copy = folder / f"{hashlib.sha256(content).hexdigest()[:16]}{source.suffix}"
        copy.write_bytes(content)
    except (OSError, RuntimeError):
        return None
    with suppress(OSError):  # another sweep is making room too
        room = ROOM_BYTES - len(content)
        for path in sorted(folder.glob("[0-9a-f]" * 16 + "*"), key=lambda path: -path.stat().st_mtime_ns):
            if path != copy and (room := room - path.stat().st_size) < 0:
                path.unlink()
    return copy
