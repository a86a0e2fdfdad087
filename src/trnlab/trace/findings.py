"""What the simulator has to say about a kernel."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from trnlab.trace.sites import Frame, Site, Stack

Severity = Literal["error", "warning"]

QUOTING_RULES = frozenset(
    {
        "dynamic-index",
        "gather-index",
        "index-past-axis",
        "input-outside-range",
        "onezero-hint",
        "output-not-covered",
        "python-exception",
        "scalar-division",
    }
)
"""The rules whose messages can quote a tensor's values or a run-time index. A saved trace leaves those out."""


@dataclass(frozen=True)
class Finding:
    """One rule, broken on one line. An error certainly fails or corrupts on a device; a warning may not."""

    kind: str
    severity: Severity
    file: str
    line: int
    message: str
    """The problem with its numbers, then the remedy."""
    rule: str = ""
    """A stable name for the rule, finer than `kind`."""
    related_lines: tuple[int, ...] = ()
    stack: tuple[Frame, ...] = field(default=(), compare=False)
    """The calls that led to its first occurrence, outermost first. The last frame is the finding's own line."""
    count: int = field(default=1, compare=False)
    """How often it occurred, over all cores."""

    def __post_init__(self) -> None:
        if not self.stack:
            object.__setattr__(self, "stack", (Frame(self.file, self.line, ""),))

    @property
    def explanation(self) -> str:
        """The message with its count, then a line for each call that led here, innermost first."""
        times = f" ({self.count:,} times)" if self.count > 1 else ""
        return self.message + times + "".join(f"\n  called from {frame}" for frame in reversed(self.stack[:-1]))

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.severity} [{self.kind}] {self.explanation}"


class Findings:
    """A collection with one finding for each line and rule: the first, with the count of all."""

    def __init__(self, findings: Iterable[Finding] = ()) -> None:
        self._first: dict[tuple[object, ...], Finding] = {}
        self._counts: Counter[tuple[object, ...]] = Counter()
        self.extend(findings)

    def add(self, finding: Finding) -> None:
        key = _key(finding)
        self._first.setdefault(key, finding)
        self._counts[key] += finding.count

    def extend(self, findings: Iterable[Finding]) -> None:
        for finding in findings:
            self.add(finding)

    def __iter__(self) -> Iterator[Finding]:
        return map(self.total, self._first.values())

    def total(self, finding: Finding) -> Finding:
        """The one that stands for a finding that was added."""
        return replace(self._first[_key(finding)], count=self._counts[_key(finding)])


def _key(finding: Finding) -> tuple[object, ...]:
    return finding.severity, finding.rule or finding.message, finding.file, finding.line


def describe(
    severity: Severity,
    kind: str,
    rule: str,
    problem: str,
    remedy: str,
    where: Stack | Site,
    related: Iterable[Site] = (),
) -> Finding:
    """A finding on a line that ran, given by its stack, or on one that was only read."""
    lines = tuple(dict.fromkeys(other.line for other in related))
    site, frames = (where.site, where.frames) if isinstance(where, Stack) else (where, ())
    return Finding(kind, severity, site.file, site.line, f"{problem}. Fix: {remedy}.", rule, lines, frames)


class KernelWarning(UserWarning):
    """A warning finding, as a Python warning. `-W error::trnlab.sim.KernelWarning` makes it fail a test."""

    @classmethod
    def of(cls, finding: Finding) -> KernelWarning:
        return cls(f"[{finding.kind}] {finding.explanation}")


class KernelError(Exception):
    """A launch had error findings."""

    def __init__(self, *findings: Finding) -> None:
        super().__init__(*findings)
        self.findings = findings

    def __str__(self) -> str:
        return "\n".join(map(str, self.findings))
