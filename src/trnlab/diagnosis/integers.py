"""Integers that lost their last bits, because the engines compute in float32."""

from __future__ import annotations

import numpy as np

from trnlab.cases.diagnosis import Loss, Rounding
from trnlab.cases.tolerances import magnitude
from trnlab.diagnosis.operands import sources
from trnlab.diagnosis.recording import Elements, Recording
from trnlab.diagnosis.wrong import WrongOutput

_EXACT = 2**24
_STEPS = 2
"""Of float32, by which a few roundings may leave a result off."""


def integer_rounding(recording: Recording, output: WrongOutput, start: Elements | None) -> Rounding | None:
    size, wrong = magnitude(output.expected), output.wrong
    is_near = (size > _EXACT) & (output.error <= _STEPS * size / (_EXACT / 2))
    if not is_near[wrong].all() or start is None or not _went_through_float32(start):
        return None
    while start.store.step is not None:
        operands = (each for each in sources(recording, *start) if each.sure and not each.steers)
        if (earlier := next((e for each in operands for e in each.elements if _went_through_float32(e)), None)) is None:
            step = start.store.step
            loss = Loss(op=step.op, stack=step.stack.frames, kind="result", dtype="float32", share=None)
            evidence = (
                "the wrong integers are above 2^24, and the engines compute in float32, which skips some of those"
            )
            return Rounding(evidence=evidence, sure=False, losses=[loss])
        start = earlier
    return None


def _went_through_float32(elements: Elements) -> bool:
    """Whether these are large, and every value of their store is one that float32 has."""
    store, indices = elements
    if store.step is None or store.values is None or store.access.dtype.lane:
        return False
    values = store.values.astype(np.float64)
    return bool((np.abs(values[indices]) >= _EXACT).any() and (values.astype(np.float32) == values).all())
