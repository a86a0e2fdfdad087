"""Profiles on a terminal."""

from __future__ import annotations

from collections.abc import Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from trnlab.privacy.secrets import scrub
from trnlab.profiling import Profile
from trnlab.profiling.series import Series
from trnlab.profiling.sizes import size
from trnlab.report.console_findings import by_line, inert, shorten
from trnlab.report.profile import cases as words
from trnlab.report.profile.cases import CaseProfile, place
from trnlab.report.summary import microseconds

MOST_IN_FULL = 4
"""With more cases than this, each gets a few lines."""
_LINES, _CALLS, _CAUSES, _TILES, _LAUNCHES, _ALSO = 10, 3, 3, 4, 3, 6
_LEAST_SHARE, _NOTICEABLE = 0.01, 0.05
_WIDEST, _LONGEST_STATEMENT = 140, 60


def print_in_brief(console: Console, case: CaseProfile) -> None:
    _print_heading(console, case)
    if series := case.series:
        tips = ", ".join(f"{tip.rule} {microseconds(tip.gain_us)} µs" for tip in series.advice[:3])
        _say(console, f"  {words.bound(series.parts[0].profile)}" + f"; to gain: {tips}" * bool(tips))


def conclude(console: Console, cases: Sequence[CaseProfile], advised: bool) -> None:
    """Print the cases in full if they are few; otherwise they have been printed in brief."""
    if len(cases) > MOST_IN_FULL:
        console.print(f"Choose at most {MOST_IN_FULL} with -k and --lnc to see them in full, or write all with --html.")
    else:
        for case in cases:
            _print_heading(console, case)
            if case.series:
                _print_series(console, case.series, advised)
                for caveat in case.caveats:
                    _say(console, f"Note: {shorten(caveat)}", "yellow")
            console.print()
    if count := sum(finding.severity == "warning" for finding, _ in by_line(case.result for case in cases)):
        console.print(f"Warnings: {count}. `trnlab simulate --no-track` shows them.", style="yellow")
    if any(case.series for case in cases):
        console.print(words.ESTIMATED, style="dim")


def _print_heading(console: Console, case: CaseProfile) -> None:
    title = f"{inert(scrub(case.result.case), 300)} at LNC {case.result.lnc}"
    console.print(Text.assemble((title, "bold"), f": {words.latency(case.series)}" if case.series else ""))
    for line in shorten(case.remark).splitlines():
        _say(console, line, "red" if case.failed else "yellow")


def _say(console: Console, text: str, style: str = "") -> None:
    console.print(_safe(text), style=style)


def _safe(text: str) -> str:
    return inert(scrub(text), 2000)


def _clip(statement: str) -> str:
    text = scrub(statement)  # first, since a part of a secret would not be recognised
    return text if len(text) <= _LONGEST_STATEMENT else f"{text[: _LONGEST_STATEMENT - 1]}…"


def _section(console: Console, title: str, columns: str, rows: Sequence[Sequence[str]]) -> None:
    """`columns` has a letter for each: `r` is a figure, `l` a name, and `w` a text that may wrap."""
    table = Table.grid(padding=(0, 0, 0, 2), pad_edge=True)
    for kind in columns:
        table.add_column(justify="right" if kind == "r" else "left", no_wrap=kind != "w", overflow="fold")
    for row in rows:
        table.add_row(*(Text(_safe(cell)) for cell in row))
    console.print()
    console.print(_safe(title), style="bold")
    options = console.options.update(width=min(console.width, _WIDEST), no_wrap=False)
    for line in console.render_lines(table, options, pad=False):
        console.print("".join(segment.text for segment in line).rstrip())


def _print_series(console: Console, series: Series, advised: bool) -> None:
    several = len(series.parts) > 1
    if several:
        rows = [
            (f"{microseconds(part.total_us)} µs", f"{part.launches:g} x", words.launch_name(each), words.bound(each))
            for part in series.parts[:_LINES]
            for each in [part.profile]
        ]
        _section(console, f"Launches, {len(rows)} of {len(series.parts)} distinct ones", "rrlw", rows)
    else:
        _say(console, words.verdict(series.parts[0].profile))
    if not series.critical_path:
        return
    _print_path(console, series)
    for part in (part for part in series.parts[:_LAUNCHES] if part.profile.critical_path):
        of_launch = f" in {words.launch_name(part.profile)}" * (several or part.launches != 1)
        _print_engines(console, part.profile, of_launch)
        _print_memory(console, part.profile, of_launch)
    if advised:
        _print_advice(console, series)


