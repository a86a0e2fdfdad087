"""Describing a slowdown so that it can be recognised again, in another checkout and under another timing model."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from pathlib import PurePath

from trnlab.cases.result import LineGrowth, Step
from trnlab.gate import blame
from trnlab.timing import LineCost
from trnlab.timing.accounts import merge_lines

MAX_LINES = 8
"""Those that grew most. They stand for the whole slowdown."""


def step(before: float, after: float, old: Sequence[LineCost] = (), new: Sequence[LineCost] = ()) -> Step:
    rounded = [
        line.model_copy(update={"busy_us": tuple(round(each, 6) for each in line.busy_us)})
        for line in growth(old, new)[:MAX_LINES]
    ]
    return Step(before=before, after=after, work=(work(old), work(new)), lines=rounded)


def growth(old: Sequence[LineCost], new: Sequence[LineCost]) -> list[LineGrowth]:
    """The lines that take longer, worst first."""
    pairs = blame.match_lines(old, new) if old else []
    lines = [_growth(then, now) for then, now in pairs if now and now.busy_us - (then.busy_us if then else 0) > 1e-6]
    return sorted(lines, key=lambda line: -grown_us(line))


def grown_us(line: LineGrowth) -> float:
    return line.busy_us[1] - line.busy_us[0]


def work(profile: Sequence[LineCost]) -> str:
    lines = merge_lines(profile, by_engine=False)
    facts = sorted((line.op, blame.shape(line.text), line.count, line.bytes, line.cores) for line in lines)
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:12] if facts else ""


def _growth(old: LineCost | None, new: LineCost) -> LineGrowth:
    figures = {name: (getattr(old, name, 0), getattr(new, name)) for name in ("count", "bytes", "cores", "busy_us")}
    return LineGrowth(at=f"{PurePath(new.file).name}:{new.line}", op=new.op, text=new.text, **figures)
