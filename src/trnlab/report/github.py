"""Findings and regressions as GitHub Actions annotations, which it shows on the lines of a pull request."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from functools import cache
from pathlib import Path

from trnlab import vcs
from trnlab.report.console_findings import by_line, in_checkout, short_path, shorten
from trnlab.report.summary import Summary, printable
from trnlab.trace import Finding, Site

MOST = 10
"""Of each severity in one step. The runner drops the rest."""


def in_github_actions() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def annotate(summary: Summary) -> Iterator[str]:
    """Worst first: the largest regression, the errors, the other regressions, then the warnings of most cases."""
    blamed: dict[object, Finding] = {}
    for result in summary.by_outcome.get("regressed", ()):
        stacks = (verdict.blamed for verdict in result.verdicts if verdict.outcome == "regressed")
        if stack := next(filter(None, stacks), None):
            blamed.setdefault(
                stack, Finding("regression", "error", *stack[-1].site, f"{result.case}: {result.message}")
            )
    regressions = list(blamed.values())
    findings = [finding for finding, _ in sorted(by_line(summary.results), key=lambda pair: -len(pair[1]))]
    findings += _wrong_outputs(summary)
    for severity in ("error", "warning"):
        alike = [finding for finding in [*regressions[:1], *findings, *regressions[1:]] if finding.severity == severity]
        shown = alike if len(alike) <= MOST else alike[: MOST - 1]
        yield from map(annotation, shown)
        if rest := len(alike) - len(shown):
            yield f"::{severity} title=trnlab::{rest:,} more lines have {severity}s: see the job's summary"


def _wrong_outputs(summary: Summary) -> Iterable[Finding]:
    """One for each line that a diagnosis blames."""
    by_site: dict[Site, Finding] = {}
    for result in summary.results:
        if call := next(filter(None, (each.blamed for each in result.diagnoses)), None):
            site = call.stack[-1].site
            by_site.setdefault(site, Finding("wrong-output", "error", *site, f"{result.case}: {result.message}"))
    return by_site.values()


def annotation(finding: Finding) -> str:
    workspace = Path(os.environ.get("GITHUB_WORKSPACE") or Path.cwd())
    file = short_path(in_checkout(finding.file), workspace)
    line = _line_on_head(workspace, file, finding.line)
    properties = f"file={_escape(file, ':,')},line={line},title={_escape(finding.kind, ':,')}"
    return f"::{finding.severity} {properties}::{_escape(printable(shorten(finding.explanation)))}"


def _line_on_head(workspace: Path, file: str, line: int) -> int:
    """A pull request's job runs the merge, but its annotations are shown on the head. Else the nearest line above."""
    head = vcs.merged_head(workspace)
    for merged, on_head, size in reversed(_blocks(workspace, head, file) if head else []):
        if size and merged < line:
            return on_head + min(line - merged, size)
    return line


@cache
def _blocks(workspace: Path, head: str, file: str) -> list[tuple[int, int, int]]:
    if (theirs := vcs.files_at(workspace, head, file).get(file)) is None or not (workspace / file).is_file():
        return []
    ours = (workspace / file).read_text(encoding="utf-8", errors="replace")
    return list(SequenceMatcher(None, ours.split("\n"), theirs.split("\n"), autojunk=False).get_matching_blocks())


def _escape(text: str, also: str = "") -> str:
    return re.sub(f"[%\r\n{also}]", lambda match: f"%{ord(match[0]):02X}", text)
