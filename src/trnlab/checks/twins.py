"""Stores that both cores make alike. They waste time, but their order does not matter."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property

import numpy as np

from trnlab.checks import flow
from trnlab.trace.enums import Space
from trnlab.trace.launch import Trace
from trnlab.trace.record import Access, Allocation, Form, Instruction


class Twins:
    """The stores for which the other core has one with the same line, region, values, sources and recipe.

    Equal values alone prove nothing, since the inputs may just happen to agree.
    """

    def __init__(self, trace: Trace) -> None:
        self._trace = trace

    def __contains__(self, store: Instruction) -> bool:
        return store in self._stores

    @cached_property
    def _stores(self) -> set[Instruction]:
        alike, recipes = defaultdict(list), _recipes(self._trace)
        for step, sources in _sources(self._trace).items():
            for write in step.writes:
                if write.allocation.space is Space.shared_hbm:
                    alike[step.site, _region(write), step.digest, sources, recipes[step]].append(step)
        return {step for steps in alike.values() if len({step.core for step in steps}) == 2 for step in steps}


def _region(access: Access) -> tuple[object, ...]:
    return access.allocation, _pattern(access)


def _pattern(access: Access) -> tuple[object, ...]:
    rows = access.picks.tobytes() if isinstance(access.picks, np.ndarray) else None
    return access.offset, access.shape, access.strides, rows


def _numbers(form: Form) -> tuple[str, ...]:
    """As text, since NaN equals nothing and -1 hashes as -2 does."""
    return tuple([repr(float(value)) for value in form.arguments.values() if isinstance(value, int | float)])


def _recipes(trace: Trace) -> dict[Instruction, int | None]:
    """For each instruction, a hash of the steps that led to it.

    It is None once values have passed between the cores, since each then reaches one result in its own way.
    """
    held: dict[Allocation, int | None] = {}
    recipes: dict[Instruction, int | None] = {}
    for step in trace.instructions:
        reads = [(held.get(read.allocation, 0), _pattern(read)) for read in step.reads]
        passed_on = step.partner is not None or any(recipe is None for recipe, _ in reads)
        recipes[step] = None if passed_on else hash((step.op, _numbers(step.form), step.digest, *reads))
        for write in step.writes if step.op != "core_barrier" else ():
            before = 0 if write.whole else held.get(write.allocation, 0)
            mixed = passed_on or before is None or write.allocation.space is Space.shared_hbm
            held[write.allocation] = None if mixed else hash((recipes[step], before, _pattern(write)))
    return recipes


def _sources(trace: Trace) -> dict[Instruction, int]:
    """For each instruction, the regions of the arguments that its values came from, as a bit mask."""
    bits: dict[object, int] = {}
    return flow.sources(
        trace, lambda _, read: 1 << bits.setdefault(_region(read), len(bits)) if read.allocation.is_input else 0
    )
