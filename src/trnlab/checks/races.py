"""Accesses to shared HBM by the two cores that nothing puts in order.

Each barrier or exchange ends a phase on both cores. Accesses of one phase may happen in any order, whichever order
the simulator used, so two that overlap are a race if one is a write.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from trnlab.checks import flow
from trnlab.checks.twins import Twins
from trnlab.trace.enums import Space
from trnlab.trace.findings import Finding, describe
from trnlab.trace.launch import Trace
from trnlab.trace.record import Access, Allocation, Instruction


class Suspect(NamedTuple):
    """A racing read that does no harm if its values reach no output, which only a run can tell."""

    position: int
    """Of the reading instruction in the trace, which is the same in every run."""
    access: Access
    racing: np.ndarray
    """Which of the elements that it reads."""
    finding: Finding


class _Use(NamedTuple):
    step: Instruction
    access: Access
    is_write: bool


class _Conflict(NamedTuple):
    write: Instruction
    other: _Use
    """The other core's access."""
    elements: np.ndarray
    """Which of the other's elements the write touches."""
    in_dump_rows: bool
    """Whether it concerns only a last row that one scatter writes several times, as kernels do with padding."""
    overwrites: tuple[Instruction, ...]
    """For a read: its own core's later stores to these elements."""
    is_reread: bool
    """Whether it is a read of what its own core has written."""


class _Updates:
    """The reads whose values go back to the place that they came from."""

    def __init__(self, trace: Trace, written: Container[Allocation]) -> None:
        self._trace, self._written = trace, written
        self._bits: dict[tuple[Instruction, Allocation], int] = {}

    def __contains__(self, conflict: _Conflict) -> bool:
        step, access, _ = conflict.other
        return any(self._sources[store] & self._bit(step, access) for store in conflict.overwrites)

    @cached_property
    def _sources(self) -> dict[Instruction, int]:
        return flow.sources(self._trace, self._bit)

    def _bit(self, step: Instruction, read: Access) -> int:
        if read.allocation not in self._written:
            return 0
        return 1 << self._bits.setdefault((step, read.allocation), len(self._bits))


def check_races(trace: Trace, in_step: bool = False) -> Iterator[tuple[Allocation, Finding | Suspect]]:
    """`in_step` says that both cores run the same instructions, so that their stores agree unless a read races."""
    shared = _shared_uses(trace, named_barriers_only=False)
    twins, updates = Twins(trace), _Updates(trace, shared)
    positions = {step: position for position, step in enumerate(trace.instructions)}
    for allocation, phases in shared.items():
        if in_step and all(use.is_write for uses in phases for use in uses):
            continue
        for conflict in _conflicts(allocation, phases):
            step, access, is_write = conflict.other
            reads_an_argument = allocation.is_input and not is_write and not conflict.is_reread
            if in_step and not (reads_an_argument or conflict in updates):
                continue
            # Any other read of what a core has written itself is judged as two writes, not again as a read.
            if conflict.is_reread and not ((in_step or conflict.write in twins) and conflict in updates):
                continue
            finding = _describe(allocation, conflict, twins, in_step or conflict.is_reread)
            may_be_discarded = reads_an_argument and (in_step or conflict.write.writes[0].dynamic)
            is_suspect = may_be_discarded and finding.severity == "error"
            yield allocation, Suspect(positions[step], access, conflict.elements, finding) if is_suspect else finding


def check_barrier_tensors(trace: Trace) -> Iterator[Finding]:
    """A barrier waits for the stores to the tensor that it names; others may still be under way."""
    if not any(step.op == "core_barrier" for step in trace.instructions):
        return
    early = [
        (allocation, conflict)
        for allocation, phases in _shared_uses(trace, named_barriers_only=True).items()
        for conflict in _conflicts(allocation, phases)
        if not (conflict.other.is_write or conflict.in_dump_rows or conflict.is_reread)
    ]
    harmful = flow.reaching_results(trace, [conflict.other.step for _, conflict in early]) if early else set()
    for allocation, conflict in early:
        yield describe(
            "barrier-on-another-tensor",
            f"this read of {allocation} and the other core's write at line {conflict.write.site.line} are "
            "separated only by a barrier on a different tensor",
            "pass this tensor to core_barrier",
            conflict.other.step.stack,
            (conflict.write.site,),
            lenient=conflict.other.step not in harmful,
        )


def _shared_uses(trace: Trace, named_barriers_only: bool) -> dict[Allocation, list[list[_Use]]]:
    """The uses of each written shared tensor, by phase."""
    if not trace.has_values:
        raise ValueError("races depend on run-time addresses, which this trace lacks; its `findings` list those found")
    written = {w.allocation for step in trace.instructions for w in step.writes if step.op != "core_barrier"}
    phases: defaultdict[Allocation, defaultdict[tuple[int, int], list[_Use]]] = defaultdict(lambda: defaultdict(list))
    everything = [0, 0]
    named: defaultdict[tuple[int, Allocation], int] = defaultdict(int)
    for step in trace.instructions:
        if step.partner is not None and named_barriers_only and step.op == "core_barrier":
            for allocation in {step.reads[0].allocation, step.partner.reads[0].allocation}:
                named[step.core, allocation] += 1
        elif step.partner is not None:
            everything[step.core] += 1
        else:
            for is_write, accesses in ((False, step.reads), (True, step.writes)):
                for access in accesses:
                    if access.allocation.space is Space.shared_hbm and access.allocation in written:
                        phase = everything[step.core], named[step.core, access.allocation]
                        phases[access.allocation][phase].append(_Use(step, access, is_write))
    return {allocation: list(uses.values()) for allocation, uses in phases.items()}


