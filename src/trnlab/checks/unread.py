"""Work whose result nothing reads."""

from __future__ import annotations

from collections import defaultdict

from trnlab.trace.findings import Finding, describe
from trnlab.trace.launch import Trace
from trnlab.trace.record import Allocation, Instruction
from trnlab.trace.sites import Site


def check_unread(trace: Trace) -> list[Finding]:
    """One finding for each line at which such work ends. A `memset` is passed over: many are there only to be safe."""
    ends: dict[Site, list[Instruction]] = defaultdict(list)
    feeding: dict[Site, dict[Site, None]] = defaultdict(dict)
    leads_to: dict[Allocation, Site] = {}
    for position in reversed(trace.unread):
        step = trace.instructions[position]
        end = next((leads_to[write.allocation] for write in step.writes if write.allocation in leads_to), step.site)
        if end == step.site:
            ends[end].append(step)
        else:
            feeding[end][step.site] = None
        leads_to |= {read.allocation: end for read in step.reads}
    return [_finding(steps, sorted(feeding[site])) for site, steps in sorted(ends.items()) if steps[0].op != "memset"]


def _finding(steps: list[Instruction], feeding: list[Site]) -> Finding:
    step = steps[-1]
    times = f" ({len(steps)} instructions)" * (len(steps) > 1)
    problem = (
        f"nothing reads what {step.op} writes to {step.writes[0].allocation}{times}. The compiler very likely drops "
        f"it{' and the work that only feeds it' * bool(feeding)}, so the estimate leaves that out"
    )
    nearby = [site for site in feeding if site.file == step.site.file]
    return describe("unread-result", problem, "use the result, or remove the line", step.stack, nearby)
