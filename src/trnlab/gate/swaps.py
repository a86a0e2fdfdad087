"""Telling when the time that was accepted for some lines has gone to others."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from trnlab.cases.result import Result
from trnlab.gate.acceptances import restarts, since_restart
from trnlab.gate.blame import match_lines
from trnlab.gate.history import Reading

GIVEN_BACK = 0.1
"""The share of their accepted growth that lines must lose before other lines' growth counts against them."""


class Swap(NamedTuple):
    accepted: Reading
    before: Sequence[Reading]
    """The baseline as it was before that acceptance."""


def find_swap(result: Result, value: float, readings: Sequence[Reading], limit_pct: float) -> Swap | None:
    """Whether, since the last reading, the lines of an acceptance got faster and the others slower."""
    starts = [start for start in restarts(readings) if start]
    if not starts or not result.profile or value == readings[-1].value:
        return None
    for start in reversed(starts):
        accepted, before = readings[start], readings[:start]
        level = min(reversed(since_restart(before)), key=lambda reading: reading.value)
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
        if -moved[True] > GIVEN_BACK * sum(carried.values()) > 0 and moved[False] > level.value * limit_pct / 100:
            return Swap(accepted, before)
    return None


_Place = tuple[str, int, str] | None


def _changes(before: Result, after: Result) -> Iterator[tuple[_Place, _Place, float]]:
    """For each line: where it stood, where it stands, and by how much its time grew."""
    for pair in match_lines(before.profile, after.profile):
        old, new = ((line.file, line.line, line.op) if line else None for line in pair)
        was, now = (line.busy_us if line else 0.0 for line in pair)
        yield old, new, now - was
