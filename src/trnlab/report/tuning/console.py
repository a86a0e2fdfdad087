"""Searches on a terminal."""

from __future__ import annotations

from collections.abc import Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from trnlab.cases.trials import Search
from trnlab.report.console import make_console
from trnlab.report.console_findings import inert, print_finding
from trnlab.report.console_table import STYLES, plain_table
from trnlab.report.summary import microseconds
from trnlab.report.tuning import wording

_ROWS = 10
_REASONS = 8
_BAR_WIDTH = 20


def print_searches(searches: Sequence[Search]) -> None:
    console = make_console()
    for search in searches:
        console.print()
        console.print(Text.assemble((inert(wording.title(search), 300), "bold"), f": {wording.extent(search)}"))
        if search.ranking():
            console.print(_table(search), soft_wrap=False)
        _print_reasons(console, search)
        if best := search.best:
            console.print("Best:")
            console.print(f"    {inert(wording.as_code(search, best))}", style="bold green")
            for text in wording.verdict(search, best):
                console.print(inert(text, 1000))
            for finding in best.simulated.findings:
                print_finding(console, finding)
    console.print()
    console.print(wording.CLOCK_NOTE, style="dim")


def _table(search: Search) -> Table:
    """The fastest settings, with a bar for each estimate."""
    ranking = search.ranking()
    shown = ranking[: max(_ROWS, sum(trial.measured is not None for trial in ranking))]
    measured = next((f"{wording.measured_label(trial)} µs" for trial in shown if trial.measured), "")
    table = plain_table()
    table.add_column("status", no_wrap=True)
    for axis in search.space.axes:
        table.add_column(Text(inert(axis.name, 60)), justify="right", overflow="fold")
    for heading in filter(None, [measured, "estimated µs"]):
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("", overflow="crop")
    longest, best = max(trial.estimate_us or 0 for trial in shown), search.best
    for trial in shown:
        status = Text("best", "bold green") if trial is best else Text(trial.status, STYLES[trial.status])
        times = [trial.measured_us] * bool(measured) + [trial.estimate_us]
        table.add_row(
            status,
            *(Text(inert(code, 60)) for code in search.space.code(trial.point).values()),
            *(microseconds(us) if us else "" for us in times),
            Text("#" * max(1, round(_BAR_WIDTH * (trial.estimate_us or 0) / longest)), "dim"),
        )
    if len(ranking) > len(shown):
        table.add_row(f"{len(ranking) - len(shown):,} more")
    return table


def _print_reasons(console: Console, search: Search) -> None:
    reasons = wording.reasons(search)
    for (first, *others), text in reasons[:_REASONS]:
        also = f" (and {len(others):,} more)" * bool(others)
        console.print(Text.assemble(("out", "red"), f" {inert(search.name(first), 300)}{also}: {inert(text, 600)}"))
    if rest := sum(len(each.trials) for each in reasons[_REASONS:]):
        console.print(f"{rest:,} more are out for other reasons, which --results and --html give")
