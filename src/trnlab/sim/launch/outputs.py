"""Whether what a kernel returns is in the right memory, written and defined."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from trnlab.sim.state.definedness import UNWRITTEN
from trnlab.sim.state.machine import Machine
from trnlab.sim.tensor.addressing import overrun
from trnlab.sim.tensor.places import locate
from trnlab.sim.tensor.view import Tensor
from trnlab.trace.collectives import is_collective
from trnlab.trace.enums import Space
from trnlab.trace.findings import Finding, describe
from trnlab.trace.launch import Trace
from trnlab.trace.record import Allocation
from trnlab.trace.rules import find


def distinct_views(tensors: Iterable[Tensor]) -> Iterable[Tensor]:
    """Whether two views of the same elements are one object depends on what earlier launches asked for."""
    return {t if t.indirection else (t.memory, t.dtype, t.shape, t.strides, t.offset): t for t in tensors}.values()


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
        for finding in _check_written(tensor, codes, machine):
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


def check_scalar_accesses(machine: Machine) -> Iterator[Finding]:
    for (tensor, stack), op in machine.scalar_accesses.items():
        if tensor.is_input or tensor in machine.trace.outputs.values():
            problem = f"{op} uses {tensor}, which the kernel {'is given' if tensor.is_input else 'returns'}"
            yield describe("scalar-in-argument", problem, "pass the value through a tile, with dma_copy", stack)


def _check_written(tensor: Tensor, codes: int | np.ndarray, machine: Machine) -> Iterator[Finding]:
    """Report the elements of a returned tensor that nothing wrote."""
    if not np.any(codes == UNWRITTEN):
        return
    output, shape = tensor.memory.allocation, tensor.shape
    unwritten = np.broadcast_to(codes == UNWRITTEN, shape)
    forgotten = unwritten & ~_skipped(tensor, machine)
    unwritten = forgotten if forgotten.any() else unwritten
    first = tuple(int(index) for index in np.unravel_index(unwritten.argmax(), shape))
    yield describe(
        "output-not-covered",
        f"{np.count_nonzero(unwritten):,} of the {unwritten.size:,} elements of the returned {output} are never "
        f"written, the first at {first}",
        "store every element, the ragged last tile included",
        output.stack,
        lenient=not forgotten.any() or _is_steered_by_data(output, machine.trace),
    )


def _skipped(output: Tensor, machine: Machine) -> np.ndarray:
    """Which elements a loop or a branch could have stored, had a run-time value not skipped its body."""
    stores = {
        (view.dtype, view.shape, view.strides, view.offset, view.indirection and view.indirection[2:4]): view
        for view in machine.skipped_stores
        if view.memory is output.memory
    }
    covered = np.zeros(output.memory.allocation.nbytes, np.uint8)
    for view in stores.values():
        covered |= _reach(view, covered.size)
    return np.asarray(output.bind().take(covered, output.dtype.bits) != 0)


def _reach(view: Tensor, nbytes: int) -> np.ndarray:
    """Not zero for each byte that a view has, at any value of its run-time index."""
    index, reached = view.indirection, np.zeros(nbytes, np.uint8)
    rows = 1 if index and index.kind == "rows" else view.shape[0]
    start = locate(view.derive((rows, *view.shape[1:]), view.strides, view.offset))
    if overrun(start) or (index and index.step_bytes < 1):
        return reached + 1
    start.put(reached, view.dtype.bits, np.iinfo(view.dtype.bits).max)
    done = 1
    while index and done < index.extent:  # each round doubles the values of the index that are covered
        shift = min(done, index.extent - done) * index.step_bytes
        reached[shift:] |= reached[:-shift].copy()
        done *= 2
    return reached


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
