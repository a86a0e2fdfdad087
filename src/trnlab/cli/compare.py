"""`trnlab compare`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from trnlab.cases.errors import UsageError
from trnlab.cli.options import OUTPUT_FILE, SweepCommand, example, selection_options, tracking_uri_option, typed
from trnlab.files import replace_output


@click.command(
    cls=SweepCommand,
    epilog=example(
        "trnlab compare main HEAD --html compare.html",
        "trnlab compare '#11' '#12'",
        "trnlab compare matmul_naive matmul_blocked --in .",
    ),
)
@click.argument("a")
@click.argument("b")
@click.option("--in", "within", metavar="SWEEP", help="A and B are kernels of this sweep. Default: the latest.")
@click.option(
    "--backend",
    type=click.Choice(["sim", "neuron", "torch"]),
    help="Whose sweeps stand for a commit. Default: the other side's, else sim.",
)
@selection_options
@click.option("--estimate-only", is_flag=True, help="Skip the arithmetic in what has to be run.")
@tracking_uri_option
@click.option("--html", type=OUTPUT_FILE, metavar="FILE", help="Write the comparison as one page.")
@click.option("--markdown", type=OUTPUT_FILE, metavar="FILE", help="Write it as Markdown.")
def compare(a: str, b: str, html: Path | None, markdown: Path | None, **given: Any) -> None:
    """Compare two sweeps, two commits or two kernels, case by case and line by line.

    A sweep is '#NUMBER' or the start of a run's id, and `.` is the working tree. A commit that the store lacks is
    simulated. A kernel goes by its name, its sweep function's, a parameter such as variant=fast, or a case's id.
    """
    from trnlab.report import comparison_formats as formats
    from trnlab.report.console import make_console
    from trnlab.sweeps.comparing import command
    from trnlab.sweeps.outputs import clear_outputs

    clear_outputs({"--html": html, "--markdown": markdown})
    comparison = command.compare(a, b, **typed(given))
    files = {path: render for path, render in ((html, formats.as_html), (markdown, formats.as_markdown)) if path}
    for path, render in files.items():
        replace_output(path, render(comparison))
    formats.show(make_console(), comparison)  # last, since a reader such as `head` may leave before the end
    for path in files:
        click.echo(f"Wrote {path}")
    if comparison.problem:
        raise UsageError(comparison.problem)
