"""A sweep from start to end, for any backend: plan, run, gate, track, report."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from trnlab import vcs
from trnlab.backends.base import TimesInWorker
from trnlab.cases.errors import UnfitEnvironmentError, UsageError
from trnlab.cases.result import Result
from trnlab.cases.task import Task
from trnlab.execution.pool import Pool
from trnlab.gate import Gate, Headline
from trnlab.gate.records import Entry, Grants
from trnlab.gate.ungated import UNGATED
from trnlab.report.console import SweepConsole
from trnlab.report.summary import Summary
from trnlab.sweeps import baseline, origins, record_files, running, stored
from trnlab.sweeps.base_commit import BaseCommit
from trnlab.sweeps.edits import Editions
from trnlab.sweeps.gating import GateMaker
from trnlab.sweeps.job import Job, for_the_user, lightened, why_no_pass
from trnlab.sweeps.judging import Judging, judge_late
from trnlab.sweeps.options import SweepOptions
from trnlab.sweeps.outputs import Outcome, Outputs
from trnlab.sweeps.overview import publish
from trnlab.sweeps.turns import SourceTurns
from trnlab.sweeps.witness import Witness
from trnlab.tracking import Provenance, Recorder, Store, syncing, trimming


def run_sweep(options: SweepOptions, job: Job, outputs: Outputs) -> Outcome:
    project, console = options.settings, SweepConsole(live=not options.debug)
    place, checkout = origins.workplace(project.root), vcs.describe(project.root)
    lineage, store = vcs.lineage(project.root, project.default_branch), stored.open_store(options.tracking_uri, project)
    if options.trim_store and not store.connection.database:
        raise UsageError("--trim-store deletes runs, so it is only for an embedded store")
    vcs.remove_abandoned_worktrees(project.root)
    with running.scratch_folder() as scratch, running.local_pool(options, place) as local:
        witness = Witness(options, place, checkout, scratch, console.note)
        planned, tasks = running.choose(options, job.backend, local, console.note)
        witness.saw([*planned.reads, *job.earlier_reads])
        if options.tries_release:
            console.note(
                f"This is a trial of NKI {options.nki.release}, since the project has {project.nki}. "
                "It is gated, but it becomes no baseline."
            )
        commits = baseline.CommitRunner(options, job.backend, place, planned.known, console, store.connection.root)
        named = baseline.find(options.baseline, store) if options.baseline else None
        wanted = BaseCommit(named, commits, witness.files_read) if isinstance(named, str) else named
        maker = GateMaker(commits, tasks, lineage, Grants(record_files.in_checkout(commits.home)), wanted)
        provenance = witness.added_to(_provenance(options, job, checkout, store))
        with (
            closing(running.ray_pool(options, local, witness.cargo()) if options.ray else local) as pool,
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
                kept = self.recorder.log(for_the_user(self.options, self.job, task, result))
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
            self.recorder.replace_results(for_the_user(self.options, self.job, tasks[r.key], r) for r in judged)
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
        results = list(map(lightened, self.recorder.results()))
        position = {task.key: index for index, task in enumerate(self.tasks)}
        results.sort(key=lambda result: position.get(result.key, 0))
        return Summary(
            results,
            sweep=self.recorder.current,
            problem=UNGATED if self.gate is None else why_no_pass(results),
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
