"""Telling when the time that was accepted for some lines has gone to others."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from trnlab.cases.result import Result
from trnlab.gate import steps
from trnlab.gate.acceptances import restarts, since_restart
from trnlab.gate.blame import match_lines
from trnlab.gate.history import Point, Reading, latest_lowest
from trnlab.gate.records import Entry
from trnlab.timing import LineCost

GIVEN_BACK = 0.1
"""The share of their accepted growth that lines must lose before other lines' growth counts against them, and the
share of that time which the others must take. Less is the price of an optimisation."""


def find_swap(result: Result, value: float, readings: Sequence[Reading], limit_pct: float) -> Sequence[Reading]:
    """The readings from before an acceptance in the store, if its lines have just got faster and others slower."""
    starts = [start for start in restarts(readings) if start]
    if not starts or not result.profile or _is_unchanged(result, value, readings[-1]):
        return ()
    for start in reversed(starts):
        accepted, before = readings[start], readings[:start]
        level = latest_lowest(since_restart(before))
        if value <= level.value * (1 + limit_pct / 100):
            continue
        old, new, last = level.load(), accepted.load(), readings[-1].load()
        if not (old and new and last):
            continue
        growth = {place: change for _, place, change in _changes(old, new) if place and change > 0}
        carried = {place: growth[source] for source, place, _ in _changes(new, last) if source in growth and place}
        moved: Counter[bool] = Counter()
        for place, _, change in _changes(last, result):
            moved.update({place in carried: change})
        if _is_swap(sum(carried.values()), -moved[True], moved[False], level.value * limit_pct / 100):
            return before
    return ()


def given_back(result: Result, value: float, last: Reading, landed: Sequence[Entry], limit_pct: float) -> float:
    """The same for the repository's records: the accepted latency that other lines have taken since `last`."""
    if not any(entry.lines for entry in landed) or _is_unchanged(result, value, last) or not (then := last.load()):
        return 0.0
    carried = back = elsewhere = 0.0
    for old, new in match_lines(then.profile, result.profile) if then.profile and result.profile else ():
        change = (new.busy_us if new else 0.0) - (old.busy_us if old else 0.0)
        if held := [(us, entry) for entry in landed if old and (us := _held_us(entry, old, result.model_version))]:
            accepted, share = sum(us for us, _ in held), max(steps.latency_share(entry) for _, entry in held)
            carried += share * accepted
            back += share * min(accepted, -change)
        else:
            elsewhere += change
    level = last.value - back
    return back if level > 0 and _is_swap(carried, back, elsewhere, level * limit_pct / 100) else 0


def _is_swap(accepted_us: float, back_us: float, elsewhere_us: float, limit_us: float) -> bool:
    return back_us > GIVEN_BACK * accepted_us > 0 and elsewhere_us > max(limit_us, GIVEN_BACK * back_us)


def _is_unchanged(result: Result, value: float, last: Reading) -> bool:
    """This spares most cases the loading of a profile."""
    then = last.value, last.point.code_hash, last.point.trace_digest
    return (value, result.code_hash, Point.of(result).trace_digest) == then


def _held_us(entry: Entry, cost: LineCost, model_version: str) -> float:
    """How much of a line's time is still what the entry accepted."""
    line = steps.line_growth(None, cost)
    for accepted in (each for each in entry.lines if steps.is_same_line(each, line, whatever_its_work=True)):
        if steps.same_work(accepted, line) and accepted.busy_us[1]:
            return cost.busy_us * steps.grown_us(accepted) / accepted.busy_us[1]
        if entry.model_version == model_version:
            return max(0.0, min(steps.grown_us(accepted), cost.busy_us - accepted.busy_us[0] - 1e-5))
    return 0.0


_Place = tuple[str, int, str] | None


def _changes(before: Result, after: Result) -> Iterator[tuple[_Place, _Place, float]]:
    """For each line: where it stood, where it stands, and by how much its time grew."""
    for pair in match_lines(before.profile, after.profile):
        old, new = ((line.file, line.line, line.op) if line else None for line in pair)
        was, now = (line.busy_us if line else 0.0 for line in pair)
        yield old, new, now - was
