"""Getting hold of a baseline's program, so that it can be timed in turns with the case."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field

from trnlab import vcs
from trnlab.backends.base import TimesInWorker
from trnlab.cases.errors import UnfitEnvironmentError, UsageError
from trnlab.cases.result import Pairs
from trnlab.cases.task import BaselineNeffs, Task
from trnlab.execution import jobs
from trnlab.execution.process import WorkerLost, WorkerProcess
from trnlab.execution.runner import START_S
from trnlab.execution.turns import Side, take_turns
from trnlab.execution.workplace import Workplace
from trnlab.gate import Reading, Sweep, WantedTurns
from trnlab.sweeps import stored_tree
from trnlab.sweeps.baseline import CommitRunner
from trnlab.tracking.connection import Connection
from trnlab.tracking.journal import stored_name


def neffs_of(baseline: Reading) -> BaselineNeffs | str:
    """The baseline's NEFFs, or why they cannot be had."""
    result = baseline.load()
    if result is None or not result.neffs:
        return "the baseline has no NEFF that can be run alone"
    files = {name: baseline.file(stored_name(name)) for name in {launch.neff for launch in result.neffs}}
    if not all(files.values()):
        return "the store does not have the baseline's NEFF"
    return BaselineNeffs(launches=result.neffs, files=files)  # type: ignore[arg-type]


@dataclass
class SourceTurns:
    """For a backend that times the user's code: the baseline's source comes from git, or from an embedded store."""

    commits: CommitRunner
    connection: Connection
    _process: WorkerProcess | None = None
    _places: dict[Sweep, Workplace | str] = field(default_factory=dict)
    _stack: ExitStack = field(default_factory=ExitStack)

    def take(self, task: Task, wanted: WantedTurns) -> dict[str, Pairs] | str:
        """The pairs, or why there are none. Each baseline's source is put in place once."""
        if not wanted.baseline.point.code_hash:
            return "the baseline did not record which code it ran"
        if (sweep := wanted.baseline.sweep) not in self._places:
            try:
                self._places[sweep] = self._stack.enter_context(self._place_of(sweep))
            except (UsageError, UnfitEnvironmentError) as error:
                self._places[sweep] = str(error)
        place = self._places[sweep]
        return place if isinstance(place, str) else self._take(task, wanted.baseline, place, wanted.least_pct)

    def close(self) -> None:
        self._stack.close()

    @contextmanager
    def _place_of(self, sweep: Sweep) -> Iterator[Workplace]:
        today = self.commits.place
        if sweep.commit and not sweep.dirty and vcs.resolve(today.top, sweep.commit):
            with self.commits.checked_out(sweep.commit) as (_, place):
                yield place
            return
        with stored_tree.workplace(self.connection, sweep.run_id, today) as place:
            yield place

    def _take(self, task: Task, baseline: Reading, place: Workplace, least_pct: float) -> dict[str, Pairs] | str:
        """Both draw the baseline's inputs."""
        backend, today = self.commits.backend, self.commits.place
        case = task.case if baseline.series.digest == task.key[0] else baseline.series.case  # that may be masked
        assert isinstance(backend, TimesInWorker)
        own = task.model_copy(update={"seed": baseline.sweep.seed, "inputs_of": case})
        source = baseline.sweep.suites.get(baseline.series.suite, task.source)
        source = str(place.top / source) if (place.top / source).is_file() else source
        then = own.model_copy(update={"source": source, "case": case})
        try:
            if self._process is None:
                self._process = self._stack.enter_context(closing(WorkerProcess(today.cwd)))
                self._process.call(START_S, jobs.start, backend)
            sides = Side(place, then, baseline.point.code_hash), Side(today, own)
            return self._process.call(self.commits.options.timeout, take_turns, backend, *sides, least_pct)
        except WorkerLost as lost:
            self._process = None
            return f"that failed: {lost}"
