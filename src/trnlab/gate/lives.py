"""From a store's sweeps to its regressions: which sightings are one item, and how each item has ended."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from trnlab.cases.result import ESTIMATE, ESTIMATE_ONLY, Series, Status, whole_suite
from trnlab.gate.endings import Evidence, distinct
from trnlab.gate.history import Acceptance, Sweep
from trnlab.gate.records import Grants
from trnlab.gate.regressions import Ending, Regression, Sighting, State, troubles
from trnlab.gate.succession import Succession
from trnlab.gate.vanished import vanished

ABANDONED_DAYS = 30
"""Work on the side that nobody sweeps for this long is taken to be given up."""
_OPEN = Ending(State.OPEN)


def regressions(succession: Succession, grants: Grants, now: float) -> list[Regression]:
    """All that the sweeps have seen. `grants` are the repository's committed acceptances."""
    sweeps, removals = {sweep.run_id: sweep for sweep in succession.by_time}, _Removals(succession)
    found: list[Regression] = []
    for case in _troubled_cases(succession.by_time):
        together: dict[object, Regression] = {}
        for metric in dict.fromkeys(metric for sighting in case.values() for metric in troubles(sighting.point)):
            life = _Life(case, Evidence(metric, grants, sweeps), succession, removals, now)
            for each in life.regressions():
                key = each.first, each.latest, each.state, each.ending.sweep
                twin = together.get(key)
                together[key] = _joined(twin, each) if twin else each
        found += together.values()
    return found


def _joined(one: Regression, other: Regression) -> Regression:
    sightings = sorted({*one.sightings, *other.sightings}, key=lambda sighting: sighting.sweep.time)
    return replace(one, metrics=[*one.metrics, *other.metrics], sightings=sightings)


def _troubled_cases(sweeps: Sequence[Sweep]) -> Iterable[dict[Sweep, Sighting]]:
    """The results of each case that ever had trouble, under all its ids, and with or without arithmetic."""
    troubled: set[Series] = set()
    renamed: dict[Series, Series] = {}
    for sweep in sweeps:
        for series, point in sweep.points.items():
            if troubles(point):
                troubled.add(_plain(series))
            if point.formerly:
                renamed |= {_plain(series.of_case(case)): _plain(series) for case in point.formerly}
            if renamed:
                renamed.pop(_plain(series), None)  # an id that is in use again is a case of its own

    def newest(series: Series) -> Series:
        while series in renamed:
            series = renamed[series]
        return series

    cases: dict[Series, dict[Sweep, Sighting]] = {newest(series): {} for series in troubled}
    for sweep in sweeps if cases else ():
        for series, point in sweep.points.items():
            if (case := cases.get(newest(_plain(series)))) is not None:
                case[sweep] = Sighting(sweep, series, point)
    return cases.values()


def _plain(series: Series) -> Series:
    return replace(series, method=ESTIMATE) if series.method == ESTIMATE_ONLY else series


class _Removals:
    """What it means that a later sweep lacks a case. Mostly nothing: it chose other cases, or was interrupted."""

    def __init__(self, succession: Succession) -> None:
        self._was_deleted = succession.commits.was_deleted
        self._places = succession.places
        self._vanished = cache(
            lambda later, sweep: set(vanished(later, later.points, [replace(sweep, filtered=False)]))
        )
        self._suites = cache(lambda sweep: {(each.suite, _plain(each).setup) for each in sweep.points})

    def ending(self, bad: Sighting, later: Sweep) -> Ending | None:
        series, sweep = bad.series, bad.sweep
        is_alike = later.backend == sweep.backend  # spares reading the other backends' results
        is_imported = is_alike and (series.suite, _plain(series).setup) in self._suites(later)
        if is_imported and series.case == whole_suite(series.suite):
            return Ending(State.FIXED, later)
        if not later.complete:
            return None
        if is_alike and series in self._vanished(later, sweep):
            return Ending(State.GONE, later, "the case was removed")
        source = sweep.suites.get(series.suite, "")
        left = later.all_suites and sweep.all_suites and later.suites and series.suite not in later.suites
        if left or (later in self._places and series.suite not in later.suites and self._was_deleted(source)):
            return Ending(State.GONE, later, "the suite was removed")
        return None


