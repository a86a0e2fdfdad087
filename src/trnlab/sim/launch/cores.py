"""Whether two cores share their work properly."""

from __future__ import annotations

from trnlab.checks.races import Suspect, check_barrier_tensors, check_races
from trnlab.sim.launch.arguments import Arguments
from trnlab.sim.state.machine import Machine
from trnlab.sim.state.memory import InputMemory
from trnlab.sim.state.suspects import WantsTracing
from trnlab.trace.findings import describe
from trnlab.trace.record import Allocation
from trnlab.trace.sites import Stack


def check_cores(machine: Machine, definition: Stack, arguments: Arguments) -> set[Allocation]:
    """Report what is wrong between the cores, and return the tensors that they race on."""
    if len(machine.cores) == 1:
        return set()
    if not machine.asked_for_core:
        problem = "the kernel never asks which core it is on, so at LNC 2 both cores do all of the work"
        remedy = "split the work by nl.program_id(0), or launch it at LNC 1"
        machine.report(describe("no-program-id", problem, remedy, definition))
    _check_constants(machine)
    raced = set()
    # Without arithmetic, run-time addresses are unknown, and so is whether two accesses meet.
    if machine.arithmetic:
        suspects = []
        for allocation, race in check_races(machine.trace, in_step=not machine.asked_for_core):
            if isinstance(race, Suspect):
                suspects.append(race if machine.asked_for_core else _where_changed(race, arguments))
                continue
            machine.report(race)
            if race.severity == "error":
                raced.add(allocation)
        if suspects and not machine.tracing:
            raise WantsTracing(suspects)
        for finding in () if raced or suspects or not machine.asked_for_core else check_barrier_tensors(machine.trace):
            machine.report(finding)
    return raced


def _check_constants(machine: Machine) -> None:
    first, second = (core.constants for core in machine.cores)
    for stack, made in first.items():
        if any(mine != theirs for mine, theirs in zip(made, second.get(stack, ()), strict=False)):
            problem = "this shared_constant holds other data on core 1 than on core 0, but the cores share one copy"
            remedy = "put both cores' data into one constant, and index it by nl.program_id(0)"
            machine.report(describe("constant-differs", problem, remedy, stack))


def _where_changed(suspect: Suspect, arguments: Arguments) -> Suspect:
    """An element that is only stored back as it was reads the same in any order."""
    (memory,) = (t.memory for t, _ in arguments.inputs if t.memory.allocation is suspect.access.allocation)
    assert isinstance(memory, InputMemory)
    return suspect._replace(racing=suspect.racing & memory.ever_changed(suspect.access))
