"""Searches as one HTML page."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from trnlab.cases.trials import Search
from trnlab.report.console_findings import shorten
from trnlab.report.summary import microseconds, printable
from trnlab.report.tuning import wording

_LONGEST_MESSAGE = 1000


def render_html(searches: Sequence[Search]) -> str:
    from trnlab.report.shell import render_page

    data = {"searches": list(map(_data, searches))}
    return render_page("tuning.html", ("table.js", "tuning.js"), data, searches=searches, wording=wording)


def _data(search: Search) -> dict[str, Any]:
    best, close = search.best, {trial.point for trial in search.too_close()}
    ranks = {trial.point: rank for rank, trial in enumerate(search.ranking())}
    trials = [
        {
            "point": trial.point,
            "name": search.name(trial),
            "code": wording.as_code(search, trial),
            "rank": ranks.get(trial.point),
            "status": trial.status,
            "kind": "best"
            if trial is best
            else "out"
            if trial.is_out
            else "close"
            if trial.point in close
            else "slower",
            "estimate": _time(trial.estimate_us),
            "measured": _time(trial.measured_us),
            "reason": printable(wording.reason(trial), 160) if trial.is_out else "",
            "message": printable(shorten(trial.message), _LONGEST_MESSAGE),
        }
        for trial in search.trials.values()
    ]
    return {
        "axes": [{"name": axis.name, "code": axis.code} for axis in search.space.axes],
        "trials": trials,
        "sampled": len(trials) < search.space.size,
        "clock": next((wording.measured_label(trial) for trial in search.trials.values() if trial.clock), ""),
    }


def _time(us: float | None) -> tuple[float, str] | None:
    return (us, microseconds(us)) if us else None
