"""The lab's front page: the open regressions with their age, and each suite's trend over the default branch."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any

from trnlab.gate import Sweep
from trnlab.gate.history import MEASURED
from trnlab.gate.overview import Overview
from trnlab.gate.regressions import Regression, State
from trnlab.gate.rules import LABELS, label
from trnlab.gate.trends import Trend
from trnlab.report.edits import EditsBetween, listings, no_edits
from trnlab.report.histories import place, short
from trnlab.report.shell import render_page
from trnlab.report.summary import change

MAX_FETCHED = 300
"""The open regressions whose results are read. The others are listed without their size."""
MAX_COMMITS = 10
"""Those that get a card. A commit's failures have one of their own, so that they hide no slowdown."""
MAX_CLOSED = 20
_SCRIPTS = ("table.js", "front.js")

Link = Callable[[Sweep], str]


def render(overview: Overview, edits: EditsBetween = no_edits, links: Link | None = None) -> str:
    """`links` gives a sweep's address in the MLflow UI."""
    ranked = sorted(overview.open, key=lambda each: not each.on_default_branch)
    items = [_item(each, fetch=index < MAX_FETCHED, links=links) for index, each in enumerate(ranked)]
    by_commit: dict[tuple[str, bool, bool], list[dict[str, Any]]] = {}
    for item in items:
        regression = item["regression"]
        key = _key(regression.first.sweep), regression.uncommitted, regression.is_failure
        by_commit.setdefault(key, []).append(item)
    groups = [sorted(group, key=lambda item: -item["size"]) for group in by_commit.values()]
    items = [item for group in groups for item in group]
    closed = [each for each in overview.regressions if each.state is not State.OPEN]
    return render_page(
        "front.html",
        _SCRIPTS,
        {"open": list(map(_row, items)), **_trends(overview)},
        overview=overview,
        items=items,
        cards=[_card(group, overview, edits) for group in groups[:MAX_COMMITS]],
        has_more=len(groups) > MAX_COMMITS,
        closed=sorted(closed, key=lambda each: -_closed_at(each))[:MAX_CLOSED],
        date=lambda seconds: f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC",
        origin=_origin,
        place=place,
        metrics=_metrics,
    )


def _item(regression: Regression, *, fetch: bool, links: Link | None) -> dict[str, Any]:
    result, verdict = (regression.result, regression.verdict) if fetch else (None, None)
    size = math.inf if regression.is_failure else 0.0
    if verdict:
        size = math.inf if verdict.change_pct is None else verdict.change_pct
    return {
        "regression": regression,
        "result": result,
        "verdict": verdict,
        "lines": regression.lines if verdict else [],
        "worse": ", ".join(map(place, regression.worsened)) if verdict else "",
        "size": size,
        "change": change(verdict) if verdict else regression.latest.point.status if regression.is_failure else "",
        "metric": label(result, verdict.metric)
        if result and verdict
        else ""
        if regression.is_failure
        else _metrics(regression),
        "link": links(regression.latest.sweep) if links else "",
    }


def _metrics(regression: Regression) -> str:
    return ", ".join(LABELS.get(metric, metric) for metric in regression.metrics)


def _origin(regression: Regression) -> str:
    if not regression.commit:
        return f"sweep #{regression.first.sweep.number}"
    return "uncommitted changes to " * regression.uncommitted + regression.commit[:8]


def _closed_at(regression: Regression) -> float:
    ended = regression.ending.sweep or regression.latest.sweep
    return max([ended.time, *(each.time for each in regression.acceptances)])


def _row(item: dict[str, Any]) -> dict[str, Any]:
    regression, series = item["regression"], item["regression"].series
    return {
        "id": series.case,
        "lnc": series.lnc,
        "setup": f"{series.backend} {series.machine}",
        "change": (min(item["size"], 1e300), item["change"]),
        "metric": item["metric"],
        "opened": regression.opened,
        "origin": _origin(regression),
        "worse": item["worse"],
        "branch": "" if regression.on_default_branch else regression.branch,
        "sweeps": len(regression.sightings),
    }


def _card(group: Sequence[dict[str, Any]], overview: Overview, edits: EditsBetween) -> dict[str, Any]:
    """A commit's regressions, told by the worst as that commit left it, so that later commits blur nothing."""
    worst, shown = group[0], None
    regression, now = worst["regression"], worst["change"]
    first = regression.first
    if worst["verdict"] and first.result and (verdict := first.verdict(worst["verdict"].metric)):
        lines = regression.lines_at(first, verdict)
        worst = worst | {"verdict": verdict, "lines": lines, "change": change(verdict)}
        if baseline := regression.baseline(verdict):
            shown = listings(edits(baseline, first.sweep), first.result, first.sweep, lines)
    return {
        "worst": worst,
        "now": now,
        "count": len(group),
        "opened": min(item["regression"].opened for item in group),
        "subject": "" if regression.uncommitted else overview.commits.subject(regression.commit),
        "listings": shown,
    }


def _trends(overview: Overview) -> dict[str, Any]:
    """A plot per suite, machine and clock, with a line per LNC. Its points name their commits by position."""
    shown = {_key(point.sweep) for trend in overview.trends for point in trend.points}
    ordered = {_key(each): each for each in overview.commits.default_branch(overview.sweeps) if _key(each) in shown}
    positions = {key: index for index, key in enumerate(ordered)}
    plots: dict[tuple[str, ...], dict[str, Any]] = {}
    for trend in overview.trends:
        key = trend.suite, trend.backend, trend.machine, trend.method, trend.metric
        if key not in plots:
            plots[key] = {"suite": trend.suite, "clock": _clock(trend), "lines": []}
            plots[key] |= {"setup": f"{trend.backend} {trend.machine}", "method": trend.method}
        percents = ((point, 100 * (point.relative - 1)) for point in trend.points)
        points = [
            (
                positions[_key(point.sweep)],
                short(percent),
                f"{percent:+z,.1f}%",
                point.cases,
                point.regressed,
                point.failed,
            )
            for point, percent in percents
        ]
        plots[key]["lines"].append({"lnc": trend.lnc, "points": points})
    commits = [
        {
            "place": place(sweep).rstrip("+"),
            "subject": overview.commits.subject(sweep.commit),
            "time": sweep.commit_time or sweep.time,
        }
        for sweep in ordered.values()
    ]
    return {"commits": commits, "trends": list(plots.values())}


def _key(sweep: Sweep) -> str:
    return sweep.commit or sweep.run_id


def _clock(trend: Trend) -> str:
    """Only a result says whether its time is the kernel's or a framework's."""
    sweep, setup = trend.points[-1].sweep, (trend.backend, trend.machine, trend.lnc, trend.method)
    ours = (series for series in sweep.points if series.suite == trend.suite and series.setup == setup)
    result = next(map(sweep.load, ours), None) if trend.metric in MEASURED else None
    return label(result, trend.metric) if result else LABELS.get(trend.metric, trend.metric)
