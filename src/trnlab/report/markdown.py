"""A Markdown summary, for a CI job's page and as the hub of an MLflow run."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, islice
from urllib.parse import quote, urlsplit

from trnlab.cases.result import Result
from trnlab.gate.rules import label
from trnlab.report.budgets import against_budget
from trnlab.report.console_findings import by_line, shorten, some_of
from trnlab.report.summary import Summary, change, latency, main_verdict, printable

SECTION_BYTES = 60_000
"""All sections at this size stay under the 1 MiB that GitHub shows."""
MAX_ROWS = 100
MAX_NAME = 300
MAX_MESSAGE = 1000

Row = Sequence[str]


def render(summary: Summary, *, inside_ui: bool = False) -> str:
    blocks = [
        f"## trnlab {summary.word}: {summary.headline}",
        f"**Not a pass:** {code(summary.fault, MAX_MESSAGE)}" if summary.fault else "",
        _links(summary, inside_ui),
        " · ".join(f"{name} {code(value)}" for name, value in summary.facts.items()),
    ]
    if summary.accept_command:
        blocks.append(
            "If the change is meant, run this in your checkout, and commit what it writes:\n\n"
            f"```sh\n{summary.accept_command}\n```"
        )
    if summary.loosened:
        notes = ([code(text, MAX_MESSAGE)] for text in summary.loosened[:MAX_ROWS])
        blocks.append(section("Loosened since the baseline", ("Tolerance or setting",), notes, len(summary.loosened)))
    for name, results in summary.by_outcome.items():
        title, header, row = SECTIONS[name]
        blocks.append(section(title, header, map(row, results[:MAX_ROWS]), len(results)))
    if warnings := [(finding, cases) for finding, cases in by_line(summary.results) if finding.severity == "warning"]:
        warned = ([code(some_of(cases)), code(shorten(str(one)), MAX_MESSAGE)] for one, cases in warnings[:MAX_ROWS])
        blocks.append(section("Warnings", ("Case", "Finding"), warned, len(warnings)))
    if caveats := summary.caveats:
        noted = ([code(some_of(cases)), code(shorten(text), MAX_MESSAGE)] for text, cases in caveats.items())
        blocks.append(section("Caveats", ("Case", "Caveat"), islice(noted, MAX_ROWS), len(caveats)))
    blocks.append(_budgets(summary))
    if gone := summary.vanished:
        rows = ([code(series.case), str(series.lnc)] for series in gone[:MAX_ROWS])
        blocks.append(section("Vanished since the baseline", ("Case", "LNC"), rows, len(gone)))
    blocks.append(" ".join(summary.clock_notes))
    return "\n\n".join(filter(None, blocks)) + "\n"


def code(value: str, limit: int = MAX_NAME) -> str:
    """Code spans for a table cell. Unlike escaped text, they also keep addresses and @names from becoming links.

    No `<` is left in them, so no tag can open even in a renderer that ends a span elsewhere than CommonMark does.
    """
    return "&lt;".join(map(_span, " ".join(printable(value, limit).splitlines()).strip().split("<")))


def _span(value: str) -> str:
    fence = "`" * (max(map(len, re.findall("`+", value)), default=0) + 1)
    pad = " " if "`" in value or (value.startswith(" ") and value.strip()) else ""
    # Parsers disagree on whether a backslash before an escaped bar ends the cell, so the two are kept apart.
    cell = value.replace("\\|", "\\\u200b|").replace("|", "\\|")
    return f"{fence}{pad}{cell}{pad}{fence}" if value else ""


def _links(summary: Summary, inside_ui: bool) -> str:
    """Inside the UI a link is its route alone, which works on any host and port. An embedded store has no address."""
    links = summary.links
    if inside_ui:
        links = {name: f"#{urlsplit(url).fragment}" for name, url in links.items()}
    elif links and not summary.has_server:
        return "For the full report, run `trnlab ui` or `trnlab report --html FILE` beside this job's `mlruns/` folder."
    return " · ".join(f"[{name}]({quote(url, safe=':/?#&=%+,@')})" for name, url in links.items())


def section(title: str, header: Row, rows: Iterable[Row], total: int) -> str:
    every = list(rows)
    sizes = accumulate(len(_line(row).encode()) for row in every)
    shown = [row for row, size in zip(every, sizes, strict=True) if size <= SECTION_BYTES]
    more = f"\n\n{total - len(shown):,} more are in the HTML report." if total > len(shown) else ""
    return f"### {title} ({total:,})\n\n{table(header, shown)}{more}"


def table(header: Row, rows: Iterable[Row]) -> str:
    return "\n".join([_line(header), "|" + "---|" * len(header), *map(_line, rows)])


def _line(row: Row) -> str:
    return f"| {' | '.join(row)} |"


def _budgets(summary: Summary) -> str:
    held = [(budget, result) for result in summary.results if (budget := against_budget(result))]
    rows = (
        [code(result.case), str(result.lnc), budget.estimate, budget.range, budget.budget, budget.standing]
        for budget, result in sorted(held, key=lambda pair: -pair[0].share)[:MAX_ROWS]
    )
    header = ("Case", "LNC", "Estimated µs", "Range µs", "Budget µs", "Standing")
    return section("Estimates against budgets", header, rows, len(held)) if held else ""


def _changed(result: Result) -> Row:
    verdict = main_verdict(result)
    amount = f"**{change(verdict)}** {label(result, verdict.metric)}" if verdict else ""
    messages = [other.message for other in result.verdicts if verdict and other.outcome == verdict.outcome]
    why = "; ".join(messages) or result.message
    return code(result.case), str(result.lnc), amount, code(why, MAX_MESSAGE)


def _stopped(result: Result) -> Row:
    return code(result.case), str(result.lnc), code(shorten(result.message), MAX_MESSAGE)


def _steady(result: Result) -> Row:
    time, verdict, error = latency(result), main_verdict(result), result.metrics.get("max_abs_err")
    return (
        code(result.case),
        str(result.lnc),
        f"{time.value_us:,.1f} µs {time.label}" if time else "",
        change(verdict) if time and verdict and verdict.metric == time.metric else "",
        "" if error is None else f"{error:.3g}",
    )


def _uncompared(result: Result) -> Row:
    verdict = main_verdict(result)
    return *_steady(result), code(verdict.message if verdict else "", MAX_MESSAGE)


_CHANGED = ("Case", "LNC", "Change", "What changed")
_STOPPED = ("Case", "LNC", "Why")
_STEADY = ("Case", "LNC", "Latency", "Change", "Largest error")
SECTIONS: dict[str, tuple[str, Row, Callable[[Result], Row]]] = {
    "regressed": ("Regressed", _CHANGED, _changed),
    "failed": ("Failed", _STOPPED, _stopped),
    "error": ("Could not run", _STOPPED, _stopped),
    "accepted": ("Accepted regressions", _CHANGED, _changed),
    "improved": ("Improved", _CHANGED, _changed),
    "new": ("New cases", _STEADY, _steady),
    "no-baseline": ("Not compared", (*_STEADY, "Why"), _uncompared),
    "unchecked": ("Estimated, but not checked", _STEADY, _steady),
    "passed": ("Passed", _STEADY, _steady),
    "skipped": ("Skipped", _STOPPED, _stopped),
}
