"""The findings of all ranks of a launch, as one list."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from trnlab.sim.state.world import name_ranks
from trnlab.trace.findings import Finding, KernelError
from trnlab.trace.launch import Trace


class MultiRankExecutionError(KernelError):
    """Some ranks of a launch had error findings. `rank_failures` has the exception of each."""

    def __init__(self, *findings: Finding) -> None:
        super().__init__(*findings)
        self.rank_failures: dict[int, Exception] = {}


def merged_findings(traces: Sequence[Trace]) -> list[Finding]:
    """Errors first, each rule once for each line. One that only some ranks have names them."""
    alike: defaultdict[tuple[object, ...], dict[int, Finding]] = defaultdict(dict)
    for trace in traces:
        for finding in trace.findings:
            alike[finding.severity, finding.rule, finding.file, finding.line][trace.rank] = finding
    merged = []
    for by_rank in alike.values():
        fullest = max(by_rank.values(), key=lambda finding: len(finding.message))  # it says which rank was the cause
        where = f"{name_ranks(by_rank)}: " if len(by_rank) < len(traces) and fullest.kind != "deadlock" else ""
        merged.append(replace(fullest, message=where + fullest.message))
    return sorted(merged, key=lambda finding: finding.severity != "error")
