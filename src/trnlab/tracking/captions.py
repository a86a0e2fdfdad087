"""The names, tags and descriptions that carry a verdict into the MLflow UI."""

from __future__ import annotations

import heapq
import math
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import PurePath

from trnlab.cases.result import Result, Status, Verdict
from trnlab.gate import Headline
from trnlab.gate.rules import LABELS
from trnlab.tracking import layout
from trnlab.tracking.provenance import Provenance

BAD = (Status.FAILED, Status.ERROR, Status.REGRESSED)
UNGATED = "ungated"
UNCHECKED = "unchecked"
INTERRUPTED = "interrupted"
_LISTED = 5


def main_verdict(result: Result) -> Verdict | None:
    """The verdict to show when there is room for one: a regression if there is any, and latency before error."""
    compared = [verdict for verdict in result.verdicts if verdict.baseline is not None]
    return max(compared, key=lambda v: (v.outcome == "regressed", "latency" in v.metric), default=None)


def change(result: Result) -> float | None:
    verdict = main_verdict(result)
    percent = verdict.change_pct if verdict else None
    return percent if percent is not None and math.isfinite(percent) else None


def case_verdict(result: Result, gated: bool) -> str:
    if result.status is not Status.PASSED:
        return result.status.value
    if not gated:
        return UNGATED
    outcomes = {verdict.outcome for verdict in result.verdicts}
    plain = "passed" if result.checked else UNCHECKED
    return next((outcome for outcome in ("accepted", "improved") if outcome in outcomes), plain)


def case_name(result: Result, verdict: str, number: int) -> str:
    """The verdict leads, because the UI cuts long names at the end."""
    words = [] if verdict == "passed" else [verdict.upper()]
    if verdict in ("regressed", "improved", "accepted") and (percent := change(result)) is not None:
        words.append(f"{percent:+.1f}%")
    return " ".join([*words, layout.value(result.case, 190), f"lnc{result.lnc}", f"#{number}"])


def cause(result: Result) -> str:
    """The line to look at, or else what went wrong."""
    verdict = main_verdict(result)
    if verdict and verdict.causes and verdict.outcome != "unchanged":
        return verdict.causes[0]
    if errors := [finding for finding in result.findings if finding.severity == "error"]:
        return f"{PurePath(errors[0].file).name}:{errors[0].line} {errors[0].kind}"
    return result.message.strip().partition("\n")[0]


def since_commit(result: Result) -> str:
    verdict = main_verdict(result)
    return (verdict and verdict.since_commit) or ""


def case_tags(result: Result) -> dict[str, object]:
    tags = {
        **result.details,
        **{f"toolchain.{name}": version for name, version in result.toolchain.items()},
        "machine": result.machine,
        "method": result.method,
        "model_version": result.model_version,
        "message": result.message,
        "cause": layout.value(cause(result), 300),
        "since_commit": since_commit(result)[:10],
        "findings": ", ".join(sorted({finding.kind for finding in result.findings})),
    }
    if accepted := next((verdict for verdict in result.verdicts if verdict.outcome == "accepted"), None):
        tags |= accepted.model_dump(include={"accepted_by", "accepted_reason", "accepted_in"})
    return {**{name: text for name, text in tags.items() if text}, "suite": result.suite, "case_id": result.case}


def case_description(result: Result, verdict: str, links: dict[str, str]) -> str:
    """Until it is expanded, only its first lines show, and only links in the very first can be clicked."""
    paragraphs = [f"**{verdict.capitalize()}** · {_menu(links)}  \n{_summary(result)}"]
    details = [
        result.message,
        *(v.message for v in result.verdicts if v.outcome != "unchanged" and v.message not in result.message),
        *(str(finding) for finding in result.findings if finding.message not in result.message),
    ]
    lines = layout.value("\n".join(details), 1500).splitlines()
    # A code block would not wrap, and one long line would push the run's tags off the page.
    paragraphs.append("  \n".join(code(line) for line in lines if line.strip()))
    return "\n\n".join(paragraphs)


@dataclass
class Tally:
    """What a sweep's results add up to, in constant memory."""

    counts: Counter[str] = field(default_factory=Counter)
    headline: Headline = field(default_factory=Headline)
    _worst: list[tuple[float, int, str, str]] = field(default_factory=list)

    def add(self, result: Result, case_link: str) -> None:
        self.counts[result.status.value] += 1
        self.headline.add(result)
        if result.status in BAD:
            percent = change(result) if result.status is Status.REGRESSED else None
            name = layout.value(f"{result.case} lnc{result.lnc}", 150)
            line = f"[{result.status.value}]({case_link}) {code(name)} · {_summary(result)}"
            worst = name if percent is None else f"{percent:+.1f}% {name}"
            heapq.heappush(self._worst, (math.inf if percent is None else percent, -self.counts.total(), worst, line))
            if len(self._worst) > _LISTED:
                heapq.heappop(self._worst)

    def verdict(self, *, finished: bool, gated: bool, chose_baseline: bool) -> str:
        if not finished:
            return INTERRUPTED
        if self.counts["failed"] or self.counts["error"] or self.counts.total() == self.counts["skipped"]:
            return "failed"
        if self.counts["regressed"]:
            return "regressed"
        if not gated or (chose_baseline and self.headline.missed_every_baseline):
            return UNGATED
        return UNCHECKED if self.headline.statuses[UNCHECKED] else "passed"

    def worst(self) -> str:
        return max(self._worst)[2] if self._worst else ""

    def description(self, links: dict[str, str]) -> str:
        lines = [f"- {line}" for *_, line in sorted(self._worst, reverse=True)]
        return "\n\n".join([f"**{self.headline}** · {_menu(links)}", "\n".join(lines)]).strip()


def sweep_name(provenance: Provenance, number: int, verdict: str = "") -> str:
    commit = provenance.commit[:8] + ("+dirty" if provenance.dirty else "")
    words = [f"#{number}", verdict if verdict == "passed" else verdict.upper(), provenance.backend, commit]
    return layout.value(
        " ".join(filter(None, [*words, provenance.branch, "trial" * provenance.trial])), layout.NAME_LENGTH
    )


def code(text: str) -> str:
    """Markdown that shows the text as it is, on one line."""
    ticks = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{ticks} {' '.join(text.split())} {ticks}"


def _summary(result: Result) -> str:
    """By how much, since which commit, and on which line."""
    words = []
    verdict, percent = main_verdict(result), change(result)
    if verdict and percent is not None:
        words.append(f"**{percent:+.1f}%** {LABELS.get(verdict.metric) or code(verdict.metric)}")
    if commit := since_commit(result):
        words.append(f"since {code(commit[:10])}")
    if reason := cause(result):
        words.append(code(layout.value(reason, 200)))
    return " · ".join(words)


def _menu(links: dict[str, str]) -> str:
    return " · ".join(f"[{label}]({link})" for label, link in links.items())