def _print_path(console: Console, series: Series) -> None:
    total = series.latency_us - series.launch_us
    shown = [line for line in series.critical_path[:_LINES] if line.us >= _LEAST_SHARE * total]
    rows = []
    for line in shown:
        figures = f"{microseconds(line.us)} µs", f"{line.us / total:.0%}"
        rows.append((*figures, place(line.file, line.line), f"{_clip(line.text)}  [{words.spent_on(line)}]"))
        for call in (call for call in line.calls[:_CALLS] if len(call.stack) > 1):
            rows.append(("", "", "", f"  {microseconds(call.us)} µs called from {words.callers(call.stack)}"))
    if others := series.critical_path[len(shown) :]:
        rest = sum(line.us for line in others)
        rows.append((f"{microseconds(rest)} µs", f"{rest / total:.0%}", "", f"on {len(others)} more"))
    _section(console, f"Critical path: {microseconds(total)} µs", "rrlw", rows)


def _print_engines(console: Console, profile: Profile, of_launch: str) -> None:
    total, rows = profile.latency_us - profile.launch_us, []
    first, second = ({t.engine: t.busy_us for t in profile.tracks if t.core == core} for core in (0, 1))
    alike = first.keys() == second.keys() and all(abs(first[e] - second[e]) < _NOTICEABLE * total for e in first)
    for track in (track for track in profile.tracks if not (alike and track.core)):
        waits = words.waits(track, _NOTICEABLE * total)[:_CAUSES]
        first_wait, *others = [(f"{microseconds(wait.us)} µs", _wait_text(wait)) for wait in waits] or [("", "")]
        rows.append((words.track_name(track, profile.lnc), f"{track.busy_us / total:.0%} busy", *first_wait))
        rows += [("", "", *wait) for wait in others]
    _section(console, f"Engines{of_launch}, and what they wait for" + " (core 1 is as busy)" * alike, "lrrw", rows)


def _wait_text(wait: words.Wait) -> str:
    if not wait.lines:
        return wait.cause
    most = wait.lines[0]
    where = f"{wait.preposition} {place(most.file, most.line, most.caller)}"
    return f"{wait.cause} {where}" if most.us > 0.95 * wait.us else f"{wait.cause}, {most.us / wait.us:.0%} {where}"


def _print_memory(console: Console, profile: Profile, of_launch: str) -> None:
    rows = []
    for memory in profile.memories:
        rows.append((words.memory_use(memory),))
        for number, group in enumerate(memory.tiles):
            if (group.needed and number < _TILES) or group.spilled_bytes:
                spills = f"; its spills move {size(group.spilled_bytes)}" * bool(group.spilled_bytes)
                tile = f"{place(group.file, group.line, group.caller)}, {words.tile_name(group)}"
                rows.append((f"  {group.needed} x {size(group.bytes_each)} for {tile}{spills}",))
    if rows:
        _section(console, f"Memory{of_launch}", "w", rows)


def _print_advice(console: Console, series: Series) -> None:
    rows = []
    for tip in series.advice[:_LINES]:
        also = ", ".join(place(*site) for site in tip.also[:_ALSO]) + " and more" * (len(tip.also) > _ALSO)
        text = f"{place(tip.file, tip.line)} [{tip.rule}] {tip.message}" + f" The gain includes {also}." * bool(also)
        rows.append((f"{microseconds(tip.gain_us)} µs", f"{tip.gain_us / series.latency_us:.0%}", text))
        if len(tip.stack) > 1:
            rows.append(("", "", f"  called from {words.callers(tip.stack)}"))
    if rows:
        _section(console, "Advice, with the gain of each change alone", "rrw", rows)
    else:
        _section(console, "Advice", "w", [(words.NO_ADVICE,)])
    if untried := dict.fromkeys(rule for part in series.parts for rule in part.profile.untried):
        _say(console, f"  Not tried, since the trace is long: {', '.join(untried)}. A smaller case shows them.")
