"""What `--baseline` names: a stored sweep, or a commit, which is run if the store lacks it."""

from __future__ import annotations

import dataclasses
import shutil
import tempfile
import time
import weakref
from collections import deque
from collections.abc import Iterator, Sequence, Set
from contextlib import contextmanager, suppress
from difflib import SequenceMatcher
from pathlib import Path

from trnlab import settings, vcs
from trnlab.backends.base import Backend
from trnlab.backends.launches import trace_artifact
from trnlab.cases import sources
from trnlab.cases.errors import UsageError
from trnlab.cases.labels import matches
from trnlab.cases.reads import LAB, is_installed
from trnlab.cases.result import Result, Series, Status, whole_suite
from trnlab.cases.task import Task
from trnlab.execution import plan
from trnlab.execution.jobs import Entry
from trnlab.execution.pool import LocalPool, run_all
from trnlab.execution.workplace import Workplace
from trnlab.gate import Sweep
from trnlab.gate.records import Grants
from trnlab.gate.renames import contradict
from trnlab.report.console import SweepConsole
from trnlab.sweeps import record_files
from trnlab.sweeps.options import SweepOptions, choose_suites
from trnlab.sweeps.origins import Origins
from trnlab.trace.releases import Choice
from trnlab.tracking import Store
from trnlab.tracking.journal import stored_name

_SHORT_COMMIT = 7
_TRACE_BYTES = 64 << 20
"""Of a commit's traces, this much is held for the report's timelines."""


def find(text: str, store: Store) -> Sweep | str:
    """A stored sweep, or a commit. A commit needs no answer from the store, unless a run's id could start alike."""
    commit = vcs.resolve(Path.cwd(), text)
    if (commit is None or len(text) < _SHORT_COMMIT) and store.has_run(text):
        return store.sweep(text)
    if commit:
        return commit
    hint = "; the clone is shallow, so fetch more of its history" if vcs.is_shallow(Path.cwd()) else ""
    raise UsageError(f"--baseline {text} is neither a run in {store.label} nor a commit of this checkout{hint}")


