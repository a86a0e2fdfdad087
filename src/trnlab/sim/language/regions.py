"""Profiler regions, from NKI 0.7. They only label AWS's profiles, so all that matters here is that they pair up."""

from __future__ import annotations

from trnlab.sim.state.context import call_stack, current, report, shown
from trnlab.sim.state.machine import Core
from trnlab.trace.findings import describe


def profiler_region_open(label: str, color: str = "") -> None:
    current().regions.append((label, call_stack()))


def profiler_region_close() -> None:
    if regions := current().regions:
        regions.pop()
    else:
        report("region-not-open", "no profiler region is open here", "open one first")


def check_regions_closed(core: Core) -> None:
    for label, stack in core.regions:
        problem, remedy = f"the profiler region {shown(label)} is never closed", "call nl.profiler_region_close"
        core.machine.report(describe("region-left-open", problem, remedy, stack))
