"""Which tasks a sweep consists of."""

from __future__ import annotations

import difflib
from collections.abc import Sequence
from dataclasses import dataclass

from trnlab.backends.base import Backend
from trnlab.cases import sources
from trnlab.cases.errors import UsageError
from trnlab.cases.labels import matches
from trnlab.cases.reads import Read
from trnlab.cases.result import whole_suite
from trnlab.cases.sweep import MAX_CASES
from trnlab.cases.task import Task
from trnlab.execution.jobs import Entry
from trnlab.execution.pool import LocalPool
from trnlab.trace.releases import NO_CHOICE, Choice


@dataclass(frozen=True)
class Selection:
    """What the options ask for."""

    sources: Sequence[str]
    keywords: Sequence[str] = ()
    """An id must contain one of these, if there are any. A `$` at a keyword's end stands for the end of the id."""
    full: bool = False
    nki: Choice = NO_CHOICE


@dataclass(frozen=True)
class Planned:
    source: str
    entry: Entry
    skipped: str = ""
    """For the one entry that stands for a suite which cannot be imported here: the reason."""


@dataclass(frozen=True)
class Plan:
    chosen: list[Planned]
    """In the order in which they are written. It is never empty."""
    known: frozenset[str]
    """The ids of all cases of the suites."""
    reads: list[Read]
    """What importing the suites read."""


def select(pool: LocalPool, backend: Backend | None, selection: Selection) -> Plan:
    known, reads = list[Planned](), list[Read]()
    listings = pool.list_suites(backend, selection.sources, selection.nki)
    for source, listing in zip(selection.sources, listings, strict=True):
        entries = listing.entries or [Entry(whole_suite(sources.suite_name(source)), {}, full_only=False)]
        known += [Planned(source, entry, listing.skipped) for entry in entries]
        reads += listing.reads
    wanted = set()
    for keyword in selection.keywords or [""]:
        matching = [planned for planned in known if matches(planned.entry.case, [keyword])]
        if not (found := {planned.entry.case for planned in matching if selection.full or not planned.entry.full_only}):
            raise UsageError(_why_nothing(keyword, known, matching))
        wanted |= found
    if len(wanted) > MAX_CASES:
        raise UsageError(f"{len(wanted):,} cases are chosen, and one command runs {MAX_CASES:,}: use --suite or -k")
    chosen = [planned for planned in known if planned.entry.case in wanted]
    return Plan(chosen, frozenset(planned.entry.case for planned in known), reads)


def tasks_for(
    cases: Sequence[Planned], lncs: Sequence[int], target: str, seed: int, full: bool, nki: Choice = NO_CHOICE
) -> list[Task]:
    return [
        Task(
            source=planned.source,
            suite=sources.suite_name(planned.source),
            case=planned.entry.case,
            params=planned.entry.params,
            lnc=lnc,
            target=target,
            nki=nki,
            seed=seed,
            full=full,
        )
        for planned in cases
        for lnc in lncs
    ]


def _why_nothing(keyword: str, known: list[Planned], matching: list[Planned]) -> str:
    if matching:
        return f"the chosen cases, such as {matching[0].entry.case}, run only with --full"
    if not known:
        return "there is no suite to run: name one with --suite"
    functions = {planned.entry.case.partition("[")[0] for planned in known if not planned.skipped}
    hints = [f"did you mean {name}?" for name in difflib.get_close_matches(keyword, functions, n=1, cutoff=0.5)]
    hints += [f"{planned.entry.case} is skipped: {planned.skipped}" for planned in known if planned.skipped]
    return "; ".join([f"-k {keyword!r} matches none of the {len(known)} cases that `trnlab list --full` shows", *hints])
