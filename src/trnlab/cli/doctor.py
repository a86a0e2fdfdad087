"""`trnlab doctor`."""

from __future__ import annotations

import platform
import tempfile
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING

import click

from trnlab.cases.errors import UnfitEnvironmentError, UsageError
from trnlab.cli.device import compile_only_option, install_sdk_option, sdk_option
from trnlab.cli.options import example, target_option
from trnlab.privacy.secrets import scrub

if TYPE_CHECKING:
    from trnlab.backends.neuron.readiness import Toolkit

LOG_TAIL_CHARACTERS = 20_000


@click.command(epilog=example("trnlab doctor --install-sdk --report doctor.md"))
@target_option
@compile_only_option
@install_sdk_option
@sdk_option
@click.option(
    "--report",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    default="trnlab-doctor.md",
    metavar="FILE",
    help="Where to write the report of the trial. Default: trnlab-doctor.md.",
)
def doctor(target: str | None, compile_only: bool, install_sdk: bool, sdk: str, report: Path) -> None:
    """Check this machine's device and SDK, as `trnlab device` does.

    If they are there, take a small kernel through every stage, and write a report to attach to a bug.
    """
    from trnlab import settings
    from trnlab.backends.neuron.first_contact import run_checks
    from trnlab.backends.neuron.readiness import survey

    if not report.absolute().parent.is_dir():
        raise UsageError(f"--report: there is no folder {report.parent}")
    target = target or settings.load().target
    toolkit = survey("compile" if compile_only else "run", target, sdk, install_sdk)
    lines = list(_inventory(toolkit))
    click.echo("\n".join(lines))
    toolkit.require_fit()
    failed = 0
    with tempfile.TemporaryDirectory() as folder:
        for check in run_checks(toolkit, target, Path(folder), compile_only):
            lines.append(_line("ok" if check.ok else "FAILED", check.name, check.observed))
            click.echo(lines[-1])
            failed += not check.ok
        report.write_text(scrub(_render(lines, Path(folder))), encoding="utf-8")
    click.echo(f"The report is in {report}.")
    if failed:
        raise UnfitEnvironmentError(f"{failed} of the checks failed. Please attach {report} to a bug report.")


def _inventory(toolkit: Toolkit) -> Iterator[str]:
    yield _line(
        "ok", "trnlab", f"{metadata.version('trnlab')}, Python {platform.python_version()}, {platform.platform()}"
    )
    if host := toolkit.host:
        busy = f"; in use by {len(host.holders)} other processes" if host.holders else ""
        yield _line("ok", "device", f"{host.machine}, {len(host.physical_cores)} physical cores{busy}")
    if toolkit.system_versions:
        yield _line("ok", "system packages", _versions(toolkit.system_versions))
    for name, environment in toolkit.environments.items():
        yield _line("ok", f"{name} environment", _versions(environment.versions))
    for reason in () if toolkit.problems else toolkit.gaps.values():
        yield _line("absent", "torch formulas and models will not run", reason)


def _versions(versions: dict[str, str]) -> str:
    return ", ".join(f"{name} {version}" for name, version in versions.items())


def _line(state: str, name: str, observed: str) -> str:
    return f"{state:7}{name}: {observed}"


def _render(lines: list[str], folder: Path) -> str:
    sections = {"Checks": "\n".join(lines)}
    for pattern in "*/*.log", "*/log-neuron-cc.txt", "*/summary.json":
        for file in sorted(folder.glob(pattern)):
            sections[str(file.relative_to(folder))] = file.read_text(errors="replace")[-LOG_TAIL_CHARACTERS:].strip()
    blocks = (f"## {title}\n\n````text\n{text}\n````\n" for title, text in sections.items() if text)
    return "# trnlab doctor\n\n" + "\n".join(blocks)
