"""The table that ends a sweep: a row per case and LNC."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence

from rich import box
from rich.table import Table
from rich.text import Text

from trnlab.cases.result import DEVICE_LATENCY, ESTIMATED_LATENCY, HOST_LATENCY, WAITS_ON, Result, Status
from trnlab.report.budgets import against_budget
from trnlab.report.console_findings import inert
from trnlab.report.summary import FAILING, change, outcome

STYLES = {
    "passed": "green",
    "improved": "bold green",
    "accepted": "cyan",
    "skipped": "yellow",
    "unchecked": "yellow",
    "regressed": "bold magenta",
    "failed": "bold red",
    "error": "bold red",
}
_MOST_ROWS = 400
_LONGEST_ID = 160
_BETWEEN_PARAMETERS = re.compile(r",(?=\w+=)")
_BUDGET_COLUMNS = ("range µs", "budget µs")
"""On a narrow terminal they stand under the case."""
_CLOCKS = (ESTIMATED_LATENCY, DEVICE_LATENCY, HOST_LATENCY)


def tables(results: Sequence[Result], width: int) -> list[Table]:
    """A long sweep gets counts by suite, and rows only for what needs attention."""
    if len(results) <= _MOST_ROWS:
        return [_by_case(results, width)]
    notable = [result for result in results if outcome(result) in (*FAILING, "improved", "accepted")]
    return [_by_suite(results), *([_by_case(notable[:_MOST_ROWS], width)] if notable else [])]


def shown_status(result: Result) -> str:
    """The `change` column tells that there was no baseline."""
    return outcome(result) if outcome(result) in STYLES else "passed" if result.checked else "unchecked"


def plain_table(*headings: str) -> Table:
    return Table(*headings, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)


def _by_suite(results: Sequence[Result]) -> Table:
    counts = Counter((result.suite, result.status) for result in results)
    table = plain_table("suite", *Status)
    for suite in dict.fromkeys(suite for suite, _ in counts):
        table.add_row(Text(inert(suite)), *(f"{counts[suite, status]:,}" for status in Status))
    return table


def _by_case(results: Sequence[Result], width: int) -> Table:
    """Columns that no result fills are left out. Where ids do not fit, parameters are listed under their function."""
    cells = {heading: [cell(result) for result in results] for heading, cell in _columns(results).items()}
    cells = {heading: texts for heading, texts in cells.items() if any(texts)}
    ids = [inert(result.case, _LONGEST_ID) for result in results]
    columns = [["regressed"], ids, *([heading, *texts] for heading, texts in cells.items())]
    narrow = sum(max(map(len, column), default=0) + 2 for column in columns) > width
    if narrow:
        cells = {heading: texts for heading, texts in cells.items() if heading not in _BUDGET_COLUMNS}
    table = plain_table()
    table.add_column("status", no_wrap=True)
    table.add_column("case", overflow="fold")
    for heading in cells:
        lines = "\n".join(heading.rsplit(" ", 1)) if narrow else heading
        table.add_column(lines, justify="left" if heading == "bound by" else "right", no_wrap=True)
    above = ""
    for result, case, *texts in zip(results, ids, *cells.values(), strict=True):
        function, _, parameters = case.removesuffix("]").partition("[")
        if narrow and parameters and function != above:
            table.add_row("", Text(function, "bold"))
        above = function
        name = shown_status(result)
        shown = _BETWEEN_PARAMETERS.sub(" ", parameters) if narrow and parameters else case
        if narrow and (budget := against_budget(result)):
            shown += f"\nrange {budget.range} µs" * bool(budget.range) + f"\nbudget {budget.budget} µs"
        table.add_row(Text(name, STYLES[name]), Text(shown), *map(Text, texts))
    return table


def _columns(results: Sequence[Result]) -> dict[str, Callable[[Result], str]]:
    who = "framework " if any(result.times_formula for result in results) else ""
    return {
        "LNC": lambda result: str(result.lnc),
        "max error": _metric("max_abs_err", "{:.2g}"),
        "estimated µs": _metric(ESTIMATED_LATENCY, "{:,.1f}"),
        "range µs": lambda result: budget.range if (budget := against_budget(result)) else "",
        "budget µs": lambda result: budget.budget if (budget := against_budget(result)) else "",
        f"{who}device p50 µs": _metric(f"{DEVICE_LATENCY}_p50_us", "{:,.1f}"),
        f"{who}host p50 µs": _metric(f"{HOST_LATENCY}_p50_us", "{:,.1f}"),
        "speed-up": _metric("speedup", "{:.2f}x"),
        "compile s": _metric("compile_s", "{:.1f}"),
        "p25 change" if any(result.samples for result in results) else "change": _change,
        "bound by": bound_by,
        "warnings": lambda result: str(sum(finding.severity == "warning" for finding in result.findings) or ""),
    }


def bound_by(result: Result) -> str:
    waits_on = result.details.get(WAITS_ON)
    return f"latency: {waits_on.removeprefix('the ')}" if waits_on else result.details.get("bottleneck", "")


def _metric(name: str, form: str) -> Callable[[Result], str]:
    return lambda result: form.format(result.metrics[name]) if name in result.metrics else ""


def _change(result: Result) -> str:
    """Of the latency, unless it was the error that regressed."""
    ranked = sorted(result.verdicts, key=lambda v: (v.outcome != "regressed", v.metric not in _CLOCKS))
    if not ranked:
        return ""
    verdict = ranked[0]
    if verdict.outcome in ("new", "no-baseline"):
        return (
            "not compared" if verdict.reason in ("other-inputs", "other-model") else verdict.outcome.replace("-", " ")
        )
    if verdict.metric in _CLOCKS:
        return change(verdict)
    return "" if verdict.outcome == "unchanged" else f"error {change(verdict)}"
