"""What workers are asked to do. Everything here runs the user's code."""

from __future__ import annotations

import math
import os
import time
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import JsonValue

from trnlab import sim
from trnlab.backends import weighted
from trnlab.backends.base import Backend, Estimates
from trnlab.backends.supervisor import announce, restart_clock
from trnlab.cases import sources, suite
from trnlab.cases.case import Case
from trnlab.cases.errors import Skip, UnfitEnvironmentError, UsageError
from trnlab.cases.evidence import save_unjudged
from trnlab.cases.extras import skip_reason
from trnlab.cases.labels import describe_example
from trnlab.cases.phases import phase
from trnlab.cases.reads import Read
from trnlab.cases.result import Result, Status
from trnlab.cases.shapes import describe_arrays
from trnlab.cases.sites import definition_site, describe_exception
from trnlab.cases.space import with_settings
from trnlab.cases.sweep import Row, Sweep, is_hypothesis_control
from trnlab.cases.task import Task
from trnlab.cases.totals import Part
from trnlab.execution import failures
from trnlab.trace import KernelError, Site
from trnlab.trace.releases import PINNED, Choice

_suite_choices: dict[tuple[str, Choice], Choice] = {}


class Entry(NamedTuple):
    case: str
    params: dict[str, JsonValue]
    full_only: bool


class Listing(NamedTuple):
    entries: list[Entry]
    skipped: str = ""
    """Why the suite cannot be imported here."""
    reads: Sequence[Read] = ()


def start(backend: Backend | None) -> None:
    """Give `import nki` its meaning and do the lab's own slow imports, before any clock runs."""
    if backend is None or not backend.real_nki:
        sim.install()
    if backend is not None:
        backend.prepare()


@contextmanager
def under_release(source: str, nki: Choice) -> Iterator[None]:
    """A suite may choose a release as it is imported. That holds for its own cases, and for no other suite's."""
    default = Choice(PINNED) if nki.release is None and sources.is_bundled(source) else nki
    with sim.choosing(_suite_choices.get((source, nki), default)):
        yield
        _suite_choices.setdefault((source, nki), Choice(sim.chosen_release(), nki.is_binding))


def set_variables(variables: Mapping[str, str]) -> None:
    for name, value in variables.items():
        if value:
            os.environ[name] = value
        else:
            os.environ.pop(name, None)


def list_suite(source: str, nki: Choice) -> Listing:
    try:
        with under_release(source, nki):
            cases, totals = suite.load(source), suite.load_totals(source)
    except (KeyboardInterrupt, UsageError):
        raise
    except BaseException as error:
        if reason := skip_reason(error):
            return Listing([], reason)
        raise UsageError(f"the suite {source} does not import: {describe_exception(error)}") from None
    entries = [Entry(case, row.params, row.full_only) for case, (_, row) in cases.items()]
    return Listing(entries + [Entry(case, {}, any(p.row.full_only for p in parts)) for case, parts in totals.items()])


def import_suite(source: str, nki: Choice) -> str:
    """Why the suite is skipped, or nothing."""
    return list_suite(source, nki).skipped


def run_task(backend: Backend, task: Task, workdir: Path) -> Result:
    with under_release(task.source, task.nki):
        return _run_task(backend, task, workdir)


def diagnose_task(task: Task, result: Result, limit_s: float) -> Result:
    with under_release(task.source, task.nki):
        return _storable(result, diagnose_row(task, result, limit_s))


def diagnose_row(task: Task, result: Result, limit_s: float = math.inf) -> Result:
    """The result that `run_row` has just given, with the lines behind its wrong numbers."""
    with launch_settings(task.lnc, task.target), chdir(Path.cwd()):
        return failures.diagnose(result, limit_s)


def _run_task(backend: Backend, task: Task, workdir: Path) -> Result:
    cases = suite.load(task.source)
    if parts := suite.load_totals(task.source).get(task.case):
        return _storable(backend.blank(task), _run_total(backend, task, parts, workdir))
    if task.case not in cases:
        raise UsageError("the suite no longer has this case: its parameters must be the same on every import")
    return _storable(backend.blank(task), run_row(backend, task, *cases[task.case], workdir))


