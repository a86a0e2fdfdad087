"""Which part of a case is running, for the message if it hangs or its process dies."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

listener: Callable[[str], None] | None = None
"""Hears of each change. A worker passes it on to the process that holds it to its time limit."""
_current = ""


@contextmanager
def phase(words: str) -> Iterator[None]:
    """`words` complete "timed out", as "in the reference" does."""
    outer = _current
    _enter(words)
    try:
        yield
    finally:
        _enter(outer)


def _enter(words: str) -> None:
    global _current
    _current = words
    if listener:
        listener(words)
