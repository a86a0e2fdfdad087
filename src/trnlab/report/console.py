"""A sweep on a terminal or in a CI log."""

from __future__ import annotations

import os
import sysconfig
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text

from trnlab.cases.result import Result
from trnlab.privacy.secrets import scrub
from trnlab.report import console_findings, github
from trnlab.report.console_findings import inert, short_path, shorten
from trnlab.report.console_table import STYLES, shown_status, tables
from trnlab.report.summary import FAILING, Summary, outcome, slowest_kernels

_BAR_WIDTH = 20
_QUIET_S = 30
_PRINTED_LINES = 40
_MOST_EXPLAINED = 50
_LOG_WIDTH = 1000
_WORD_STYLES = {"PASSED": "bold green", "NOT CHECKED": "bold yellow", "FAILED": "bold red"}


def make_console(stderr: bool = False) -> Console:
    """Users' text is never read as markup, and lines are left whole so that commands can be copied."""
    plain = {"color_system": None} if os.environ.get("NO_COLOR") else {}
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True, **plain)  # type: ignore[arg-type]
    if not console.is_terminal:
        console.width = _LOG_WIDTH
    return console


class SweepConsole:
    def __init__(self, live: bool = True, stderr: bool = False) -> None:
        self._console = make_console(stderr)
        self._live = live and self._console.is_interactive and not os.environ.get("CI")
        self._started = time.monotonic()
        self._noted: set[str] = set()

    def say(self, text: str) -> None:
        self._console.print("\n".join(inert(line, 1000) for line in scrub(text).split("\n")))

    def note(self, text: str) -> None:
        self._console.print(inert(scrub(text)), style="yellow")

    def note_once(self, topic: str, text: str) -> None:
        if topic not in self._noted:
            self._noted.add(topic)
            self.note(text)

    @contextmanager
    def progress(self, title: str, total: int) -> Iterator[Callable[[], None]]:
        """A bar, and the function that moves it on by one. A log gets a line for each tenth."""
        if not self._live:
            yield _LoggedBar(self._console, title, total).advance
            return
        columns = TextColumn(title, markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
        with Progress(*columns, console=self._console, transient=True, refresh_per_second=4) as progress:
            bar = progress.add_task(title, total=total)
            yield lambda: progress.advance(bar)

    def add(self, result: Result, files: Mapping[str, Path]) -> None:
        """Show at once that a case went wrong, and what its code printed."""
        printed = files["stdout.txt"].read_text(encoding="utf-8").splitlines() if "stdout.txt" in files else []
        if printed or outcome(result) in FAILING:
            self._console.print(_heading(result))
        if len(printed) > _PRINTED_LINES:
            printed = ["... (the case's run has more, in stdout.txt)", *printed[-_PRINTED_LINES:]]
        for line in printed:
            self._console.print(f"  | {inert(scrub(line), 500)}")

    def conclude(self, summary: Summary) -> None:
        for table in tables(summary.results, self._console.width):
            self._console.print()
            self._console.print(table, soft_wrap=False)
        for note in summary.clock_notes:
            self._console.print(note, style="dim")
        self._skips_and_caveats(summary)
        for text in summary.loosened[:_MOST_EXPLAINED]:
            self.note(f"loosened: {text}")
        console_findings.print_warnings(self._console, summary.results)
        self._explain([result for name in ("accepted", *FAILING) for result in summary.by_outcome.get(name, ())])
        if github.in_github_actions():
            for line in github.annotate(summary):
                self._console.out(line)
        self._console.print()

    def sign_off(self, summary: Summary) -> None:
        """The last lines, once the store has the sweep or has failed to take it."""
        run_id = summary.sweep.run_id if summary.sweep else ""
        where = f"; browse MLflow run {run_id} with `trnlab ui`" if summary.links else ""
        self._console.print(f"The sweep took {time.monotonic() - self._started:.0f} s{where}")
        for label, url in summary.links.items():
            self._console.print(f"  {label}: {url}", style="dim")
        if summary.accept_command:
            self._console.print(f"If the change is meant: {summary.accept_command}")
        if os.environ.get("NOX_CURRENT_SESSION") in ("simulate", "device"):
            program = short_path(sysconfig.get_path("scripts") + "/trnlab")
            self._console.print(f"With nox, `trnlab` is {program}; or use `nox -s ui` and `nox -s simulate -- ...`")
        self._console.print(str(summary.headline), style="bold")
        self._console.print(inert(_last_line(summary)), style=_WORD_STYLES[summary.word])

    def _skips_and_caveats(self, summary: Summary) -> None:
        notes = {text: dict.fromkeys(cases) for text, cases in summary.caveats.items()}
        for result in summary.results:
            if result.status == "skipped" and result.message:
                notes.setdefault(f"skipped: {result.message}", {})[result.case] = None
        if summary.vanished:
            notes["in the baseline, but no longer in the suite"] = dict.fromkeys(s.case for s in summary.vanished)
        for result in summary.results:  # last, so that they crowd nothing out
            if len(kernels := slowest_kernels(result)) > 1:
                times = ", ".join(f"{name} {time.us:,.1f} µs" for name, time in kernels)
                text = f"at LNC {result.lnc}, {'measured' if result.samples else 'estimated'} by kernel: {times}"
                notes.setdefault(text, {})[result.case] = None
        for text, cases in list(notes.items())[:_MOST_EXPLAINED]:
            self._console.print(inert(f"{console_findings.some_of(list(cases))}: {shorten(text)}", 1000))

    def _explain(self, results: list[Result]) -> None:
        for result in results[:_MOST_EXPLAINED]:
            accepted = [verdict.message for verdict in result.verdicts if verdict.outcome == "accepted"]
            self._console.print()
            self._console.print(_heading(result))
            for line in shorten("\n".join([*accepted, result.message])).splitlines():
                self._console.print(f"  {inert(line, 4000)}")
        if len(results) > _MOST_EXPLAINED:
            self._console.print(f"\n... and {len(results) - _MOST_EXPLAINED} more, in the report and in --results")


class _LoggedBar:
    def __init__(self, console: Console, title: str, total: int) -> None:
        self._console, self._title, self._total = console, title, total
        self._done = 0
        self._print()

    def advance(self) -> None:
        self._done += 1
        next_tenth = 10 * self._done // self._total > 10 * (self._done - 1) // self._total
        if next_tenth or time.monotonic() - self._printed > _QUIET_S:
            self._print()

    def _print(self) -> None:
        filled = _BAR_WIDTH * self._done // max(self._total, 1)
        self._console.print(f"{self._title} [{'#' * filled:.<{_BAR_WIDTH}}] {self._done}/{self._total}")
        self._printed = time.monotonic()


def _last_line(summary: Summary) -> str:
    if summary.ok:
        some = "some " if summary.headline.statuses["passed"] else "the "
        passed = "PASSED" if summary.tracked else "PASSED the checks, but not compared with a baseline (--no-track)"
        return passed if summary.word == "PASSED" else f"{summary.word}: {some}outputs were not computed"
    why = "a case failed or regressed" if summary.exit_status == 1 else summary.fault.partition("\n")[0]
    return f"FAILED (exit {summary.exit_status}): {why}"


def _heading(result: Result) -> Text:
    name = shown_status(result)
    return Text.assemble((name.upper(), STYLES.get(name, "")), f" {inert(result.case, 300)} at LNC {result.lnc}")
