"""A result and its history in, verdicts out."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from trnlab.cases.result import DEVICE_LATENCY, ESTIMATED_LATENCY, HOST_LATENCY, Result, Series, Status, Verdict
from trnlab.gate import blame
from trnlab.gate.acceptances import Acceptances
from trnlab.gate.baselines import Baselines
from trnlab.gate.history import Lineage, Point, Reading, Sweep
from trnlab.gate.rules import RULES, Judgement, Trial
from trnlab.gate.thresholds import Thresholds
from trnlab.gate.vanished import vanished

MEASURED = (DEVICE_LATENCY, HOST_LATENCY)
MAX_VERSIONS = 6


class Gate:
    """Judges the results of the `current` sweep against `earlier` ones, or against a chosen `baseline`."""

    def __init__(
        self,
        current: Sweep,
        earlier: Iterable[Sweep],
        lineage: Lineage | None = None,
        thresholds: Thresholds | None = None,
        baseline: Sequence[Sweep] | None = None,
    ) -> None:
        self._current = current
        self._thresholds = thresholds or Thresholds()
        self._baselines = Baselines(current, earlier, lineage, baseline)
        self._acceptances = Acceptances(self._baselines, lineage)
        self._version_changes: dict[Sweep, list[str]] = {}

    def judge(self, result: Result, confirmation: Result | None = None) -> Result:
        """The result with its verdicts. A measured slowdown is dropped if the `confirmation` does not repeat it."""
        if result.status != Status.PASSED:
            return result
        verdicts = [self._verdict(result, metric, value) for metric, value in Point.of(result).values.items()]
        if confirmation is not None:
            verdicts = [self._confirmed(verdict, confirmation) for verdict in verdicts]
        regressions = [verdict.message for verdict in verdicts if verdict.outcome == "regressed"]
        return result.model_copy(
            update={
                "verdicts": verdicts,
                "status": Status.REGRESSED if regressions else Status.PASSED,
                "message": "\n".join(filter(None, [*regressions, result.message])),
            }
        )

    def needs_confirmation(self, judged: Result) -> bool:
        """Whether a measurement was flagged, so that the case should be measured again."""
        return any(verdict.metric in MEASURED and verdict.outcome == "regressed" for verdict in judged.verdicts)

    def vanished(self, planned: Iterable[Series]) -> list[Series]:
        return vanished(self._current, planned, self._baselines.best_first())

    def history(self, series: Series, metric: str) -> list[Reading]:
        """The results that may serve as the metric's baseline, then the regressions since, oldest first."""
        readings = self._baselines.readings(series, metric)
        return readings and readings + self._baselines.regressed_since(series, metric, readings[-1].sweep)

    def _verdict(self, result: Result, metric: str, value: float) -> Verdict:
        readings = self._baselines.readings(result.series, metric)
        if not readings:
            return self._without_baseline(result, metric, value)
        trial = Trial(result, metric, value, self._current.seed, self._thresholds.for_case(result.case))
        judgement = RULES[metric](trial, readings)
        verdict, before = judgement.verdict, _profiled_baseline(result, judgement)
        if verdict.outcome == "regressed":
            verdict.blamed = blame.slowest_stack(before.profile, result.profile) if before else ()
            if before and blame.left_a_core_idle(before.profile, result.profile):
                verdict.message += ", with one core now idle"
            self._excuse(trial, judgement, readings)
        if verdict.outcome == "regressed":
            self._date(result.series, verdict, readings[-1].sweep)
        self._explain(result, judgement, _changed_lines(before, result, verdict) if before else [])
        return verdict

    def _without_baseline(self, result: Result, metric: str, value: float) -> Verdict:
        series = result.series
        relatives = self._baselines.relatives(series)
        if relatives is not None and not relatives:
            return Verdict(metric=metric, outcome="new", value=value, message="new case")
        message = "no baseline yet"
        methods = {other.method for other in relatives or () if other._replace(method=series.method) == series}
        if series.method not in methods and (others := sorted(filter(None, methods))):
            message += f": earlier runs used {', '.join(others)}, this one {series.method}"
        return Verdict(metric=metric, outcome="no-baseline", value=value, message=message)

    def _excuse(self, trial: Trial, judgement: Judgement, readings: Sequence[Reading]) -> None:
        """Turn a regression into an acceptance if it is no worse than one accepted for this code."""
        verdict, anchor = judgement
        for level in self._acceptances.levels(trial.result, anchor, readings):
            acceptance = level[0].acceptance
            if acceptance and RULES[trial.metric](trial, [*readings, *level]).verdict.outcome != "regressed":
                verdict.outcome, verdict.accepted_in = "accepted", level[0].sweep.run_id
                verdict.message += f", accepted by {acceptance.by} ({acceptance.reason})"
                return

    def _date(self, series: Series, verdict: Verdict, last_good: Sweep) -> None:
        streak = self._baselines.regressed_since(series, verdict.metric, last_good)
        first = streak[0].sweep if streak else self._current
        verdict.since_commit = first.commit or None
        if first.commit:
            verdict.message += f", {'in uncommitted changes to' if first.dirty else 'since'} {first.commit[:8]}"
            verdict.message += _at_first(verdict, streak[0].value) if streak else ""

    def _explain(self, result: Result, judgement: Judgement, lines: list[str]) -> None:
        verdict, anchor = judgement
        versions = _differences(anchor.point.toolchain, result.toolchain) + self._changed_versions(anchor.sweep)
        verdict.causes = lines + versions
        notes = lines + versions[:MAX_VERSIONS]
        if len(versions) > MAX_VERSIONS:
            notes.append(f"{len(versions) - MAX_VERSIONS} more versions changed")
        if anchor.sweep.seed != self._current.seed:
            notes.append(f"seed {anchor.sweep.seed} -> {self._current.seed}")
        if self._baselines.is_stopgap(anchor.sweep):
            notes.append("the baseline is uncommitted or branch work")
        if notes:
            verdict.message += ": " + "; ".join(notes)

    def _changed_versions(self, sweep: Sweep) -> list[str]:
        if sweep not in self._version_changes:
            both = sweep.versions.keys() & self._current.versions.keys()
            before, after = ({name: s.versions[name] for name in both} for s in (sweep, self._current))
            self._version_changes[sweep] = _differences(before, after)
        return self._version_changes[sweep]

    def _confirmed(self, verdict: Verdict, confirmation: Result) -> Verdict:
        if verdict.metric not in MEASURED or verdict.outcome != "regressed":
            return verdict
        value = Point.of(confirmation).values.get(verdict.metric)
        if confirmation.status not in (Status.PASSED, Status.REGRESSED) or value is None:
            verdict.message += f"; the confirming run gave no time ({confirmation.message or confirmation.status})"
            return verdict
        second = self._verdict(confirmation, verdict.metric, value)
        if second.outcome == "regressed":
            verdict.message += f"; confirmed by a second run ({second.change_pct:+.1f}%)"
            return verdict
        second.message += f"; a first run at {verdict.change_pct:+.1f}% did not repeat"
        return second


def _at_first(verdict: Verdict, value: float) -> str:
    """A small regression that nobody mended must not take the blame for a larger one that followed."""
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
