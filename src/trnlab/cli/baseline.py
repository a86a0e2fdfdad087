"""What `--baseline` names: a stored sweep, or a commit, which is run if the store lacks it."""

from __future__ import annotations

import re
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from trnlab import vcs
from trnlab.backends.base import Backend
from trnlab.cases.errors import UsageError
from trnlab.cases.result import Result, Series
from trnlab.cases.task import Task
from trnlab.cli.options import SweepOptions
from trnlab.execution.pool import LocalPool, run_all
from trnlab.execution.workplace import Workplace
from trnlab.gate import Sweep
from trnlab.report.console import SweepConsole
from trnlab.tracking import Store

_RUN = re.compile(r"#\d+|[0-9a-f]{6,32}")
_MOST_PICTURES = 200


def find(text: str, store: Store) -> Sweep | str:
    """A stored sweep, or a commit."""
    if _RUN.fullmatch(text) and store.has_run(text):
        return store.sweep(text)
    if commit := vcs.resolve(Path.cwd(), text):
        return commit
    raise UsageError(f"--baseline {text} is neither a run in {store.label} nor a commit of this checkout")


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
        results = self._run(commit, missing)
        facts = {"run_id": f"commit-{commit[:8]}", "time": time.time(), "commit": commit, "seed": self.options.seed}
        return [*stored, Sweep.of(results, **facts)]

    def _run(self, commit: str, tasks: Sequence[Task]) -> list[Result]:
        results = []
        with vcs.worktree(Path.cwd(), commit) as tree:
            place = Workplace(tree.cwd, first_paths=tuple(tree.python_path))
            with LocalPool(place, self.options.timeout, self.options.jobs) as pool:
                queue = deque(self._tasks_in(tree, pool, tasks))
                with self.console.progress(f"baseline {commit[:8]}", len(queue)) as advance:
                    for _, result in run_all(pool, self.backend, queue):
                        if (picture := result.artifacts.get("timeline.png")) and len(self.pictures) < _MOST_PICTURES:
                            self.pictures[result.series] = picture.read_bytes()
                        results.append(result.model_copy(update={"artifacts": {}}))
                        advance()
        return results

    def _tasks_in(self, tree: vcs.Worktree, pool: LocalPool, tasks: Sequence[Task]) -> list[Task]:
        """Those of the tasks that the commit has."""
        twins: dict[str, str] = {}
        for source in filter(None, map(tree.source, dict.fromkeys(task.source for task in tasks))):
            try:
                twins |= {entry.case: source for entry in pool.list_suites(self.backend, [source])[0].entries}
            except UsageError as error:  # the change under test may be the one that adds or mends this suite
                self.console.note(f"No baseline for one suite: {error}")
        return [task.model_copy(update={"source": twins[task.case]}) for task in tasks if task.case in twins]
