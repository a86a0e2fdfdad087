"""What the simulator has to say about a kernel."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from trnlab.trace import rules
from trnlab.trace.releases import RELEASES, Release, describe_releases
from trnlab.trace.rules import Severity as Severity
from trnlab.trace.sites import Frame, Site, Stack

_FIX = ". Fix: "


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
        """The rule, the message and its count, then a line for each call that led here, innermost first."""
        rule = f"{self.rule}: " if self.rule not in ("", self.kind) else ""
        times = f" ({self.count:,} times)" if self.count > 1 else ""
        callers = "".join(f"\n  called from {frame}" for frame in reversed(self.stack[:-1]))
        return rule + self.message + times + callers

    @property
    def entry(self) -> rules.Rule | None:
        """Its rule in the catalogue. One that an earlier trnlab stored may have none."""
        return next(iter(rules.called(f"{self.kind}/{self.rule}")), None)

    def changed_to(self, severity: Severity, reason: str) -> Finding:
        """With another severity, and the reason for that after the problem."""
        return replace(self, severity=severity, message=self.message.replace(_FIX, f"; {reason}{_FIX}", 1))

    def under(self, release: Release | None, chip: str) -> Finding | None:
        """What it comes to for this NKI release and chip. With no release, a rule that only some have is a warning."""
        rule = self.entry
        assert rule is not None
        if not rule.holds(release, chip):
            return None
        if release is None and rule.releases != RELEASES:
            return self.changed_to(
                "warning", f"this holds for NKI {describe_releases(rule.releases)}, and no release is chosen"
            )
        return self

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
    rule: str, problem: str, remedy: str, where: Stack | Site, related: Iterable[Site] = (), lenient: bool = False
) -> Finding:
    """A finding on a line that ran, given by its stack, or on one that was only read.

    The rule's entry gives its kind, severity and code. `lenient` says that the entry's `warning_if` is true.
    """
    entry = rules.find(rule)
    lines = tuple(dict.fromkeys(other.line for other in related))
    site, frames = (where.site, where.frames) if isinstance(where, Stack) else (where, ())
    message = problem + (f" ({entry.code})" if entry.code else "") + f"{_FIX}{remedy}."
    severity = "warning" if lenient else entry.severity
    return Finding(entry.kind, severity, *site, message, rule.removeprefix(f"{entry.kind}/"), lines, frames)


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
