"""What a second look makes of a measurement: a second run, or better, turns with the baseline's own program."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from trnlab.cases.result import Pairs, Result, Verdict
from trnlab.gate.explaining import Explainer
from trnlab.gate.history import MEASURED, Point, Reading
from trnlab.gate.latency import SETTLED, typical
from trnlab.gate.rules import MACHINE_FACTOR, Trial, is_beside_device, least_paired_pct, program


class WantedTurns(NamedTuple):
    baseline: Reading
    least_pct: float
    """The slowdown that they must tell from none."""


class TakenTurns(NamedTuple):
    baseline: Reading
    pairs: dict[str, Pairs]
    """By clock."""
    why_none: str = ""


@dataclass(frozen=True)
class Confirmation:
    verdict_of: Callable[[Trial, tuple[Pairs, Reading] | None], Verdict]
    """By the pairs, or with None by the stored runs."""
    explainer: Explainer

    def wanted(self, trial: Trial, first: Verdict, readings: Sequence[Reading]) -> WantedTurns | None:
        """The noise between runs can hide a slowdown, so any change to the program is reason enough."""
        position = max(index for index, each in enumerate(readings) if each.sweep.run_id == first.compared_with[-1])
        anchor, least = readings[position], least_paired_pct(trial)
        in_doubt = (
            first.outcome == "regressed"
            or (len(readings) < SETTLED and (first.change_pct or 0) > least)
            or not _same_program(anchor.point, Point.of(trial.result))
            or self.explainer.changed_setting(anchor, trial.result)
        )
        return (
            WantedTurns(before_small_steps(readings[: position + 1]), least) if in_doubt and least < math.inf else None
        )

    def earlier_pairs(self, result: Result, baseline: Reading, regressions: Sequence[Reading]) -> dict[str, Pairs]:
        """The pairs that last showed this very program to be slower. Turns that fail today must not clear it."""
        last = regressions[-1] if regressions else None
        if not (last and _same_program(last.point, Point.of(result))) or self.explainer.changed_setting(last, result):
            return {}
        if (earlier := last.load()) is None:
            return {}
        against = (verdict for verdict in earlier.verdicts if verdict.compared_with == [baseline.sweep.run_id])
        slower = {verdict.metric for verdict in against if verdict.outcome == "regressed"}
        return {clock: pairs for clock, pairs in earlier.pairs.items() if clock in slower}

    def by_turns(
        self, trials: Sequence[Trial], verdicts: Sequence[Verdict], turns: TakenTurns, again: Result | None
    ) -> dict[str, Verdict]:
        """By metric, the verdicts that the turns settle. `verdicts` are by the stored runs."""
        settled: dict[str, Verdict] = {}
        for trial, first in zip(trials, verdicts, strict=True):
            if trial.metric not in MEASURED or not first.baseline:
                continue
            anchor = turns.baseline.sweep.reading([turns.baseline.series], trial.metric)
            if anchor and (pairs := turns.pairs.get(trial.metric)):
                later = [pairs.candidate, again.samples.get(trial.metric) if again else None]
                time = min(typical(each) for each in later if each) - sum(map(_machines_part_us, settled.values()))
                settled[trial.metric] = self._settle(
                    trial, first, self.verdict_of(trial, (pairs, anchor)), anchor, time
                )
        return settled

    def _settle(self, trial: Trial, first: Verdict, paired: Verdict, anchor: Reading, later_us: float) -> Verdict:
        """`later_us` is the least that the case took after its first run."""
        assert paired.turns is not None
        assert paired.change_pct is not None
        if paired.outcome in ("regressed", "accepted") or first.outcome not in ("regressed", "accepted"):
            return paired
        if first.outcome == "accepted":
            return first
        if later_us <= 0 or self.verdict_of(trial._replace(value=later_us), None).outcome != "regressed":
            paired.summary += f"; a first run at {first.change_pct:+.1f}% did not repeat"
            return paired
        if paired.change_pct > (first.detectable_pct or 0):
            first.summary += f"; confirmed by a second run, and at {paired.change_pct:+.1f}% by noisy turns"
            return first
        shift = paired.turns.baseline_shift_pct
        shared = f"{program(trial.result)} is as slow now ({shift:+.1f}%)"
        if self._only_the_machine_differs(trial, anchor) and 1 + shift / 100 < MACHINE_FACTOR:
            paired.turns.slower_machine = True
            paired.summary += f"; the run was {first.change_pct:+.1f}% over its level, but {shared}: a slower machine"
            return paired
        first.turns = paired.turns
        first.summary += f"; in turns, {shared}, so the runtime or the machine got slower, and not the code"
        return first

    def _only_the_machine_differs(self, trial: Trial, anchor: Reading) -> bool:
        """Host time beside device time is there to catch a slower runtime, which slows the baseline's NEFF too."""
        return not (
            is_beside_device(trial.result, trial.metric) or self.explainer.changed_setting(anchor, trial.result)
        )


def by_second_run(first: Verdict, second: Verdict) -> Verdict:
    """`first` regressed."""
    if second.outcome == "regressed":
        first.summary += f"; confirmed by a second run ({second.change_pct:+.1f}%)"
        return first
    second.summary += f"; a first run at {first.change_pct:+.1f}% did not repeat"
    return second


def before_small_steps(readings: Sequence[Reading]) -> Reading:
    """The newest reading; or, if its program passed although turns showed it to be slower, the one that it was held to.

    So steps that each stay under the limit add up.
    """
    newest = readings[-1]
    *_, first = takewhile(lambda reading: _same_program(reading.point, newest.point), reversed(readings))
    result = first.load() if first is not readings[0] else None
    for verdict in result.verdicts if result else ():
        is_step = verdict.turns and (verdict.change_pct or 0) > 2 * (verdict.noise_pct or 0)
        if verdict.metric == newest.metric and verdict.outcome == "unchanged" and is_step:
            return next((each for each in readings if each.sweep.run_id in verdict.compared_with), newest)
    return newest


def _same_program(one: Point, other: Point) -> bool:
    return (one.code_hash, one.trace_digest) == (other.code_hash, other.trace_digest)


def _machines_part_us(verdict: Verdict) -> float:
    """How much of the time a slower machine was found to have added."""
    if not (verdict.turns and verdict.turns.slower_machine and verdict.baseline):
        return 0.0
    return verdict.baseline * (1 - 1 / (1 + verdict.turns.baseline_shift_pct / 100))
