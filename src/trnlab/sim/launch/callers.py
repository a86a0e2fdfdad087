"""Call stacks for the findings that come from reading a helper's source, not from running it."""

from __future__ import annotations

from dataclasses import replace

from trnlab.trace.findings import Finding
from trnlab.trace.launch import Trace
from trnlab.trace.sites import Frame
from trnlab.trace.statements import read_statements


def with_callers(findings: list[Finding], trace: Trace) -> list[Finding]:
    """Each such finding gets its function's name, and the first chain of calls to that function in the trace."""
    bare = [finding.stack[-1] for finding in findings if not finding.stack[-1].function]
    if not bare:
        return findings
    statements = read_statements(frame.site for frame in bare)
    callers: dict[tuple[str, str], tuple[Frame, ...]] = {}
    stacks = [step.stack for step in trace.instructions] + [allocation.stack for allocation in trace.allocations]
    for stack in dict.fromkeys(stacks):
        for depth, frame in enumerate(stack.frames):
            callers.setdefault((frame.file, frame.function), stack.frames[:depth])

    def completed(finding: Finding) -> Finding:
        own = replace(finding.stack[-1], function=statements[finding.stack[-1].site].function)
        return replace(finding, stack=(*callers.get((own.file, own.function), ()), own))

    return [finding if finding.stack[-1].function else completed(finding) for finding in findings]
