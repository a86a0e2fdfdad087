"""The profiles of launches that run one after another, added up."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, repeat
from typing import NamedTuple

from trnlab.profiling.launch import profile
from trnlab.profiling.path import add_up
from trnlab.profiling.results import PathLine, Profile, Tip
from trnlab.timing import Costs
from trnlab.trace import Trace


class Part(NamedTuple):
    profile: Profile
    launches: float
    """How often this very launch is made. In a weighted total, it need not be a whole number."""

    @property
    def total_us(self) -> float:
        return self.launches * self.profile.latency_us


@dataclass(frozen=True)
class Series:
    parts: Sequence[Part]
    """Each distinct launch once, the one with the most time first."""

    @property
    def latency_us(self) -> float:
        return sum(part.total_us for part in self.parts)

    @property
    def launch_us(self) -> float:
        return sum(part.launches * part.profile.launch_us for part in self.parts)

    @cached_property
    def critical_path(self) -> tuple[PathLine, ...]:
        return add_up((line, launches) for each, launches in self.parts for line in each.critical_path)

    @cached_property
    def advice(self) -> tuple[Tip, ...]:
        """A tip that several launches share has the words of the longest, and the gain of all."""
        merged: dict[tuple[str, str, int], Tip] = {}
        for each, launches in self.parts:
            for tip in each.advice:
                first = merged.get(key := (tip.rule, tip.file, tip.line), replace(tip, gain_us=0))
                also = tuple(dict.fromkeys(first.also + tip.also))
                merged[key] = replace(first, gain_us=first.gain_us + launches * tip.gain_us, also=also)
        return tuple(sorted(merged.values(), key=lambda tip: -tip.gain_us))


def profile_series(
    traces: Iterable[Trace], weights: Iterable[float], costs: Costs, *, advice: bool, lnc: int
) -> Series:
    """A trace that is given several times is profiled once. Without a weight, it counts once each time."""
    counts: Counter[Trace] = Counter()
    for trace, weight in zip(traces, chain(weights, repeat(1)), strict=False):
        counts.update({trace: weight})
    parts = [Part(profile(trace, costs, advice=advice, lnc=lnc), count) for trace, count in counts.items()]
    return Series(sorted(parts, key=lambda part: -part.total_us))
