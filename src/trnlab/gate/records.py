"""Acceptances that live in the repository. Each raises a level once, by one slowdown, where that slowdown is."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field

from trnlab.cases.result import ESTIMATED_LATENCY, NOT_COMPARED, LineGrowth, Result, Series, Step, Verdict, case_digest
from trnlab.gate import steps
from trnlab.gate.baselines import Names
from trnlab.gate.history import Acceptance, Reading
from trnlab.gate.rules import Trial

_ROUNDING_US = 1e-4
"""A record's times are rounded, which a limit of 0 would otherwise notice."""


class Entry(Step):
    """One accepted metric of one case."""

    case: str
    case_digest: str = ""
    backend: str
    machine: str
    lnc: int
    metric: str
    change: str = ""
    """For people."""
    model_version: str = ""
    inputs: str = ""
    code_hash: str = ""

    @classmethod
    def of(cls, result: Result, verdict: Verdict) -> Self:
        step = verdict.step or Step(before=verdict.baseline or 0.0, after=verdict.value)
        change = f"{100 * (step.after / step.before - 1):+.1f}%" if step.before and step.after else ""
        facts = result.model_dump(include=cls.model_fields.keys() - Step.model_fields.keys())
        return cls(**facts, **dict(step), metric=verdict.metric, change=change)

    @classmethod
    def not_compared(cls, result: Result) -> Self:
        return cls.of(result, Verdict(metric=NOT_COMPARED, outcome="no-baseline", value=0))


class Record(BaseModel):
    """What one `trnlab accept` wrote."""

    model_config = ConfigDict(extra="forbid")

    format: Literal[1] = 1
    by: str = Field(pattern=r"\S")
    reason: str = Field(pattern=r"\S")
    time: datetime
    accepted: list[Entry] = Field(min_length=1)


@dataclass(frozen=True)
class Grant:
    """An entry, with where it comes from."""

    entry: Entry
    record: Record
    file: str
    committed: bool

    @property
    def acceptance(self) -> Acceptance:
        return Acceptance(self.record.by, self.record.reason, self.record.time.timestamp(), self.file)

    @cached_property
    def id(self) -> str:
        """Rewording the reason or renaming the file does not make a spent acceptance new."""
        entry = self.entry
        facts = self.record.time.isoformat(), entry.case, entry.lnc, entry.metric, entry.before, entry.after
        return hashlib.sha256(ascii(facts).encode()).hexdigest()[:12]


class Credit(NamedTuple):
    amount: float
    grants: list[Grant]


class Grants:
    def __init__(self, grants: Iterable[Grant] = ()) -> None:
        self._by_case: dict[tuple[str, str, str, int], list[Grant]] = {}
        for grant in sorted(grants, key=lambda grant: grant.entry.after):
            entry = grant.entry
            key = entry.case_digest or case_digest(entry.case), entry.backend, entry.machine, entry.lnc
            self._by_case.setdefault(key, []).append(grant)

    def of(self, names: Sequence[Series]) -> list[Grant]:
        return [grant for s in names for grant in self._by_case.get((s.digest, s.backend, s.machine, s.lnc), ())]

    def committed(self, names: Sequence[Series]) -> list[str]:
        return [grant.id for grant in self.of(names) if grant.committed]

    def landed(self, names: Names, reading: Reading) -> list[Entry]:
        """Those for the reading's metric that its commit had."""
        ours = (grant for grant in self.of(names) if grant.entry.metric == reading.metric)
        return _distinct([grant.entry for grant in ours if grant.id in reading.point.acceptances])

    def with_landed(self, trial: Trial, names: Names, readings: Sequence[Reading]) -> list[Reading]:
        """The readings, with those from before an acceptance landed raised by what it accepted."""
        known = {grant.id: grant.entry for grant in self.of(names)}
        kept: list[Reading] = []
        had: set[str] = set()
        for reading in readings:
            gained, had = set(reading.point.acceptances) - had, set(reading.point.acceptances)
            if gained and not reading.accepted_in:
                entries = [known[each] for each in gained & known.keys() if known[each].metric == reading.metric]
                if gained - known.keys() or any(entry.model_version != trial.result.model_version for entry in entries):
                    kept = []  # by how much is not known
                counted = {earlier.value for earlier in kept if earlier.accepted_in}  # by the store's own mark
                if kept and (entries := [entry for entry in entries if entry.after not in counted]):
                    kept = raised(kept, _rise(trial, kept, _distinct(entries)))
            kept.append(reading)
        return kept

    def credit(self, trial: Trial, names: Names, anchor: Reading, readings: Sequence[Reading]) -> Credit:
        """How much of the result's growth over the anchor was accepted. What the baseline already has is spent."""
        result, added = trial.result, trial.value - anchor.value
        grants = [grant for grant in self.of(names) if grant.entry.metric == anchor.metric]
        grants = [g for g in grants if g.entry.inputs in ("", result.inputs) and not _is_spent(g, readings)]
        if not grants:
            return Credit(0.0, [])
        before = anchor.load() if any(grant.entry.work[0] for grant in grants) else None
        old = before.profile if before else []
        lines, work = steps.growth(old, result.profile), (steps.work(old), steps.work(result.profile))
        level, cover, used = anchor.value, _Cover(lines), []
        for grant in grants:
            entry, same_code = grant.entry, grant.entry.code_hash == result.code_hash
            repriced = entry.model_version != result.model_version
            if repriced and entry.work == work and (entry.lines or same_code):
                return Credit(added, [grant])
            if cover.add(grant, repriced) if entry.lines else grant.committed or same_code:
                used.append(grant)
                if not entry.work[0]:
                    reach = level * entry.after / entry.before if repriced and entry.before else entry.after
                    level = max(level, reach if repriced else min(level + entry.after - entry.before, reach))
        profiled = _distinct([grant.entry for grant in used if grant.entry.work[0]])
        unlisted = min(sum(entry.other_lines_us * steps.latency_share(entry) for entry in profiled), cover.unlisted_us)
        now = Step(before=anchor.value, after=trial.value, lines=lines)
        overlap = min(sum(map(steps.lost_overlap, profiled)), steps.lost_overlap(now))
        amount = level - anchor.value + cover.latency_us + unlisted + overlap
        return Credit(added if profiled and abs(added - amount) < _ROUNDING_US else amount, used)


