"""One self-contained page per sweep. What needs attention is plain HTML; a script draws the plots and the table."""

from __future__ import annotations

from base64 import b64encode
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from trnlab.cases.result import Result
from trnlab.gate.rules import label
from trnlab.report.page_data import MAX_MESSAGE, PageData
from trnlab.report.summary import OUTCOMES, Summary, change, main_verdict, printable

CARDS = {
    "regressed": "Regressions",
    "failed": "Failures",
    "error": "Could not run",
    "accepted": "Accepted regressions",
    "improved": "Improvements",
}
MAX_CARDS = 20
"""Per outcome. The table holds the rest, with the same details."""
MAX_TIMELINES = 8
MAX_CAUSES = 8


def render(summary: Summary) -> str:
    assets = files("trnlab.report") / "page"
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    page = environment.from_string((assets / "report.html").read_text("utf-8")).render(
        summary=summary,
        outcomes=OUTCOMES,
        sections=_sections(summary),
        data=PageData(summary).build(),
        style=Markup((assets / "report.css").read_text("utf-8")),
        script=Markup("".join((assets / name).read_text("utf-8") for name in ("plot.js", "report.js"))),
    )
    return printable(page)


def _sections(summary: Summary) -> list[dict[str, Any]]:
    sections = []
    first = 0
    for name, results in summary.by_outcome.items():
        if name in CARDS:
            cards = [
                _card(summary, result, first + index, timelines=name == "regressed" and index < MAX_TIMELINES)
                for index, result in enumerate(results[:MAX_CARDS])
            ]
            sections.append({"outcome": name, "title": CARDS[name], "total": len(results), "cards": cards})
        first += len(results)
    return sections


def _card(summary: Summary, result: Result, index: int, *, timelines: bool) -> dict[str, Any]:
    verdict = main_verdict(result)
    causes = verdict.causes[:MAX_CAUSES] if verdict else []
    alike = [other for other in result.verdicts if verdict and other.outcome == verdict.outcome]
    messages = [(other is verdict and other.summary) or other.message for other in alike]  # the card lists the causes
    return {
        "index": index,
        "result": result,
        "verdict": verdict,
        "change": change(verdict) if verdict else "",
        "metric": label(result, verdict.metric) if verdict else "",
        "causes": causes,
        "message": printable("\n".join(messages) or result.message, MAX_MESSAGE),
        "timelines": _timelines(summary, result) if timelines else {},
    }


def _timelines(summary: Summary, result: Result) -> dict[str, str]:
    """The pictures of a slower case's timeline, in Base64."""
    slower = next((v for v in result.verdicts if v.outcome == "regressed" and "latency" in v.metric), None)
    if slower is None or not slower.compared_with:
        return {}
    after = result.artifacts.get("timeline.png")
    readings = summary.gate.history(result, slower.metric) if summary.gate else []
    before = next((reading for reading in readings if reading.sweep.run_id == slower.compared_with[-1]), None)
    pictures = {
        "Before": before and before.file("timeline.png"),
        "After": after and after.read_bytes(),
    }
    return {when: b64encode(png).decode() for when, png in pictures.items() if png}
