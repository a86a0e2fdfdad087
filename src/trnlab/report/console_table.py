"""The table that ends a sweep: a row per case and LNC."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from rich import box
from rich.table import Table
from rich.text import Text

from trnlab.cases.result import DEVICE_LATENCY, ESTIMATED_LATENCY, HOST_LATENCY, Result
from trnlab.report.summary import FAILING, change, outcome, printable

STYLES = {
    "passed": "green",
    "improved": "bold green",
    "accepted": "cyan",
    "skipped": "yellow",
    "regressed": "bold magenta",
    "failed": "bold red",
    "error": "bold red",
}
_MOST_ROWS = 400
_CLOCKS = (ESTIMATED_LATENCY, DEVICE_LATENCY, HOST_LATENCY)


def results_table(results: Sequence[Result]) -> Table:
    """Columns that no result fills are left out. A long sweep shows only what needs attention."""
    shown = results
    if len(results) > _MOST_ROWS:
        shown = [result for result in results if outcome(result) in (*FAILING, "improved", "accepted")][:_MOST_ROWS]
    caption = f"{len(results) - len(shown):,} more results are in the report" if len(shown) < len(results) else None
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, caption=caption)
    table.add_column("status", no_wrap=True)
    table.add_column("case", overflow="fold")
    cells = {heading: [cell(result) for result in shown] for heading, cell in _columns(results).items()}
    cells = {heading: texts for heading, texts in cells.items() if any(texts)}
    for heading in cells:
        table.add_column(heading, justify="left" if heading == "bound by" else "right", no_wrap=True)
    for result, *texts in zip(shown, *cells.values(), strict=True):
        name = outcome(result) if outcome(result) in STYLES else "passed"
        table.add_row(Text(name, STYLES[name]), Text(printable(result.case, 160)), *map(Text, texts))
    return table


def _columns(results: Sequence[Result]) -> dict[str, Callable[[Result], str]]:
    who = "framework " if any(result.backend == "torch" for result in results) else ""
    return {
        "LNC": lambda result: str(result.lnc),
        "max error": _metric("max_abs_err", "{:.2g}"),
        "estimated µs": _metric(ESTIMATED_LATENCY, "{:,.1f}"),
        f"{who}device p50 µs": _metric(f"{DEVICE_LATENCY}_p50_us", "{:,.1f}"),
        f"{who}host p50 µs": _metric(f"{HOST_LATENCY}_p50_us", "{:,.1f}"),
        "speed-up": _metric("speedup", "{:.2f}x"),
        "compile s": _metric("compile_s", "{:.1f}"),
        "change": _change,
        "bound by": lambda result: result.details.get("bottleneck", ""),
        "warnings": lambda result: str(sum(finding.severity == "warning" for finding in result.findings) or ""),
    }


def _metric(name: str, form: str) -> Callable[[Result], str]:
    return lambda result: form.format(result.metrics[name]) if name in result.metrics else ""


def _change(result: Result) -> str:
    """Of the latency, unless it was the error that regressed."""
    ranked = sorted(result.verdicts, key=lambda v: (v.outcome != "regressed", v.metric not in _CLOCKS))
    if not ranked:
        return ""
    verdict = ranked[0]
    if verdict.outcome in ("new", "no-baseline"):
        return verdict.outcome.replace("-", " ")
    if verdict.metric in _CLOCKS:
        return change(verdict)
    return "" if verdict.outcome == "unchanged" else f"error {change(verdict)}"
