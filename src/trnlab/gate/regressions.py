"""A regression: one item, however many sweeps saw it, that is open until it is accepted or fixed."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from trnlab.cases.result import ESTIMATED_LATENCY, LineGrowth, Result, Series, Status, Verdict
from trnlab.gate import steps
from trnlab.gate.history import ERROR, Acceptance, Point, Sweep

FAILURE = "failure"
"""Stands for a metric where a case gave a wrong result, or could not run."""
_WORSENINGS = 3


class State(StrEnum):
    OPEN = "open"
    ACCEPTED = "accepted"
    FIXED = "fixed"
    GONE = "gone"
    """Nothing shows it any more, and nothing has shown a fix: its case or its branch was removed, for example."""


def overall(states: Iterable[State | None]) -> State | None:
    """That of several regressions together: the one that matters most to a reader."""
    present = set(states)
    return next((state for state in State if state in present), None)


@dataclass(frozen=True)
class Sighting:
    """One case in one sweep."""

    sweep: Sweep
    series: Series
    point: Point = field(compare=False)

    @cached_property
    def result(self) -> Result | None:
        """Fetched from the store on first use. None if that has stopped answering."""
        return self.sweep.load(self.series)

    def verdict(self, metric: str) -> Verdict | None:
        return next((each for each in self.result.verdicts if each.metric == metric), None) if self.result else None

    def is_comparable(self, other: Sighting, metric: str) -> bool:
        ours, theirs = self.point, other.point
        same_model = metric != ESTIMATED_LATENCY or ours.model_version == theirs.model_version
        same_task = (ours.inputs, ours.output_elements) == (theirs.inputs, theirs.output_elements)
        has_figures = metric in ours.values and metric in theirs.values
        return has_figures and same_model and (same_task or not (ours.inputs and theirs.inputs))

    def ran_same_code(self, other: Sighting) -> bool:
        ours, theirs = self.sweep, other.sweep
        return (ours.commit, ours.code, self.point.code_hash) == (theirs.commit, theirs.code, other.point.code_hash)


def troubles(point: Point) -> Sequence[str]:
    """The metrics in which a result is worse than its level, whether or not that was accepted."""
    return [FAILURE] if point.status in (Status.FAILED, Status.ERROR) else point.flagged


class Ending(NamedTuple):
    state: State
    sweep: Sweep | None = None
    """The sweep that showed it."""
    why: str = ""
    """For one that is gone, such as `the case was removed`."""
    acceptances: Sequence[Acceptance] = ()
    """Oldest first."""


@dataclass(frozen=True, eq=False)
class Regression:
    """A slowdown, a larger error or a failure of one case at one LNC. One that returns after its end is another."""

    metrics: Sequence[str]
    """Those that got worse together, or `FAILURE`."""
    sightings: Sequence[Sighting]
    """Oldest first."""
    first: Sighting
    """The one that names the commit which brought it."""
    latest: Sighting
    """The one that has its present size: the newest on the default branch, if it has got there."""
    course: Sequence[Sighting]
    """From the first to the latest, in the order of their code."""
    on_default_branch: bool
    ending: Ending
    sweeps: Mapping[str, Sweep] = field(repr=False)
    """All of the store's, by run."""

    @property
    def state(self) -> State:
        return self.ending.state

    @property
    def acceptances(self) -> Sequence[Acceptance]:
        return self.ending.acceptances

    @property
    def series(self) -> Series:
        """Under the case's newest id."""
        return self.latest.series

    @property
    def is_failure(self) -> bool:
        return FAILURE in self.metrics

    @property
    def commit(self) -> str:
        """The first at which it was seen, or the one that the uncommitted changes were made to. Empty outside git."""
        return self.first.sweep.commit

    @property
    def uncommitted(self) -> bool:
        return self.first.sweep.ran_edits

    @property
    def branch(self) -> str:
        return self.latest.sweep.branch

    @cached_property
    def opened(self) -> float:
        """The time of its commit, or else of the first sweep that saw it. Its age counts from here."""
        seen = min(sighting.sweep.time for sighting in self.sightings)
        return seen if self.uncommitted else min(seen, self.first.sweep.commit_time or seen)

    @property
    def result(self) -> Result | None:
        return self.latest.result

    @property
    def verdict(self) -> Verdict | None:
        """The latest one, on a time if any got worse. A failure has none: see the result's message."""
        verdicts = filter(None, map(self.latest.verdict, self.metrics))
        return min(verdicts, key=lambda verdict: verdict.metric == ERROR, default=None)

    @cached_property
    def worsened(self) -> list[Sweep]:
        """Those of the last few later commits that added to it, and whose part has not been taken back."""
        if len(self.course) < 2 or not (verdict := self.verdict):
            return []
        metric, limit = verdict.metric, 1 + (verdict.detectable_pct or 0) / 100
        found, lowest_since = [], math.inf
        for after, before in pairwise(reversed(self.course)):
            if not after.is_comparable(before, metric):
                break
            lowest_since = min(lowest_since, after.point.values[metric])
            if lowest_since > before.point.values[metric] * limit and not after.ran_same_code(before):
                found.append(after.sweep)
        return found[:_WORSENINGS][::-1]

    @cached_property
    def lines(self) -> list[LineGrowth]:
        return self.lines_at(self.latest, self.verdict) if self.verdict else []

    def lines_at(self, sighting: Sighting, verdict: Verdict) -> list[LineGrowth]:
        """The source lines that gained time, worst first. Their times are estimates on every backend."""
        if verdict.metric == ERROR:
            return []
        if verdict.step:
            return verdict.step.lines
        names = [sighting.series, *map(sighting.series.of_case, sighting.point.formerly)]
        baseline, result = self.baseline(verdict), sighting.result
        before = next(filter(None, map(baseline.load, names)), None) if baseline else None
        return steps.growth(before.profile, result.profile)[: steps.MAX_LINES] if before and result else []

    def baseline(self, verdict: Verdict) -> Sweep | None:
        """A commit that was run only to serve as one left no sweep in the store."""
        run_id = "".join(verdict.compared_with[-1:])
        unstored = Sweep(run_id, 0, commit=verdict.baseline_commit) if verdict.baseline_commit else None
        return self.sweeps.get(run_id, unstored)


@dataclass(frozen=True)
class Fate:
    """What has become of one result, as far as it is shown beside that result."""

    state: State | None = None
    """None for a sound result, and for one whose sweep has not ended."""
    is_latest: bool = False
    """Whether the result stands for its regression in lists, which one of its sightings does."""
    commit: str = ""
    uncommitted: bool = False
    opened: float = 0.0
    acceptances: tuple[Acceptance, ...] = ()
    ended: Sweep | None = None
    why: str = ""
    worsened: tuple[Sweep, ...] = ()
    """Only for the result that stands for an open regression."""

    @classmethod
    def of(cls, regression: Regression, is_latest: bool) -> Fate:
        state, ended, why, acceptances = regression.ending
        origin = regression.commit, regression.uncommitted, regression.opened
        worsened = regression.worsened if is_latest and state is State.OPEN else ()
        return cls(state, is_latest, *origin, tuple(acceptances), ended, why, tuple(worsened))

    @classmethod
    def at_first_sight(cls, result: Result, sweep: Sweep) -> Fate:
        """As the result's own verdicts have it."""
        commit = next((verdict.since_commit for verdict in result.verdicts if verdict.since_commit), "")
        excuses = dict.fromkeys(Acceptance.of(verdict) for verdict in result.verdicts if verdict.accepted_by)
        return cls(commit=commit, uncommitted=sweep.dirty and commit == sweep.commit, acceptances=tuple(excuses))
