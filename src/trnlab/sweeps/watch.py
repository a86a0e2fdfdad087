"""`simulate --watch`: an untracked sweep, whose cases run again when something that they depend on is saved."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from importlib.util import cache_from_source
from pathlib import Path
from typing import NoReturn

import watchfiles

from trnlab import settings, vcs
from trnlab.cases.errors import UsageError
from trnlab.cases.reads import Read, Stamp, stamp
from trnlab.cases.result import ESTIMATED_LATENCY, Result
from trnlab.cases.task import Task
from trnlab.execution import dependence
from trnlab.report import changes
from trnlab.report.console import SweepConsole
from trnlab.report.console_findings import short_path, some_of
from trnlab.sweeps.job import Job
from trnlab.sweeps.options import SweepOptions
from trnlab.sweeps.outputs import Outputs
from trnlab.sweeps.running import Selected, selected
from trnlab.sweeps.untracked import run_and_show, summary_of

Key = tuple[str, int]
Stamps = dict[Path, Stamp | None]
_POLL_MS = 1000
_QUIET_MS = 100
"""An editor may save in several steps, between which the file is missing or empty."""


def watch(prepare: Callable[[], tuple[SweepOptions, Job]], make_outputs: Callable[[], Outputs]) -> NoReturn:
    """Until it is interrupted. `prepare` reads the settings, and is called again for each run."""
    state = _Watch(prepare()[0].settings.root)
    while True:
        console = SweepConsole()
        state.begin()
        try:
            with make_outputs() as outputs:
                state.run(*prepare(), outputs, console)
        except UsageError as error:  # such as a syntax error
            console.note(f"Error: {error}")
        if not state.changed():
            console.say("Watching for changes. Ctrl-C ends it.")
            state.wait()
        console.say(f"\nChanged: {some_of([short_path(str(path)) for path in state.changed()])}")


class _Watch:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._stamps: Stamps = {}
        self._results: dict[Key, Result] = {}
        self._estimated: dict[Key, Result] = {}
        """The last result with an estimate, which outlives runs that fail."""
        self._digests: dict[str, str] = {}
        self._common: dict[Path, object] = {}
        """By file, what no case's digest covers, and so any case may depend on."""

    def begin(self) -> None:
        """Even a file that no case has read is watched, since the run may fail before it can tell what it needs."""
        for path in self.changed():
            with suppress(OSError):  # Python would take bytecode from the same second for current
                Path(cache_from_source(str(path))).unlink()
        code = (path for path in vcs.Tree(self._root).visible() if path.suffix == ".py")
        known = {*self._stamps, *code, settings.find_pyproject(Path.cwd()) or self._root / "pyproject.toml"}
        self._stamps = {path: stamp(path) for path in known}

    def run(self, options: SweepOptions, job: Job, outputs: Outputs, console: SweepConsole) -> None:
        self._note(Read(path, stamp(path)) for path in map(Path, options.suites) if path.is_absolute())
        with selected(options, job.backend, console.note) as chosen:
            digests = _digests_of(chosen)
            self._note(chosen.reads)
            common = self._what_is_common(options, chosen.reads)
            if self.changed():  # the digests may be of other code than the workers have
                return
            all_affected = any(common[path] != before for path, before in self._common.items())
            tasks = [task for task in chosen.tasks if all_affected or self._is_affected(task, digests)]
            outputs.expect(map(job.backend.blank, tasks))
            fresh = {result.key: result for result in run_and_show(options, job, chosen, tasks, console)}
            self._note(chosen.reads)
        self._common = {read.path: read.stamp for read in chosen.reads} | common
        self._digests = digests
        self._report(options, chosen.tasks, fresh, outputs, console)

    def changed(self) -> list[Path]:
        return sorted(path for path, before in self._stamps.items() if stamp(path) != before)

    def wait(self) -> None:
        """Folders are watched, since an atomic save replaces the file. The stamps decide, so no event can be missed."""
        folders = {each.parent for path in self._stamps for each in (path, path.resolve())}
        for events in watchfiles.watch(
            *filter(Path.is_dir, folders),
            watch_filter=None,
            step=_QUIET_MS,
            rust_timeout=_POLL_MS,
            yield_on_timeout=True,
            recursive=False,
        ):
            paths = (Path(name) for _, name in events)
            self._note(Read(path, None) for path in paths if path.suffix == ".py" and not path.name.startswith("."))
            if self.changed():
                return

    def _note(self, reads: Iterable[Read]) -> None:
        for read in reads:
            self._stamps.setdefault(read.path, read.stamp)

    def _what_is_common(self, options: SweepOptions, reads: list[Read]) -> dict[Path, object]:
        """A module that only a running case imports is not among these reads, and so counts as data does."""
        imported = {read.path for read in reads if read.module}
        files = {*self._common, *(read.path for read in reads), *filter(None, [options.costs.path])} - {self._root}
        self._note(Read(path, stamp(path)) for path in files)
        common = {path: _effects(path) if path in imported else stamp(path) for path in files}
        return common | {self._root: options.settings.model_dump()}

    def _is_affected(self, task: Task, digests: Mapping[str, str]) -> bool:
        return task.key not in self._results or digests[task.case] != self._digests.get(task.case)

    def _report(
        self,
        options: SweepOptions,
        tasks: list[Task],
        fresh: dict[Key, Result],
        outputs: Outputs,
        console: SweepConsole,
    ) -> None:
        before, ran = self._results, [fresh[task.key] for task in tasks if task.key in fresh]
        self._results = {task.key: fresh.get(task.key) or before[task.key] for task in tasks}
        if ran:
            console.conclude(summary_of(options, ran))
        if before:
            gone = [result for key, result in before.items() if key not in self._results]
            kept = [result for key, result in self._results.items() if key not in fresh]
            runs = [changes.Rerun(before.get(now.key), self._estimated.get(now.key), now) for now in ran]
            for line in changes.since_last_run(runs, kept, gone):
                console.say(line)
        self._estimated |= {result.key: result for result in ran if ESTIMATED_LATENCY in result.metrics}
        outputs.replace(self._results.values())
        outputs.conclude(summary := summary_of(options, list(self._results.values())))
        console.sign_off(summary)


def _digests_of(chosen: Selected) -> dict[str, str]:
    by_suite: dict[str, list[str]] = {}
    for task in chosen.tasks:
        by_suite.setdefault(task.source, []).append(task.case)
    found: dict[str, str] = {}
    for source, cases in by_suite.items():
        found |= chosen.ask(source, dependence.digests, source, chosen.tasks[0].nki, list(dict.fromkeys(cases)))
    return found


def _effects(path: Path) -> object:
    """What a module does besides defining names, such as choosing a release, and the comments that silence warnings."""
    try:
        source = path.read_bytes()
        statements = ast.parse(source).body
    except (OSError, SyntaxError, ValueError):
        return stamp(path)
    silencing = [line.strip() for line in source.splitlines() if b"trnlab" in line.partition(b"#")[2].lower()]
    return [*silencing, *(ast.dump(each) for each in statements if not _only_defines(each))]


def _only_defines(statement: ast.stmt) -> bool:
    match statement:
        case ast.Assign(targets=targets):
            return all(isinstance(target, ast.Name | ast.Tuple) for target in targets)
        case ast.Expr(value=ast.Constant()):
            return True
    return isinstance(statement, ast.FunctionDef | ast.ClassDef | ast.Import | ast.ImportFrom | ast.AnnAssign)
