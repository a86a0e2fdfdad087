"""`trnlab.tune`."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field
from pydantic_core import to_json

from trnlab.backends.base import Backend
from trnlab.backends.launches import estimate_version
from trnlab.backends.simulator import Simulator
from trnlab.cases.errors import UsageError
from trnlab.cases.reads import Read
from trnlab.cases.space import Space
from trnlab.cases.task import Task
from trnlab.cases.trials import Search
from trnlab.files import replace_output
from trnlab.privacy.secrets import Scrubber, scrub
from trnlab.report import tuning as report
from trnlab.report.console import SweepConsole
from trnlab.sweeps.options import Request, SweepOptions
from trnlab.sweeps.outputs import AnyPath, clear_outputs
from trnlab.sweeps.running import selected
from trnlab.tuning.choosing import chooser_for
from trnlab.tuning.journal import Journal
from trnlab.tuning.searching import Ongoing, Trials
from trnlab.tuning.spaces import find_spaces

DEFAULT_TRIALS = 100
MAX_TRIALS = 10_000


class TuneRequest(Request):
    trials: Annotated[int, Field(ge=1, le=MAX_TRIALS)] = DEFAULT_TRIALS
    check: Literal["all", "best"] = "all"
    device: Annotated[int, Field(ge=1)] | None = None
    no_track: bool = False


@dataclass(frozen=True)
class Tuning:
    """A command that ran to its end."""

    searches: list[Search]
    run_ids: Sequence[str] = ()
    """In MLflow, one for each search."""

    @property
    def results(self) -> list[dict[str, Any]]:
        """The lines of `--results`."""
        return [line for search in self.searches for line in search.lines()]

    @property
    def problem(self) -> str:
        return "; ".join(report.why_no_winner(search) for search in self.searches if search.best is None)

    @property
    def exit_status(self) -> int:
        return int(bool(self.problem))


def tune(
    suites: AnyPath | Sequence[AnyPath] = (),
    *,
    results: AnyPath | None = None,
    html: AnyPath | None = None,
    **options: Any,
) -> Tuning:
    """Do what `trnlab tune` does in the current folder. It takes keywords and raises as `trnlab.simulate` does."""
    clear_outputs({"--results": results, "--html": html})
    if given := [name for name in ("baseline", "trim_store") if name in options]:
        raise UsageError(f"trials are not gated, so tune has no option {given[0]!r}")
    request = TuneRequest.of({"suites": suites, **options})
    checked, device = SweepOptions.of(request), None
    if request.device:  # a machine that is not fit should cost no search
        from trnlab.sweeps.device import DeviceRequest, prepare_backend

        checked, device, _ = prepare_backend(checked, DeviceRequest())
    console, keeper = SweepConsole(live=not checked.debug), None
    if not request.no_track:
        from trnlab.tuning.keeping import Keeper

        keeper = Keeper(checked, request.model_dump(include={"trials", "check", "device"}))
    ongoing, reads = _run(checked, request, device, console)
    tuning = Tuning([each.search for each in ongoing])
    report.print_searches(tuning.searches)
    if results is not None:
        lines = (to_json(line, inf_nan_mode="strings").decode() + "\n" for line in tuning.results)
        replace_output(Path(results), "".join(lines))
    if html is not None:
        replace_output(Path(html), report.render_html(tuning.searches))
        console.say(f"The plots are in {html}")
    if keeper:
        tuning = replace(tuning, run_ids=keeper.keep(tuning.searches, reads, console.say))
    for each in ongoing:
        each.journal.remove()
    return tuning


def _run(
    options: SweepOptions, request: TuneRequest, device: Backend | None, console: SweepConsole
) -> tuple[list[Ongoing], list[Read]]:
    """With the searches come the files that they read."""
    checking = Simulator(timeline=False, costs=options.costs.table)
    with selected(options, checking, console.note) as chosen:
        ongoing = [_begin(options, request, *found, console) for found in find_spaces(chosen, console.note)]
        trials = Trials(chosen, options.settings, ongoing)
        try:
            with console.progress("tune", sum(min(e.search.space.size, request.trials) for e in ongoing)) as advance:
                trials.search(replace(checking, arithmetic=request.check == "all"), advance)
            trials.check(checking, request.device or 1)
        except KeyboardInterrupt:
            console.note("The finished trials are kept. The same command goes on from here.")
            raise
    if not device or not (count := sum(len(each.search.by_estimate()[: request.device]) for each in ongoing)):
        return ongoing, chosen.reads
    with selected(options, device, lambda remark: None) as on_device, console.progress("device", count) as advance:
        Trials(on_device, options.settings, ongoing).measure(request.device or 1, advance)
    return ongoing, chosen.reads + on_device.reads


def _begin(
    options: SweepOptions, request: TuneRequest, task: Task, space: Space, inputs: str, console: SweepConsole
) -> Ongoing:
    model = estimate_version(task.target, options.costs.table)
    identity = [version("trnlab"), model, repr(task), inputs, space.model_dump(), options.settings.ignore_warnings]
    journal = Journal(json.dumps([*identity, request.check]), partial(console.note_once, "journal"))
    if earlier := journal.load():
        console.note(
            f"{task.case} at LNC {task.lnc}: resuming, with {len(earlier):,} trials from an interrupted search"
        )
    elif journal.is_outdated:
        console.note(f"{task.case} at LNC {task.lnc}: files changed since the interrupted search, so it starts again")
    shown = Space.model_validate(Scrubber().data(space.model_dump()))
    search = Search(scrub(task.case), task.lnc, shown, on_device=bool(request.device))
    return Ongoing(task, space, search, chooser_for(space, request.trials, options.seed), journal, earlier)
