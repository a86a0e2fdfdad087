"""Trying the rules on a launch, within a budget, and keeping the tips that gain."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from trnlab.profiling.advice.change import Change
from trnlab.profiling.advice.rules import RULES
from trnlab.profiling.advice.scene import Scene, Spot, work_us
from trnlab.profiling.results import Tip
from trnlab.timing.critical import Link
from trnlab.trace.sites import Site, Stack

LEAST_GAIN = 0.02
"""Of the latency. Less than this is within what any change to the order of instructions can move."""
_MOST_OF_THE_GAIN = 0.9
"""A tip names the fewest lines that give this share of what all of the rule's lines would."""
_OFF_PATH_SHARE = 0.1
"""Work beside the critical path counts too, since pauses that it causes throttle the Tensor Engine."""
_INSTRUCTIONS_TO_SCHEDULE = 1_500_000
_LEAST_TRIALS = 6


@dataclass
class _Candidate:
    rule: str
    spots: list[Spot]
    """The one with most at stake first."""
    stake_us: float
    """The time of their tasks on the critical path, with a share of their other time."""
    gain_us: float = 0.0


def advise(scene: Scene, path: Sequence[Link]) -> tuple[tuple[Tip, ...], tuple[str, ...]]:
    """At most one tip for each rule, largest gain first; and the rules for which the budget did not last."""
    least_us = LEAST_GAIN * (scene.chip.launch_us + scene.run.schedule.end_us)
    trials = _Trials(scene)
    candidates = [each for each in _candidates(scene, path) if each.stake_us >= least_us / 2]
    best: dict[str, _Candidate] = {}
    untried = []
    for candidate in _in_turn(candidates):
        if not trials.left:
            untried.append(candidate.rule)
            continue
        candidate.gain_us = trials.gain_us(candidate.spots)
        if candidate.rule not in best or candidate.gain_us > best[candidate.rule].gain_us:
            best[candidate.rule] = candidate
    for candidate in sorted(best.values(), key=lambda candidate: -candidate.gain_us):
        _narrow(candidate, trials, least_us)
    tips = [_tip(candidate) for candidate in best.values() if candidate.gain_us >= least_us]
    return tuple(sorted(tips, key=lambda tip: -tip.gain_us)), tuple(r for r in dict.fromkeys(untried) if r not in best)


class _Trials:
    def __init__(self, scene: Scene) -> None:
        self._run = scene.run
        self.left = max(_LEAST_TRIALS, _INSTRUCTIONS_TO_SCHEDULE // max(1, len(scene.steps)))

    def gain_us(self, spots: Sequence[Spot]) -> float:
        self.left -= 1
        change = Change(self._run)
        for spot in spots:
            spot.apply(change)
        return change.gain_us()


def _candidates(scene: Scene, path: Sequence[Link]) -> list[_Candidate]:
    stakes = [_OFF_PATH_SHARE * work_us(work) for work in scene.run.works]
    for task, _, us in path:
        stakes[task] += us

    def stake_us(tasks: Iterable[int]) -> float:
        return sum(map(stakes.__getitem__, tasks))

    candidates = []
    for rule, finders in RULES.items():
        for find in finders:
            if spots := sorted(find(scene), key=lambda spot: -stake_us(spot.tasks)):
                candidates.append(_Candidate(rule, spots, stake_us({task for spot in spots for task in spot.tasks})))
    return candidates


def _in_turn(candidates: list[_Candidate]) -> list[_Candidate]:
    """Each rule's first way comes before any rule's second."""
    ways = {rule: [id(each) for each in candidates if each.rule == rule] for rule in RULES}
    return sorted(candidates, key=lambda each: (ways[each.rule].index(id(each)), -each.stake_us))


def _narrow(candidate: _Candidate, trials: _Trials, least_us: float) -> None:
    """Fewer lines may gain as much, or more. Where all gain nothing, only the first is tried."""
    spots, count = candidate.spots, 1
    while count < len(spots) and trials.left and (count == 1 or candidate.gain_us >= least_us):
        gain_us = trials.gain_us(spots[:count])
        if gain_us >= max(least_us, _MOST_OF_THE_GAIN * candidate.gain_us):
            candidate.spots, candidate.gain_us = spots[:count], gain_us
            return
        count += (count + 1) // 2


def _tip(candidate: _Candidate) -> Tip:
    first, *others = candidate.spots
    also = dict.fromkeys(_where_it_differs(spot.stack, first.stack) for spot in others)
    also.pop(first.stack.site, None)
    return Tip(candidate.rule, *first.stack.site, first.message, candidate.gain_us, tuple(also), first.stack.frames)


def _where_it_differs(stack: Stack, first: Stack) -> Site:
    """Two calls of one helper are told apart by their callers."""
    return next((frame.site for frame in reversed(stack.frames) if frame not in first.frames), stack.site)