def _conflicts(allocation: Allocation, phases: list[list[_Use]]) -> Iterator[_Conflict]:
    contested = [uses for uses in phases if len({u.step.core for u in uses}) == 2 and any(u.is_write for u in uses)]
    if not contested:
        return
    grain = min(use.access.dtype.itemsize for uses in contested for use in uses)
    writers = [_WriterMap(allocation, grain) for _ in range(2)]
    dump_rows = _dump_rows(allocation, grain, phases)
    for uses in contested:
        reads = []
        for number, use in enumerate(uses, start=1):
            mine, theirs = writers[use.step.core], writers[1 - use.step.core]
            if use.is_write:
                yield from _overlaps(theirs.get(use.access), use, uses, dump_rows)
                mine.set(use.access, number)
            else:
                own = mine.get(use.access) != 0
                reads.append((number, use, bool(own.all()) or (own.any() and own)))
        for number, use, own in reads:
            numbers = writers[1 - use.step.core].get(use.access)
            if numbers.any():
                last = np.unique(writers[use.step.core].get(use.access)[numbers != 0])
                overwrites = tuple(uses[writer - 1].step for writer in last if writer > number)
                yield from _overlaps(np.where(own, 0, numbers), use, uses, dump_rows, overwrites)
                if overwrites:
                    yield from _overlaps(np.where(own, numbers, 0), use, uses, dump_rows, overwrites, is_reread=True)
        for use in uses:
            if use.is_write:
                writers[use.step.core].set(use.access, 0)


def _overlaps(
    numbers: np.ndarray,
    use: _Use,
    uses: list[_Use],
    dump_rows: _WriterMap,
    overwrites: tuple[Instruction, ...] = (),
    is_reread: bool = False,
) -> Iterator[_Conflict]:
    if not numbers.any():
        return
    writers = numbers.max(axis=-1)
    kept = set(np.unique(writers[~dump_rows.get(use.access).all(axis=-1)]))
    for number in np.unique(writers):
        if number:
            yield _Conflict(uses[number - 1].step, use, writers == number, number not in kept, overwrites, is_reread)


def _dump_rows(allocation: Allocation, grain: int, phases: list[list[_Use]]) -> _WriterMap:
    """The last row, if each core that scatters to it does so several times in one instruction."""
    last_rows: list[Access] = []
    repeats: dict[int, bool] = {}
    for step, access, is_write in chain.from_iterable(phases):
        if is_write and access.picks is not None:
            last = access.picks[access.offset + (access.picks + 1) * access.strides[0] >= allocation.nbytes]
            if last.size:
                last_rows.append(access._replace(picks=last))
                repeats[step.core] = repeats.get(step.core, False) or last.size > 1
    marks = _WriterMap(allocation, grain)
    for access in last_rows if all(repeats.values()) else ():
        marks.set(access, 1)
    return marks


class _WriterMap:
    """For each `grain` bytes of a tensor, the number of the use that last wrote them, or 0."""

    def __init__(self, allocation: Allocation, grain: int) -> None:
        self._grain = grain
        self._numbers = np.zeros(allocation.nbytes // grain, np.uint32)

    def get(self, access: Access) -> np.ndarray:
        return self._view(access)[... if access.picks is None else access.picks]

    def set(self, access: Access, number: int) -> None:
        self._view(access)[... if access.picks is None else access.picks] = number

    def _view(self, access: Access) -> np.ndarray:
        scale = self._numbers.itemsize
        shape = (*(access.pool or access.shape), access.dtype.itemsize // self._grain)
        strides = [stride // self._grain * scale for stride in (*access.strides, self._grain)]
        return np.ndarray(shape, np.uint32, self._numbers.data, access.offset // self._grain * scale, strides)


def _describe(allocation: Allocation, conflict: _Conflict, twins: Twins, is_duplicated: bool) -> Finding:
    write, (step, _, is_write), elements, in_dump_rows, *_ = conflict
    remedy = "put a core_barrier on this tensor between them"
    rule = "unordered-writes" if is_write else "unordered-read"
    problem = (
        f"core {step.core} {'writes' if is_write else 'reads'} {np.count_nonzero(elements):,} elements of "
        f"{allocation} at line {step.site.line} that core {write.core} writes at line {write.site.line}, and nothing "
        "orders the two"
    )
    if is_write:
        remedy = "give each core its own part of the tensor, or " + remedy
        if write in twins and step in twins:
            rule = "same-store-on-both-cores"
            problem += "; both cores make the same stores"
    elif is_duplicated:
        rule, remedy = "update-on-both-cores", "split the work by nl.program_id(0), or launch it at LNC 1"
        problem += "; both cores update the tensor in place, so one may start from the other's result"
    if in_dump_rows and rule != "same-store-on-both-cores":
        rule, remedy = "shared-dump-row", "skip padding with oob_mode.skip"
        problem += "; they lie in rows that a scatter fills with discarded values"
    return describe(rule, problem, remedy, step.stack, (write.site,))
