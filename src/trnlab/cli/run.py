"""`trnlab run`."""

from __future__ import annotations

import bdb
import os
import runpy
import sys
import traceback
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trnlab.cases.errors import UsageError
from trnlab.cli.options import example, target_option

if TYPE_CHECKING:
    from trnlab.settings import Settings
    from trnlab.sim import Finding, Launch, Request


@click.command(
    epilog=example("trnlab run --lnc 2 my_script.py --its-own-flag"),
    context_settings={"allow_interspersed_args": False},
)
@click.option("--lnc", type=click.Choice([1, 2]), help="Cores for launches that name none in brackets. Default: 1.")
@target_option
@click.argument("script", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def run(lnc: int | None, target: str | None, script: Path, arguments: tuple[str, ...]) -> None:
    """Run SCRIPT with `import nki` giving the simulator, and print each launch's errors and estimate.

    It runs in this process, so breakpoint() and print work inside kernels. Warnings follow at the end, one for each
    line and rule. Nothing is tracked or gated.
    """
    from trnlab import settings, sim
    from trnlab.sim.state.environment import target_from_environment
    from trnlab.sweeps.options import choose_lncs

    project = settings.load()
    for remark in project.unknown_warnings():
        click.echo(f"trnlab: {remark}")
    try:
        target = target or target_from_environment(project.target)
    except ValueError as error:
        raise UsageError(f"NEURON_PLATFORM_TARGET_OVERRIDE: {error}") from None
    os.environ["NEURON_PLATFORM_TARGET_OVERRIDE"] = target
    if lnc:
        os.environ["NEURON_LOGICAL_NC_CONFIG"] = str(*choose_lncs([lnc], target))
    sim.install()
    sys.argv = [str(script), *arguments]
    sys.path.insert(0, str(script.resolve().parent))
    with sim.record() as launches:
        watcher = _Watcher(launches, project)
        try:
            with sim.serve(watcher.launch):
                status = _run_script(script)
        finally:
            watcher.report()
            watcher.report_warnings()
    if not watcher.count:
        click.echo("trnlab: the script launched no kernel")
    raise SystemExit(status or int(watcher.failed))


def _run_script(script: Path) -> Any:
    from trnlab.sim import KernelError

    try:
        runpy.run_path(str(script.absolute()), run_name="__main__")
    except SystemExit as stop:
        return stop.code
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

    def __init__(self, launches: list[Launch], project: Settings) -> None:
        from trnlab.report.console import make_console
        from trnlab.trace import Findings

        self._launches, self._project, self._console = launches, project, make_console()
        self._warnings = Findings()
        self.count = 0
        self.failed = False

    def launch(self, request: Request) -> Any:
        try:
            return request.kernel(*request.args, **request.kwargs)
        finally:
            self.report()

    def report(self) -> None:
        while self._launches:
            launch = self._launches.pop(0)
            self.count += 1
            self.failed |= bool(launch.errors)
            self._console.print(f"launch {self.count}: {_describe(launch)}", style="bold")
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


def _describe(launch: Launch) -> str:
    text = f"{launch.name} on {launch.target} at LNC {launch.lnc}"
    if launch.errors or (estimate := launch.estimate) is None:
        return text
    return (
        f"{text}: estimated {estimate.latency_us:,.1f} µs, bound by {estimate.bottleneck}; "
        f"peak SBUF {launch.peak_sbuf_bytes:,} and PSUM {launch.peak_psum_bytes:,} bytes per partition"
    )
