"""The names, tags and descriptions that carry a case's verdict, and its regression's state, into the MLflow UI."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import PurePath
from typing import NamedTuple

from trnlab.cases.result import Result, Status, Verdict
from trnlab.gate import Acceptance, Point, Sweep
from trnlab.gate.history import ERROR
from trnlab.gate.regressions import Fate, State
from trnlab.gate.rules import LABELS
from trnlab.tracking import layout

BAD = (Status.FAILED, Status.ERROR, Status.REGRESSED)
UNGATED = "ungated"
UNCHECKED = "unchecked"
INTERRUPTED = "interrupted"
STATE_TAGS = (
    layout.STATE,
    layout.REGRESSION,
    "opened",
    "since_commit",
    "worse_at",
    "accepted_by",
    "accepted_reason",
    "accepted_in",
)
"""Those that a run loses again when they no longer hold."""
_STATE_WORDS = {State.ACCEPTED: "accepted", State.FIXED: "now fixed", State.GONE: "now gone"}
_SEVERITIES = {"error": 5, "failed": 4, "regressed": 3, "accepted": 2, "skipped": 0}
_ACCEPTANCES_SHOWN = 10


class Caption(NamedTuple):
    name: str
    description: str
    tags: Mapping[str, object]
    metrics: dict[str, float]
    status: str
    """MLflow's own, which it shows as a red or a green mark."""


def of_case(result: Result, sweep: Sweep, gated: bool, links: Mapping[str, str], fate: Fate | None = None) -> Caption:
    """Without a `fate`, as its own sweep saw it."""
    fate = fate or Fate.at_first_sight(result, sweep)
    verdict = "accepted" if fate.state is State.ACCEPTED else case_verdict(result, gated)
    word, percent = state_word(fate.state, verdict), change(result)
    tags = {
        layout.VERDICT: verdict,
        layout.STATE: fate.state or "",
        layout.REGRESSION: fate.state if fate.is_latest else "",
        "opened": f"{datetime.fromtimestamp(fate.opened, UTC):%Y-%m-%d}" if fate.opened else "",
        "since_commit": "uncommitted changes" if fate.uncommitted else fate.commit[:10],
        "worse_at": _commits(fate.worsened),
        **acceptance_tags(fate.acceptances),
    }
    # The verdict leads, because the UI cuts long names at the end.
    words = [] if word == "passed" else [word.upper()]
    if verdict in ("regressed", "improved", "accepted") and percent is not None:
        words.append(f"{percent:+.1f}%")
    words += [layout.value(result.case, 180), f"lnc{result.lnc}", f"#{sweep.number}", short_commit(sweep)]
    head = [f"**{word.capitalize()}** · {menu(links)}", *outcome_lines([fate]), summary(result, fate)]
    return Caption(
        name=layout.value(" ".join(filter(None, words)), layout.NAME_LENGTH),
        description=paragraphs(head, _details(result)),
        tags={name: text for name, text in tags.items() if text},
        metrics={layout.SEVERITY: severity(verdict, percent)} | ({} if percent is None else {layout.DELTA: percent}),
        status="FAILED" if verdict in BAD else "FINISHED",
    )


def state_word(state: State | None, verdict: str) -> str:
    return _STATE_WORDS.get(state or State.OPEN, verdict)


def severity(verdict: str, percent: float | None) -> float:
    """What sorts cases worst first: the kind of verdict before the point, and the size of the change after it."""
    size = percent / (100 + abs(percent)) if percent else 0.0
    return _SEVERITIES.get(verdict, 1) + size


def main_verdict(result: Result) -> Verdict | None:
    """The verdict to show when there is room for one: a regression if there is any, and latency before error."""
    compared = [verdict for verdict in result.verdicts if verdict.baseline is not None]
    return max(
        compared, key=lambda v: (v.outcome == "regressed", v.outcome == "accepted", v.metric != ERROR), default=None
    )


def change(result: Result) -> float | None:
    verdict = main_verdict(result)
    percent = verdict.change_pct if verdict else None
    return percent if percent is not None and math.isfinite(percent) else None


def main_time(result: Result) -> float | None:
    """The first of the times that the gate judges, in microseconds."""
    return next((value for metric, value in Point.of(result).values.items() if metric != ERROR), None)


def case_verdict(result: Result, gated: bool) -> str:
    if result.status is not Status.PASSED:
        return result.status.value
    if not gated:
        return UNGATED
    outcomes = {verdict.outcome for verdict in result.verdicts}
    plain = "passed" if result.checked else UNCHECKED
    return next((outcome for outcome in ("accepted", "improved") if outcome in outcomes), plain)


