"""Whether an error is rounding, and where most is lost. Both are found by running the case with other precisions."""

from __future__ import annotations

from collections.abc import Callable, Container
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import numpy as np

from trnlab.cases.accuracy import abs_error
from trnlab.cases.arrays import epsilon
from trnlab.cases.diagnosis import Loss, Rounding
from trnlab.cases.tolerances import magnitude
from trnlab.diagnosis.clock import Clock, OutOfTime
from trnlab.diagnosis.recording import Store
from trnlab.diagnosis.steps import adds, is_copy, keeps_values, sums
from trnlab.diagnosis.wrong import WrongOutput
from trnlab.sim.state.context import current
from trnlab.sim.state.conversions import narrow
from trnlab.sim.state.machine import Machine
from trnlab.sim.state.observer import HostArrays, Observer
from trnlab.trace import Frame
from trnlab.trace.dtypes import FLOATS, DType, float32
from trnlab.trace.record import Access, Allocation

Call = tuple[str, tuple[Frame, ...], DType]
Rerun = Callable[[Observer], dict[str, np.ndarray] | None]
"""The case's outputs under an observer; None if it fails in another way."""

_BITS_DROPPED = 3
"""Nothing is computed in more than float32, so the size of its rounding shows when it is made coarser."""
_FLIPS = 0.02
"""The share of elements that two correct computations may round to neighbouring numbers."""
_WORTH_NAMING = 0.2


@dataclass
class _Rounded:
    kind: Literal["cast", "accumulation", "result"]
    loss: float = 0
    """The relative error of its own results, added over its iterations. It orders the trials."""


class _Precision:
    """An observer under which only the chosen calls round. It notes those that could."""

    rounds = False

    def __init__(self, clock: Clock, coarsens: bool, chosen: Container[Call] | None = ()) -> None:
        """With `coarsens` it deals with float32, and else with the narrower floats. None chooses all calls."""
        self._clock, self._coarsens, self._chosen = clock, coarsens, chosen
        self._writers: dict[Allocation, Call] = {}
        self.calls: dict[Call, _Rounded] = {}

    def begin(self, machine: Machine, arguments: HostArrays) -> None:
        pass

    def end(self, machine: Machine, results: HostArrays) -> None:
        self._writers.clear()

    def store(self, access: Access, values: np.ndarray, where: np.ndarray | None) -> np.ndarray:
        self._clock.check()
        step, dtype = current().latest, access.dtype
        call = step.op, step.stack.frames, dtype
        reads_own = any(self._writers.get(read.allocation) == call for read in step.reads)
        self._writers[access.allocation] = call
        if dtype not in FLOATS or values.dtype != np.float32 or (dtype is float32) != self._coarsens:
            return values
        if is_copy(step) if self._coarsens else keeps_values(step, access):
            return values
        rounded = _coarsened(values) if self._coarsens else narrow(values, dtype).astype(np.float32)
        if loss := _size(abs_error(rounded, values)) / (_size(values) or 1):
            entry = self.calls.setdefault(call, _Rounded("cast" if is_copy(step) else "result"))
            entry.loss += loss
            if (reads_own and adds(step)) or (self._coarsens and sums(step)):
                entry.kind = "accumulation"
        return rounded if self._chosen is None or call in self._chosen else values


def _coarsened(values: np.ndarray) -> np.ndarray:
    """To nearest, ties to even."""
    bits = np.ascontiguousarray(values).view(np.uint32)
    rounded = (bits + (bits >> _BITS_DROPPED & 1) + (2 ** (_BITS_DROPPED - 1) - 1)) >> _BITS_DROPPED << _BITS_DROPPED
    return np.where(np.isfinite(rounded.view(np.float32)) & np.isfinite(values), rounded.view(np.float32), values)


def _size(values: np.ndarray) -> float:
    return float(np.linalg.norm(values[np.isfinite(values)].astype(np.float64)))


