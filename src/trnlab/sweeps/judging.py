"""From the results of workers to judged ones. Some wait for a second run, for other new ids, or for earlier commits."""

from __future__ import annotations

import shutil
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from trnlab.backends.base import Backend
from trnlab.cases.result import Result
from trnlab.cases.task import Task
from trnlab.execution.pool import Pool, run_all
from trnlab.gate import Gate, Rerun
from trnlab.gate.ungated import before_gating, ungated
from trnlab.sweeps.base_commit import BaseCommit

Second = tuple[Rerun, Result] | None


@dataclass
class Judging:
    gate: Gate | None
    base: BaseCommit | None
    receive: Callable[[Result], Result]
    """Sees every result of a worker first, also that of a second run."""
    emit: Callable[[Task, Result], None]
    """Gets each task once, with its final result."""
    say: Callable[[str], None]
    _queue: deque[Task] = field(default_factory=deque)
    _perhaps_renamed: list[tuple[Task, Result]] = field(default_factory=list)
    _awaiting_rerun: dict[tuple[str, int], tuple[Task, Result, Rerun]] = field(default_factory=dict)
    _awaiting_commits: list[tuple[Task, Result, Second]] = field(default_factory=list)
    _shelf: Path = Path()

    def run(self, pool: Pool, backend: Backend, tasks: Sequence[Task], earlier: Iterable[Result]) -> None:
        """`earlier` are the results of an interrupted attempt, which are not run again."""
        done = {result.key: result for result in earlier}
        with tempfile.TemporaryDirectory(prefix="trnlab-") as shelf:
            self._shelf = Path(shelf)
            for task in tasks:
                if (result := done.get(task.key)) is None:
                    self._queue.append(task)
                elif any(verdict.reason != "no-store" for verdict in result.verdicts):
                    self.emit(task, result)
                else:
                    self._take(task, before_gating(result))
            try:
                self._drain(pool, backend)
                self._follow_renames()
                self._drain(pool, backend)
                self._ask_commits()
            except BaseException:
                for finished in [*self._perhaps_renamed, *(each[:2] for each in self._awaiting_commits)]:
                    self.emit(*finished)
                raise

    def _drain(self, pool: Pool, backend: Backend) -> None:
        for task, result in run_all(pool, backend, self._queue):
            self._take(task, self.receive(result))

    def _take(self, task: Task, result: Result) -> None:
        if self.gate is None or result.stops_sweep:
            self.emit(task, ungated(result))
        elif awaited := self._awaiting_rerun.pop(task.key, None):
            first_task, first, rerun = awaited
            self._judge(self.gate, first_task, first, (rerun, result))
        elif self.gate.renames.candidates(result):
            self._perhaps_renamed.append((task, self._shelved(result)))
        else:
            self._judge(self.gate, task, result, None)

    def _judge(self, gate: Gate, task: Task, result: Result, second: Second) -> None:
        judged = gate.judge(result, second)
        if second is None and (rerun := gate.wants_rerun(judged)):
            inputs_of = "" if rerun.series == result.series else rerun.series.case
            if not inputs_of and rerun.seed == task.seed:
                self.say(f"{task.case} at LNC {task.lnc} looks slower; measuring it again")
            self._awaiting_rerun[task.key] = task, self._shelved(result), rerun
            self._queue.append(task.model_copy(update={"seed": rerun.seed, "inputs_of": inputs_of}))
        elif self.base and self.base.must_look_further(judged):
            self._awaiting_commits.append((task, self._shelved(result), second))
        else:
            self.emit(task, judged)

    def _follow_renames(self) -> None:
        if self.gate:
            self.gate.renames.follow(result for _, result in self._perhaps_renamed)
            while self._perhaps_renamed:
                self._judge(self.gate, *self._perhaps_renamed.pop(0), None)

    def _ask_commits(self) -> None:
        if self.gate and self.base and (waiting := self._awaiting_commits):
            self.base.look_further(
                self.gate, [(task, self.gate.judge(result, second)) for task, result, second in waiting]
            )
            while waiting:
                task, result, second = waiting.pop(0)
                self.emit(task, self.gate.judge(result, second))

    def _shelved(self, result: Result) -> Result:
        """A worker's files last only until the next result."""
        folder = Path(tempfile.mkdtemp(dir=self._shelf))
        files = enumerate(result.artifacts.items())
        copies = {name: Path(shutil.copy(path, folder / f"{number}{path.suffix}")) for number, (name, path) in files}
        return result.model_copy(update={"artifacts": copies})


def judge_late(gate: Gate, results: Callable[[], Iterable[Result]]) -> Iterator[Result]:
    """Judge results that were logged while the store was away. No case can be run a second time."""
    gate.renames.follow(map(before_gating, results()))
    return (gate.judge(before_gating(result)) for result in results())
