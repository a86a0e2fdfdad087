"""One self-contained page per sweep. What needs attention is plain HTML; a script draws the plots and the table."""

from __future__ import annotations

from typing import Any

from trnlab.cases.result import Result, Verdict
from trnlab.gate import steps
from trnlab.gate.history import ERROR, Reading
from trnlab.gate.rules import label
from trnlab.report import edits, timelines
from trnlab.report.console_findings import by_line
from trnlab.report.page_data import PageData
from trnlab.report.shell import render_page
from trnlab.report.summary import OUTCOMES, Summary, change, main_verdict

CARDS = {
    "regressed": "Regressions",
    "failed": "Failures",
    "error": "Could not run",
    "accepted": "Accepted regressions",
    "improved": "Improvements",
}
MAX_CARDS = 20
"""Per outcome. The table holds the rest."""
MAX_TIMELINES = 8
MAX_PRICED = 200_000
"""Once the cases with timelines have this many instructions together, no more get any."""
_SCRIPTS = ("table.js", "history.js", "timeline.js", "cases.js", "sweep_plots.js", "sweep.js")


def render(summary: Summary) -> str:
    cards = _Cards(summary)
    sections = cards.sections()
    warnings = [(finding, cases) for finding, cases in by_line(summary.results) if finding.severity == "warning"]
    return render_page(
        "sweep.html",
        _SCRIPTS,
        PageData(summary).build() | {"timelines": cards.timelines},
        summary=summary,
        outcomes=OUTCOMES,
        sections=sections,
        warnings=sorted(warnings, key=lambda pair: -len(pair[1])),
    )


class _Cards:
    def __init__(self, summary: Summary) -> None:
        self._summary = summary
        self._priced = 0.0
        self._told: set[str] = set()
        """The worst lines of the cards so far. One edit often slows many cases, and only the first unfolds it."""
        self.timelines: list[dict[str, Any]] = []

    def sections(self) -> list[dict[str, Any]]:
        """A card's index is that of its case in the page's data."""
        sections, first = [], 0
        for name, results in self._summary.by_outcome.items():
            if name in CARDS:
                cards = [self._card(result, index) for index, result in enumerate(results[:MAX_CARDS], first)]
                sections.append({"outcome": name, "title": CARDS[name], "total": len(results), "cards": cards})
            first += len(results)
        return sections

    def _card(self, result: Result, index: int) -> dict[str, Any]:
        card: dict[str, Any] = {"index": index, "result": result, "verdict": main_verdict(result)}
        if (verdict := card["verdict"]) is None:
            return card
        alike = [each for each in result.verdicts if each.outcome == verdict.outcome]
        card |= {"change": change(verdict), "metric": label(result, verdict.metric)}
        card |= {"messages": [verdict.summary or verdict.message, *(v.message for v in alike if v is not verdict)]}
        card |= {"lines": [], "listings": None, "timelines": None}
        if verdict.outcome in ("regressed", "accepted"):
            card |= self._causes(result, min(alike, key=lambda each: each.metric == ERROR))
            told = {line.at for line in card["lines"][:1]} or {result.suite}
            card["is_news"] = not told <= self._told
            self._told |= told
        return card

    def _causes(self, result: Result, verdict: Verdict) -> dict[str, Any]:
        summary, baseline = self._summary, self._baseline(result, verdict)
        lines = verdict.step.lines if verdict.step else []
        if baseline is None or summary.sweep is None:
            return {"lines": lines}
        is_time = verdict.metric != ERROR
        if is_time and not verdict.step and (before := baseline.load()):
            lines = steps.growth(before.profile, result.profile)
        listings = edits.listings(summary.edits(baseline.sweep, summary.sweep), result, summary.sweep, lines)
        drawn = self._timelines(baseline, result) if is_time and verdict.outcome == "regressed" else None
        return {"lines": lines, "listings": listings, "timelines": drawn}

    def _baseline(self, result: Result, verdict: Verdict) -> Reading | None:
        readings = self._summary.gate.history(result, verdict.metric) if self._summary.gate else []
        return next((reading for reading in readings if [reading.sweep.run_id] == verdict.compared_with[-1:]), None)

    def _timelines(self, baseline: Reading, result: Result) -> int | None:
        """Their index in the page's data."""
        if len(self.timelines) >= MAX_TIMELINES or self._priced >= MAX_PRICED:
            return None
        self._priced += result.metrics.get("instructions", 0)
        if not (both := timelines.before_and_after(baseline, result, self._summary.costs)):
            return None
        self.timelines.append(both)
        return len(self.timelines) - 1
