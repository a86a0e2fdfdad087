"""Which NKI release applies: that of the running launch, else the one that this process has chosen."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from trnlab.sim.state.context import running
from trnlab.trace.releases import NO_CHOICE, Choice, Release, ReleaseName

_choice = NO_CHOICE


def choose(name: ReleaseName | None) -> None:
    """For every later launch that names no release of its own. An earlier choice that is binding stands."""
    global _choice
    choice = Choice.of(default=name)
    _choice = _choice if _choice.is_binding else choice


@contextmanager
def choosing(choice: Choice) -> Iterator[None]:
    """This choice for the block, whatever was chosen before. What the block chooses ends with it."""
    global _choice
    before, _choice = _choice, choice
    try:
        yield
    finally:
        _choice = before


def chosen_release() -> Release | None:
    """The NKI release whose names and rules apply now, or None if none is chosen."""
    core = running.get()
    return _choice.release if core is None else core.machine.release
