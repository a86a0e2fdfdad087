"""What the simulator has to say about a kernel."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from trnlab.trace.sites import Site

Severity = Literal["error", "warning"]


@dataclass(frozen=True)
class Finding:
    """One broken rule. An error certainly fails or corrupts on a device; a warning may not."""

    kind: str
    severity: Severity
    file: str
    line: int
    message: str
    """The problem with its numbers, then the remedy."""
    rule: str = ""
    """A stable name for the rule, finer than `kind`."""
    related_lines: tuple[int, ...] = ()

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.severity} [{self.kind}] {self.message}"


def describe(
    severity: Severity, kind: str, rule: str, problem: str, remedy: str, site: Site, related: Iterable[Site] = ()
) -> Finding:
    lines = tuple(dict.fromkeys(other.line for other in related))
    return Finding(kind, severity, site.file, site.line, f"{problem}. Fix: {remedy}.", rule, lines)


class KernelError(Exception):
    """A launch had error findings."""

    def __init__(self, *findings: Finding) -> None:
        super().__init__(*findings)
        self.findings = findings

    def __str__(self) -> str:
        return "\n".join(map(str, self.findings))