def _run_total(backend: Backend, task: Task, parts: Sequence[Part], workdir: Path) -> Result:
    """Its parts run again here, so that a total needs no other result, wherever and at whichever commit it runs."""
    results = []
    for number, part in enumerate(parts):
        restart_clock()
        (folder := workdir / str(number)).mkdir()
        against = task.against and task.against.of_part(number)
        own = task.model_copy(
            update={"case": part.case, "params": part.row.params, "inputs_of": "", "against": against}
        )
        if (result := run_row(backend, own, part.sweep, part.row, folder)).status is not Status.PASSED:
            return weighted.unfinished(backend.blank(task), result)
        results.append((result, part.weight))
    return weighted.combine(backend.blank(task), results)


def run_row(backend: Backend, task: Task, sweep: Sweep, row: Row, workdir: Path) -> Result:
    failures.forget()
    attempt = partial(_attempt, backend, task.model_copy(update={"timed": not row.strategies}), sweep, row)
    with launch_settings(task.lnc, task.target), chdir(Path.cwd()):  # a case that changes folder does so alone
        if not row.strategies:
            return attempt({}, workdir)
        from trnlab.execution.properties import run_property

        return run_property(backend, task, row.strategies, partial(_build, task, sweep, row), attempt, workdir)


@contextmanager
def launch_settings(lnc: int, target: str) -> Iterator[None]:
    """Set the variables that tell a kernel call, as on a device, how many cores it has and of which chip."""
    values = {"NEURON_LOGICAL_NC_CONFIG": str(lnc), "NEURON_PLATFORM_TARGET_OVERRIDE": target}
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)


def _build(task: Task, sweep: Sweep, row: Row, drawn: Mapping[str, Any]) -> Case:
    with phase("while building the inputs"):
        case = sweep.build(task.inputs_of or task.case, task.seed, {**row.values, **drawn})
        return with_settings(case, task.settings) if task.settings else case


def _attempt(backend: Backend, task: Task, sweep: Sweep, row: Row, drawn: Mapping[str, Any], workdir: Path) -> Result:
    """Build the case with these drawn values, and run it."""
    case, site, example = None, definition_site(sweep.function), describe_example(drawn)
    try:
        announce(site, example)
        case = _build(task, sweep, row, drawn)
        site = case.site
        if not case.has_values and not isinstance(backend, Estimates):
            raise Skip("an argument is a placeholder, which has no values to run on: the case can only be estimated")
        announce(definition_site(case.kernel) or site, example)
        inputs = describe_arrays((tuple(case.args), dict(case.kwargs)))
        started = time.monotonic()
        result = backend.run(case, task, workdir)
        failures.keep(backend, case, task, result, time.monotonic() - started)
        result.inputs = "" if drawn else inputs or result.inputs
        return result
    except (KeyboardInterrupt, UnfitEnvironmentError):
        raise
    except BaseException as error:
        if drawn and is_hypothesis_control(error):
            raise
        result = _from_exception(backend.blank(task), error, site)
    if drawn and case is not None and result.status is not Status.SKIPPED:
        result.artifacts |= save_unjudged(case, None, workdir)
    return result


def _from_exception(blank: Result, error: BaseException, site: Site | None) -> Result:
    if reason := skip_reason(error):
        return blank.model_copy(update={"status": Status.SKIPPED, "message": reason})
    if isinstance(error, KernelError):
        return blank.model_copy(update={"message": str(error), "findings": list(error.findings)})
    traceback.print_exception(error)  # into the case's output
    return blank.model_copy(update={"message": describe_exception(error, site)})


def _storable(blank: Result, result: Result) -> Result:
    """Half a surrogate pair in a user's text would stop the parent when it writes the result."""
    try:
        result.model_dump_json()
    except ValueError:
        message = result.message.encode(errors="backslashreplace").decode() or "the result has text that is not Unicode"
        return blank.model_copy(update={"message": message})
    return result
