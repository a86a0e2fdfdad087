"""Acceptances that live in the repository. Each raises a level once, by one slowdown, where that slowdown is."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field

from trnlab.cases.result import LineGrowth, Result, Series, Step, Verdict, case_digest
from trnlab.gate import blame, steps
from trnlab.gate.baselines import Names
from trnlab.gate.history import Reading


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

    def with_landed(self, result: Result, names: Names, readings: Sequence[Reading]) -> list[Reading]:
        """The readings, with those from before an acceptance landed raised by what it accepted."""
        known = {grant.id: grant.entry for grant in self.of(names)}
        kept: list[Reading] = []
        seen: set[str] = set()
        for reading in readings:
            gained = set(reading.point.acceptances) - seen
            seen |= gained
            if gained and not reading.accepted_in:
                entries = [known[each] for each in gained & known.keys() if known[each].metric == reading.metric]
                if gained - known.keys() or any(entry.model_version != result.model_version for entry in entries):
                    kept = []  # by how much is not known
                ends = {entry.before: entry.after for entry in sorted(entries, key=lambda entry: entry.after)}
                kept = raised(kept, sum(after - before for before, after in ends.items()))
            kept.append(reading)
        return kept

    def credit(self, result: Result, value: float, names: Names, anchor: Reading, spent: Sequence[Reading]) -> Credit:
        """How much of the result's growth over the anchor was accepted. What the baseline already has is spent."""
        landed = {each for reading in spent for each in reading.point.acceptances}
        grants = [g for g in self.of(names) if g.entry.metric == anchor.metric and g.id not in landed]
        grants = [grant for grant in grants if grant.entry.inputs in ("", result.inputs)]
        before = anchor.load() if any(grant.entry.work[0] for grant in grants) else None
        old = before.profile if before else []
        lines, work = steps.growth(old, result.profile), (steps.work(old), steps.work(result.profile))
        level, by_line, used = anchor.value, [0.0] * len(lines), []
        for grant in grants:
            entry = grant.entry
            repriced = entry.model_version != result.model_version
            if repriced and entry.work == work and (entry.lines or entry.code_hash == result.code_hash):
                return Credit(value - anchor.value, [grant])
            if entry.lines:
                shares = _shares(grant, lines, repriced)
                by_line, counts = list(map(max, by_line, shares)), any(shares)
            elif counts := grant.committed or entry.code_hash == result.code_hash:
                reach = level * entry.after / entry.before if repriced and entry.before else entry.after
                level = max(level, reach if repriced else min(level + entry.after - entry.before, reach))
            used += [grant] * counts
        return Credit(level - anchor.value + sum(by_line), used)


def raised(readings: Iterable[Reading], amount: float) -> list[Reading]:
    return [reading._replace(value=reading.value + amount) for reading in readings]


def _shares(grant: Grant, lines: Sequence[LineGrowth], repriced: bool) -> list[float]:
    """For each line that grew: its part of the accepted latency. Engines overlap, so that is not its busy time."""
    entry, shares = grant.entry, [0.0] * len(lines)
    latency_per_us = (entry.after - entry.before) / max(sum(map(steps.grown_us, entry.lines)), 1e-6)
    for accepted in entry.lines:
        for index, line in enumerate(lines):
            if not shares[index] and _is_same_line(accepted, line, grant.committed):
                less_work = min(1.0, accepted.count[1] / line.count[1])
                covered = steps.grown_us(line) * less_work if repriced else min(map(steps.grown_us, (line, accepted)))
                shares[index] = latency_per_us * covered
                break
    return shares


def _is_same_line(accepted: LineGrowth, line: LineGrowth, committed: bool) -> bool:
    """A record that is not committed follows its author from branch to branch, so it needs the very same work."""
    same_work = all(getattr(accepted, name)[1] == getattr(line, name)[1] for name in ("count", "bytes", "cores"))
    if same_work and accepted.op == line.op and blame.shape(accepted.text) == blame.shape(line.text):
        return True
    return committed and (accepted.op, accepted.text) == (line.op, line.text)
