"""A sweep from start to end, for any backend: plan, run, gate, track, report."""

from __future__ import annotations

import errno
import heapq
import os
import shlex
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from trnlab import vcs
from trnlab.backends.base import Backend, TimesInWorker
from trnlab.cases import sources
from trnlab.cases.errors import UnfitEnvironmentError, UsageError
from trnlab.cases.reads import Read
from trnlab.cases.result import Result, Status
from trnlab.cases.task import Task
from trnlab.execution import plan
from trnlab.execution.pool import InProcessPool, LocalPool, Pool
from trnlab.gate import Gate, Headline
from trnlab.gate.records import Entry, Grants
from trnlab.gate.ungated import UNGATED
from trnlab.report.console import SweepConsole
from trnlab.report.console_findings import short_path
from trnlab.report.summary import Summary, outcome
from trnlab.sweeps import baseline, origins, record_files, stored
from trnlab.sweeps.base_commit import BaseCommit
from trnlab.sweeps.edits import Editions
from trnlab.sweeps.gating import GateMaker
from trnlab.sweeps.judging import Judging, judge_late
from trnlab.sweeps.options import DEFAULT_SEED, DEFAULT_TIMEOUT_S, SweepOptions
from trnlab.sweeps.outputs import Outcome, Outputs
from trnlab.sweeps.overview import publish
from trnlab.sweeps.turns import SourceTurns
from trnlab.sweeps.witness import Witness
from trnlab.tracking import Provenance, Recorder, Store, syncing, trimming

ALL_SKIPPED = "every case was skipped, so nothing was checked"
_REPORTED_LINES = 5


@dataclass(frozen=True)
class Job:
    """What sets one command's sweeps apart from another's."""

    backend: Backend
    command: Sequence[str]
    """The subcommand with its own flags, for the line that repeats a case."""
    toolchain: Mapping[str, str] = field(default_factory=dict)
    own_options: Mapping[str, Any] = field(default_factory=dict)
    earlier: Sequence[Result] = ()
    """The results of an interrupted attempt, which are not run again."""
    earlier_reads: Sequence[Read] = ()


def run_sweep(options: SweepOptions, job: Job, outputs: Outputs) -> Outcome:
    project, console = options.settings, SweepConsole(live=not options.debug)
    place, checkout = origins.workplace(project.root), vcs.describe(project.root)
    lineage, store = vcs.lineage(project.root, project.default_branch), stored.open_store(options.tracking_uri, project)
    if options.trim_store and not store.connection.database:
        raise UsageError("--trim-store deletes runs, so it is only for an embedded store")
    vcs.remove_abandoned_worktrees(project.root)
    with (
        _scratch_folder() as scratch,
        InProcessPool(place) if options.debug else LocalPool(place, options.timeout, options.jobs) as local,
    ):
        witness = Witness(options, place, checkout, scratch, console.note)
        selection = plan.Selection(options.suites, options.keywords, options.full, options.nki)
        planned = plan.select(local, job.backend, selection)
        witness.saw([*planned.reads, *job.earlier_reads])
        for remark in (*project.unused_patterns(planned.known, options.all_suites), *project.unknown_warnings()):
            console.note(remark)
        if options.tries_release:
            console.note(
                f"This is a trial of NKI {options.nki.release}, since the project has {project.nki}. "
                "It is gated, but it becomes no baseline."
            )
        tasks = plan.tasks_for(planned.chosen, options.lncs, options.target, options.seed, options.full, options.nki)
        commits = baseline.CommitRunner(options, job.backend, place, planned.known, console, store.connection.root)
        named = baseline.find(options.baseline, store) if options.baseline else None
        wanted = BaseCommit(named, commits, witness.files_read) if isinstance(named, str) else named
        maker = GateMaker(commits, tasks, lineage, Grants(record_files.in_checkout(commits.home)), wanted)
        provenance = witness.added_to(_provenance(options, job, checkout, store))
        with (
            closing(_pool(options, local, witness)) as pool,
            store.start_sweep(provenance, console.note, witness.redactor) as recorder,
        ):
            base = wanted if isinstance(wanted, BaseCommit) else None
            turns = SourceTurns(commits, store.connection) if isinstance(job.backend, TimesInWorker) else None
            sweep = _Sweep(options, job, tasks, base, turns, witness, store, recorder, outputs, console)

            def make_gate() -> Gate | None:
                if not recorder.outage:
                    for synced in syncing.catch_up(store.connection, stored.LateGate(project), console.note):
                        console.note(str(synced))
                return maker.make(recorder)

            try:
                sweep.run(pool, make_gate())
            except (KeyboardInterrupt, UnfitEnvironmentError, UsageError):
                console.note(f"The sweep is incomplete. What had finished is kept in run {recorder.run_id}.")
                raise
            finally:
                pool.close()  # the workers end before the last uploads
            ended = sweep.conclude(make_gate)
    shown = None if recorder.outage else publish(store, project, console.note)
    if options.trim_store:
        open_ends = {end.sweep.run_id for each in (shown.open if shown else ()) for end in (each.first, each.latest)}
        trimming.trim(store.connection, partial(stored.needed_in_cache, project), keep={ended.run_id, *open_ends})
    return ended


