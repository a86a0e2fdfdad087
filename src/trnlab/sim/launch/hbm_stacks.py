"""The two ranks of an HBM stack at LNC 1, which share their scratch tensors under `NKI_LNC1_SHARED_HBM=1`."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from trnlab.checks.races import check_races
from trnlab.sim.state.environment import shared_hbm_from_environment
from trnlab.sim.state.machine import Machine
from trnlab.trace.collectives import is_collective
from trnlab.trace.findings import Finding
from trnlab.trace.launch import Trace
from trnlab.trace.record import Instruction


def share_hbm(machines: Sequence[Machine], results: frozenset[Hashable]) -> None:
    """`results` are the tensors that an earlier attempt found to be returned, of which each rank has its own."""
    trace = machines[0].trace
    if trace.lnc == 1 and 2 in trace.target.lncs and shared_hbm_from_environment():
        for first, second in zip(machines[::2], machines[1::2], strict=False):
            second.shared, second.origins = first.shared, first.origins
            first.shares_hbm = second.shares_hbm = True
            first.unshared = second.unshared = results


def shared_results(machines: Sequence[Machine]) -> frozenset[Hashable]:
    """The tensors that two ranks have shared, although one returns them."""
    return frozenset(
        key
        for machine in machines
        if machine.trace.lnc == 1
        for key, memory in machine.shared.items()
        if memory.allocation in machine.trace.outputs.values()
    )


def check_stack(first: Machine, second: Machine) -> Iterator[Finding]:
    """The races of two ranks, which are those of two cores that run their instructions."""
    traces = first.trace, second.trace
    steps = [[replace(step, core=core) for step in trace.instructions] for core, trace in enumerate(traces)]
    joins = ([step for step in each if _joins(step, traces)] for each in steps)
    for one, other in zip(*joins, strict=False):
        one.partner, other.partner = other, one
    both = replace(first.trace, lnc=2, instructions=steps[0] + steps[1])
    where = f"ranks {first.trace.rank} and {second.trace.rank} are cores 0 and 1 of one HBM stack: "
    for _, race in check_races(both):
        if isinstance(race, Finding):
            yield replace(race, message=where + race.message)


def _joins(step: Instruction, traces: Sequence[Trace]) -> bool:
    if is_collective(step):
        return all(trace.rank in step.form.arguments["ranks"] for trace in traces) and "slot" not in step.form.writes
    return step.op == "core_barrier"
