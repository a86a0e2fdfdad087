"""Simulating what a comparison needs and the store lacks. Nothing of it is stored."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePath

from trnlab import vcs
from trnlab.backends.base import Backend
from trnlab.cases import sources
from trnlab.cases.result import Result
from trnlab.cases.task import Task
from trnlab.execution.pool import LocalPool, run_all
from trnlab.gate import Sweep
from trnlab.gate.lineage import Code
from trnlab.report.console import SweepConsole
from trnlab.sweeps import origins, running, stored_tree
from trnlab.sweeps.baseline import CommitRunner, KeptFiles
from trnlab.sweeps.options import SweepOptions
from trnlab.tracking import Store

Ran = tuple[Sweep, list[Result]]


@dataclass(frozen=True)
class Runs:
    options: SweepOptions
    backend: Backend
    store: Store
    console: SweepConsole

    def of_commit(self, options: SweepOptions, commit: str) -> Ran:
        place, home = origins.workplace(options.settings.root), self.store.connection.root
        vcs.remove_abandoned_worktrees(options.settings.root)
        sweep = CommitRunner(options, self.backend, place, frozenset(), self.console, home, "estimate").chosen(commit)
        results = list(filter(None, map(sweep.load, sweep.points)))
        read = {PurePath(file).name for file in (*sweep.suites.values(), *_files_in(results))}
        blobs = [blob for name, blob in vcs.Tree(place.top).blobs_at(commit).items() if PurePath(name).name in read]
        return replace(sweep, code=Code(blobs, {}, edited=False)), results

    def of_disk(self, options: SweepOptions) -> Ran:
        with running.selected(options, self.backend, self.console.note) as chosen:
            return self._collect("the working tree", len(chosen.tasks), chosen.run())

    def of_stored_source(self, sweep: Sweep, results: Sequence[Result]) -> Ran:
        options, today = self.options, origins.workplace(self.options.settings.root)
        with (
            stored_tree.workplace(self.store.connection, sweep.run_id, today) as place,
            LocalPool(place, options.timeout, options.jobs) as pool,
        ):
            located = locate_suites(self.store.provenance(sweep.run_id).suites, place.top)
            suites = {sources.suite_name(source): source for source in located}
            tasks = deque(
                Task(
                    **result.model_dump(include={"suite", "case", "params", "lnc"}),
                    source=suites[result.suite],
                    target=result.machine,
                    nki=options.nki,
                    seed=sweep.seed,
                    full=sweep.full,
                )
                for result in results
                if result.suite in suites
            )
            again, found = self._collect(f"run {sweep.run_id[:8]}", len(tasks), run_all(pool, self.backend, tasks))
            origins.Origins(place).traced(read for result in found for read in result.reads)
        return replace(sweep, backend="", file=again.file), found

    def _collect(self, title: str, count: int, finished: Iterable[tuple[Task, Result]]) -> Ran:
        files, results = KeptFiles(), []
        with self.console.progress(title, count) as advance:
            for _, result in finished:
                files.keep(result.series, result)
                results.append(result)
                advance()
        return Sweep("", time.time(), file=files.read), results


def locate_suites(names: Iterable[str], top: Path) -> list[str]:
    """A stored sweep names a suite by its module, or by its path from the top of the project."""
    return [str(top / name) if name.endswith(".py") else name for name in names]


def _files_in(results: Iterable[Result]) -> set[str]:
    lines = [line for result in results for line in result.profile]
    return {line.file for line in lines} | {at.file for line in lines for call in line.calls for at in call.stack}
