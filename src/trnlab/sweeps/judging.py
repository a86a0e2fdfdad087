"""From the results of workers to judged ones. Some wait for a second run, turns, other new ids or earlier commits."""

from __future__ import annotations

import shutil
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from trnlab.backends.base import Backend
from trnlab.cases.result import NO_TURNS, Pairs, Result, Status
from trnlab.cases.task import BaselineNeffs, Task
from trnlab.execution.pool import Pool, run_all
from trnlab.gate import Gate, Rerun, TakenTurns, WantedTurns
from trnlab.gate.ungated import before_gating, ungated
from trnlab.sweeps.base_commit import BaseCommit
from trnlab.sweeps.turns import SourceTurns, neffs_of


@dataclass
class _Pending:
    """A result, with what the gate has asked for since, and what of that has come."""

    task: Task
    result: Result
    rerun: Rerun | None = None
    again: Result | None = None
    wanted: WantedTurns | None = None
    turns: TakenTurns | None = None

    def judged_by(self, gate: Gate) -> Result:
        return gate.judge(self.result, (self.rerun, self.again) if self.rerun and self.again else None, self.turns)

    def take_turns(self, pairs: dict[str, Pairs] | str) -> None:
        """Text says why there are none."""
        assert self.wanted
        baseline = self.wanted.baseline
        self.turns = TakenTurns(baseline, {}, pairs) if isinstance(pairs, str) else TakenTurns(baseline, pairs)


@dataclass
class Judging:
    gate: Gate | None
    base: BaseCommit | None
    receive: Callable[[Result], Result]
    """Sees every result of a worker first, also that of a second run."""
    emit: Callable[[Task, Result], None]
    """Gets each task once, with its final result."""
    say: Callable[[str], None]
    source_turns: SourceTurns | None = None
    """Set if the backend times the user's code. Any other takes turns with stored NEFFs, in a second run."""
    _queue: deque[Task] = field(default_factory=deque)
    _perhaps_renamed: list[_Pending] = field(default_factory=list)
    _awaiting_rerun: dict[tuple[str, int], _Pending] = field(default_factory=dict)
    _awaiting_turns: list[_Pending] = field(default_factory=list)
    _awaiting_commits: list[_Pending] = field(default_factory=list)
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
                self._take_turns()
                self._ask_commits()
            except BaseException:
                for finished in [*self._perhaps_renamed, *self._awaiting_turns, *self._awaiting_commits]:
                    self.emit(finished.task, finished.result)
                raise

    def _drain(self, pool: Pool, backend: Backend) -> None:
        for task, result in run_all(pool, backend, self._queue):
            self._take(task, self.receive(result))

    def _take(self, task: Task, result: Result) -> None:
        if self.gate is None or result.stops_sweep:
            self.emit(task, ungated(result))
        elif pending := self._awaiting_rerun.pop(task.key, None):
            self._take_again(self.gate, pending, task, result)
        elif self.gate.renames.candidates(result):
            self._perhaps_renamed.append(_Pending(task, self._shelved(result)))
        else:
            self._judge(self.gate, task, result)

    def _take_again(self, gate: Gate, pending: _Pending, task: Task, again: Result) -> None:
        """A kernel that was seen to be wrong fails, although the run was wanted only for its figures."""
        if again.status is Status.FAILED:
            message = f"The case passed once, but failed a second run{_other_inputs(pending.task, task)}: "
            self.emit(task, again.model_copy(update={"message": message + again.message}))
            return
        pending.again = again
        if task.against:
            ended = f"the second run ended as {again.status}: " + " ".join(again.message.splitlines()[:2])
            pending.take_turns(again.pairs or again.details.get(NO_TURNS, ended))
        self._go_on(gate, pending)

    def _judge(self, gate: Gate, task: Task, result: Result) -> None:
        judged = gate.judge(result)
        rerun, wanted = gate.wants_rerun(judged), gate.wants_turns(judged)
        if not (rerun or wanted or (self.base and self.base.must_look_further(judged))):
            self.emit(task, judged)
            return
        pending = _Pending(task, self._shelved(result), rerun, wanted=wanted)
        neffs = neffs_of(wanted.baseline) if wanted and not self.source_turns else None
        if isinstance(neffs, str):
            pending.take_turns(neffs)
            neffs = None
        if rerun or neffs:
            self._run_again(pending, rerun or Rerun(result.series, task.seed), neffs)
        else:
            self._go_on(gate, pending)

    def _run_again(self, pending: _Pending, rerun: Rerun, neffs: BaselineNeffs | None) -> None:
        task = pending.task
        inputs_of = "" if rerun.series == pending.result.series else rerun.series.case
        if neffs:
            self.say(f"{task.case} at LNC {task.lnc} may be slower; timing it in turns with the baseline's NEFF")
        elif not inputs_of and rerun.seed == task.seed:
            self.say(f"{task.case} at LNC {task.lnc} looks slower; measuring it again")
        self._awaiting_rerun[task.key] = pending
        self._queue.append(task.model_copy(update={"seed": rerun.seed, "inputs_of": inputs_of, "against": neffs}))

    def _go_on(self, gate: Gate, pending: _Pending) -> None:
        if pending.wanted and not pending.turns:
            self._awaiting_turns.append(pending)
            return
        judged = pending.judged_by(gate)
        if self.base and self.base.must_look_further(judged):
            self._awaiting_commits.append(pending)
        else:
            self.emit(pending.task, judged)

    def _follow_renames(self) -> None:
        if self.gate:
            self.gate.renames.follow(pending.result for pending in self._perhaps_renamed)
            while self._perhaps_renamed:
                pending = self._perhaps_renamed.pop(0)
                self._judge(self.gate, pending.task, pending.result)

    def _take_turns(self) -> None:
        """Only now, so that no case runs beside them."""
        if self.gate and self.source_turns and (waiting := self._awaiting_turns):
            self.say(f"Timing {len(waiting):,} case{'s' * (len(waiting) > 1)} in turns with the baseline")
            with closing(self.source_turns) as turns:
                while waiting:
                    pending = waiting[0]
                    assert pending.wanted
                    pending.take_turns(turns.take(pending.task, pending.wanted))
                    self._go_on(self.gate, waiting.pop(0))

    def _ask_commits(self) -> None:
        if self.gate and self.base and (waiting := self._awaiting_commits):
            self.base.look_further(self.gate, [(each.task, each.judged_by(self.gate)) for each in waiting])
            while waiting:
                pending = waiting.pop(0)
                self.emit(pending.task, pending.judged_by(self.gate))

    def _shelved(self, result: Result) -> Result:
        """A worker's files last only until the next result."""
        folder = Path(tempfile.mkdtemp(dir=self._shelf))
        files = enumerate(result.artifacts.items())
        copies = {name: Path(shutil.copy(path, folder / f"{number}{path.suffix}")) for number, (name, path) in files}
        return result.model_copy(update={"artifacts": copies})


def _other_inputs(first: Task, second: Task) -> str:
    if second.inputs_of:
        return f", on the inputs of its former id {second.inputs_of} with seed {second.seed}"
    return f", on the baseline's inputs (seed {second.seed})" * (second.seed != first.seed)


def judge_late(gate: Gate, results: Callable[[], Iterable[Result]]) -> Iterator[Result]:
    """Judge results that were logged while the store was away. No case can be run a second time."""
    gate.renames.follow(map(before_gating, results()))
    return (gate.judge(before_gating(result)) for result in results())