@dataclass(eq=False)
class _Stretch:
    """Sightings that follow one another with no sound result between them."""

    sightings: list[Sighting]
    ending: Ending = _OPEN
    echoes: list[Sighting] = field(default_factory=list)
    """Those of work on the side that only inherited it."""


class _Life:
    """The regressions of one metric of one case."""

    def __init__(
        self,
        case: Mapping[Sweep, Sighting],
        evidence: Evidence,
        succession: Succession,
        removals: _Removals,
        now: float,
    ) -> None:
        self._case, self._evidence, self._succession, self._removals = case, evidence, succession, removals
        self._now = now
        bad = (sighting for sighting in case.values() if self._is_bad(sighting))
        self._bad = sorted(bad, key=lambda sighting: succession.order(sighting.sweep))
        self._bases = {each: self._base(each) for each in self._bad if not self._is_default(each)}
        self._inherited = {
            each: base
            for each, base in self._bases.items()
            if base and self._is_bad(base) and not evidence.is_worse(each, base)
        }

    def regressions(self) -> Iterator[Regression]:
        for stretch in self._without_copies(self._stretches()):
            for part in self._apart_by_acceptance(stretch):
                yield self._regression(part)

    def _stretches(self) -> list[_Stretch]:
        of: dict[Sighting, _Stretch] = {}
        for sighting in reversed(self._bad):
            if sighting not in self._inherited:
                then = self._next(sighting)
                stretch = of[then] if isinstance(then, Sighting) else _Stretch([], then)
                stretch.sightings.insert(0, sighting)
                of[sighting] = stretch
        for sighting, base in self._inherited.items():
            of[base].echoes.append(sighting)
        return list(dict.fromkeys(of.values()))[::-1]

    def _next(self, bad: Sighting) -> Sighting | Ending:
        base = self._bases.get(bad)
        on_top = base is not None and self._is_bad(base)
        if on_top and (acceptances := self._evidence.acceptances(bad)):  # what lies beneath it stays open
            return Ending(State.ACCEPTED, acceptances=acceptances)
        removed = None
        for sweep in self._succession.after(bad.sweep):
            if (later := self._case.get(sweep)) is None:
                removed = removed or self._removals.ending(bad, sweep)
                if removed and removed.state is State.FIXED:
                    return removed
            elif later in self._inherited:
                return Ending(State.FIXED, sweep) if on_top else self._inherited[later]
            elif self._is_bad(later):
                return later
            elif ending := self._evidence.ending(bad, later, base or self._before(bad)):
                return ending
            else:
                removed = None
        return removed or self._unswept(bad.sweep)

    def _unswept(self, sweep: Sweep) -> Ending:
        if sweep in self._succession.places:
            return _OPEN
        if self._succession.has_lost_its_branch(sweep):
            return Ending(State.GONE, why="its branch was deleted")
        if self._now - sweep.time > ABANDONED_DAYS * 86_400:
            return Ending(
                State.GONE, why=f"it never reached the default branch, and was not swept for {ABANDONED_DAYS} days"
            )
        return _OPEN

    def _without_copies(self, stretches: list[_Stretch]) -> list[_Stretch]:
        """A squash merge, a cherry-pick or a branch of a branch shows the same regression in another place."""
        homes = [each for each in stretches if each.ending.state is State.OPEN or self._is_default(each.sightings[-1])]
        copies: set[_Stretch] = set()
        for stretch in stretches:
            last = stretch.sightings[-1]
            if self._is_default(last) or stretch.ending.state in (State.FIXED, State.ACCEPTED):
                continue
            others = (other for other in homes if other is not stretch and other not in copies)
            if home := next((other for other in others if self._holds(other, stretch)), None):
                both = [*home.sightings, *stretch.sightings]
                home.sightings = sorted(both, key=lambda sighting: self._succession.order(sighting.sweep))
                copies.add(stretch)
        return [stretch for stretch in stretches if stretch not in copies]

    def _holds(self, home: _Stretch, copy: _Stretch) -> bool:
        last, succession = copy.sightings[-1], self._succession
        twins = (each for each in home.sightings if self._is_twin(each, last))
        if self._is_default(home.sightings[-1]):
            return any(self._is_default(each) and each.sweep not in succession.beneath(last.sweep) for each in twins)
        built_on = (each for each in home.sightings if succession.is_built_on(copy.sightings[0].sweep, each.sweep))
        inherits = (not self._evidence.is_worse(last, each) for each in built_on)
        return any(twins) or any(inherits)

    def _is_twin(self, one: Sighting, other: Sighting) -> bool:
        same_code = bool(one.point.code_hash) and one.point.code_hash == other.point.code_hash
        return same_code and not (self._evidence.is_worse(one, other) or self._evidence.is_worse(other, one))

    def _apart_by_acceptance(self, stretch: _Stretch) -> Iterator[_Stretch]:
        """An acceptance ends what it covers. What is worse still, or what the gate flags in spite of it, is new."""
        rest, echoes = stretch.sightings, stretch.echoes
        given = {each: self._evidence.acceptances(each) for each in [*rest, *echoes]}
        while rest:
            mine = [*rest, *self._echoes_of(rest, echoes)]
            if (accepted := next((each for each in mine if given[each]), None)) is None:
                yield _Stretch(rest, stretch.ending, mine[len(rest) :])
                return
            end = rest.index(self._inherited.get(accepted, accepted)) + 1
            earlier = (each for each in rest[: end - 1] if not self._evidence.is_worse(each, accepted))
            covered = rest[:end] if self._is_default(accepted) or accepted in rest else [*earlier, rest[end - 1]]
            covered += [each for each in rest[end:] if self._is_covered(each, accepted, given)]
            own_echoes, done = self._echoes_of(covered, echoes), set(covered)
            rest = [each for each in rest if each not in done]
            acceptances = [one for each in [*covered, *own_echoes] for one in given[each]]
            acceptances += () if rest else stretch.ending.acceptances
            yield _Stretch(covered, Ending(State.ACCEPTED, acceptances=distinct(acceptances)), own_echoes)

    def _echoes_of(self, sightings: Iterable[Sighting], echoes: Iterable[Sighting]) -> list[Sighting]:
        bases = set(sightings)
        return [echo for echo in echoes if self._inherited[echo] in bases]

    def _is_covered(self, later: Sighting, accepted: Sighting, given: Mapping[Sighting, Sequence[Acceptance]]) -> bool:
        if self._evidence.is_worse(later, accepted):
            return False
        return bool(given[later]) or later.sweep.time < max(each.time for each in given[accepted])

    def _regression(self, stretch: _Stretch) -> Regression:
        own, succession = stretch.sightings, self._succession
        latest = own[-1]
        if not self._is_default(latest):
            latest = max(own, key=lambda each: (not each.sweep.ran_edits, each.sweep.time))
        committed = [each for each in own if not each.sweep.ran_edits]
        if self._is_default(latest):  # a commit that was squashed or amended is no longer the one to blame
            committed = [s for s in committed if self._is_default(s) or succession.is_built_on(latest.sweep, s.sweep)]
        kept = [each for each in committed if not succession.commits.is_discarded(each.sweep)]
        first = (kept or committed or own)[0]
        course = own[own.index(first) : own.index(latest) + 1]
        return Regression(
            metrics=[self._evidence.metric],
            sightings=sorted([*own, *stretch.echoes], key=lambda each: each.sweep.time),
            first=first,
            latest=latest,
            course=[each for each in course if each == first or self._is_default(each) == self._is_default(latest)],
            on_default_branch=self._is_default(latest),
            ending=stretch.ending,
            sweeps=self._evidence.sweeps,
        )

    def _base(self, sighting: Sighting) -> Sighting | None:
        """The default branch's result where this work left it."""
        return self._first_telling(self._succession.beneath(sighting.sweep))

    def _before(self, sighting: Sighting) -> Sighting | None:
        """The default branch's last sound result before one of its own."""
        place = self._succession.places.get(sighting.sweep, 0)
        earlier = filter(None, map(self._case.get, reversed(self._succession.default_branch[:place])))
        return next((each for each in earlier if each.point.status == Status.PASSED and not self._is_bad(each)), None)

    def _first_telling(self, sweeps: Iterable[Sweep]) -> Sighting | None:
        found = filter(None, map(self._case.get, sweeps))
        telling = (Status.PASSED, Status.REGRESSED)
        return next((each for each in found if self._is_bad(each) or each.point.status in telling), None)

    def _is_bad(self, sighting: Sighting) -> bool:
        return self._evidence.metric in troubles(sighting.point)

    def _is_default(self, sighting: Sighting) -> bool:
        return sighting.sweep in self._succession.places
