"""A result and its history in, verdicts out."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from trnlab.cases.result import (
    DEVICE_LATENCY,
    ESTIMATED_LATENCY,
    HOST_LATENCY,
    Outcome,
    Result,
    Series,
    Status,
    Verdict,
)
from trnlab.gate import blame
from trnlab.gate.acceptances import Acceptances, since_restart
from trnlab.gate.baselines import Baselines, Names, same_model
from trnlab.gate.history import Draw, Point, Reading, Sweep
from trnlab.gate.lineage import Lineage
from trnlab.gate.renames import Catalogue, Renames
from trnlab.gate.rules import RULES, Judgement, Trial, control
from trnlab.gate.standing import settled
from trnlab.gate.swaps import find_swap
from trnlab.gate.thresholds import Thresholds
from trnlab.gate.vanished import vanished

MEASURED = (DEVICE_LATENCY, HOST_LATENCY)
MAX_CAUSES = 10
UNGATED = "NOT GATED: the store could not be reached, so nothing was compared with a baseline"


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
    ) -> None:
        self._current = settled(current, lineage)
        self._thresholds = thresholds or Thresholds()
        self._baselines = Baselines(self._current, earlier, lineage, baseline)
        self._acceptances = Acceptances(self._baselines, lineage)
        self.renames = Renames(self._current, self._baselines, catalogue)
        self._version_changes: dict[Sweep, list[str]] = {}

    def judge(self, result: Result, second: tuple[Rerun, Result] | None = None) -> Result:
        """The result with its verdicts. `second` is the run that `wants_rerun` asked for, with its result."""
        if result.status != Status.PASSED:
            return result
        verdicts = [self._verdict(trial) for trial in self._trials(result)]
        if second is not None:
            verdicts = [self._reconsidered(verdict, result, *second) for verdict in verdicts]
        for verdict in verdicts:
            verdict.message = verdict.summary + (f": {'; '.join(_shown(verdict))}" if verdict.causes else "")
        regressions = [verdict.message for verdict in verdicts if verdict.outcome == "regressed"]
        return result.model_copy(
            update={
                "verdicts": verdicts,
                "formerly": [series.case for series in self._names(result)[1:]],
                "status": Status.REGRESSED if regressions else Status.PASSED,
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

    def vanished(self, planned: Iterable[Series]) -> list[Series]:
        present = (name for series in planned for name in self.renames.names(series))
        return vanished(self._current, present, self._baselines.best_first())

    def serving(self, series: Series, metric: str) -> Iterable[list[Reading]]:
        """The values that may serve as the baseline, at each standing that has any, best first."""
        return self._baselines.serving(self.renames.names(series), metric)

    def history(self, result: Result, metric: str) -> list[Reading]:
        """The results that may serve as the metric's baseline, then the regressions since, oldest first."""
        names = self._names(result)
        readings = self._baselines.readings(result, names, metric)
        return readings and readings + self._baselines.regressed_since(names, metric, readings[-1].sweep)

    def _names(self, result: Result) -> Names:
        return self.renames.names(result.series)

    def _trials(self, result: Result, draw: Draw | None = None) -> list[Trial]:
        draw, limits = draw or Draw(result.series.digest, self._current.seed), self._thresholds.for_case(result.case)
        return [Trial(result, metric, value, draw, limits) for metric, value in Point.of(result).values.items()]

    def _verdict(self, trial: Trial) -> Verdict:
        result, metric, names = trial.result, trial.metric, self._names(trial.result)
        readings = self._baselines.readings(result, names, metric)
        if not readings:
            reason, text = self._baselines.why_none(result, names, metric)
            outcome: Outcome = "new" if reason == "new" else "no-baseline"
            return Verdict(metric=metric, outcome=outcome, value=trial.value, reason=reason, summary=text)
        judgement = self._judgement(trial, readings)
        verdict, before = judgement.verdict, _profiled_baseline(result, judgement)
        if verdict.outcome == "regressed":
            verdict.blamed = blame.slowest_stack(before.profile, result.profile) if before else ()
            if before and blame.left_a_core_idle(before.profile, result.profile):
                verdict.summary += ", with one core now idle"
            self._excuse(trial, judgement, readings)
        if verdict.outcome == "regressed":
            self._date(names, verdict, readings[-1].sweep)
        self._explain(trial, judgement, _changed_lines(before, result, verdict) if before else [])
        return verdict

    def _judgement(self, trial: Trial, readings: Sequence[Reading]) -> Judgement:
        """An acceptance raises the level only for the work that was accepted."""
        rule = RULES[trial.metric]
        judgement = rule(trial, readings)
        if trial.metric != ESTIMATED_LATENCY or judgement.verdict.outcome == "regressed":
            return judgement
        swap = find_swap(trial.result, trial.value, readings, trial.limits.estimate_pct)
        if swap and (unexcused := rule(trial, swap.before)).verdict.outcome == "regressed":
            unexcused.verdict.summary += f", on other lines than run {swap.accepted.sweep.run_id[:8]} had accepted"
            return unexcused
        return judgement

    def _excuse(self, trial: Trial, judgement: Judgement, readings: Sequence[Reading]) -> None:
        """Turn a regression into an acceptance if it is no worse than one accepted for this code."""
        verdict, anchor = judgement
        for level in self._acceptances.levels(trial.result, self._names(trial.result), anchor, readings):
            acceptance = level[0].acceptance
            if acceptance and self._judgement(trial, [*readings, *level]).verdict.outcome != "regressed":
                verdict.outcome, verdict.accepted_in = "accepted", level[0].sweep.run_id
                verdict.summary += f", accepted by {acceptance.by} ({acceptance.reason})"
                return

    def _date(self, names: Names, verdict: Verdict, last_good: Sweep) -> None:
        streak = self._baselines.regressed_since(names, verdict.metric, last_good)
        first = streak[0].sweep if streak else self._current
        verdict.since_commit = first.commit or None
        if first.commit:
            verdict.summary += f", {'in uncommitted changes to' if first.dirty else 'since'} {first.commit[:8]}"
            verdict.summary += _at_first(verdict, streak[0].value) if streak else ""

    def _explain(self, trial: Trial, judgement: Judgement, lines: list[str]) -> None:
        verdict, anchor = judgement
        versions = _differences(anchor.point.toolchain, trial.result.toolchain) + self._changed_versions(anchor.sweep)
        verdict.causes = lines + versions
        if anchor.series != trial.result.series:
            verdict.summary += f", against its former id {anchor.series.case}"
        if anchor.sweep.seed != trial.draw.seed:
            verdict.summary += f", seed {anchor.sweep.seed} -> {trial.draw.seed}"
        if self._baselines.is_stopgap(anchor.sweep):
            verdict.summary += " (the baseline is uncommitted or branch work)"

    def _changed_versions(self, sweep: Sweep) -> list[str]:
        if sweep not in self._version_changes:
            both = sweep.versions.keys() & self._current.versions.keys()
            before, after = ({name: s.versions[name] for name in both} for s in (sweep, self._current))
            self._version_changes[sweep] = _differences(before, after)
        return self._version_changes[sweep]

    def _reconsidered(self, first: Verdict, result: Result, rerun: Rerun, again: Result) -> Verdict:
        measured, draw = first.metric in MEASURED, Draw(rerun.series.digest, rerun.seed)
        if first.outcome != "regressed" if measured else draw == Draw(result.series.digest, self._current.seed):
            return first
        trial = next((trial for trial in self._trials(again, draw) if trial.metric == first.metric), None)
        if again.status != Status.PASSED or trial is None:
            first.summary += f"; a second run gave no figure ({again.message or again.status})"
            return first
        second = self._verdict(trial)
        if measured:
            if second.outcome == "regressed":
                first.summary += f"; confirmed by a second run ({second.change_pct:+.1f}%)"
                return first
            second.summary += f"; a first run at {first.change_pct:+.1f}% did not repeat"
            return second
        readings = self._baselines.readings(result, self._names(result), first.metric)
        own_inputs = any(r.draw == Draw(result.series.digest, self._current.seed) for r in since_restart(readings))
        if second.baseline is None or (own_inputs and (first.outcome == "regressed" or second.outcome != "regressed")):
            return first
        second.summary += ", on the baseline's inputs"
        return second


