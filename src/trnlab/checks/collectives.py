"""The buffers of a rank's collectives: which tensors they may be, and what may touch them meanwhile."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from trnlab.trace.collectives import PREPARE, TRIGGER, is_collective
from trnlab.trace.findings import Finding, describe
from trnlab.trace.launch import Trace
from trnlab.trace.record import Access, Instruction
from trnlab.trace.targets import PARTITIONS

_PAIR_THEM = "follow each prepare by exactly one trigger, with no other prepare between"


def check_collectives(trace: Trace) -> Iterator[Finding]:
    for step in filter(is_collective, trace.instructions):
        yield from _check_scratch(trace, step)
        yield from _check_overlap(trace, step)
    for core in range(trace.lnc):
        yield from _check_split([step for step in trace.instructions if step.core == core])


def _data(step: Instruction) -> dict[str, Access]:
    return {role: access for role, access in step.operands.items() if role.startswith(("srcs", "dsts"))}


def _check_scratch(trace: Trace, step: Instruction) -> Iterator[Finding]:
    remedy = "copy it with dma_copy to or from a tensor that is neither an argument nor returned"
    for role, access in _data(step).items():
        if access.allocation.is_input:
            problem = f"{step.op}: {role} is the kernel's {access.allocation}"
            yield describe("collective-on-argument", problem, remedy, step.stack)
        elif access.allocation in trace.outputs.values():
            problem = f"{step.op}: {role} is {access.allocation}, which the kernel returns"
            yield describe("collective-on-result", problem, remedy, step.stack, (access.allocation.site,))


def _check_overlap(trace: Trace, step: Instruction) -> Iterator[Finding]:
    """Other ranks' data arrives while this rank's is still being sent."""
    for (dst_role, dst), (role, other) in combinations(_data(step).items(), 2):  # destinations come first
        if dst_role not in step.form.writes or not _overlap(dst, other):
            continue
        if role != dst_role.replace("dsts", "srcs") or not _is_in_place(trace, step, other, dst):
            problem = f"{step.op} writes {dst_role} over {role} in {other.allocation}, while it still uses that"
            yield describe("collective-overlap", problem, "give each destination a buffer of its own", step.stack)


def _is_in_place(trace: Trace, step: Instruction, src: Access, dst: Access) -> bool:
    """The three forms in which each element is overwritten only by a result that it went into."""
    ranks, axis = step.form.arguments["ranks"], step.form.arguments.get("collective_dim", 0)
    if len(ranks) < 2 or step.op == "all_reduce":
        return (src.offset, src.stop) == (dst.offset, dst.stop)
    if step.op not in ("all_gather", "reduce_scatter"):
        return False
    piece, whole = (src, dst) if step.op == "all_gather" else (dst, src)
    span = whole.shape[axis] * whole.strides[axis] // len(ranks)
    return bool(piece.offset == whole.offset + ranks.index(trace.rank) * span)


def _overlap(one: Access, other: Access) -> bool:
    both_placed = one.allocation.address and other.allocation.address and one.allocation.space is other.allocation.space
    if not (both_placed or one.allocation is other.allocation) or one.stop <= other.start or other.stop <= one.start:
        return False
    allocation = one.allocation
    backing = np.empty(allocation.pitch * (PARTITIONS if both_placed else allocation.partitions), np.uint8)
    return bool(np.shares_memory(one.take(backing, one.dtype.bits), other.take(backing, other.dtype.bits)))


def _check_split(steps: Sequence[Instruction]) -> Iterator[Finding]:
    """One core's prepares and triggers."""
    opened: int | None = None
    for position, step in enumerate(steps):
        if is_collective(step) and step.op.endswith(PREPARE):
            if opened is not None:
                problem = f"{step.op} comes before the trigger of the prepare at line {steps[opened].site.line}"
                yield describe("unpaired-prepare", problem, _PAIR_THEM, step.stack, (steps[opened].site,))
            opened = position
        elif is_collective(step) and step.op.endswith(TRIGGER):
            if opened is None:
                yield describe("unpaired-prepare", f"{step.op} has no prepare of its own", _PAIR_THEM, step.stack)
            else:
                yield from _check_between(steps[opened], steps[opened + 1 : position], step)
            opened = None
    if opened is not None:
        yield describe("unpaired-prepare", f"{steps[opened].op} is never triggered", _PAIR_THEM, steps[opened].stack)


def _check_between(prepare: Instruction, steps: Sequence[Instruction], trigger: Instruction) -> Iterator[Finding]:
    metadata, sites = prepare.operands["metadata_tensor"], (prepare.site, trigger.site)
    between = f"between {prepare.op} at line {prepare.site.line} and its trigger at line {trigger.site.line}"
    for step in steps:
        if step.op == "core_barrier":  # which only names its tensor
            continue
        if any(_overlap(write, metadata) for write in step.writes):
            problem = f"{step.op} writes the metadata in {metadata.allocation} {between}"
            yield describe("metadata-in-use", problem, "write it before the prepare", step.stack, sites)
        for role, read in zip(step.form.reads, step.reads, strict=True):
            if role not in step.form.writes and any(_overlap(read, result) for result in trigger.writes):
                problem = f"{step.op} reads {read.allocation} {between}, before the collective has filled it"
                yield describe("read-before-trigger", problem, "read it after the trigger", step.stack, sites)
