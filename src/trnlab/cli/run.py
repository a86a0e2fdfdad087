"""`trnlab run`."""

from __future__ import annotations

import bdb
import mmap
import os
import runpy
import sys
import threading
import traceback
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trnlab.cases.errors import UsageError
from trnlab.cli.options import example, nki_option, target_option

if TYPE_CHECKING:
    from trnlab.recording.suite import StarterSuite
    from trnlab.settings import Settings
    from trnlab.sim import Finding, Launch, Request


@click.command(
    epilog=example("trnlab run --lnc 2 my_script.py --its-own-flag"),
    context_settings={"allow_interspersed_args": False},
)
@click.option("--lnc", type=click.Choice([1, 2]), help="Cores for launches that name no launch grid. Default: 1.")
@target_option
@nki_option
@click.option(
    "--record",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write a starter suite of the launches to this new file; it fails until you fill in its references.",
)
@click.argument("script", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def run(
    lnc: int | None, target: str | None, nki: str | None, record: Path | None, script: Path, arguments: tuple[str, ...]
) -> None:
    """Run SCRIPT with `import nki` giving the simulator, and print each launch's errors and estimate.

    It runs in this process, so breakpoint() and print work inside kernels. Warnings follow at the end, one for each
    line and rule. Nothing is tracked or gated. torch_xla, torch_neuronx and their devices are stand-ins on the CPU.
    """
    from trnlab import settings, sim, standins
    from trnlab.sim.state.environment import target_from_environment
    from trnlab.sweeps.options import choose_lncs
    from trnlab.trace.releases import Choice

    suite = _start_suite(record) if record else None
    project = settings.load()
    project.chosen_costs()  # a faulty table is refused before the script starts
    for remark in project.unknown_warnings():
        click.echo(f"trnlab: {remark}")
    try:
        target = target or target_from_environment(project.target)
    except ValueError as error:
        raise UsageError(f"NEURON_PLATFORM_TARGET_OVERRIDE: {error}") from None
    os.environ["NEURON_PLATFORM_TARGET_OVERRIDE"] = target
    if lnc:
        os.environ["NEURON_LOGICAL_NC_CONFIG"] = str(*choose_lncs([lnc], target))
    sys.argv = [str(script), *arguments]
    sys.path.insert(0, str(script.resolve().parent))
    click.get_current_context().with_resource(sim.choosing(Choice.of(nki, project.nki)))
    standins.install()
    for notice in standins.notices(target):
        click.echo(f"trnlab: {notice}")
    with sim.record() as launches:
        watcher = _Watcher(launches, project, suite)
        try:
            with sim.serve(watcher.launch):
                status = _run_script(script)
                threading._shutdown()  # type: ignore[attr-defined]  # waits for the script's threads, as Python does
        finally:
            watcher.report()
            watcher.report_warnings()
    unrecorded = suite is not None and not _write_suite(suite)
    if not watcher.launched:
        click.echo("trnlab: the script launched no kernel")
    raise SystemExit(status or int(watcher.failed or unrecorded))


def _start_suite(path: Path) -> StarterSuite:
    from trnlab import files
    from trnlab.recording.suite import StarterSuite

    if path.suffix != ".py":
        raise UsageError(f"--record writes a suite, so its file must end in .py: {path}")
    if path.exists():
        raise UsageError(f"--record would overwrite {path} and the references in it: name a new file")
    files.remove_output(path)  # proves that it can be written, before the script takes its time
    return StarterSuite(path)


def _write_suite(suite: StarterSuite) -> bool:
    from trnlab import files
    from trnlab.recording.suite import MOST_CASES

    if not suite.case_count:
        click.echo(f"trnlab: there is no launch to record, so {suite.path} is not written")
        return False
    files.write_atomically(suite.file, [suite.text()])
    for name in suite.cut_short:
        click.echo(f"trnlab: only the first {MOST_CASES} kinds of launch of {name} are recorded")
    cases = f"{suite.case_count} case{'s' * (suite.case_count > 1)}"
    click.echo(f"trnlab: wrote {cases} to {suite.path}. Fill in the references, then run:")
    for command in suite.commands():
        click.echo(f"  {command}")
    return True


def _run_script(script: Path) -> int:
    from trnlab.sim import KernelError

    try:
        runpy.run_path(str(script.absolute()), run_name="__main__")
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            return stop.code or 0
        click.echo(stop.code, err=True)
        return 1
    except (KernelError, bdb.BdbQuit):  # its findings have been printed, or the user left the debugger
        return 1
    except Exception as error:
        _print_traceback(error)
        return 1
    return 0


def _print_traceback(error: Exception) -> None:
    """Without the lab's own frames."""
    report = traceback.TracebackException.from_exception(error)
    plumbing = (str(Path(__file__).parents[1]) + os.sep, "<frozen ")
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(plumbing)]
    click.echo("".join(report.format()), err=True, nl=False)


class _Watcher:
    """Prints launches as they finish, and lets go of them."""

    def __init__(self, launches: list[Launch], project: Settings, suite: StarterSuite | None) -> None:
        from trnlab.report.console import make_console
        from trnlab.trace import Findings

        self._launches, self._project, self._console = launches, project, make_console()
        self._suite, self._warnings = suite, Findings()
        self._count = 0
        self._flags = mmap.mmap(-1, 2)  # shared with the processes that the script forks

    @property
    def launched(self) -> bool:
        return bool(self._flags[0])

    @property
    def failed(self) -> bool:
        return bool(self._flags[1])

    def launch(self, request: Request) -> Any:
        complete = self._suite.add(request) if self._suite else None
        try:
            return request.kernel(*request.args, **request.kwargs)
        finally:
            if complete and self._launches:
                complete(self._launches[-1])
            self.report()

    def report(self) -> None:
        from trnlab.backends.ranks import as_one, take_ranks

        while self._launches:
            launch = as_one(ranks := take_ranks(self._launches))
            self._count += 1
            self._flags[0] = True
            if launch.errors:
                self._flags[1] = True
            self._console.print(f"launch {self._count}: {_describe(launch, len(ranks), self._project)}", style="bold")
            self._print(launch.errors, indent="  ")
            self._warnings.extend(finding for finding in launch.findings if finding.severity == "warning")

    def report_warnings(self) -> None:
        self._print(self._project.without_ignored(self._warnings))

    def _print(self, findings: list[Finding], indent: str = "") -> None:
        from trnlab.report import console_findings, github

        for finding in findings:
            console_findings.print_finding(self._console, finding, indent)
            if github.in_github_actions():
                self._console.out(github.annotation(finding))


def _describe(launch: Launch, ranks: int, project: Settings) -> str:
    from trnlab.backends.launches import estimate_of

    text = f"{launch.name} on {launch.target} at LNC {launch.lnc}" + f" on {ranks} ranks" * (ranks > 1)
    if launch.errors or (estimate := estimate_of(launch, project.chosen_costs(launch.target).table)) is None:
        return text
    bound = f"latency-bound on {estimate.waits_on}" if estimate.waits_on else f"bound by {estimate.bottleneck}"
    return (
        f"{text}: estimated {estimate.latency_us:,.1f} µs, {bound}; "
        f"peak SBUF {launch.peak_sbuf_bytes:,} and PSUM {launch.peak_psum_bytes:,} bytes per partition"
    )
