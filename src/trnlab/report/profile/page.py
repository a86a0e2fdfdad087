"""Profiles as one page: the source beside a timeline. It holds the lines of source around those that ran."""

from __future__ import annotations

import gzip
import linecache
from base64 import b64encode
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from trnlab.privacy.secrets import Scrubber
from trnlab.profiling import Memory, Profile, Tip, Track
from trnlab.profiling.results import Bars
from trnlab.profiling.series import Part
from trnlab.profiling.sizes import size
from trnlab.report.console_findings import shorten
from trnlab.report.profile import cases as words
from trnlab.report.profile.cases import CaseProfile
from trnlab.report.shell import render_page
from trnlab.report.summary import microseconds, printable
from trnlab.trace import Frame, Site

_LINES_BEFORE, _LINES_AFTER = 8, 14
_LONGEST_LINE = 400
_MEMORY_POINTS = 1500
_LINES_OF_A_CAUSE = 3


def render(cases: Sequence[CaseProfile], advised: bool = True) -> str:
    page = _Page(advised)
    data = {"cases": [page.case(case) for case in cases], "files": page.files()}
    scripts = "timeline.js", "profile_timeline.js", "profile.js"
    return render_page("profile.html", scripts, data, estimated=words.ESTIMATED)


class _Page:
    """In its data, a site is the number of a file and a line."""

    def __init__(self, advised: bool) -> None:
        self._advised, self._scrub = advised, Scrubber().text
        self._numbers: dict[str, int] = {}
        self._texts: dict[str, dict[int, str]] = defaultdict(dict)

    def files(self) -> list[dict[str, Any]]:
        return [
            {"name": shorten(file), "lines": {str(line): text for line, text in self._texts[file].items()}}
            for file in self._numbers
        ]

    def case(self, case: CaseProfile) -> dict[str, Any]:
        series = case.series
        return {
            "name": f"{self._scrub(case.result.case)} at LNC {case.result.lnc}",
            "latency": words.latency(series) if series else "",
            "remark": self._scrub(shorten(case.remark)),
            "failed": case.failed,
            "caveats": [self._scrub(shorten(caveat)) for caveat in case.caveats],
            "launches": [self._launch(part) for part in series.parts] if series else [],
        }

    def _site(self, file: str, line: int) -> list[int]:
        return [self._numbers.setdefault(file, len(self._numbers)), line]

    def _link(self, file: str, line: int, caller: Site | None = None) -> dict[str, Any]:
        return {"text": words.place(file, line, caller), "site": self._site(file, line)}

    def _stack(self, frames: Iterable[Frame]) -> list[dict[str, Any]]:
        return [{"text": f"{frame.function}:{frame.line}", "site": self._site(*frame.site)} for frame in frames]

    def _launch(self, part: Part) -> dict[str, Any]:
        profile = part.profile
        span = profile.latency_us - profile.launch_us
        rows = [("Critical path", "path", profile.path_bars)]
        rows += [(words.track_name(track, profile.lnc), track.engine, track.bars) for track in profile.tracks]
        untried = f"Not tried, since the trace is long: {', '.join(profile.untried)}." * bool(profile.untried)
        return {
            "name": f"{part.launches:g} x {words.launch_name(profile)}, {microseconds(profile.latency_us)} µs each",
            "repeated": part.launches != 1,
            "verdict": words.verdict(profile),
            "span": span,
            "advice": [self._tip(tip, profile) for tip in profile.advice],
            "advice_note": untried or words.NO_ADVICE * (self._advised and not profile.advice),
            "path": [
                {
                    "us": microseconds(line.us),
                    "share": line.us / span,
                    "link": self._link(line.file, line.line),
                    "text": printable(self._scrub(line.text), _LONGEST_LINE),
                    "spent": words.spent_on(line),
                    "calls": [
                        [microseconds(call.us), self._stack(call.stack[:-1])] for call in line.calls if call.stack[1:]
                    ],
                }
                for line in profile.critical_path
            ],
            "engines": [self._engine(track, profile) for track in profile.tracks if span],
            "memories": list(map(self._memory, profile.memories)),
            "source": self._source(profile),
            "labels": [[label.op, self._stack(label.stack)] for label in profile.labels],
            "rows": [{"name": name, "engine": engine, "count": len(bars.starts)} for name, engine, bars in rows],
            "bars": _packed(bars for _, _, bars in rows),
        }

    def _tip(self, tip: Tip, profile: Profile) -> dict[str, Any]:
        return {
            "gain": f"{microseconds(tip.gain_us)} µs, {tip.gain_us / profile.latency_us:.0%}",
            "rule": tip.rule,
            "message": self._scrub(tip.message),
            "link": self._link(tip.file, tip.line),
            "callers": self._stack(tip.stack[:-1]),
            "also": [self._link(*site) for site in tip.also],
        }

    def _engine(self, track: Track, profile: Profile) -> dict[str, Any]:
        span = profile.latency_us - profile.launch_us
        return {
            "name": words.track_name(track, profile.lnc),
            "busy": f"{track.busy_us / span:.0%}",
            "waits": [
                [
                    microseconds(wait.us),
                    wait.us / span,
                    wait.cause,
                    [
                        [f"{microseconds(idle.us)} {wait.preposition} ", self._link(idle.file, idle.line, idle.caller)]
                        for idle in wait.lines[:_LINES_OF_A_CAUSE]
                    ],
                ]
                for wait in words.waits(track, span / 100)
            ],
        }

    def _memory(self, memory: Memory) -> dict[str, Any]:
        return {
            "space": memory.space,
            "text": words.memory_use(memory),
            "capacity": memory.capacity_bytes / 1024,
            "needed": memory.needed_bytes / 1024,
            "levels": [[round(time, 3), level / 1024] for time, level in memory.over_time(_MEMORY_POINTS)],
            "tiles": [
                [
                    self._link(group.file, group.line, group.caller),
                    words.tile_name(group),
                    size(group.bytes_each),
                    f"{group.needed:,}",
                    f"{group.buffered:,}",
                    size(group.spilled_bytes) if group.spilled_bytes else "",
                ]
                for group in memory.tiles
            ],
        }

    def _source(self, profile: Profile) -> list[dict[str, Any]]:
        """By file, the kernel's own first: each line that is shown, with its figures. A call's include its callee's."""
        span = profile.latency_us - profile.launch_us
        on_path = Counter[Site]()
        for call in (call for line in profile.critical_path for call in line.calls):
            on_path.update(dict.fromkeys((frame.site for frame in call.stack), call.us))
        busy = _busy_by_line(profile)
        sites = [frame.site for label in profile.labels for frame in label.stack]
        sites += [Site(group.file, group.line) for memory in profile.memories for group in memory.tiles]
        sites += [frame.site for tip in profile.advice for frame in tip.stack]
        shown: dict[str, set[int]] = defaultdict(set)
        for file, line in dict.fromkeys(sites):
            shown[file] |= self._keep_around(Site(file, line), profile)
        return [
            {
                "file": self._site(file, 0)[0],
                "lines": [
                    [line, microseconds(us) if us else "", us / (span or 1), busy.get(Site(file, line), "")]
                    for line in sorted(lines)
                    for us in [on_path[Site(file, line)]]
                ],
            }
            for file, lines in shown.items()
        ]

    def _keep_around(self, site: Site, profile: Profile) -> set[int]:
        """Where the file cannot be read, the trace still has the statement."""
        texts, source = self._texts[site.file], linecache.getlines(site.file)
        if site.line > len(source):
            texts[site.line] = self._scrub(profile.statements[site].text) if site in profile.statements else ""
            return {site.line}
        lines = set(range(max(1, site.line - _LINES_BEFORE), min(len(source), site.line + _LINES_AFTER) + 1))
        for line in lines - texts.keys():
            texts[line] = printable(self._scrub(source[line - 1].rstrip().expandtabs()), _LONGEST_LINE)
        return lines


def _busy_by_line(profile: Profile) -> dict[Site, str]:
    """Each line's time on the engine that it keeps busy longest."""
    longest: dict[Site, tuple[float, str]] = {}
    for track in profile.tracks:
        bars, times = track.bars, Counter[Site]()
        by_label = np.bincount(bars.labels, bars.ends - bars.starts)
        for place in np.flatnonzero(by_label):
            times.update(dict.fromkeys((frame.site for frame in profile.labels[place].stack), by_label[place]))
        for site, us in times.items():
            longest[site] = max(longest.get(site, (0.0, "")), (us, track.engine))
    return {site: f"{words.TRACK_NAMES[engine]} {microseconds(us)}" for site, (us, engine) in longest.items()}


def _packed(rows: Iterable[Bars]) -> str:
    """For each row: the distances between starts and the durations, in nanoseconds, and the labels. Loops pack well."""
    columns: list[np.ndarray] = []
    for starts, ends, labels in rows:
        columns += np.diff(np.rint(1000 * starts), prepend=0), np.rint(1000 * (ends - starts)), labels
    return b64encode(gzip.compress(np.concatenate(columns).astype("<f8").tobytes(), 6, mtime=0)).decode()