@dataclass
class _Sweep:
    options: SweepOptions
    job: Job
    tasks: Sequence[Task]
    base: BaseCommit | None
    turns: SourceTurns | None
    witness: Witness
    store: Store
    recorder: Recorder
    outputs: Outputs
    console: SweepConsole
    gate: Gate | None = None

    def run(self, pool: Pool, gate: Gate | None) -> None:
        self.gate, backend = gate, self.job.backend
        self.outputs.expect(
            backend.blank(task).model_copy(update={"run_id": self.recorder.run_id}) for task in self.tasks
        )
        with self.console.progress(self.job.command[0], len(self.tasks)) as advance:

            def emit(task: Task, result: Result) -> None:
                kept = self.recorder.log(self._for_the_user(task, result))
                self.outputs.add(kept)
                self.console.add(kept, result.artifacts)
                advance()
                if kept.stops_sweep:
                    raise UnfitEnvironmentError(kept.message)

            Judging(gate, self.base, self._receive, emit, self.console.note, self.turns).run(
                pool, backend, self.tasks, self.job.earlier
            )

    def conclude(self, make_gate: Callable[[], Gate | None]) -> Outcome:
        self.recorder.update(self.witness.testimony(self.recorder.provenance))
        self.recorder.close_results()
        if self.gate is None and (gate := make_gate()):
            self.gate = gate
            self.console.note("The store answers again, so the results are gated now.")
            judged = judge_late(gate, self.recorder.results)
            tasks = {task.key: task for task in self.tasks}
            self.recorder.replace_results(self._for_the_user(tasks[r.key], r) for r in judged)
            self.outputs.replace(self.recorder.results())
        summary = self._summary()
        self.console.conclude(summary)
        try:
            self.recorder.finish(stored.run_files(summary))
        except UnfitEnvironmentError as error:
            summary = replace(summary, problem=str(error), links={})
        ended = self.outputs.conclude(summary)
        self.console.sign_off(summary)
        return ended

    def _receive(self, result: Result) -> Result:
        if self.witness.saw(result.reads):
            self.recorder.update(self.witness.added_to(self.recorder.provenance))
        return self.witness.redactor.without_private_source(result)

    def _for_the_user(self, task: Task, result: Result) -> Result:
        changes: dict[str, Any] = {"findings": self.options.settings.without_ignored(result.findings)}
        if result.status not in (Status.PASSED, Status.SKIPPED) and not result.repeat:
            command = repeat_command(self.options, self.job.command, task, gated=result.status is Status.REGRESSED)
            changes |= {"repeat": command, "message": f"{result.message}\nrepeat: {command}".lstrip("\n")}
        return result.model_copy(update=changes)

    def _accept_command(self, results: Sequence[Result]) -> str:
        """A CI job's store may die with the job, so there the command carries what is to be accepted."""
        entries = record_files.entries_of(results)
        if not entries and self.base and Headline(results).missed_every_baseline:
            entries = [Entry.not_compared(result) for result in results if result.verdicts][:1]
        if not entries or self.recorder.provenance.trial:
            return ""
        token = record_files.as_token(entries) if self.options.baseline or os.environ.get("CI") else ""
        return f'trnlab accept {self.recorder.run_id} --reason "..."' + (token and f" --record {token}")

    def _summary(self) -> Summary:
        results = list(map(_lightened, self.recorder.results()))
        position = {task.key: index for index, task in enumerate(self.tasks)}
        results.sort(key=lambda result: position.get(result.key, 0))
        skipped = all(outcome(result) == "skipped" for result in results)
        return Summary(
            results,
            sweep=self.recorder.current,
            problem=UNGATED if self.gate is None else ALL_SKIPPED if skipped else "",
            vanished=self.gate.vanished(result.series for result in results) if self.gate else (),
            links=self.recorder.links(),
            has_server=self.recorder.has_server,
            gate=self.gate,
            costs=self.options.costs.table,
            loosened_settings=list(self.base.loosened_settings({task.case for task in self.tasks}))
            if self.base
            else (),
            accept_command=self._accept_command(results),
            edits=Editions(self.store, self.options.settings).between,
        )


