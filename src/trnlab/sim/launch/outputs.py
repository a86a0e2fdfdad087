"""Whether what a kernel returns is in the right memory, written and defined."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from trnlab.sim.state.definedness import UNWRITTEN
from trnlab.sim.state.machine import Machine
from trnlab.sim.tensor.view import Tensor
from trnlab.trace.collectives import is_collective
from trnlab.trace.enums import Space
from trnlab.trace.findings import Finding, describe
from trnlab.trace.launch import Trace
from trnlab.trace.record import Allocation
from trnlab.trace.rules import find


def check_output(machine: Machine, tensor: Tensor, raced: set[Allocation]) -> None:
    allocation = tensor.memory.allocation
    if allocation.space is not Space.shared_hbm:
        problem = f"the kernel returns {allocation}, which is in {allocation.space.name}; NKI documents that as refused"
        remedy = "return a tensor made with buffer=nl.shared_hbm"
        # AWS's tutorials still return private HBM. Cores that split the work would each hold only their part.
        is_whole = allocation.space is Space.private_hbm and (machine.trace.lnc == 1 or not machine.asked_for_core)
        machine.report(describe("output-space", problem, remedy, allocation.stack, lenient=is_whole))
        if not is_whole:
            return
    if machine.arithmetic:
        codes = tensor.memory.shadow.get(tensor.bind())
        for finding in machine.origins.reaching(codes, raced):
            machine.report(finding)
        for finding in _check_written(allocation, tensor.shape, codes, machine):
            machine.report(finding)


def check_scratch(machine: Machine) -> None:
    if not find("shared-scratch").holds(machine.release, machine.trace.target.name):
        return
    steps = machine.trace.instructions
    shared = {access.allocation for step in filter(is_collective, steps) for access in step.reads + step.writes}
    shared.update(machine.trace.outputs.values())
    for tensor in {write.allocation: None for step in steps for write in step.writes}:
        if tensor.space is Space.shared_hbm and not tensor.is_input and tensor not in shared:
            problem = f"{tensor} is in shared_hbm but is not returned, which {machine.trace.target.name} does not allow"
            machine.report(describe("shared-scratch", problem, "make it with buffer=nl.private_hbm", tensor.stack))


def _check_written(
    output: Allocation, shape: tuple[int, ...], codes: int | np.ndarray, machine: Machine
) -> Iterator[Finding]:
    """Report the elements of a returned tensor that nothing wrote."""
    if not np.any(codes == UNWRITTEN):
        return
    unwritten = np.broadcast_to(codes == UNWRITTEN, shape)
    first = tuple(int(index) for index in np.unravel_index(unwritten.argmax(), shape))
    yield describe(
        "output-not-covered",
        f"{np.count_nonzero(unwritten):,} of the {unwritten.size:,} elements of the returned {output} are never "
        f"written, the first at {first}",
        "store every element, the ragged last tile included",
        output.stack,
        lenient=machine.skipped_a_loop or _is_steered_by_data(output, machine.trace),
    )


def _is_steered_by_data(output: Allocation, trace: Trace) -> bool:
    """Whether data chose which parts were stored, so that the caller may know which ones to read."""
    from_data: set[Allocation] = set()
    branches_on_data = False
    for step in trace.instructions:
        has_data = [read.allocation.is_input or read.allocation in from_data for read in step.reads]
        branches_on_data |= step.op == "branch" and any(has_data)
        # An instruction's last read is its run-time index.
        if any(write.dynamic and write.allocation is output for write in step.writes) and (
            branches_on_data or has_data[-1]
        ):
            return True
        if any(has_data) or step.partner is not None:
            from_data.update(write.allocation for write in step.writes)
    return False
