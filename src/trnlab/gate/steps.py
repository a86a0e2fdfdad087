"""What makes a slowdown recognisable in another checkout and under another timing model."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from itertools import accumulate
from pathlib import PurePath
from typing import TypeVar

from trnlab.cases.result import LineGrowth, Step
from trnlab.gate import blame
from trnlab.timing import LineCost
from trnlab.timing.accounts import merge_lines

AnyStep = TypeVar("AnyStep", bound=Step)

MAX_LINES = 64
_NEGLIGIBLE = 0.005
"""Lines that together add less than this share of the latency are not listed."""
_AMOUNTS = ("count", "bytes", "operand_bytes")
_WORK = (*_AMOUNTS, "cores")


def step(before: float, after: float, old: Sequence[LineCost] = (), new: Sequence[LineCost] = ()) -> Step:
    lines = [
        line.model_copy(update={"busy_us": tuple(round(each, 6) for each in line.busy_us)}) for line in growth(old, new)
    ]
    rests = accumulate(map(grown_us, reversed(lines[1:])))
    listed = len(lines) - sum(rest < _NEGLIGIBLE * before for rest in rests)
    return shortened(Step(before=before, after=after, work=(work(old), work(new)), lines=lines), min(listed, MAX_LINES))


def shortened(whole: AnyStep, most: int) -> AnyStep:
    """With only the lines that grew most, and the sum of the others."""
    others = round(whole.other_lines_us + sum(map(grown_us, whole.lines[most:])), 6)
    return whole.model_copy(update={"lines": whole.lines[:most], "other_lines_us": others})


def growth(old: Sequence[LineCost], new: Sequence[LineCost]) -> list[LineGrowth]:
    """The lines that take longer, worst first."""
    pairs = blame.match_lines(old, new) if old else []
    lines = [
        line_growth(then, now) for then, now in pairs if now and now.busy_us - (then.busy_us if then else 0) > 1e-6
    ]
    return sorted(lines, key=lambda line: -grown_us(line))


def grown_us(line: LineGrowth) -> float:
    return line.busy_us[1] - line.busy_us[0]


def lost_overlap(step: Step) -> float:
    """The part of a slowdown that its lines' own time does not explain."""
    return max(0.0, step.after - step.before - _lines_us(step))


def latency_share(step: Step) -> float:
    """How much of its lines' growth showed in the latency. Engines overlap, so some may be hidden."""
    return min(1.0, (step.after - step.before) / max(_lines_us(step), 1e-6))


def _lines_us(step: Step) -> float:
    return sum(map(grown_us, step.lines)) + step.other_lines_us


def same_work(one: LineGrowth, other: LineGrowth) -> bool:
    return all(getattr(one, name)[1] == getattr(other, name)[1] for name in _WORK)


def no_more_work(line: LineGrowth, than: LineGrowth) -> bool:
    return line.cores[1] >= than.cores[1] and all(getattr(line, n)[1] <= getattr(than, n)[1] for n in _AMOUNTS)


def is_same_line(accepted: LineGrowth, line: LineGrowth, *, whatever_its_work: bool) -> bool:
    """It says the same, or does the same work under other names."""
    if accepted.op != line.op:
        return False
    renamed = same_work(accepted, line) and blame.shape(accepted.text) == blame.shape(line.text)
    return renamed or (whatever_its_work and accepted.text == line.text)


def work(profile: Sequence[LineCost]) -> str:
    lines = merge_lines(profile, by_engine=False)
    facts = sorted((line.op, blame.shape(line.text), *(getattr(line, name) for name in _WORK)) for line in lines)
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:12] if facts else ""


def line_growth(old: LineCost | None, new: LineCost) -> LineGrowth:
    figures = {name: (getattr(old, name, 0), getattr(new, name)) for name in (*_WORK, "busy_us")}
    return LineGrowth(at=f"{PurePath(new.file).name}:{new.line}", op=new.op, text=new.text, **figures)
