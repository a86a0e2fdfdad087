"""A sweep from start to end, for any backend: plan, run, gate, confirm, track, report."""

from __future__ import annotations

import heapq
import shlex
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trnlab import vcs
from trnlab.backends.base import Backend
from trnlab.cases import sources
from trnlab.cases.errors import UnfitEnvironmentError
from trnlab.cases.result import Result, Series, Status
from trnlab.cases.task import Task
from trnlab.cli import baseline
from trnlab.cli.options import DEFAULT_SEED, DEFAULT_TIMEOUT_S, SweepOptions
from trnlab.cli.outputs import Outputs
from trnlab.execution import plan
from trnlab.execution.pool import InProcessPool, LocalPool, Pool, run_all
from trnlab.execution.workplace import Workplace
from trnlab.gate import Gate, Sweep
from trnlab.report import junit, markdown
from trnlab.report.console import SweepConsole
from trnlab.report.console_findings import short_path
from trnlab.report.run_files import run_files
from trnlab.report.summary import Summary, outcome
from trnlab.tracking import Provenance, Recorder, Store

UNGATED = "NOT GATED: the store could not be reached, so nothing was compared with a baseline"
ALL_SKIPPED = "every case was skipped, so nothing was checked"
_REPORTED_LINES = 5


def run_sweep(
    options: SweepOptions,
    backend: Backend,
    *,
    command: Sequence[str],
    earlier: Sequence[Result] = (),
    toolchain: Mapping[str, str] = {},
    extra_options: Mapping[str, Any] = {},
) -> int:
    """Run the sweep and return its exit status, 0 or 1. Other endings are exceptions.

    `command` is the subcommand with its own flags, for the line that repeats a case. `earlier` are the results of an
    interrupted attempt, which are not run again.
    """
    place = Workplace.of_project(options.settings.root)
    with InProcessPool(place) if options.debug else LocalPool(place, options.timeout, options.jobs) as local:
        chosen = plan.select(local, backend, plan.Selection(options.suites, options.keyword, options.full))
        tasks = plan.tasks_for(chosen, options.lncs, options.target, options.seed, options.full)
        store = Store(options.tracking_uri, experiment=options.settings.experiment)
        wanted = baseline.find(options.baseline, store) if options.baseline else None
        provenance = _provenance(options, backend, toolchain, extra_options)
        outputs, console = Outputs(options.results, options.junit), SweepConsole(live=not options.debug)
        with (
            closing(_pool(options, local, provenance)) as pool,
            store.start_sweep(provenance, console.note) as recorder,
        ):
            sweep = _Sweep(options, backend, command, tasks, recorder, outputs, console)
            try:
                sweep.choose_baseline(wanted)
                sweep.run(pool, earlier)
            except (KeyboardInterrupt, UnfitEnvironmentError):
                console.note(f"The sweep is incomplete. What had finished is kept in run {recorder.run_id}.")
                raise
            finally:
                pool.close()  # the workers end before the last uploads
            return sweep.conclude()


