"""A sweep with no store: the cases are checked and estimated, and compared with nothing."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence

from trnlab.cases.result import Result
from trnlab.cases.task import Task
from trnlab.privacy.redaction import Redactor
from trnlab.report.console import SweepConsole
from trnlab.report.summary import Summary
from trnlab.sweeps.job import Job, for_the_user, lightened, why_no_pass
from trnlab.sweeps.options import SweepOptions
from trnlab.sweeps.outputs import Outcome, Outputs
from trnlab.sweeps.running import Selected, selected


def run_untracked(options: SweepOptions, job: Job, outputs: Outputs) -> Outcome:
    console = SweepConsole(live=not options.debug)
    with selected(options, job.backend, console.note) as chosen:
        outputs.expect(map(job.backend.blank, chosen.tasks))
        results = dict.fromkeys(task.key for task in chosen.tasks)
        for result in run_and_show(options, job, chosen, chosen.tasks, console):
            outputs.add(result)
            results[result.key] = lightened(result)
    summary = summary_of(options, list(filter(None, results.values())))
    console.conclude(summary)
    ended = outputs.conclude(summary)
    console.sign_off(summary)
    return ended


def run_and_show(
    options: SweepOptions, job: Job, chosen: Selected, tasks: Sequence[Task], console: SweepConsole
) -> Iterator[Result]:
    """The results as they finish, without their files and with secrets masked."""
    redactor = Redactor()
    with console.progress(job.command[0], len(tasks)) as advance:
        for task, result in chosen.run(deque(tasks)):
            shown = redactor.result(for_the_user(options, job, task, result))
            console.add(shown, result.artifacts)
            advance()
            yield shown


def summary_of(options: SweepOptions, results: Sequence[Result]) -> Summary:
    return Summary(results, problem=why_no_pass(results), costs=options.costs.table, tracked=False)
