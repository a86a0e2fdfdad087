"""Places in a kernel's source."""

from __future__ import annotations

from typing import NamedTuple


class Site(NamedTuple):
    """A line of a kernel's own source."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"
