"""Setting up a sweep's gate: its history, priced by today's model, and the baseline that was asked for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from trnlab.cases.result import Status
from trnlab.cases.task import Task
from trnlab.gate import Catalogue, Gate, Lineage, Sweep
from trnlab.gate.base import Base
from trnlab.gate.records import Grants
from trnlab.gate.standing import settled, worth_loading
from trnlab.sweeps.base_commit import BaseCommit
from trnlab.sweeps.baseline import CommitRunner
from trnlab.sweeps.renewal import Renewal
from trnlab.sweeps.repricing import Repricer
from trnlab.tracking import Recorder


@dataclass(frozen=True)
class GateMaker:
    commits: CommitRunner
    tasks: Sequence[Task]
    lineage: Lineage | None
    grants: Grants
    wanted: Sweep | BaseCommit | None
    """What `--baseline` names."""

    def make(self, recorder: Recorder) -> Gate | None:
        """None if the store does not answer."""
        current = recorder.current
        choose = partial(worth_loading, current=current, lineage=self.lineage)
        stored = recorder.history(choose, {task.case for task in self.tasks})
        if stored is None:
            return None
        repricer = Repricer(self.commits.options.costs.table)
        renewal = Renewal(self.commits, self.tasks, self.lineage)
        history = renewal.with_acceptances(list(map(repricer.repriced, stored)))
        if isinstance(self.wanted, Sweep):
            return self._gate(current, history, [repricer.repriced(self.wanted)])
        if self.wanted:
            base = self.wanted.base(current, history)
            return self._gate(current, history, self._at(self.wanted, base, history), base)
        gate = self._gate(current, history)
        again = renewal.baselines(gate)
        return self._gate(current, [*history, *again]) if again else gate

    def _gate(
        self, current: Sweep, history: Sequence[Sweep], chosen: Sequence[Sweep] | None = None, base: Base | None = None
    ) -> Gate:
        files = {(name, source) for sweep in [*history, *(chosen or ())] for name, source in sweep.suites.items()}
        top = self.commits.place.top
        removed = {name for name, source in files if source.endswith(".py") and not (top / source).exists()}
        catalogue, thresholds = Catalogue(self.commits.known, removed), self.commits.options.settings.gate
        return Gate(current, history, self.lineage, thresholds, chosen, catalogue, self.grants, base)

    def _at(self, wanted: BaseCommit, base: Base, history: Sequence[Sweep]) -> list[Sweep]:
        """The commit's stored sweeps, and a new one of the cases that they lack."""
        at_commit = (settled(sweep, self.lineage) for sweep in history if sweep.commit == wanted.commit)
        stored = [sweep for sweep in at_commit if not sweep.dirty and sweep.seed == self.commits.options.seed]

        def is_stored(task: Task) -> bool:
            blank = self.commits.backend.blank(task)
            points = filter(None, (sweep.points.get(blank.series) for sweep in stored))
            return any(point.status == Status.PASSED and point.model_version == blank.model_version for point in points)

        missing = [task for task in self.tasks if not is_stored(task)]
        return [*stored, wanted.run(base, missing)] if missing else stored
