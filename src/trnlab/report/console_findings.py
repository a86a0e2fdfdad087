"""Findings as lines of text."""

from __future__ import annotations

import filecmp
import os
import re
import sysconfig
from collections.abc import Iterable, Sequence
from pathlib import Path

from rich.console import Console

from trnlab.cases.result import Result
from trnlab.report.summary import printable
from trnlab.trace import Finding

_MOST_WARNINGS = 50
_COMMAND = re.compile(r"^(\s*:):|(##)\[", re.MULTILINE)


def short_path(path: str, folder: Path | None = None) -> str:
    """Relative to the folder, by default the current one, if it lies inside."""
    return path.removeprefix(f"{folder or Path.cwd()}{os.sep}")


def shorten(text: str) -> str:
    """The text with the current folder taken off the paths in it."""
    return re.sub(rf"(?<![^\s'\"(]){re.escape(f'{Path.cwd()}{os.sep}')}", "", in_checkout(text))


def in_checkout(text: str) -> str:
    """A package that was installed from this folder is named by its source, which is the file to edit."""

    def source(installed: re.Match[str]) -> str:
        copies = (Path.cwd() / folder / installed[1] for folder in ("src", ""))
        return next((str(copy) for copy in copies if _same_file(copy, Path(installed[0]))), installed[0])

    return re.sub(rf"{re.escape(sysconfig.get_path('purelib'))}/([\w/]+\.py)\b", source, text)


def _same_file(one: Path, other: Path) -> bool:
    return one.is_file() and other.is_file() and filecmp.cmp(one, other)


def inert(text: str, limit: int | None = None) -> str:
    """A user's text, made so that neither a terminal nor a CI runner takes any of it for a command."""
    return _COMMAND.sub(lambda match: f"{match[0][:-1]} {match[0][-1]}", printable(text, limit))


def some_of(cases: Sequence[str]) -> str:
    return inert(cases[0], 160) + (f" and {len(cases) - 1:,} more" if len(cases) > 1 else "")


def print_finding(console: Console, finding: Finding, indent: str = "") -> None:
    for line in shorten(str(finding)).splitlines():
        console.print(indent + inert(line), style="red" if finding.severity == "error" else "yellow")


def print_warnings(console: Console, results: Iterable[Result]) -> None:
    """Each warning once, however many cases share it."""
    warnings = [(finding, cases) for finding, cases in by_line(results) if finding.severity == "warning"]
    if warnings:
        console.print()
    for finding, cases in warnings[:_MOST_WARNINGS]:
        print_finding(console, finding)
        console.print(f"  in {some_of(cases)}", style="dim")
    if len(warnings) > _MOST_WARNINGS:
        console.print(f"... and {len(warnings) - _MOST_WARNINGS} more warnings, in the report and in --results")


def by_line(results: Iterable[Result]) -> list[tuple[Finding, list[str]]]:
    """The first finding of each line and rule, with the cases that have it."""
    groups: dict[tuple[str, ...], tuple[Finding, dict[str, None]]] = {}
    for result in results:
        for finding in result.findings:
            key = finding.file, str(finding.line), finding.kind, finding.rule, finding.severity
            groups.setdefault(key, (finding, {}))[1][result.case] = None
    return [(finding, list(cases)) for finding, cases in groups.values()]
