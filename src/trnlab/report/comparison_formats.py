"""A comparison on the console, as Markdown and as a page."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from rich.console import Console
from rich.text import Text

from trnlab.privacy.secrets import Scrubber, scrub
from trnlab.report import markdown
from trnlab.report.comparison import KINDS, CaseRow, Comparison, LineRow
from trnlab.report.console_findings import inert, shorten
from trnlab.report.console_table import plain_table
from trnlab.report.edits import MAX_FILES, listing
from trnlab.report.markdown import MAX_MESSAGE, code
from trnlab.report.shell import render_page
from trnlab.report.summary import printable

MOST_ROWS = 100
MOST_DETAILED = 10
MOST_LINES = 8
MOST_LINES_ON_PAGE = 60
_MOST_UNPAIRED = 20
_STYLES = {"slower": "bold red", "faster": "bold green", "not compared": "yellow"}


def _time_headings(comparison: Comparison) -> tuple[str, ...]:
    """Each clock is named: over the columns if all rows have one, and else in a column of its own."""
    clocks = {row.clock for row in comparison.rows if row.change.clock}
    if len(clocks) == 1:
        return *(f"{side} {min(clocks).removesuffix(' latency')} µs" for side in "AB"), "change"
    return "A µs", "B µs", "change", *["clock"] * bool(clocks)


def _listed(comparison: Comparison) -> list[CaseRow]:
    if len(comparison.rows) <= MOST_ROWS:
        return comparison.rows
    return comparison.notable(MOST_ROWS)


def _left_out(comparison: Comparison) -> Iterator[str]:
    if more := len(comparison.rows) - len(_listed(comparison)):
        yield f"{more:,} more cases are not listed: --html has them all."
    if (more := len(comparison.notable(len(comparison.rows))) - MOST_DETAILED) > 0:
        yield f"{more:,} more cases have details: use -k or --html."


def _more_lines(row: CaseRow, shown: int) -> str:
    rest = row.lines[shown:]
    return f"{len(rest):,} more lines differ, by {sum(line.us for line in rest):+,.1f} µs together." if rest else ""


def _summary(row: CaseRow) -> str:
    a, b, pct = row.figures
    return f"{pct} {row.clock}, {a} -> {b} µs" if pct else ""


def show(console: Console, comparison: Comparison) -> None:
    def say(text: str, style: str = "") -> None:
        console.print(inert(shorten(scrub(text)), 2000), style=style)

    for side, heading in (("A", comparison.a), ("B", comparison.b)):
        say(f"{side}: {heading.title} ({heading.source})")
    times = _time_headings(comparison)
    table = plain_table()
    table.add_column("B is", no_wrap=True)
    table.add_column("case", overflow="fold")
    for name in ("LNC", *times):
        table.add_column(name, justify="right")
    table.add_column("bound by" * any(row.bound for row in comparison.rows))
    for row in _listed(comparison):
        cells = scrub(row.name), str(row.change.b.lnc), *(*row.figures, row.clock)[: len(times)], row.bound
        table.add_row(Text(row.change.kind, _STYLES.get(row.change.kind, "")), *(Text(inert(x, 320)) for x in cells))
    console.print()
    console.print(table, soft_wrap=False)
    for row in comparison.notable(MOST_DETAILED):
        console.print()
        say(f"{row.name} at LNC {row.change.b.lnc}: {_summary(row)}".rstrip(), _STYLES.get(row.change.kind, "bold"))
        for text in filter(None, [*row.remarks, "; ".join(row.facts), row.lines and f"{row.lines_title}:"]):
            say(f"  {text}")
        for line in row.lines[:MOST_LINES]:
            times_us = f"{line.a} -> {line.b}" if line.a and line.b else line.a or line.b
            words = f"{line.place} {line.op}".rstrip() + f" ({times_us} µs)" + f": {line.what}" * bool(line.what)
            say(f"  {line.change:>9} µs  {words}", "red" if line.us > 0 else "green")
            for mark, text in _statements(line):
                say(f"{mark:>17}{printable(text, 200)}", "dim")
        if more := _more_lines(row, MOST_LINES):
            say(f"  {more}")
    console.print()
    for side, results in comparison.unpaired.items():
        for result in results[:_MOST_UNPAIRED]:
            say(f"only in {side}: {result.case} at LNC {result.lnc}", "yellow")
    for note in (*_left_out(comparison), *comparison.notes):
        say(note, "dim")
    say(comparison.headline, "bold")


def _statements(line: LineRow) -> list[tuple[str, str]]:
    return [("A: ", line.was), ("B: ", line.text)] if line.was else [("", line.text)] * bool(line.text)


def as_markdown(comparison: Comparison) -> str:
    times = _time_headings(comparison)
    cases = [
        (row.change.kind, code(row.name), str(row.change.b.lnc), *(*row.figures, row.clock)[: len(times)])
        for row in _listed(comparison)
    ]
    blocks = [
        f"## trnlab compare: {comparison.headline}",
        "\n".join(
            f"- {side}: {code(each.title)} ({each.source})" for side, each in (("A", comparison.a), ("B", comparison.b))
        ),
        markdown.section("Cases", ("B is", "Case", "LNC", *times), cases, len(comparison.rows)),
    ]
    for row in comparison.notable(MOST_DETAILED):
        blocks.append(f"#### {code(row.name)} at LNC {row.change.b.lnc}: {_summary(row)}".rstrip(": "))
        blocks.append("\n".join(f"- {code(shorten(text), MAX_MESSAGE)}" for text in (*row.remarks, *row.facts)))
        if row.lines:
            lines = (
                (each.change, each.a, each.b, code(each.place), code(each.text or each.op), code(each.what))
                for each in row.lines[:MOST_LINES]
            )
            table = markdown.table(("Change µs", "A µs", "B µs", "Line", "Statement", "What differs"), lines)
            blocks += [f"{row.lines_title}:", table, _more_lines(row, MOST_LINES)]
    for side, results in comparison.unpaired.items():
        only = ((code(result.case), str(result.lnc)) for result in results[:MOST_ROWS])
        blocks.append(markdown.section(f"Only in {side}", ("Case", "LNC"), only, len(results)))
    blocks.append(" ".join(comparison.notes))
    return scrub("\n\n".join(filter(None, blocks)) + "\n")


def as_html(comparison: Comparison) -> str:
    detailed = {id(row) for row in comparison.notable(MOST_DETAILED)}
    cases = [_case(row, comparison, id(row) in detailed) for row in comparison.rows]
    edits: Sequence[Any] = [listing(edit) for edit in comparison.edits() if edit.hunks]
    return render_page(
        "comparison.html",
        ("table.js", "timeline.js", "comparison.js"),
        Scrubber().data({"cases": cases, "times": _time_headings(comparison)}),
        comparison=comparison,
        kinds=[kind for kind in KINDS if any(row.change.kind == kind for row in comparison.rows)],
        listings=edits[: 2 * MAX_FILES],
        more_files=max(0, len(edits) - 2 * MAX_FILES),
    )


def _case(row: CaseRow, comparison: Comparison, is_detailed: bool) -> dict[str, Any]:
    change = row.change
    lines = [line._replace(text=printable(line.text, 300), was=printable(line.was, 300)) for line in row.lines]
    return {
        "name": printable(row.name, 1000),
        "lnc": change.b.lnc,
        "kind": change.kind,
        "figures": [*row.figures, row.clock],
        "values": [*change.times, change.pct, row.clock] if change.clock else [],
        "bound": row.bound,
        "remarks": [printable(shorten(text), 2000) for text in row.remarks],
        "facts": row.facts,
        "linesTitle": row.lines_title,
        "lines": [line._asdict() for line in lines[:MOST_LINES_ON_PAGE]],
        "moreLines": _more_lines(row, MOST_LINES_ON_PAGE),
        "isDetailed": is_detailed,
        "timelines": comparison.timelines(change) if is_detailed and row.is_estimate else None,
    }
