"""Saying since when a figure has moved, and why."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from trnlab.cases.result import Result, Step, Verdict
from trnlab.gate import blame, measured_causes, steps
from trnlab.gate.baselines import same_model
from trnlab.gate.guesses import guesses_behind
from trnlab.gate.history import ERROR, MEASURED, Reading, Sweep
from trnlab.gate.rules import Judgement, Trial, is_beside_device
from trnlab.timing import LineCost

MAX_CAUSES = 10


class Explainer:
    def __init__(self, current: Sweep) -> None:
        self._current = current
        self._version_changes: dict[Sweep, list[str]] = {}

    def explain(self, trial: Trial, judgement: Judgement, streak: Sequence[Reading], is_stopgap: bool) -> None:
        """`streak` are the regressions that led up to this one."""
        (verdict, anchor), result = judgement, trial.result
        before = anchor.load() if verdict.outcome != "unchanged" and verdict.metric != ERROR else None
        old = before.profile if before and result.profile and not is_beside_device(result, verdict.metric) else []
        if verdict.outcome == "regressed":
            verdict.step = _step(trial, judgement, old)
            verdict.blamed = blame.slowest_stack(old, result.profile) if old else ()
            verdict.summary += ", with one core now idle" * bool(old and blame.left_a_core_idle(old, result.profile))
            self._date(verdict, streak, result)
        verdict.causes = _changed_work(before, result, verdict) if before else []
        verdict.causes += self.changed_setting(anchor, result)
        if anchor.series != result.series:
            verdict.summary += f", against its former id {anchor.series.case}"
        if anchor.sweep.seed != trial.draw.seed:
            verdict.summary += f", seed {anchor.sweep.seed} -> {trial.draw.seed}"
        if is_stopgap:
            verdict.summary += " (the baseline is uncommitted or branch work)"
        if verdict.open_pct:
            verdict.summary += (
                f" (the baseline is itself {verdict.open_pct:+.1f}% over its level, which is not accepted)"
            )

    def changed_setting(self, anchor: Reading, result: Result) -> list[str]:
        """The versions, flags and variables that differ from the anchor's."""
        own = _differences(anchor.point.toolchain, result.toolchain)
        return list(dict.fromkeys([*own, *self._changed_versions(anchor.sweep)]))

    def _date(self, verdict: Verdict, streak: Sequence[Reading], result: Result) -> None:
        first = streak[0].sweep if streak else self._current
        verdict.since_commit = first.commit or None
        if first.commit:
            verdict.summary += f", {'in uncommitted changes to' if first.dirty else 'since'} {first.commit[:8]}"
            verdict.summary += _at_first(verdict, streak[0].value) if same_model(result, streak[:1]) else ""

    def _changed_versions(self, sweep: Sweep) -> list[str]:
        """A package that one side lacks was not used by it, but a variable that one side lacks was unset."""
        if sweep not in self._version_changes:
            old, new = sweep.versions.keys(), self._current.versions.keys()
            names = (old & new) | {name for name in old ^ new if name.isupper() and old and new}
            before, after = ({name: s.versions.get(name, "") for name in names} for s in (sweep, self._current))
            self._version_changes[sweep] = _differences(before, after)
        return self._version_changes[sweep]


def message(verdict: Verdict) -> str:
    more = len(verdict.causes) - MAX_CAUSES
    causes = verdict.causes[:MAX_CAUSES] + [f"{more} more versions changed"] * (more > 0)
    return verdict.summary + (f": {'; '.join(causes)}" if causes else "")


def loosened(before: Mapping[str, float], after: Mapping[str, float], factor: float) -> list[str]:
    grown = (name for name in before.keys() & after.keys() if after[name] > before[name] * factor)
    return [f"{name} {before[name]:.3g} -> {after[name]:.3g}" for name in sorted(grown)]


def _at_first(verdict: Verdict, value: float) -> str:
    """A small regression that nobody fixed must not take the blame for a larger one that followed."""
    if not verdict.baseline or value <= verdict.baseline or verdict.value - value <= (value - verdict.baseline) / 2:
        return ""
    return f" ({100 * (value / verdict.baseline - 1):+.1f}% at first)"


def _step(trial: Trial, judgement: Judgement, old: Sequence[LineCost]) -> Step:
    """Estimated times by line cannot be set against a measured slowdown, so that has none."""
    verdict, anchor = judgement
    if verdict.metric in MEASURED:
        return steps.step(trial.value * (verdict.baseline or 0.0) / verdict.value, trial.value)
    return steps.step(anchor.value, trial.value, old, trial.result.profile if old else [])


def _changed_work(before: Result, result: Result, verdict: Verdict) -> list[str]:
    slower = verdict.outcome != "improved"
    if verdict.metric in MEASURED:
        return measured_causes.causes(before, result, verdict.metric, slower=slower)
    profiled = bool(before.profile and result.profile)
    lines = blame.explain(before.profile, result.profile, slower=slower) if profiled else []
    if profiled:
        lines = lines or ["no line has more work, but less of it overlaps"] * slower
        if bottleneck := blame.bottleneck_change(before.details, result.details):
            lines.insert(1, bottleneck)
        lines[1:1] = guesses_behind(before, result)
    if kernels := blame.by_kernel(before.by_kernel, result.by_kernel, slower=slower):
        lines.insert(1, kernels)
    return lines


def _differences(before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    return [
        f"{name} {before.get(name) or '(none)'} -> {after.get(name) or '(none)'}"
        for name in sorted(before.keys() | after.keys())
        if before.get(name, "") != after.get(name, "")
    ]
