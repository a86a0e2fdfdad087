"""`trnlab report`."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import click

from trnlab.cases.errors import UsageError
from trnlab.cli.options import example, tracking_uri_option, warn
from trnlab.files import replace_output

if TYPE_CHECKING:
    from trnlab.cases.result import Series
    from trnlab.gate.regressions import Fate
    from trnlab.report.summary import Summary

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command(epilog=example("trnlab report --html report.html"))
@click.argument("run", required=False)
@click.option("--html", "html_file", type=_FILE, help="Write the self-contained HTML report.")
@click.option("--markdown", "markdown_file", type=_FILE, help="Write the Markdown summary.")
@click.option("--junit", "junit_file", type=_FILE, help="Write JUnit XML.")
@click.option("--results", "results_file", type=_FILE, help="Write the results as JSON Lines.")
@click.option(
    "--front-page", "front_page_file", type=_FILE, help="Write the lab's front page: open regressions and trends."
)
@tracking_uri_option
def report(
    run: str | None,
    html_file: Path | None,
    markdown_file: Path | None,
    junit_file: Path | None,
    results_file: Path | None,
    front_page_file: Path | None,
    tracking_uri: str | None,
) -> None:
    """Show a stored sweep, by default the latest, and write its reports.

    RUN is the id of a sweep's or a case's run, a unique start of one, or '#NUMBER'.
    """
    from trnlab import settings
    from trnlab.report import junit, markdown
    from trnlab.sweeps.front_page import front_page
    from trnlab.sweeps.overview import overview, publish
    from trnlab.sweeps.stored import open_store
    from trnlab.sweeps.stored_report import StoredReport

    project = settings.load()
    store = open_store(tracking_uri, project)
    stored = store.read(run)
    found = publish(store, project, warn) or overview(store, project)
    shown = StoredReport(stored, found, store, project)
    summary = shown.summary
    _show(summary, shown.fates, store.front_page_address())
    if html_file:
        _write(html_file, shown.html())
    if markdown_file:
        _write(markdown_file, markdown.render(summary))
    if junit_file:
        _write(junit_file, junit.render(summary))
    if results_file:
        _write(results_file, "".join(result.line() for result in stored.results))
    if front_page_file:
        _write(front_page_file, front_page(found, store, project))


def _show(summary: Summary, fates: Mapping[Series, Fate], front_page: str) -> None:
    from trnlab.report import later
    from trnlab.report.console import make_console
    from trnlab.report.console_findings import inert
    from trnlab.report.console_table import tables
    from trnlab.report.summary import FAILING

    console = make_console()
    for table in tables(summary.results, console.width):
        console.print(table, soft_wrap=False)
    lines = list(summary.clock_notes)
    for name in FAILING:
        for result in summary.by_outcome.get(name, ()):
            lines += ["", f"{name.upper()} {result.case} at LNC {result.lnc}"]
            lines += [f"  {line}" for line in result.message.splitlines()]
            lines += [f"  later {line}" for line in later.outcomes(fates[result.series])]
    lines += ["", *filter(None, [f"{summary.word}: {summary.headline}", summary.fault])]
    facts = {**summary.facts, **summary.links, "front page": front_page}
    lines += [f"  {label}: {text}" for label, text in facts.items() if text]
    for line in lines:
        console.print(inert(line, 4000))


def _write(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_output(path, text)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from error
    click.echo(f"Wrote {path}")
