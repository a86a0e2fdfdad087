"""Which NKI release applies: that of the running launch, else the one that this process has chosen."""

from __future__ import annotations

from trnlab.sim.state.context import running
from trnlab.trace.releases import Release, ReleaseName, find_release

_chosen: Release | None = None


def choose(name: ReleaseName | None) -> None:
    """For every later launch that names no release of its own. None takes the choice back."""
    global _chosen
    _chosen = None if name is None else find_release(name)


def chosen_release() -> Release | None:
    """The NKI release whose names and rules apply now, or None if none is chosen."""
    core = running.get()
    return _chosen if core is None else core.machine.release