@dataclass
class _Sweep:
    options: SweepOptions
    backend: Backend
    command: Sequence[str]
    tasks: Sequence[Task]
    recorder: Recorder
    outputs: Outputs
    console: SweepConsole
    gate: Gate | None = None
    baseline_pictures: Mapping[Series, bytes] | None = None

    def choose_baseline(self, wanted: Sweep | str | None) -> None:
        history = self.recorder.history()
        if history is None:
            return
        chosen = [wanted] if isinstance(wanted, Sweep) else None
        if isinstance(wanted, str):
            at_commit = baseline.CommitBaseline(self.options, self.backend, self.console)
            chosen, self.baseline_pictures = at_commit.sweeps(wanted, self.tasks, history), at_commit.pictures
        settings = self.options.settings
        lineage = vcs.lineage(Path.cwd(), settings.default_branch)
        self.gate = Gate(self.recorder.current, history, lineage, settings.gate, chosen)

    def run(self, pool: Pool, earlier: Sequence[Result]) -> None:
        with self.console.progress(self.command[0], len(self.tasks)) as advance:
            for task, result in self._final_results(pool, earlier):
                stored = self.recorder.log(self._for_the_user(task, result))
                self.outputs.add_result(stored)
                self.console.add(stored, result.artifacts)
                advance()
                if "stops_sweep" in stored.details:  # a hardware fault: no later result could be trusted
                    raise UnfitEnvironmentError(stored.message)

    def conclude(self) -> int:
        summary = self._summary()
        self.console.conclude(summary)
        if self.outputs.step_summary:
            self.outputs.add_step_summary(markdown.render(summary))
        if self.outputs.junit:
            self.outputs.add_junit(junit.render(summary))
        self.recorder.finish(run_files(summary))
        if summary.problem:
            raise UnfitEnvironmentError(summary.problem)
        self.console.sign_off(summary)
        return 0 if summary.ok else 1

    def _final_results(self, pool: Pool, earlier: Sequence[Result]) -> Iterator[tuple[Task, Result]]:
        """Each task once, judged. A flagged measurement waits for its second run."""
        done = {(result.case, result.lnc): result for result in earlier}
        queue = deque(task for task in self.tasks if (task.case, task.lnc) not in done)
        for task in self.tasks:
            if result := done.get((task.case, task.lnc)):
                yield task, result if result.verdicts else self._judge(result)
        flagged: dict[tuple[str, int], Result] = {}
        for task, result in run_all(pool, self.backend, queue):
            if first := flagged.pop((task.case, task.lnc), None):
                # The first run's files are gone by now; the second made the same ones.
                yield task, self._judge(first.model_copy(update={"artifacts": result.artifacts}), result)
            elif (judged := self._judge(result)) and self.gate and self.gate.needs_confirmation(judged):
                self.console.note(f"{task.case} at LNC {task.lnc} looks slower; measuring it again")
                flagged[task.case, task.lnc] = result
                queue.append(task)
            else:
                yield task, judged

    def _judge(self, result: Result, confirmation: Result | None = None) -> Result:
        return self.gate.judge(result, confirmation) if self.gate else result

    def _for_the_user(self, task: Task, result: Result) -> Result:
        findings = self.options.settings.without_ignored(result.findings)
        lines = [result.message]
        if result.status is Status.PASSED and self.gate is None:
            lines.append(UNGATED)
        elif result.status not in (Status.PASSED, Status.SKIPPED) and "\nrepeat: " not in result.message:
            gated = result.status is Status.REGRESSED
            lines.append(f"repeat: {repeat_command(self.options, self.command, task, gated=gated)}")
        return result.model_copy(update={"findings": findings, "message": "\n".join(filter(None, lines))})

    def _summary(self) -> Summary:
        results = list(map(_lightened, self.recorder.results()))
        position = {(task.case, task.lnc): index for index, task in enumerate(self.tasks)}
        results.sort(key=lambda result: position.get((result.case, result.lnc), 0))
        skipped = all(result.status is Status.SKIPPED for result in results)
        pictures = self.baseline_pictures or {}
        return Summary(
            results,
            sweep=self.recorder.current,
            problem=UNGATED if self.gate is None else ALL_SKIPPED if skipped else "",
            vanished=self.gate.vanished(result.series for result in results) if self.gate else (),
            links=self.recorder.links(),
            gate=self.gate,
            timeline_before=lambda run_id, series: (
                pictures.get(series) or self.recorder.timeline_before(run_id, series)
            ),
        )


def repeat_command(options: SweepOptions, command: Sequence[str], task: Task, *, gated: bool) -> str:
    """The command line that runs this one case again. A regression shows only against the same store."""
    bundled = task.source in sources.bundled().values()
    suite = task.suite if bundled else short_path(task.source)
    keyword = task.case if task.case.endswith("]") else f"{task.case}$"
    words = ["trnlab", *command, "--suite", suite, "-k", keyword, "--lnc", str(task.lnc)]
    for flag, value, default in (
        ("--target", task.target, options.settings.target),
        ("--seed", task.seed, DEFAULT_SEED),
        ("--timeout", f"{options.timeout:g}", f"{DEFAULT_TIMEOUT_S:g}"),
        ("--tracking-uri", options.tracking_uri if gated else None, None),
        ("--baseline", options.baseline, None),
    ):
        if value != default:
            words += [flag, str(value)]
    return shlex.join(words + ["--full"] * task.full)


def _lightened(result: Result) -> Result:
    """The reports hold all results at once, so only a slowdown keeps its files and its whole profile."""
    if outcome(result) not in ("regressed", "accepted"):
        result.artifacts = {}
        result.profile = heapq.nlargest(_REPORTED_LINES, result.profile, key=lambda line: line.busy_us)
    return result


def _provenance(
    options: SweepOptions, backend: Backend, toolchain: Mapping[str, str], extra: Mapping[str, Any]
) -> Provenance:
    names = "target", "keyword", "all_suites", "full", "timeout", "baseline"
    recorded = {name: getattr(options, name) for name in names}
    return Provenance.collect(
        backend=backend.name,
        seed=options.seed,
        options={**recorded, "lnc": list(options.lncs), **extra},
        suites=options.suites,
        git=vcs.describe(Path.cwd(), [source for source in options.suites if sources.is_file(source)]),
        toolchain=toolchain,
    )


def _pool(options: SweepOptions, local: LocalPool, provenance: Provenance) -> Pool:
    if not options.ray:
        return local
    from trnlab.execution.cluster import RayPool

    local.close()
    return RayPool(options.ray, provenance, options.timeout, options.jobs)
