"""Estimating earlier commits again, where the store has no figure for them under today's timing model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from trnlab.cases.errors import UnfitEnvironmentError, UsageError
from trnlab.cases.result import ESTIMATED_LATENCY, Status
from trnlab.cases.task import Task
from trnlab.gate import Gate, Lineage, Sweep
from trnlab.sweeps.baseline import CommitRunner

_MOST_BASELINES = 20
_MOST_ACCEPTANCES = 3


@dataclass(frozen=True)
class Renewal:
    commits: CommitRunner
    tasks: Sequence[Task]
    lineage: Lineage | None

    def baselines(self, gate: Gate) -> list[Sweep]:
        """For cases whose baseline has no usable trace, or was run for one sweep that failed, and never stored.

        Each runs at its own baseline's commit: a later one may have a regression of that case.
        """
        if (lineage := self.lineage) is None:
            return []
        wanted: dict[str, list[Task]] = {}
        for task in self.tasks:
            if (commit := self._commit_to_run(gate, task)) in lineage.ancestors:
                wanted.setdefault(commit, []).append(task)
        renewed = []
        for commit in sorted(wanted, key=lambda commit: -len(wanted[commit]))[:_MOST_BASELINES]:
            if again := self._run(commit, wanted[commit], self.commits):
                branch = min(lineage.default_names, default="") if commit in lineage.merged else ""
                renewed.append(replace(again, branch=branch, filtered=True))
        return renewed

    def _commit_to_run(self, gate: Gate, task: Task) -> str:
        blank = self.commits.backend.blank(task)
        if not (readings := gate.best_serving(blank.series, ESTIMATED_LATENCY)):
            return gate.lost_baseline(blank.series) or ""
        is_priced = any(reading.point.model_version == blank.model_version for reading in readings)
        return "" if is_priced or readings[-1].sweep.dirty else readings[-1].sweep.commit

    def with_acceptances(self, history: Sequence[Sweep]) -> list[Sweep]:
        """The history, with today's estimates in the accepted sweeps that the default branch has not seen yet."""
        if (lineage := self.lineage) is None:
            return list(history)
        seen = max((sweep.time for sweep in history if sweep.commit in lineage.trunk), default=0)
        own = lineage.ancestors.keys() - lineage.merged
        clean = (s for s in history if s.acceptances and s.commit and not s.dirty and s.commit not in lineage.trunk)
        pending = sorted(
            (s for s in clean if s.commit in own or s.time > seen), key=lambda s: (s.commit in own, s.time)
        )
        return [self._renewed(sweep) if sweep in pending[-_MOST_ACCEPTANCES:] else sweep for sweep in history]

    def _renewed(self, sweep: Sweep) -> Sweep:
        def is_unpriced(task: Task) -> bool:
            blank = self.commits.backend.blank(task)
            point = sweep.points.get(blank.series) if blank.series in sweep.acceptances else None
            return point is not None and point.model_version != blank.model_version

        tasks = list(filter(is_unpriced, self.tasks))
        same_inputs = replace(self.commits, options=replace(self.commits.options, seed=sweep.seed))
        if not tasks or (again := self._run(sweep.commit, tasks, same_inputs)) is None:
            return sweep
        fresh = {
            series: point._replace(status=Status.REGRESSED, flagged=sweep.points[series].flagged)
            for series, point in again.points.items()
            if series in sweep.acceptances and series in sweep.points and point.status == Status.PASSED
        }
        points = {series: fresh.get(series) or sweep.points[series] for series in sweep.points}
        return replace(sweep, points=points, load=lambda series: (again if series in fresh else sweep).load(series))

    def _run(self, commit: str, tasks: Sequence[Task], commits: CommitRunner) -> Sweep | None:
        commits.console.note(f"The store has no estimate of {commit[:8]} under today's timing model, so it runs again")
        try:
            return commits.sweep(commit, tasks)
        except (UsageError, UnfitEnvironmentError) as error:
            commits.console.note(str(error))
            return None
