"""`trnlab.profile`."""

from __future__ import annotations

import json as json_text
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trnlab import trace
from trnlab.backends.base import Examples
from trnlab.backends.launches import trace_artifact
from trnlab.backends.simulator import Simulator
from trnlab.cases.errors import UsageError
from trnlab.cases.result import ESTIMATED_LATENCY, Result
from trnlab.files import replace_output
from trnlab.profiling.series import profile_series
from trnlab.report.console import SweepConsole, make_console
from trnlab.report.profile.cases import CaseProfile
from trnlab.report.profile.console import MOST_IN_FULL, conclude, print_in_brief
from trnlab.report.profile.plain import plain
from trnlab.sweeps.options import Request, SweepOptions
from trnlab.sweeps.outputs import AnyPath, clear_outputs
from trnlab.sweeps.running import Say, selected

_OF_TRACKED_SWEEPS = ("tracking_uri", "baseline", "trim_store")


class ProfileRequest(Request):
    estimate_only: bool = False
    no_advice: bool = False


@dataclass(frozen=True)
class Profiles:
    cases: list[CaseProfile]
    problem: str = ""
    """Set if nothing failed, and yet nothing was profiled."""

    @property
    def exit_status(self) -> int:
        return 2 if self.problem else int(any(case.failed for case in self.cases))


class _Tracer(Simulator):
    """A property sweep's examples are not timed, so there is nothing to profile in them."""

    examples = Examples.NONE


def profile(
    suites: AnyPath | Sequence[AnyPath] = (),
    *,
    json: AnyPath | None = None,
    html: AnyPath | None = None,
    **options: Any,
) -> Profiles:
    """Do what `trnlab profile` does in the current folder. Its options are keywords, such as `lnc=[1], k="rows=4"`."""
    if given := [name for name in _OF_TRACKED_SWEEPS if name in options]:
        raise UsageError(f"a profile is not tracked, so it has no option {given[0]!r}")
    request = ProfileRequest.of({"suites": suites, **options})
    checked = SweepOptions.of(request)
    clear_outputs({"--json": json, "--html": html})
    console, cases, advised = make_console(), [], not request.no_advice
    for case, count in _profiles(checked, request, SweepConsole().note):
        cases.append(case)
        if count > MOST_IN_FULL:
            print_in_brief(console, case)
    if json is not None:
        replace_output(Path(json), json_text.dumps(list(map(plain, cases)), indent=1, allow_nan=False) + "\n")
    if html is not None:
        from trnlab.report.profile.page import render

        replace_output(Path(html), render(cases, advised))
    conclude(console, cases, advised)  # last, since a reader such as `head` may leave before the end
    is_empty = not any(case.series or case.failed for case in cases)
    return Profiles(cases, "none of the chosen cases has a launch to profile" * is_empty)


def _profiles(options: SweepOptions, request: ProfileRequest, say: Say) -> Iterator[tuple[CaseProfile, int]]:
    """In the order of the suites, each with the number of all."""
    backend = _Tracer(arithmetic=not request.estimate_only, timeline=False, traces=True, costs=options.costs.table)
    with selected(options, backend, say) as chosen:
        waiting, done = deque(chosen.tasks), {}
        for task, result in chosen.run():
            done[task.key] = _profile_case(result, options, advice=not request.no_advice)
            while waiting and waiting[0].key in done:
                yield done.pop(waiting.popleft().key), len(chosen.tasks)


def _profile_case(result: Result, options: SweepOptions, advice: bool) -> CaseProfile:
    series = None
    if result.traces and ESTIMATED_LATENCY in result.metrics:
        files = {digest: result.artifacts[trace_artifact(digest)] for digest in result.traces}
        loaded = {digest: trace.load(path, Path.cwd()) for digest, path in files.items()}
        traces = [loaded[digest] for digest in result.traces]
        series = profile_series(traces, result.trace_weights, options.costs.table, advice=advice, lnc=result.lnc)
    findings = options.settings.without_ignored(result.findings)
    return CaseProfile(result.model_copy(update={"findings": findings, "artifacts": {}}), series)
