"""Which reads an instruction's values came from. A tile counts as one value, whichever part of it is used."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence

from trnlab.trace.launch import Trace
from trnlab.trace.record import Access, Allocation, Instruction


def sources(trace: Trace, bit_of: Callable[[Instruction, Access], int]) -> dict[Instruction, int]:
    """For each instruction, the union of `bit_of` over its own reads and over all the reads that led to them."""
    held: defaultdict[Allocation, int] = defaultdict(int)
    masks: dict[Instruction, int] = {}
    for step in trace.instructions:
        mask = 0
        for read in step.reads:
            mask |= held[read.allocation] | (0 if step.op == "core_barrier" else bit_of(step, read))
        masks[step] = mask
        if step.op != "sendrecv":
            for write in step.writes:
                held[write.allocation] = mask if write.whole else held[write.allocation] | mask
        # Each half of an exchange delivers the other's values, so both are settled at the later one.
        if step.partner in masks and step.op != "core_barrier":
            for receiver, sender in ((step, step.partner), (step.partner, step)):
                held[receiver.writes[0].allocation] |= masks[sender]
    return masks


def reaching_results(trace: Trace, steps: Sequence[Instruction]) -> set[Instruction]:
    """Those of `steps` whose values go on into an output or an argument."""
    bits = {step: 1 << number for number, step in enumerate(dict.fromkeys(steps))}
    results, reached = set(trace.outputs.values()), 0
    for step, mask in sources(trace, lambda step, _: bits.get(step, 0)).items():
        if step.op != "core_barrier" and any(w.allocation.is_input or w.allocation in results for w in step.writes):
            reached |= mask
    return {step for step, bit in bits.items() if bit & reached}
