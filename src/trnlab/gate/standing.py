"""How good a baseline an earlier sweep makes for the code under test."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import IntEnum

from trnlab.gate.history import Sweep
from trnlab.gate.lineage import Lineage, LocalFile

DEPTH = 1000
"""How many sweeps of one standing and one selection of cases the gate sees. Other sweeps never crowd these out."""
LATELY = 20
"""How many sweeps' whole lists of cases are read, to tell new, renamed and vanished cases apart."""


class Standing(IntEnum):
    """A case uses the best standing at which it has any result."""

    DEFAULT_BRANCH = 0
    OWN_WORK = 1
    OTHER_WORK = 2


def standing(sweep: Sweep, current: Sweep, lineage: Lineage | None) -> Standing | None:
    """None for code that is no part of this history: it was thrown away, or lies on another branch."""
    if not sweep.related:
        return None
    if lineage is None:
        return Standing.DEFAULT_BRANCH
    if not sweep.commit:
        return Standing.OTHER_WORK
    if sweep.commit in lineage.ahead or (sweep.dirty and not _edits_were_kept(sweep, current, lineage)):
        return None
    if not sweep.dirty and _on_default_branch(sweep, lineage):
        return Standing.DEFAULT_BRANCH
    if sweep.commit in lineage.ancestors:
        return Standing.OWN_WORK
    same_branch = bool(sweep.branch) and sweep.branch == current.branch
    if sweep.code is None:
        return Standing.OWN_WORK if same_branch else Standing.OTHER_WORK
    if same_branch and (_was_rewritten(sweep, lineage) or _beyond_horizon(sweep, lineage)):
        return Standing.OWN_WORK
    return Standing.OTHER_WORK if all(map(lineage.was_committed, sweep.code.committed)) else None


def settled(sweep: Sweep, lineage: Lineage | None) -> Sweep:
    """The sweep as a clean one, if its only uncommitted files are ones that git ignores, and that are unchanged."""
    if not (lineage and sweep.dirty and sweep.code) or sweep.code.edited:
        return sweep
    files = sweep.code.uncommitted.items()
    unchanged = all(lineage.local_file(name) == LocalFile(blob, ignored=True) for name, blob in files)
    return replace(sweep, dirty=False) if unchanged else sweep


def worth_loading(sweeps: Sequence[Sweep], current: Sweep, lineage: Lineage | None) -> Iterator[Sweep]:
    """Those that share a suite with the current sweep. Of the others, a few show which suites were renamed or left."""
    seen: Counter[tuple[Standing | None, str | None]] = Counter()
    for sweep in sorted(sweeps, key=lambda sweep: -sweep.time):
        rank = standing(settled(sweep, lineage), current, lineage)
        shares = not (sweep.suites and current.suites and current.suites.keys().isdisjoint(sweep.suites))
        kind = rank, sweep.selection if shares else None
        seen[kind] += 1
        if seen[kind] <= (DEPTH if shares else 0 if rank is None else LATELY):
            yield sweep


def _edits_were_kept(sweep: Sweep, current: Sweep, lineage: Lineage) -> bool:
    """Each uncommitted file has since been committed as it was, or is still being worked on."""
    if sweep.code is None:
        return current.dirty
    files = sweep.code.uncommitted.items()
    return all(lineage.local_file(name) or lineage.was_committed(blob) for name, blob in files)


def _on_default_branch(sweep: Sweep, lineage: Lineage) -> bool:
    # A merge makes a branch's commits ancestors, but the default branch never stood at them.
    if sweep.commit in lineage.trunk:
        return True
    return sweep.branch in lineage.default_names and (sweep.commit in lineage.merged or _beyond_horizon(sweep, lineage))


def _beyond_horizon(sweep: Sweep, lineage: Lineage) -> bool:
    return lineage.horizon is not None and sweep.commit_time <= lineage.horizon


def _was_rewritten(sweep: Sweep, lineage: Lineage) -> bool:
    return lineage.commit_times.get(sweep.author_time, 0) > sweep.commit_time
