"""Tracing one run of a kernel. It has a process of its own, since what makes a trace complete disturbs the timing."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from trnlab.backends.neuron import failures, profile, runtime, source_lines
from trnlab.backends.neuron.process import LOG_NAME, run_logged
from trnlab.backends.neuron.workbench import Workbench

NTFF_NAME = "profile.ntff"
IN_PLACE = ".must_alias_input"
CAPTURED_RUN = 3  # the first includes the warm-up
# DGE notifications make the DMA figures exact, but their queue can overflow, which may show as a time-out alone.
DGE_FAILURES = ("trace-overflow", "hang")


@dataclass(frozen=True)
class Traced:
    """What the device's profile says of one run. It is empty if there is none."""

    summaries: list[profile.Summary] = field(default_factory=list)
    lines: list[source_lines.Measured] = field(default_factory=list)
    route: str = ""
    """What made the trace."""


def trace(
    bench: Workbench, neff: Path, feeds: Mapping[str, np.ndarray], result_dtypes: Sequence[np.dtype] = ()
) -> Traced:
    """Trace through nrtpy, or else through AWS's command line. If neither gives a profile, that is a warning."""
    folder = neff.parent
    ntff, problems = folder / NTFF_NAME, []
    inputs = {name.removesuffix(IN_PLACE): array for name, array in feeds.items()}
    job = runtime.job_for(neff, inputs, folder, result_dtypes=result_dtypes)
    files = {name: entry["file"] for name, entry in zip(feeds, job["inputs"].values(), strict=True)}
    routes = {
        "nrtpy": partial(_through_nrtpy, bench, job | {"ntff": ntff, "warmup_s": bench.warmup_s}, folder),
        "neuron-explorer capture": partial(_through_explorer, bench, neff, files, ntff),
    }
    try:
        for route, record in routes.items():
            try:
                _record(bench, record)
                summaries = profile.read_trace(bench, neff, ntff)
            except failures.StageError as error:
                error.raise_if_fatal()
                problems.append(f"{route}: [{error.kind.name}] {error.evidence}")
                bench.survived.append(error)
                continue
            bench.retries += ["trace"] * len(problems)
            return Traced(summaries, source_lines.read(bench, neff, ntff), route)
    finally:
        runtime.remove_arrays(folder)
    bench.warnings.append(f"no profile of {folder.name}, since its tracing failed: {'; '.join(problems)}")
    return Traced()


def _record(bench: Workbench, record: Callable[[bool, dict[str, str]], None]) -> None:
    try:
        bench.on_core(partial(record, True), retry=False)
    except failures.StageError as error:
        if error.kind.name not in DGE_FAILURES:
            raise
        bench.retries.append(error.kind.name)
        bench.on_core(partial(record, False), retry=False)
        bench.warnings.append("the trace was made without DGE notifications, so its DMA figures may be too low")


def _through_nrtpy(bench: Workbench, job: dict[str, object], folder: Path, dge: bool, core: dict[str, str]) -> None:
    bench.run("nrtpy", "stage_run.py", job, folder, core | {"NEURON_RT_ENABLE_DGE_NOTIFICATIONS": str(int(dge))})


def _through_explorer(
    bench: Workbench, neff: Path, files: Mapping[str, str], ntff: Path, dge: bool, core: dict[str, str]
) -> None:
    """Inputs that it is not given would be zeros."""
    folder = ntff.parent
    options = [f"--num-exec={CAPTURED_RUN}", f"--profile-nth-exec={CAPTURED_RUN}", *["--enable-dge-notifs"] * dge]
    options += ["--write-tensors-per-exec", "alias"] * any(name.endswith(IN_PLACE) for name in files)
    command = [bench.toolkit.explorer, "capture", "-n", str(neff), "-s", str(ntff), *options]
    command += [word for pair in files.items() for word in pair]
    variables = bench.toolkit.environments["nrtpy"].variables(bench.lnc, bench.target) | core
    try:
        run_logged(command, folder, variables, bench.limit_s)
        # It adds the run's number to the name that it was given.
        captured = next(folder.glob(f"{ntff.stem}_*{ntff.suffix}"), None)
        if captured is None:
            raise failures.StageError(failures.EMPTY_TRACE, "it left no NTFF")
        captured.replace(ntff)
    except failures.StageError as error:
        error.stage, error.call = "trace", shlex.join(command)
        raise
    finally:
        bench.keep(folder / LOG_NAME)