def ungated(result: Result) -> Result:
    """The result with verdicts that say that its history could not be had."""
    if result.status != Status.PASSED:
        return result
    verdicts = [
        Verdict(metric=metric, outcome="no-baseline", value=value, reason="no-store", summary=UNGATED, message=UNGATED)
        for metric, value in Point.of(result).values.items()
    ]
    return result.model_copy(update={"verdicts": verdicts, "message": f"{result.message}\n{UNGATED}".lstrip("\n")})


def before_gating(result: Result) -> Result:
    """What `ungated` was given."""
    return result.model_copy(update={"verdicts": [], "message": result.message.removesuffix(UNGATED).rstrip("\n")})


def _shown(verdict: Verdict) -> list[str]:
    more = len(verdict.causes) - MAX_CAUSES
    return verdict.causes[:MAX_CAUSES] + [f"{more} more versions changed"] * (more > 0)


def _at_first(verdict: Verdict, value: float) -> str:
    """A small regression that nobody fixed must not take the blame for a larger one that followed."""
    if not verdict.baseline or verdict.value - value <= (value - verdict.baseline) / 2:
        return ""
    return f" ({100 * (value / verdict.baseline - 1):+.1f}% at first)"


def _profiled_baseline(result: Result, judgement: Judgement) -> Result | None:
    """The baseline's whole result, if a time moved and both sides have a profile to explain it."""
    verdict, anchor = judgement
    if verdict.outcome == "unchanged" or verdict.metric not in (ESTIMATED_LATENCY, *MEASURED) or not result.profile:
        return None
    before = anchor.load()
    return before if before and before.profile else None


def _changed_lines(before: Result, result: Result, verdict: Verdict) -> list[str]:
    """What the two profiles say. For a measurement, that is only what the model would expect."""
    lines = blame.explain(before.profile, result.profile, slower=verdict.outcome != "improved")
    if verdict.metric in MEASURED:
        return [f"{line} (estimated)" for line in lines]
    if not lines and verdict.outcome != "improved":
        lines = ["no line has more work, but less of it overlaps"]
    if bottleneck := blame.bottleneck_change(before.details, result.details):
        lines.insert(1, bottleneck)
    return lines


def _differences(before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    return [
        f"{name} {before.get(name) or '(none)'} -> {after.get(name) or '(none)'}"
        for name in sorted(before.keys() | after.keys())
        if before.get(name, "") != after.get(name, "")
    ]
