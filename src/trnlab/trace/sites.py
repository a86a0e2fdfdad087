"""Places in a kernel's source, and the calls that lead to them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple


class Site(NamedTuple):
    """A line of a kernel's own source."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(frozen=True, order=True)
class Frame:
    """One entry of a call stack."""

    file: str
    line: int
    function: str

    @property
    def site(self) -> Site:
        return Site(self.file, self.line)

    def __str__(self) -> str:
        return f"{self.site} in {self.function}" if self.function else str(self.site)


class Stack:
    """The calls from the kernel down to one line. A launch makes each stack once, so stacks compare by identity."""

    __slots__ = ("frames", "site")

    def __init__(self, frames: Iterable[Frame]) -> None:
        self.frames = tuple(frames)
        """Outermost first."""
        self.site = self.frames[-1].site

    def __repr__(self) -> str:
        return f"Stack({' > '.join(map(str, self.frames))})"
