"""What a later sweep, or an acceptance, says of a regression."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from trnlab.cases.result import ESTIMATE, ESTIMATE_ONLY, SKIP, Status
from trnlab.gate.history import Acceptance, Sweep
from trnlab.gate.records import Grant, Grants
from trnlab.gate.regressions import FAILURE, Ending, Sighting, State


@dataclass(frozen=True)
class Evidence:
    """Reads the sightings of one metric. It fetches a whole result only where the points leave a doubt."""

    metric: str
    grants: Grants
    """The committed ones."""
    sweeps: Mapping[str, Sweep]

    def ending(self, bad: Sighting, later: Sighting, good: Sighting | None) -> Ending | None:
        """`later` does not show the regression, and `good` came before it. None if `later` proves nothing."""
        fixed = Ending(State.FIXED, later.sweep)
        if later.point.status == Status.SKIPPED or SKIP in later.point.flagged:
            return None
        if self.metric in (FAILURE, SKIP):
            unchecked = bad.point.status == Status.FAILED and self._is_unchecked(later, bad)
            other_seed = later.sweep.seed != bad.sweep.seed and later.ran_same_code(bad)
            return None if self.metric == FAILURE and (unchecked or other_seed) else fixed
        if self.metric not in later.point.values or later.point.status not in (Status.PASSED, Status.REGRESSED):
            return None
        if self._is_comparable(later, bad) and self._is_back(later, bad, good):
            return fixed
        return self._by_verdict(bad, later)

    def is_worse(self, one: Sighting, than: Sighting) -> bool:
        """By more than the gate lets pass."""
        if not self._is_comparable(one, than) or self._value(one) <= self._value(than):
            return False
        verdict = than.verdict(self.metric)
        return self._value(one) > self._value(than) * (1 + ((verdict and verdict.detectable_pct) or 0) / 100)

    def acceptances(self, sighting: Sighting) -> list[Acceptance]:
        """Those that were given for this very result, in the store or in the repository, or that excused it."""
        if self.metric == FAILURE:
            return []
        point = sighting.point
        if point.status != Status.REGRESSED:
            return self._excuses(sighting)
        unspent = (grant for grant in self._grants(sighting) if grant.id not in point.acceptances)
        written = [grant.acceptance for grant in unspent if self._was_written_for(grant, sighting)]
        return distinct([*sighting.sweep.notes.get(sighting.series, ()), *written])

    def _by_verdict(self, bad: Sighting, later: Sighting) -> Ending | None:
        """The gate passes a figure that is not back at its level."""
        verdict = later.verdict(self.metric)
        if verdict is None or verdict.reason == "no-store" or verdict.open_pct:
            return None
        brought = set(later.point.acceptances) - set(bad.point.acceptances)
        records = [grant.acceptance for grant in self._grants(later) if grant.id in brought]
        if acceptances := self._excuses(later) if verdict.accepted_in else records:
            return Ending(State.ACCEPTED, later.sweep, acceptances=distinct(acceptances))
        if later.sweep.chose_baseline or later.series.method != bad.series.method:
            return None  # it was held against something else than the regression's level
        if verdict.baseline is None:
            return Ending(State.GONE, later.sweep, "the case can no longer be compared with its baseline")
        same_kernel = bool(bad.point.code_hash) and later.point.code_hash == bad.point.code_hash
        if self._value(later) >= self._value(bad) if self._is_comparable(later, bad) else same_kernel:
            return Ending(State.GONE, later.sweep, "the gate's limit or level has changed")
        return Ending(State.FIXED, later.sweep)

    def _excuses(self, sighting: Sighting) -> list[Acceptance]:
        where = sighting.point.accepted_in or ""
        found = [grant.acceptance for grant in self._grants(sighting) if grant.file == where]
        found += self.sweeps[where].notes.get(sighting.series, ()) if where in self.sweeps else ()
        if not found and (verdict := sighting.verdict(self.metric)):
            found = [Acceptance.of(verdict)]
        return distinct(found)

    def _grants(self, sighting: Sighting) -> Iterator[Grant]:
        names = [sighting.series, *map(sighting.series.of_case, sighting.point.formerly)]
        return (grant for grant in self.grants.of(names) if grant.entry.metric == self.metric)

    def _was_written_for(self, grant: Grant, sighting: Sighting) -> bool:
        entry, point = grant.entry, sighting.point
        if self.metric == SKIP or entry.after == self._value(sighting):
            return True
        if not entry.code_hash or entry.code_hash != point.code_hash or entry.inputs not in ("", point.inputs):
            return False
        verdict = sighting.verdict(self.metric)
        limit = entry.after * (1 + ((verdict and verdict.detectable_pct) or 0) / 100)
        return entry.model_version != point.model_version or self._value(sighting) <= limit

    def _is_back(self, later: Sighting, bad: Sighting, good: Sighting | None) -> bool:
        value = self._value(later)
        if value >= self._value(bad):
            return False
        if good and self._is_comparable(later, good) and value <= self._value(good):
            return True
        verdict = bad.verdict(self.metric)
        return bool(verdict and value <= (verdict.baseline or 0) * (1 + (verdict.detectable_pct or 0) / 100))

    def _is_comparable(self, one: Sighting, other: Sighting) -> bool:
        return one.is_comparable(other, self.metric)

    def _value(self, sighting: Sighting) -> float:
        return sighting.point.values.get(self.metric, 0.0)

    @staticmethod
    def _is_unchecked(later: Sighting, bad: Sighting) -> bool:
        return (later.series.method, bad.series.method) == (ESTIMATE_ONLY, ESTIMATE)


def distinct(acceptances: Iterable[Acceptance]) -> list[Acceptance]:
    """Oldest first. One `trnlab accept` leaves its words in the store, in a record, and in later verdicts."""
    kept: dict[tuple[str, str], Acceptance] = {}
    for each in sorted(acceptances, key=lambda each: (not each.time, not each.file, each.time)):
        kept.setdefault((each.by, each.reason), each)
    return sorted(kept.values(), key=lambda each: each.time)