@dataclasses.dataclass
class CommitRunner:
    """Runs an earlier commit's suites and kernels on today's lab. Nothing of that is stored."""

    options: SweepOptions
    backend: Backend
    place: Workplace
    known: Set[str]
    """The ids that today's suites have."""
    console: SweepConsole
    home: Path
    """The folder that holds the project's acceptances."""
    gives: str = "baseline"
    """What its results are called on the console."""

    def chosen(self, commit: str) -> Sweep:
        """The commit's cases that the options choose, whether or not today's suites have them."""
        return self._sweep(commit, None, narrowly=False)

    def sweep(self, commit: str, tasks: Sequence[Task], *, narrowly: bool = False) -> Sweep:
        """It has a result for each of the commit's cases. Those that were not run only show what has vanished.

        With `narrowly`, it has only the tasks' cases, under their ids, and other suites are not even imported.
        """
        return self._sweep(commit, tasks, narrowly)

    def _sweep(self, commit: str, tasks: Sequence[Task] | None, narrowly: bool) -> Sweep:
        options, files = self.options, KeptFiles()
        with self.checked_out(commit) as (tree, place), LocalPool(place, options.timeout, options.jobs) as pool:
            origins, suites = Origins(place), self._suites_in(tree, commit, tasks, narrowly)
            listed = self._tasks_in(tree, pool, origins, suites)
            if tasks is None:
                listed = [task for task in listed if matches(task.inputs_of, options.keywords)]
                tasks = [task.model_copy(update={"case": task.inputs_of}) for task in listed]
            listed = self._under_ids_of(tasks, listed) if narrowly else listed
            results = {_key(task): self._blank(task) for task in listed}
            queue = deque(self._worth_running(listed, tasks))
            with self.console.progress(f"{self.gives} {commit[:8]}", len(queue)) as advance:
                for task, result in run_all(pool, self.backend, queue):
                    origins.traced(result.reads)
                    kept = results[_key(task)] = self._vetted(task, result, tree, commit)
                    files.keep(kept.series, result)
                    advance()
        grants = Grants(record_files.at_commit(self.home, commit))
        for result in results.values():
            result.acceptances = grants.committed([result.series])
        return Sweep.of(
            results.values(),
            run_id=f"commit-{commit[:8]}",
            time=time.time(),
            commit=commit,
            seed=options.seed,
            full=options.full,
            all_suites=options.all_suites,
            suites={name: source.removeprefix(f"{tree.root}/") for name, source in suites.items()},
            file=files.read,
        )

    @contextmanager
    def checked_out(self, commit: str) -> Iterator[tuple[vcs.Worktree, Workplace]]:
        with vcs.worktree(Path.cwd(), commit, self.options.settings.root) as tree:
            moved = {"cwd": tree.cwd, "top": tree.root, "paths": tuple(tree.python_path), "original": tree.original}
            yield tree, dataclasses.replace(self.place, **moved)  # type: ignore[arg-type]

    def _blank(self, task: Task) -> Result:
        return self.backend.blank(task).model_copy(update={"case": task.inputs_of})

    def _vetted(self, task: Task, result: Result, tree: vcs.Worktree, commit: str) -> Result:
        files = {Path(line.file).resolve() for line in result.profile}
        lent = [file for file in files if file.is_relative_to(tree.original) and not file.is_relative_to(tree.root)]
        if result.status is Status.PASSED and (lent := [file for file in lent if _is_users(file)]):
            result.status, result.message = Status.ERROR, f"its kernel would be today's {lent[0]}, which git ignores"
        if result.status in (Status.FAILED, Status.ERROR):
            first_line = result.message.partition("\n")[0]
            self.console.note_once(
                commit, f"No {self.gives} for {task.inputs_of}, which at {commit[:8]} does not pass: {first_line}"
            )
        return result.model_copy(update={"case": task.inputs_of, "artifacts": {}, "reads": []})

    def _under_ids_of(self, tasks: Sequence[Task], listed: Sequence[Task]) -> list[Task]:
        """For each task, the commit's case of that id or else the most similar one that is gone, with its inputs."""
        by_key, found = {_key(task): task for task in listed}, []
        gone = [task for task in listed if task.inputs_of not in self.known and task.case != whole_suite(task.suite)]
        for task in tasks:
            alike = (each for each in gone if each.lnc == task.lnc and not contradict(each.params, task.params))
            then = by_key.get((task.case, task.lnc)) or max(
                alike, key=lambda each: SequenceMatcher(None, each.inputs_of, task.case).ratio(), default=None
            )
            found += [then.model_copy(update={"inputs_of": task.case})] if then else []
        return found

    def _worth_running(self, listed: Sequence[Task], tasks: Sequence[Task]) -> list[Task]:
        """The wanted cases, and those of the commit that a wanted one may be under a new id."""
        wanted, had = {(task.case, task.lnc) for task in tasks}, {task.inputs_of for task in listed}
        new = list({task.case: task.params for task in tasks if task.case not in had}.values())

        def was_renamed(task: Task) -> bool:
            return task.inputs_of not in self.known and any(not contradict(task.params, params) for params in new)

        cases = (task for task in listed if task.case != whole_suite(task.suite))
        return [
            task for task in cases if wanted & {_key(task), (whole_suite(task.suite), task.lnc)} or was_renamed(task)
        ]

    def _tasks_in(self, tree: vcs.Worktree, pool: LocalPool, origins: Origins, suites: dict[str, str]) -> list[Task]:
        options, planned, nki = self.options, [], self._release_in(tree)
        for name, source in suites.items():
            entries = []
            try:
                (listing,) = pool.list_suites(self.backend, [source], nki)
            except UsageError as error:  # the change under test may be the one that adds or fixes this suite
                self.console.note(f"No {self.gives} for one suite: {error}")
            else:
                origins.traced(listing.reads)
                entries = listing.entries
            for entry in entries or [Entry(whole_suite(name), {}, full_only=False)]:
                planned += [plan.Planned(source, entry)] if options.full or not entry.full_only else []
        tasks = plan.tasks_for(planned, options.lncs, options.target, options.seed, options.full, nki)
        # An id that holds a path is the same case as today's, and draws the same inputs.
        return [
            task.model_copy(update={"inputs_of": task.case.replace(str(tree.root), str(tree.original))})
            for task in tasks
        ]

    def _release_in(self, tree: vcs.Worktree) -> Choice:
        """The commit's own, so that the change which upgrades NKI has a baseline. `--nki` holds for both commits."""
        if self.options.nki.is_binding:
            return self.options.nki
        try:
            return Choice.of(default=settings.load(tree.cwd).nki)
        except UsageError:  # today's trnlab may refuse those settings
            return self.options.nki

    def _suites_in(
        self, tree: vcs.Worktree, commit: str, tasks: Sequence[Task] | None, narrowly: bool
    ) -> dict[str, str]:
        """The twins of today's suites, by name. The commit's own settings, and git, add those that have since moved."""
        options, then = self.options, list[str]()
        if not all(map(tree.source, options.suites)):
            gone = (tree.root / name for name in vcs.deleted_since(tree.original, commit) if name.endswith(".py"))
            then += [str(path) for path in gone if path.is_file() and sources.has_sweep(path)]
        if options.all_suites:
            with suppress(UsageError):  # today's trnlab may refuse those settings
                if (configured := settings.load(tree.cwd)).suites:
                    then += choose_suites((), configured)
        twins = {
            sources.suite_name(source): source for source in filter(None, map(tree.source, [*then, *options.suites]))
        }
        if tasks is None:
            return twins
        unwanted = set(map(sources.suite_name, options.suites)) - {task.suite for task in tasks}
        return {
            name: source for name, source in twins.items() if not ((narrowly or options.keywords) and name in unwanted)
        }


class KeptFiles:
    """Those of a commit's results that are still needed: traces for the report, and NEFFs to take turns with."""

    def __init__(self) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="trnlab-"))
        weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        self._room = _TRACE_BYTES
        self._copies: dict[tuple[Series, str], Path] = {}

    def keep(self, series: Series, result: Result) -> None:
        names = {launch.neff for launch in result.neffs}
        names |= set(map(trace_artifact, result.traces)) if self._room > 0 else set()
        for name in names & result.artifacts.keys():
            copy = self._copies[series, stored_name(name)] = self._folder / str(len(self._copies))
            self._room -= shutil.copyfile(result.artifacts[name], copy).stat().st_size

    def read(self, series: Series, name: str) -> bytes | None:
        return copy.read_bytes() if (copy := self._copies.get((series, name))) else None


def _key(task: Task) -> tuple[str, int]:
    return task.inputs_of, task.lnc


def _is_users(file: Path) -> bool:
    return not is_installed(file) and not file.is_relative_to(LAB)