class _Cover:
    """The lines that grew, and how far records cover each. What the baseline already has is not covered again."""

    def __init__(self, lines: Sequence[LineGrowth]) -> None:
        self._lines = lines
        self._reached: dict[int, float] = {}
        self.latency_us = 0.0

    def add(self, grant: Grant, repriced: bool) -> bool:
        """Whether it covers any. One that is not committed follows its author to other branches, so it is exact."""
        before, free = self.latency_us, dict(enumerate(self._lines))
        for accepted in grant.entry.lines:
            for index, line in free.items():
                if steps.is_same_line(accepted, line, whatever_its_work=grant.committed):
                    reached, now = self._reached.get(index, line.busy_us[0]), line.busy_us[1]
                    low, high = (0, now) if repriced and steps.no_more_work(line, accepted) else accepted.busy_us
                    covered = max(0.0, min(now - reached, high - max(low, reached)))
                    self._reached[index] = reached + covered
                    self.latency_us += covered * steps.latency_share(grant.entry)
                    del free[index]
                    break
        return self.latency_us > before + _ROUNDING_US

    @property
    def unlisted_us(self) -> float:
        return sum(steps.grown_us(line) for index, line in enumerate(self._lines) if index not in self._reached)


def raised(readings: Iterable[Reading], amount: float) -> list[Reading]:
    return [reading._replace(value=reading.value + amount) for reading in readings]


def _is_spent(grant: Grant, readings: Sequence[Reading]) -> bool:
    """A committed record is reverted with its change, and may land again with it. One outside git never leaves.

    The baseline may also be the accepted result itself, from before the record was written.
    """
    seen = readings[-1:] if grant.committed else readings
    return any(grant.id in reading.point.acceptances for reading in seen) or readings[-1].value == grant.entry.after


def _distinct(entries: Sequence[Entry]) -> list[Entry]:
    """Where a change grew and was accepted again, the larger entry includes the other."""
    kept: list[Entry] = []
    for entry in sorted(entries, key=lambda entry: -entry.after):
        if not any(entry.before == other.before and _share_a_line(entry, other) for other in kept):
            kept.append(entry)
    return kept


def _share_a_line(one: Entry, other: Entry) -> bool:
    ours, theirs = ({line.text for line in entry.lines} for entry in (one, other))
    return ours == theirs or not ours.isdisjoint(theirs)


def _rise(trial: Trial, readings: Sequence[Reading], entries: Sequence[Entry]) -> float:
    """The accepted value becomes the level, unless the change stood on a regression that is still open."""
    amount = sum(entry.after - entry.before for entry in entries)
    level = min(reading.value for reading in readings)
    small_steps = min(entry.before for entry in entries) - level
    within_limit = trial.metric == ESTIMATED_LATENCY and 0 < small_steps <= level * trial.limits.estimate_pct / 100
    return amount + small_steps * within_limit
