"""What a command asks of a sweep, and how the sweep's results are made ready for the user."""

from __future__ import annotations

import heapq
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from trnlab.backends.base import Backend
from trnlab.cases import sources
from trnlab.cases.reads import Read
from trnlab.cases.result import Result, Status
from trnlab.cases.task import Task
from trnlab.report.console_findings import short_path
from trnlab.report.summary import outcome
from trnlab.sweeps.options import DEFAULT_SEED, DEFAULT_TIMEOUT_S, SweepOptions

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


def for_the_user(options: SweepOptions, job: Job, task: Task, result: Result) -> Result:
    """Without the warnings that the settings ignore, and with the command that repeats a failure."""
    changes: dict[str, Any] = {"findings": options.settings.without_ignored(result.findings)}
    if result.status not in (Status.PASSED, Status.SKIPPED) and not result.repeat:
        command = repeat_command(options, job.command, task, gated=result.status is Status.REGRESSED)
        changes |= {"repeat": command, "message": f"{result.message}\nrepeat: {command}".lstrip("\n")}
    return result.model_copy(update=changes)


def why_no_pass(results: Sequence[Result]) -> str:
    return ALL_SKIPPED if all(outcome(result) == "skipped" for result in results) else ""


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


def lightened(result: Result) -> Result:
    """The reports hold all results at once, so only a slowdown keeps its files and its whole profile."""
    if outcome(result) not in ("regressed", "accepted"):
        result.artifacts = {}
        busiest = heapq.nlargest(_REPORTED_LINES, result.profile, key=lambda line: line.busy_us)
        result.profile = [replace(line, calls=()) for line in busiest]
        result.measured_profile = result.measured_profile[:_REPORTED_LINES]
    return result
