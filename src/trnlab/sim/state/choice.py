"""Which NKI release applies: that of the running launch, else the one that this process has chosen."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from trnlab.sim.state.context import running
from trnlab.trace.releases import NO_CHOICE, Choice, Release, ReleaseName

_choice = NO_CHOICE
listeners: set[Callable[[], None]] = set()
"""Called after each change of the choice."""


def choose(name: ReleaseName | None) -> None:
    """For every later launch that names no release of its own. An earlier choice that is binding stands."""
    choice = Choice.of(default=name)
    if not _choice.is_binding:
        _set(choice)


@contextmanager
def choosing(choice: Choice) -> Iterator[None]:
    """This choice for the block, whatever was chosen before. What the block chooses ends with it."""
    before = _choice
    _set(choice)
    try:
        yield
    finally:
        _set(before)


def _set(choice: Choice) -> None:
    global _choice
    _choice = choice
    for listener in listeners:
        listener()


def chosen_release() -> Release | None:
    """The NKI release whose names and rules apply now, or None if none is chosen."""
    core = running.get()
    return _choice.release if core is None else core.machine.release
