"""`trnlab doctor`."""

from __future__ import annotations

import tempfile
from pathlib import Path

import click

from trnlab.cases.errors import UnfitEnvironmentError, UsageError
from trnlab.cli.device import compile_only_option, install_sdk_option, sdk_option
from trnlab.cli.options import example, target_option
from trnlab.privacy.secrets import scrub

_OUTPUT_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)


@click.command(epilog=example("trnlab doctor --install-sdk", "trnlab doctor --bundle doctor.zip"))
@target_option
@compile_only_option
@install_sdk_option
@sdk_option
@click.option(
    "--report",
    type=_OUTPUT_FILE,
    default="trnlab-doctor.md",
    metavar="FILE",
    help="Where to write the report of the trial. Default: trnlab-doctor.md.",
)
@click.option(
    "--bundle",
    type=_OUTPUT_FILE,
    metavar="FILE",
    help="Also write a ZIP file with the versions, each stage's output and the failing calls, without credentials.",
)
def doctor(
    target: str | None, compile_only: bool, install_sdk: bool, sdk: str, report: Path, bundle: Path | None
) -> None:
    """Check this machine's device and SDK, as `trnlab device` does.

    If they are there, take a small kernel through every stage, and write a report to attach to a bug.
    """
    from trnlab import settings
    from trnlab.backends.neuron import bug_report
    from trnlab.backends.neuron.first_contact import Check, run_checks
    from trnlab.backends.neuron.readiness import Toolkit, survey

    for flag, file in ("--report", report), ("--bundle", bundle):
        if file and not file.absolute().parent.is_dir():
            raise UsageError(f"{flag}: there is no folder {file.parent}")
    if bundle and bundle.resolve() == report.resolve():
        raise UsageError("--bundle and --report name the same file")
    target = target or settings.load().target
    toolkit = Toolkit()
    lines: list[str] = []
    checks: list[Check] = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        try:
            toolkit = survey("compile" if compile_only else "run", target, sdk, install_sdk)
            lines += bug_report.inventory(toolkit)
            click.echo(scrub("\n".join(lines)))
            toolkit.require_fit()
            for check in run_checks(toolkit, target, folder, compile_only):
                checks.append(check)
                lines.append(bug_report.line_of(check))
                click.echo(scrub(lines[-1]))
            report.write_text(bug_report.page(lines, checks, folder), encoding="utf-8")
            click.echo(f"The report is in {report}.")
        except BaseException as error:  # an unfit machine, or a user who gives up on a hang
            lines.append(bug_report.ending(error))
            raise
        finally:
            if bundle:
                bundle.write_bytes(bug_report.archive(lines, checks, folder, toolkit))
                click.echo(f"The bundle is in {bundle}.")
    if failed := sum(not check.ok for check in checks):
        attach = bundle or f"{report}, or better the file that `trnlab doctor --bundle FILE` writes,"
        raise UnfitEnvironmentError(f"{failed} of the checks failed. Please attach {attach} to a bug report.")
