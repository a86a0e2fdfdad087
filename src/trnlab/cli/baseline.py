"""What `--baseline` names: a stored sweep, or a commit, which is run if the store lacks it."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from trnlab import settings, vcs
from trnlab.backends.base import Backend
from trnlab.cases import sources
from trnlab.cases.errors import UsageError
from trnlab.cases.result import Result, Series, Status
from trnlab.cases.task import Task
from trnlab.cli.options import SweepOptions, choose_suites
from trnlab.execution import plan
from trnlab.execution.pool import LocalPool, run_all
from trnlab.execution.workplace import Workplace
from trnlab.gate import Sweep
from trnlab.report.console import SweepConsole
from trnlab.tracking import Store

_SHORT_COMMIT = 7
_MOST_PICTURES = 200


def find(text: str, store: Store) -> Sweep | str:
    """A stored sweep, or a commit. A commit needs no answer from the store, unless a run's id could start alike."""
    commit = vcs.resolve(Path.cwd(), text)
    if (commit is None or len(text) < _SHORT_COMMIT) and store.has_run(text):
        return store.sweep(text)
    if commit:
        return commit
    hint = "; the clone is shallow, so fetch more of its history" if vcs.is_shallow(Path.cwd()) else ""
    raise UsageError(f"--baseline {text} is neither a run in {store.label} nor a commit of this checkout{hint}")


@dataclass
class CommitBaseline:
    """The results of a commit for the planned tasks."""

    options: SweepOptions
    backend: Backend
    console: SweepConsole
    pictures: dict[Series, bytes] = field(default_factory=dict)

    def sweeps(self, commit: str, tasks: Sequence[Task], history: Sequence[Sweep]) -> list[Sweep]:
        stored = [s for s in history if s.commit == commit and not s.dirty and s.seed == self.options.seed]
        known = {series for sweep in stored for series, point in sweep.points.items() if point.status == "passed"}
        missing = [task for task in tasks if self.backend.blank(task).series not in known]
        if not missing:
            return stored
        options = self.options
        at_commit = Sweep.of(
            self._run(commit, missing),
            run_id=f"commit-{commit[:8]}",
            time=time.time(),
            commit=commit,
            seed=options.seed,
            full=options.full,
            filtered=bool(options.keyword),
            all_suites=options.all_suites,
        )
        return [*stored, at_commit]

    def _run(self, commit: str, tasks: Sequence[Task]) -> list[Result]:
        """A result for each of the commit's cases. Those that are not among the tasks only show what has vanished."""
        wanted = {(task.case, task.lnc) for task in tasks}
        results = []
        with vcs.worktree(Path.cwd(), commit) as tree:
            place = Workplace(tree.cwd, first_paths=tuple(tree.python_path))
            with LocalPool(place, self.options.timeout, self.options.jobs) as pool:
                listed = self._tasks_in(tree, pool, {task.suite for task in tasks})
                queue = deque(task for task in listed if (task.case, task.lnc) in wanted)
                with self.console.progress(f"baseline {commit[:8]}", len(queue)) as advance:
                    for _, result in run_all(pool, self.backend, queue):
                        if (picture := result.artifacts.get("timeline.png")) and len(self.pictures) < _MOST_PICTURES:
                            self.pictures[result.series] = picture.read_bytes()
                        results.append(result.model_copy(update={"artifacts": {}}))
                        advance()
        if broken := [result for result in results if result.status in (Status.FAILED, Status.ERROR)]:
            first_line = broken[0].message.partition("\n")[0]
            self.console.note(
                f"No baseline for {len(broken)} of the results: at {commit[:8]} they do not pass, "
                f"such as {broken[0].case} ({first_line})"
            )
        return [*results, *(self.backend.blank(task) for task in listed if (task.case, task.lnc) not in wanted)]

    def _tasks_in(self, tree: vcs.Worktree, pool: LocalPool, needed: set[str]) -> list[Task]:
        options, planned = self.options, []
        for name, source in self._suites_in(tree).items():
            if options.keyword and name not in needed:
                continue
            try:
                entries = pool.list_suites(self.backend, [source])[0].entries
            except UsageError as error:  # the change under test may be the one that adds or mends this suite
                self.console.note(f"No baseline for one suite: {error}")
            else:
                planned += [plan.Planned(source, entry) for entry in entries if options.full or not entry.full_only]
        return plan.tasks_for(planned, options.lncs, options.target, options.seed, options.full)

    def _suites_in(self, tree: vcs.Worktree) -> dict[str, str]:
        """The twins of today's suites, by name. The commit's own settings add those that have since moved or gone."""
        then: Sequence[str] = ()
        if self.options.all_suites:
            with suppress(UsageError):  # today's trnlab may refuse those settings
                if (configured := settings.load(tree.cwd)).suites:
                    then = choose_suites((), configured)
        twins = filter(None, map(tree.source, [*then, *self.options.suites]))
        return {sources.suite_name(source): source for source in twins}
