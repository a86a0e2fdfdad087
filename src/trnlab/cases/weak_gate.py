"""Would a case also pass with a trivially wrong answer?"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from trnlab.cases.accuracy import abs_error, compare
from trnlab.cases.arrays import as_numpy, epsilon, flatten, input_arrays, is_array, is_tensor, map_arrays
from trnlab.cases.case import Case
from trnlab.cases.oracles import run_check, run_reference
from trnlab.trace import Finding

KIND = "weak-gate"
_SAMPLE = 4096
_ROUNDING = 1e-5
_SMALL_INPUTS = 1 << 16
"""Up to this many elements, a run of the reference for each input is cheap."""


def probe(case: Case, output: Any, expected: Any) -> Finding | None:
    """A warning that names the first wrong answer that the case accepts. `expected` is None without a reference."""
    right = output if expected is None else expected
    answers = [(*answer, False) for answer in _flat_answers(right)]
    answers += [(*answer, True) for answer in _shuffled_answers(case, right)]
    for name, make, reordered in answers:  # cheapest first
        try:
            accepted = _accepts(case, make(), right, output, reordered)
        except Exception:  # a reference or a check that chokes on nonsense has rejected it
            accepted = False
        if accepted:
            gate = "check" if expected is None else "tolerance"
            message = f"this {gate} would also accept {name}. Tighten it, or use inputs that make the output vary more."
            return Finding(KIND, "warning", *case.site, message, rule=KIND)
    return None


def _flat_answers(right: Any) -> Iterator[tuple[str, Callable[[], Any]]]:
    yield "an output of zeros", partial(map_arrays, lambda array: _like(array, np.zeros(array.shape)), right)
    yield "the output's mean in every element", partial(map_arrays, _mean, right)
    axes = max((array.ndim for array in flatten(right).values()), default=0)
    for axis in range(axes if axes > 1 else 0):
        yield f"the output's mean along axis {axis}", partial(map_arrays, partial(_mean, axis=axis), right)


def _shuffled_answers(case: Case, right: Any) -> Iterator[tuple[str, Callable[[], Any]]]:
    """Without a reference, shuffling the output stands in for a second run of the kernel."""
    rng = np.random.default_rng(0)
    if case.reference is None:
        yield "the output with its elements shuffled", partial(map_arrays, partial(_shuffled, rng), right)
        return
    yield "the output for shuffled inputs", partial(_for_shuffled_inputs, case, rng, None)
    positions = [position for position, value in enumerate(case.args) if is_array(value)]
    if len(positions) > 1 and sum(array.size for array in input_arrays(case).values()) <= _SMALL_INPUTS:
        for position in positions:
            yield f"the output with argument {position} shuffled", partial(_for_shuffled_inputs, case, rng, position)


def _for_shuffled_inputs(case: Case, rng: np.random.Generator, only: int | None) -> Any:
    args, kwargs = tuple(case.args), dict(case.kwargs)
    if only is None:
        args, kwargs = map_arrays(partial(_shuffled, rng), (args, kwargs))
    else:
        args = (*args[:only], _shuffled(rng, args[only]), *args[only + 1 :])
    with np.errstate(all="ignore"):
        return run_reference(replace(case, args=args, kwargs=kwargs))


def _shuffled(rng: np.random.Generator, array: Any) -> Any:
    """Along each axis, so that a row stays a row, such as one that adds up to 1."""
    for axis, size in enumerate(array.shape):
        array = array[(slice(None),) * axis + (rng.permutation(size),)]
    return array


def _accepts(case: Case, fake: Any, right: Any, output: Any, reordered: bool) -> bool:
    pairs = list(zip(flatten(fake).values(), flatten(right).values(), strict=True))
    if case.reference is not None:
        if np.ndim(case.atol) == 0 and any(_sample_differs(case, *pair) for pair in pairs):
            return False
        if compare(fake, right, case.atol, case.rtol).problem:
            return False
    if all(_same_but_for_rounding(*pair, reordered) for pair in pairs):
        return False  # it is the right answer, as zeros are for weights of zero
    values = iter(wrong for wrong, _ in pairs)
    return not run_check(case, map_arrays(lambda array: _like(array, next(values)), output)).problem


def _sample_differs(case: Case, fake: np.ndarray, right: np.ndarray) -> bool:
    """Most wrong answers are rejected on a few elements, which keeps the probe cheap."""
    step = max(1, right.size // _SAMPLE)
    return bool(compare(fake.flat[::step], right.flat[::step], case.atol, case.rtol).problem)


def _same_but_for_rounding(fake: np.ndarray, right: np.ndarray, reordered: bool) -> bool:
    """A sum taken in another order may round to the next value of its type."""
    share = max(epsilon(right.dtype) * reordered, _ROUNDING) if epsilon(right.dtype) else 0.0
    return bool(abs_error(fake, right).max(initial=0) <= share * np.abs(right.astype(np.float64)).max(initial=0))


def _mean(array: Any, axis: int | None = None) -> Any:
    values = as_numpy(array).astype(np.float64)
    if not values.size:
        return array
    with np.errstate(all="ignore"):
        mean = values.mean(axis if axis is not None and axis < values.ndim else None, keepdims=True)
    return _like(array, np.broadcast_to(mean, values.shape))


def _like(array: Any, values: np.ndarray) -> Any:
    """`values` in the kind and dtype of `array`."""
    if is_tensor(array):
        return sys.modules["torch"].from_numpy(values.astype(np.float64)).to(array.dtype)
    with np.errstate(invalid="ignore"):
        return values.astype(array.dtype)