def repeat_command(options: SweepOptions, command: Sequence[str], task: Task, *, gated: bool) -> str:
    """The command line that runs this one case again. A regression shows only against the same store."""
    bundled = sources.is_bundled(task.source)
    suite = task.suite if bundled else short_path(task.source)
    keyword = task.case if task.case.endswith("]") else f"{task.case}$"
    words = ["trnlab", *command, "--suite", suite, "-k", keyword, "--lnc", str(task.lnc)]
    for flag, value, default in (
        ("--target", task.target, options.settings.target),
        ("--nki", task.nki.release if task.nki.is_binding else None, None),
        ("--costs", _other_costs(options), None),
        ("--seed", task.seed, DEFAULT_SEED),
        ("--timeout", f"{options.timeout:g}", f"{DEFAULT_TIMEOUT_S:g}"),
        ("--tracking-uri", options.tracking_uri if gated else None, None),
        ("--baseline", options.baseline, None),
    ):
        if value != default:
            words += [flag, str(value)]
    return shlex.join(words + ["--full"] * task.full)


def _other_costs(options: SweepOptions) -> str | None:
    """The cost table's path, unless the settings choose it."""
    path, configured = options.costs.path, options.settings.costs
    return short_path(str(path)) if path and not (configured and path == options.settings.root / configured) else None


@contextmanager
def _scratch_folder() -> Iterator[Path]:
    """What the store and the outputs cannot write is explained where it happens, so the rest concerns this folder."""
    try:
        with tempfile.TemporaryDirectory(prefix="trnlab-") as folder:
            yield Path(folder)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise UnfitEnvironmentError(
            f"the temporary folder {tempfile.gettempdir()} is full: make room, or set TMPDIR to another"
        ) from None


def _lightened(result: Result) -> Result:
    """The reports hold all results at once, so only a slowdown keeps its files and its whole profile."""
    if outcome(result) not in ("regressed", "accepted"):
        result.artifacts = {}
        busiest = heapq.nlargest(_REPORTED_LINES, result.profile, key=lambda line: line.busy_us)
        result.profile = [replace(line, calls=()) for line in busiest]
        result.measured_profile = result.measured_profile[:_REPORTED_LINES]
    return result


def _provenance(options: SweepOptions, job: Job, checkout: vcs.Checkout | None, store: Store) -> Provenance:
    recorded = {name: getattr(options, name) for name in ("target", "all_suites", "full", "timeout", "baseline")}
    if release := options.nki.release:
        recorded |= {"nki": str(release), "nki_given": options.nki.is_binding, "nki_trial": options.tries_release}
    keyword: Any = list(options.keywords) if len(options.keywords) > 1 else "".join(options.keywords)
    return Provenance.collect(
        backend=job.backend.name,
        seed=options.seed,
        options={**recorded, "keyword": keyword, "lnc": list(options.lncs), **job.own_options},
        git=checkout,
        origin=store.connection.repository.origin,
        toolchain=job.toolchain,
        costs=options.costs.path,
    )


def _pool(options: SweepOptions, local: LocalPool, witness: Witness) -> Pool:
    if not options.ray:
        return local
    from trnlab.execution.cluster import RayPool

    local.close()
    return RayPool(options.ray, witness.cargo(), options.timeout, options.jobs)