class Trials:
    """The runs of one case with other precisions. Its outputs share them."""

    def __init__(self, rerun: Rerun, clock: Clock, has_narrow_floats: bool) -> None:
        self._rerun, self._clock, self._has_narrow_floats = rerun, clock, has_narrow_floats
        self._runs: dict[object, tuple[dict[str, np.ndarray] | None, dict[Call, _Rounded]]] = {}

    def rounding_of(self, output: WrongOutput, cast: Store | None) -> Rounding | None:
        """`cast` gave the worst element the output's type, which no trial can take away."""
        if not np.isfinite(output.error[output.wrong]).all():
            return None
        exact, calls = self._run(output, False, ()) if self._has_narrow_floats else (output.actual, {})
        if exact is None:
            return None
        error = abs_error(exact, output.expected)
        if (error <= output.allowed).all():
            evidence = "the output is within its tolerance when every tile keeps float32's precision"
            return self._ranked(Rounding(evidence=evidence), output, False, calls, exact, output.actual)
        if _is_as_near_as_its_type_allows(output, exact, error):
            rounding = Rounding(evidence=f"the tolerance is finer than the steps between {exact.dtype}'s numbers")
            total = _size(output.error[output.wrong])
            if cast and cast.step and cast.access.dtype.storage == exact.dtype:
                call = cast.step.op, cast.step.stack.frames, cast.access.dtype
                rounding.losses += _loss(call, calls, _size(error[output.wrong]) / total)
            return self._ranked(rounding, output, False, calls, exact, output.actual, total)
        if _size(abs_error(exact, output.actual)[output.wrong]) > _size(error[output.wrong]) / 2:
            return None  # the narrow floats play a part, but are not the whole cause
        coarse, calls = self._run(output, True, None)
        if coarse is None or not _is_as_large(output, exact, coarse):
            return None
        evidence = f"float32 results with {_BITS_DROPPED} bits fewer move the output by more than it is off"
        return self._ranked(Rounding(evidence=evidence, sure=False), output, True, calls, exact, coarse)

    def _run(
        self, output: WrongOutput, coarsens: bool, chosen: tuple[Call, ...] | None
    ) -> tuple[np.ndarray | None, dict[Call, _Rounded]]:
        if (coarsens, chosen) not in self._runs:
            precision = _Precision(self._clock, coarsens, chosen)
            self._runs[coarsens, chosen] = self._rerun(precision), precision.calls
        outputs, calls = self._runs[coarsens, chosen]
        array = (outputs or {}).get(output.label)
        return (array if array is not None and array.shape == output.actual.shape else None), calls

    def _ranked(
        self,
        rounding: Rounding,
        output: WrongOutput,
        coarsens: bool,
        calls: dict[Call, _Rounded],
        exact: np.ndarray,
        rounded: np.ndarray,
        total: float = 0,
    ) -> Rounding:
        """Let one call round at a time, and see how far that takes the wrong elements from `exact` to `rounded`."""
        whole_way = _size(abs_error(rounded, exact)[output.wrong])
        total = total or whole_way
        left = sorted(calls, key=lambda call: calls[call].loss) if whole_way > _WORTH_NAMING * total else []
        with suppress(OutOfTime):
            while left:
                alone = rounded if len(calls) == 1 else self._run(output, coarsens, (left[-1],))[0]
                share = 0 if alone is None else _size(abs_error(alone, exact)[output.wrong]) / total
                rounding.losses += _loss(left.pop(), calls, share)
        largest = {(loss.op, loss.stack): loss for loss in sorted(rounding.losses, key=_share)}
        rounding.losses = sorted(largest.values(), key=_share, reverse=True)
        rounding.untried = len(left)
        return rounding


def _share(loss: Loss) -> float:
    return loss.share or 0


def _loss(call: Call, calls: dict[Call, _Rounded], share: float) -> list[Loss]:
    op, stack, dtype = call
    if call not in calls or share < _WORTH_NAMING:
        return []
    return [Loss(op=op, stack=stack, kind=calls[call].kind, dtype=str(dtype), share=share)]


def _is_as_near_as_its_type_allows(output: WrongOutput, exact: np.ndarray, error: np.ndarray) -> bool:
    """Whether the elements that are still wrong are the expected ones, rounded, but for a few neighbours of those."""
    if exact.itemsize >= 4:
        return False
    with np.errstate(over="ignore"):
        is_off = ~(error <= output.allowed) & (exact != output.expected.astype(exact.dtype))
    step = epsilon(exact.dtype) * magnitude(output.expected)
    return bool(is_off.mean() <= _FLIPS and (error <= output.allowed + step)[is_off].all())


def _is_as_large(output: WrongOutput, exact: np.ndarray, coarse: np.ndarray) -> bool:
    """Whether nearly every wrong element is off by no more than coarser results move it, or move a usual element.

    If they move it far more, the kernel relies on float32's exact bits, and the trial shows nothing.
    """
    moved = np.nan_to_num(abs_error(coarse, exact), nan=0, posinf=0)
    reach = 2 * np.maximum(moved, np.median(moved))
    ratios = reach[output.wrong] / output.error[output.wrong]
    return bool(np.quantile(ratios, 0.1) >= 1 and np.median(ratios) < 32 << _BITS_DROPPED)