def cause(result: Result) -> str:
    """The line to look at, or else what went wrong."""
    verdict = main_verdict(result)
    if verdict and verdict.causes and verdict.outcome != "unchanged":
        return verdict.causes[0]
    if errors := [finding for finding in result.findings if finding.severity == "error"]:
        return f"{PurePath(errors[0].file).name}:{errors[0].line} {errors[0].kind}"
    return result.message.strip().partition("\n")[0]


def case_facts(result: Result) -> dict[str, object]:
    """The tags that never change."""
    tags = {
        **result.details,
        **{f"toolchain.{name}": version for name, version in result.toolchain.items()},
        "machine": result.machine,
        "method": result.method,
        "model_version": result.model_version,
        "message": result.message,
        "cause": layout.value(cause(result), 300),
        "findings": ", ".join(sorted({finding.kind for finding in result.findings})),
    }
    kept = {name: text for name, text in tags.items() if text and name not in STATE_TAGS}
    return {**kept, "suite": result.suite, "case_id": result.case}


def acceptance_tags(acceptances: Sequence[Acceptance]) -> dict[str, str]:
    fields = {"accepted_by": "by", "accepted_reason": "reason", "accepted_in": "file"}
    return {
        tag: " | ".join(dict.fromkeys(filter(None, (getattr(each, name) for each in acceptances))))
        for tag, name in fields.items()
    }


def outcome_lines(fates: Sequence[Fate]) -> list[str]:
    """Who accepted these regressions and why, newest first, then what else has ended any."""
    given = {(each.by, each.reason): each.time for fate in fates for each in fate.acceptances}
    newest = sorted(given, key=lambda words: -given[words])[:_ACCEPTANCES_SHOWN]
    lines = [f"**Accepted** by {code(by)}: {code(layout.value(reason, 300))}" for by, reason in newest]
    for fate in fates:
        where = " ".join(filter(None, [f"sweep #{fate.ended.number}", short_commit(fate.ended)])) if fate.ended else ""
        if fate.state is State.FIXED:
            lines.append(f"**Fixed** in {where}")
        elif fate.state is State.GONE:
            lines.append(f"**Gone**{where and ' in '}{where}: {fate.why}")
    return list(dict.fromkeys(lines))[: 2 * _ACCEPTANCES_SHOWN]


def summary(result: Result, fate: Fate) -> str:
    """By how much, since which commit, and on which line."""
    words = []
    verdict, percent = main_verdict(result), change(result)
    if verdict and percent is not None:
        words.append(f"**{percent:+.1f}%** {LABELS.get(verdict.metric) or code(verdict.metric)}")
    if fate.commit:
        words.append(f"{'in uncommitted changes to' if fate.uncommitted else 'since'} {code(fate.commit[:10])}")
    if fate.worsened:
        words.append(f"worse at {code(_commits(fate.worsened))}")
    if reason := cause(result):
        words.append(code(layout.value(reason, 200)))
    return " · ".join(words)


def short_commit(sweep: Sweep) -> str:
    return sweep.commit[:8] + ("+dirty" if sweep.dirty else "")


def _commits(sweeps: Sequence[Sweep]) -> str:
    return ", ".join(short_commit(sweep) or f"#{sweep.number}" for sweep in sweeps)


def code(text: str) -> str:
    """Markdown that shows the text as it is, on one line."""
    ticks = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{ticks} {' '.join(text.split())} {ticks}"


def menu(links: Mapping[str, str]) -> str:
    """It must open a description. In a long one, a fade lies over all but two lines, and takes the clicks."""
    return " · ".join(f"[{label}]({link})" for label, link in links.items())


def paragraphs(*blocks: Sequence[str]) -> str:
    """Without the lines that do not fit into a tag: one that was cut short could leave a user's text unquoted."""
    text = ""
    for block in blocks:
        for index, line in enumerate(filter(None, block)):
            longer = text + (text and ("  \n" if index else "\n\n")) + line
            text = longer if len(layout.value(longer)) <= layout.OWN_DESCRIPTION_LENGTH else text
    return text


def _details(result: Result) -> list[str]:
    """A code block would not wrap, and one long line would push the run's tags off the page."""
    details = [
        result.message,
        *(v.message for v in result.verdicts if v.outcome != "unchanged" and v.message not in result.message),
        *(str(finding) for finding in result.findings if finding.message not in result.message),
    ]
    return [code(line) for line in layout.value("\n".join(details), 1500).splitlines() if line.strip()]
