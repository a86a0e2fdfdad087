"""Trivially wrong outputs, to try a case's gate with."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from trnlab.cases.arrays import as_numpy, flatten, input_arrays, is_array, is_tensor, map_arrays
from trnlab.cases.case import Case
from trnlab.cases.oracles import for_each_rank, run_reference
from trnlab.sim.launch.by_rank import count_ranks
from trnlab.sim.launch.host import to_torch

Arrays = dict[str, np.ndarray]
"""An output's arrays, or some of them, by label."""

_SMALL_INPUTS = 1 << 16
"""Up to this many elements, a run of the reference for each input is cheap."""


def means(right: Arrays) -> Iterator[tuple[str, Callable[[], Arrays]]]:
    yield "the output's mean in every element", partial(_each, _mean, right)
    axes = max(array.ndim for array in right.values())
    for axis in range(axes if axes > 1 else 0):
        yield f"the output's mean along axis {axis}", partial(_each, partial(_mean, axis=axis), right)


def shuffles(case: Case, right: Arrays) -> Iterator[tuple[str, Callable[[], Arrays]]]:
    """Without a reference, shuffling the output stands in for a second run of the kernel."""
    rng = np.random.default_rng(0)
    if case.reference is None:
        yield "the output with its elements shuffled", partial(_each, partial(_shuffled, rng), right)
        return
    yield "the output for shuffled inputs", partial(_for_shuffled_inputs, case, right, rng, None)
    positions = [position for position, value in enumerate(case.args) if is_array(value)]
    if len(positions) > 1 and sum(array.size for array in input_arrays(case).values()) <= _SMALL_INPUTS:
        for at in positions:
            yield f"the output with argument {at} shuffled", partial(_for_shuffled_inputs, case, right, rng, at)


def put_into(output: Any, values: Arrays) -> Any:
    """A copy of the kernel's output with these values. A plain number inside a container stays as it is."""
    if isinstance(output, int | float | np.generic):
        return type(output)(*values.values())
    originals: dict[int, Any] = {}

    def mark(array: Any) -> np.ndarray:
        originals[id(marker := np.empty(0))] = array
        return marker

    marked = map_arrays(mark, output)
    labels = {id(marker): label for label, marker in flatten(marked).items()}

    def fill(marker: np.ndarray) -> Any:
        original = originals[id(marker)]
        return _like(original, values.get(labels[id(marker)], as_numpy(original)))

    return map_arrays(fill, marked)


def _each(function: Callable[[np.ndarray], np.ndarray], arrays: Arrays) -> Arrays:
    return {label: function(array) for label, array in arrays.items()}


def _for_shuffled_inputs(case: Case, right: Arrays, rng: np.random.Generator, only: int | None) -> Arrays:
    args, kwargs = tuple(case.args), dict(case.kwargs)
    if only is None:
        args, kwargs = map_arrays(partial(_shuffled, rng), (args, kwargs))
    else:
        args = (*args[:only], _shuffled(rng, args[only]), *args[only + 1 :])
    with np.errstate(all="ignore"):
        answer = run_reference(replace(case, args=args, kwargs=kwargs))
    answer = for_each_rank(answer, count_ranks(args, kwargs), len(right))
    return dict(zip(right, flatten(answer).values(), strict=True))


def _shuffled(rng: np.random.Generator, array: Any) -> Any:
    """Along each axis, so that a row stays a row, such as one that adds up to 1."""
    values = as_numpy(array) if is_tensor(array) else array  # torch takes several times as long
    for axis, size in enumerate(array.shape):
        values = values.take(rng.permutation(size), axis)
    return to_torch(values) if is_tensor(array) else values


def _mean(array: np.ndarray, axis: int | None = None) -> np.ndarray:
    if not array.size:
        return array
    with np.errstate(all="ignore"):
        mean = array.astype(np.float64).mean(axis if axis is not None and axis < array.ndim else None, keepdims=True)
    return _like(array, np.broadcast_to(mean, array.shape))


def _like(array: Any, values: np.ndarray) -> Any:
    """A copy of `values` in the kind and dtype of `array`."""
    if is_tensor(array):
        wide = np.int64 if values.dtype.kind in "biu" else np.float64
        return sys.modules["torch"].from_numpy(values.astype(wide)).to(array.dtype)
    with np.errstate(invalid="ignore", over="ignore"):
        return values.astype(array.dtype)
