"""What the simulator has to say about a kernel."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

Severity = Literal["error", "warning"]
MIGRATION_GUIDE = "https://awsdocs-neuron.readthedocs-hosted.com/en/latest/nki/migration/index.html"


class Site(NamedTuple):
    """A line of a kernel's own source."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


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


class KernelError(Exception):
    """A launch had error findings."""

    def __init__(self, *findings: Finding) -> None:
        super().__init__(*findings)
        self.findings = findings

    def __str__(self) -> str:
        return "\n".join(map(str, self.findings))
