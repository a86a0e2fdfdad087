"""What a sweep's run says of its cases: its name, its worst ones, and a list of them to compare with another's."""

from __future__ import annotations

import heapq
import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from trnlab.cases.result import Result, Status
from trnlab.gate import Headline, Sweep
from trnlab.gate.regressions import Fate, State, overall
from trnlab.tracking import captions, layout
from trnlab.tracking.captions import INTERRUPTED, UNCHECKED, UNGATED, Caption, code

COMPARED = 500
"""How many sound cases a sweep lists for comparison, and how many others. Each search of sweeps fetches these lists."""
_PLACES = ("worst case", "2nd", "3rd", "4th", "5th")
_STATUSES = {"passed": "FINISHED", "accepted": "FINISHED", UNCHECKED: "FINISHED", INTERRUPTED: "KILLED"}


class _Bad(NamedTuple):
    rank: tuple[bool, float, int]
    title: str
    line: str
    link: str


@dataclass
class Tally:
    """What a sweep's results add up to, in bounded memory."""

    counts: Counter[str] = field(default_factory=Counter)
    headline: Headline = field(default_factory=Headline)
    _worst: list[_Bad] = field(default_factory=list)
    _fates: dict[object, Fate] = field(default_factory=dict)
    _sound: list[tuple[str, int, str]] = field(default_factory=list)
    _troubled: list[tuple[str, int, str]] = field(default_factory=list)

    def add(self, result: Result, case_link: str, fate: Fate) -> None:
        self.counts[result.status.value] += 1
        self.headline.add(result)
        if fate.state or fate.acceptances:
            self._fates.setdefault((fate.state, fate.acceptances, fate.ended, fate.why), fate)
        if result.status in captions.BAD:
            self._add_bad(result, case_link, fate)
        rows = self._troubled if result.status in captions.BAD else self._sound
        rows.append((layout.value(result.case, 200), result.lnc, _figure(result)))
        if len(rows) > 2 * COMPARED:
            rows[:] = heapq.nsmallest(COMPARED, rows)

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

    def caption(self, sweep: Sweep, verdict: str, links: Mapping[str, str], trial: bool = False) -> Caption:
        fates, worst = list(self._fates.values()), sorted(self._worst, reverse=True)
        state = overall(fate.state for fate in fates)
        word = captions.state_word(state, verdict) if verdict in ("regressed", "failed") else verdict
        places = {place: bad.link for place, bad in zip(_PLACES, worst, strict=False) if bad.link}
        outcomes, lines = captions.outcome_lines(fates), [bad.line for bad in worst]
        head = [f"**{word.capitalize()}** · {captions.menu({**places, **links})}"]
        ahead = 1 if state is State.OPEN else 0  # the first screen has the worst open case, and who accepted others
        head += [*lines[:ahead], *outcomes, *lines[ahead:]]
        tags = {
            layout.VERDICT: verdict,
            layout.STATE: state or "",
            "worst": worst[0].title if worst else "",
            **captions.acceptance_tags([each for fate in fates for each in fate.acceptances]),
        }
        description = captions.paragraphs(head, [str(self.headline)])
        tags, status = {key: text for key, text in tags.items() if text}, _STATUSES.get(word, "FAILED")
        return Caption(name(sweep, word, trial), description, tags, {}, status)

    def lists(self) -> dict[str, str]:
        """A parameter for each sweep function.

        MLflow's page that compares runs prints a JSON list with a line per entry, and cuts it at the column's edge.
        """
        rows = sorted([*heapq.nsmallest(COMPARED, self._sound), *heapq.nsmallest(COMPARED, self._troubled)])
        pages: dict[str, list[list[str]]] = {}
        for case, lnc, figure in rows:
            function, bracket, values = case.partition("[")
            parts, line = pages.setdefault(function, [[]]), f"{figure} lnc{lnc} {bracket}{values}".strip()
            if len(json.dumps([*parts[-1], line], ensure_ascii=False)) > layout.VALUE_LENGTH:
                parts.append([])
            parts[-1].append(line)
        lists = {
            f"{layout.LISTED}{function.replace('/', '.')}{f' {number}' * (number > 1)}": json.dumps(
                part, ensure_ascii=False
            )
            for function, parts in pages.items()
            for number, part in enumerate(parts, 1)
        }
        if more := self.counts.total() - len(rows):
            lists["cases not listed"] = f"{more:,}, which are in {layout.RESULTS}"
        return lists

    def _add_bad(self, result: Result, link: str, fate: Fate) -> None:
        status = result.status.value
        percent = captions.change(result) if result.status is Status.REGRESSED else None
        case = layout.value(f"{result.case} lnc{result.lnc}", 150)
        rank = fate.state in (None, State.OPEN), captions.severity(status, percent), -self.counts.total()
        line = f"{captions.state_word(fate.state, status)} {code(case)} · {captions.summary(result, fate)}"
        heapq.heappush(self._worst, _Bad(rank, case if percent is None else f"{percent:+.1f}% {case}", line, link))
        if len(self._worst) > len(_PLACES):
            heapq.heappop(self._worst)


def name(sweep: Sweep, word: str = "", trial: bool = False) -> str:
    words = [f"#{sweep.number}", word if word == "passed" else word.upper(), sweep.backend]
    words += [captions.short_commit(sweep), sweep.branch, "trial" * trial]
    return layout.value(" ".join(filter(None, words)), layout.NAME_LENGTH)


def _figure(result: Result) -> str:
    time = captions.main_time(result)
    words = ["" if time is None else f"{time:,.1f} µs", "" if result.status is Status.PASSED else result.status.upper()]
    return " ".join(filter(None, words)) or "passed"
