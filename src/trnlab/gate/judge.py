"""A result and its history in, verdicts out."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from trnlab.cases.result import (
    ESTIMATED_LATENCY,
    NO_TURNS,
    NOT_COMPARED,
    SKIP,
    Outcome,
    Pairs,
    Result,
    Series,
    Status,
    Step,
    Verdict,
)
from trnlab.gate import confirming, explaining
from trnlab.gate.acceptances import Acceptances, since_restart
from trnlab.gate.base import Base
from trnlab.gate.baselines import Baselines, Names, same_model
from trnlab.gate.confirming import Confirmation, TakenTurns, WantedTurns
from trnlab.gate.history import MEASURED, Draw, Point, Reading, Sweep, latest_lowest
from trnlab.gate.levels import Levels, accept_by_record
from trnlab.gate.lineage import Lineage
from trnlab.gate.records import Grant, Grants
from trnlab.gate.renames import Catalogue, Renames
from trnlab.gate.rules import Trial, control
from trnlab.gate.standing import settled
from trnlab.gate.thresholds import Limits, Thresholds
from trnlab.gate.vanished import vanished


class Rerun(NamedTuple):
    """A second run of a case, with the inputs that this id and seed draw."""

    series: Series
    seed: int


class Gate:
    """Judges the results of the `current` sweep against `earlier` ones, or against a chosen `baseline`."""

    def __init__(
        self,
        current: Sweep,
        earlier: Iterable[Sweep],
        lineage: Lineage | None = None,
        thresholds: Thresholds | None = None,
        baseline: Sequence[Sweep] | None = None,
        catalogue: Catalogue | None = None,
        grants: Grants | None = None,
        base: Base | None = None,
    ) -> None:
        self._current = settled(current, lineage)
        self._thresholds = thresholds or Thresholds()
        self._grants = grants or Grants()
        self.base = base
        """Set if the chosen baseline is a commit."""
        self._baselines = Baselines(self._current, earlier, lineage, baseline)
        self._acceptances = Acceptances(self._baselines, lineage)
        self._explainer = explaining.Explainer(self._current)
        self._confirmation = Confirmation(self._verdict, self._explainer)
        self._on_a_branch = lineage is not None and bool(lineage.trunk) and current.commit not in lineage.trunk
        self._listed = catalogue.digests if catalogue else frozenset()
        self.renames = Renames(self._current, self._baselines, catalogue)

    def judge(
        self, result: Result, second: tuple[Rerun, Result] | None = None, turns: TakenTurns | None = None
    ) -> Result:
        """The result with its verdicts. `second` and `turns` are what `wants_rerun` and `wants_turns` asked for."""
        if result.status is Status.SKIPPED and self.base and self.base.runs(result, self._listed):
            verdicts = [self._verdict_on_skip(result)]
        elif result.status is Status.PASSED:
            verdicts = [self._verdict(trial) for trial in self._trials(result)]
        else:
            return result
        again = second[1] if second else None
        if turns and not turns.pairs:
            turns = self._earlier_turns(result, turns)
        paired = self._confirmation.by_turns(self._trials(result), verdicts, turns, again) if turns else {}
        verdicts = [paired.get(v.metric) or (self._reconsidered(v, result, *second) if second else v) for v in verdicts]
        for verdict in verdicts:
            verdict.message = explaining.message(verdict)
        regressions = [verdict.message for verdict in verdicts if verdict.outcome == "regressed"]
        names, used = self._names(result), (each for verdict in verdicts for each in verdict.grants)
        return result.model_copy(
            update={
                "verdicts": verdicts,
                "details": result.details | ({NO_TURNS: turns.why_none} if turns and turns.why_none else {}),
                "pairs": turns.pairs if turns else result.pairs,
                "formerly": [series.case for series in names[1:]],
                "acceptances": sorted({*self._grants.committed(names), *used}),
                "loosened": self._loosened(result),
                "status": Status.REGRESSED if regressions else result.status,
                "message": "\n".join(filter(None, [*regressions, result.message])),
            }
        )

    def wants_rerun(self, judged: Result) -> Rerun | None:
        """A flagged measurement must repeat. A figure that moved on other inputs is taken again on the baseline's."""
        for trial in self._trials(judged) if judged.verdicts else ():
            if trial.metric not in MEASURED:
                priced = (same_model(judged, group) for group in self.serving(judged.series, trial.metric))
                if reading := control(trial, next(filter(None, priced), [])):
                    return Rerun(reading.series, reading.sweep.seed)
        flagged = any(verdict.metric in MEASURED and verdict.outcome == "regressed" for verdict in judged.verdicts)
        return Rerun(judged.series, self._current.seed) if flagged else None

    def wants_turns(self, judged: Result) -> WantedTurns | None:
        """If a measurement is in doubt: the earlier result with whose program the case should be timed in turns."""
        trials = {trial.metric: trial for trial in self._trials(judged)}
        for verdict in (each for each in judged.verdicts if each.metric in MEASURED and each.baseline):
            readings = self._baselines.readings(judged, self._names(judged), verdict.metric)
            if wanted := self._confirmation.wanted(trials[verdict.metric], verdict, readings):
                return wanted
        return None

    def vanished(self, planned: Iterable[Series]) -> list[Series]:
        present = (name for series in planned for name in self.renames.names(series))
        return vanished(self._current, present, self._baselines.best_first())

    def serving(self, series: Series, metric: str) -> Iterable[list[Reading]]:
        """The values that may serve as the baseline, at each standing that has any, best first."""
        return self._baselines.serving(self.renames.names(series), metric)

    def best_serving(self, series: Series, metric: str) -> list[Reading]:
        """Those at the best standing."""
        return next(iter(self.serving(series, metric)), [])

    def history(self, result: Result, metric: str) -> list[Reading]:
        """The results that may serve as the metric's baseline, and those between and after them, oldest first."""
        return self._baselines.course(result, self._names(result), metric)

    def runs_in_use(self, series: Series, metric: str) -> set[str]:
        """Those that set the level, the acceptance that it started from, and the first of any regressions since."""
        if not (pool := since_restart(self.best_serving(series, metric))):
            return set()
        streak = self._baselines.regressed_since(self.renames.names(series), metric, pool[-1].sweep)
        needed = (pool[-1], latest_lowest(pool), *(reading for reading in pool[:1] if reading.accepted_in), *streak[:1])
        if metric in MEASURED:
            needed += (confirming.before_small_steps(pool),)
        return {reading.sweep.run_id for reading in needed}

    def lost_baseline(self, series: Series) -> str | None:
        """If the case's last result regressed against a commit whose results were never stored: that commit."""
        last = next(
            filter(None, (sweep.reading([series], ESTIMATED_LATENCY) for sweep in self._baselines.best_first())), None
        )
        result = last.load() if last and last.point.status == Status.REGRESSED else None
        return next((verdict.baseline_commit for verdict in result.verdicts), None) if result else None

    def limits(self, result: Result) -> Limits:
        """Against a commit, the stricter of its limits and today's."""
        limits = self._thresholds.for_case(result.case)
        if self.base is None:
            return limits
        then = next(self._baselines.serving(self._names(result), ESTIMATED_LATENCY), None)
        return limits.stricter(self.base.thresholds.for_case(then[-1].series.case if then else result.case))

    def _earlier_turns(self, result: Result, failed: TakenTurns) -> TakenTurns:
        baseline = failed.baseline
        regressions = self._baselines.regressed_since(self._names(result), baseline.metric, baseline.sweep)
        if pairs := self._confirmation.earlier_pairs(result, baseline, regressions):
            return TakenTurns(baseline, pairs, f"{failed.why_none}; the last turns of this program stand")
        return failed

    def _names(self, result: Result) -> Names:
        return self.renames.names(result.series)

    def _trials(self, result: Result, draw: Draw | None = None) -> list[Trial]:
        draw, limits = draw or self._own_draw(result), self.limits(result)
        return [Trial(result, metric, value, draw, limits) for metric, value in Point.of(result).values.items()]

    def _own_draw(self, result: Result) -> Draw:
        return Draw(result.series.digest, self._current.seed)

    def _verdict(self, trial: Trial, turns: tuple[Pairs, Reading] | None = None) -> Verdict:
        result, metric, names, baselines = trial.result, trial.metric, self._names(trial.result), self._baselines
        readings = baselines.readings(result, names, metric)
        if not readings:
            reason, text = baselines.why_none(result, names, metric)
            outcome: Outcome = "new" if reason == "new" else "no-baseline"
            verdict = Verdict(metric=metric, outcome=outcome, value=trial.value, reason=reason, summary=text)
            if unspent := self._unspent(result, NOT_COMPARED):
                accept_by_record(verdict, unspent)
                verdict.outcome = outcome
            return verdict
        levels = Levels(names, self._acceptances, self._grants)
        judgement, streak = levels.in_turns(trial, *turns, readings) if turns else levels.judge(trial, readings), []
        if self.base and metric == ESTIMATED_LATENCY:
            judgement = levels.with_history(trial, judgement, self.base.estimates(result, names))
        if judgement.verdict.outcome == "regressed":
            streak = baselines.regressed_since(names, metric, readings[-1].sweep)
        if self._on_a_branch and not baselines.is_chosen:
            inherited = [reading for reading in streak if reading.sweep in baselines.default_branch]
            judgement = levels.apart_from(trial, judgement, inherited)
            streak = streak[len(inherited) :] if judgement.verdict.open_pct else streak
        self._explainer.explain(trial, judgement, streak, baselines.is_stopgap(judgement.anchor.sweep))
        return judgement.verdict

    def _verdict_on_skip(self, result: Result) -> Verdict:
        summary = "the baseline's commit runs this here, and the change skips it"
        verdict = Verdict(metric=SKIP, outcome="regressed", value=1, summary=summary, step=Step(before=0, after=1))
        if unspent := self._unspent(result, SKIP):
            accept_by_record(verdict, unspent)
        return verdict

    def _unspent(self, result: Result, metric: str) -> list[Grant]:
        """Those that the change under test brings to the commit that it is held against."""
        grants = (grant for grant in self._grants.of(self._names(result)) if grant.entry.metric == metric)
        return [grant for grant in grants if self.base and grant.id not in self.base.acceptances]

    def _loosened(self, result: Result) -> list[str]:
        """A tolerance may be computed from the inputs, so on other inputs only a large change tells."""
        groups = (self._baselines.readings(result, self._names(result), metric) for metric in Point.of(result).values)
        readings = next(filter(None, groups), [])
        if same := [reading for reading in readings if reading.draw == self._own_draw(result)]:
            return explaining.loosened(same[-1].point.tolerances, result.tolerances, 1.001)
        return explaining.loosened(readings[-1].point.tolerances, result.tolerances, 2) if readings else []

    def _reconsidered(self, first: Verdict, result: Result, rerun: Rerun, again: Result) -> Verdict:
        measured, draw = first.metric in MEASURED, Draw(rerun.series.digest, rerun.seed)
        if first.outcome != "regressed" if measured else draw == self._own_draw(result):
            return first
        trial = next((trial for trial in self._trials(again, draw) if trial.metric == first.metric), None)
        if again.status != Status.PASSED or trial is None:
            first.summary += f"; a second run gave no figure ({again.message or again.status})"
            return first
        second = self._verdict(trial)
        if measured:
            return confirming.by_second_run(first, second)
        readings = self._baselines.readings(result, self._names(result), first.metric)
        own_inputs = any(reading.draw == self._own_draw(result) for reading in since_restart(readings))
        if second.baseline is None or (own_inputs and (first.outcome == "regressed" or second.outcome != "regressed")):
            return first
        second.summary += ", on the baseline's inputs"
        return second
