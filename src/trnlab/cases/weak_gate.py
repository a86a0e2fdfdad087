"""Would a case also pass with a trivially wrong answer?"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from trnlab.cases.accuracy import abs_error, compare
from trnlab.cases.arrays import as_numpy, copy_inputs, epsilon, flatten, is_tensor, map_arrays
from trnlab.cases.case import Case
from trnlab.cases.checks import run_check
from trnlab.sim.findings import Finding

KIND = "weak-gate"
_SAMPLE = 4096
_ROUNDING = 1e-5


def probe(case: Case, output: Any, expected: Any) -> Finding | None:
    """A warning that names the first wrong answer that the case accepts. `expected` is None without a reference."""
    right = output if expected is None else expected
    for name, make in _wrong_answers(case, right):
        try:
            accepted = _accepts(case, make(), right, output)
        except Exception:  # a reference or a check that chokes on nonsense has rejected it
            accepted = False
        if accepted:
            gate = "check" if expected is None else "tolerance"
            message = f"this {gate} would also accept {name}. Tighten it, or use inputs that make the output vary more."
            return Finding(KIND, "warning", *case.site, message, rule=KIND)
    return None


def _wrong_answers(case: Case, right: Any) -> Iterator[tuple[str, Callable[[], Any]]]:
    """Cheapest first. Without a reference, shuffling the output stands in for a second run of the kernel."""
    rng = np.random.default_rng(0)

    def shuffle(array: Any) -> Any:
        for axis, size in enumerate(array.shape):
            array = array[(slice(None),) * axis + (rng.permutation(size),)]
        return array

    def for_shuffled_inputs() -> Any:
        assert case.reference is not None
        args, kwargs = map_arrays(shuffle, copy_inputs(case))
        with np.errstate(all="ignore"):
            return case.reference(*args, **kwargs)

    yield "an output of zeros", lambda: map_arrays(lambda array: _filled(array, 0), right)
    yield "the output's mean in every element", lambda: map_arrays(lambda array: _filled(array, _mean(array)), right)
    if case.reference is None:
        yield "the output with its elements shuffled", lambda: map_arrays(shuffle, right)
    else:
        yield "the output for shuffled inputs", for_shuffled_inputs


def _accepts(case: Case, fake: Any, right: Any, output: Any) -> bool:
    pairs = list(zip(flatten(fake).values(), flatten(right).values(), strict=True))
    if case.reference is not None:
        if np.ndim(case.atol) == 0 and any(_sample_differs(case, *pair) for pair in pairs):
            return False
        if compare(fake, right, case.atol, case.rtol).problem:
            return False
    if all(_same_but_for_rounding(*pair) for pair in pairs):
        return False  # it is the right answer, as zeros are for weights of zero
    values = iter(wrong for wrong, _ in pairs)
    return not run_check(case, map_arrays(lambda array: _like(array, next(values)), output)).problem


def _sample_differs(case: Case, fake: np.ndarray, right: np.ndarray) -> bool:
    """Most wrong answers are rejected on a few elements, which keeps the probe cheap."""
    step = max(1, right.size // _SAMPLE)
    return bool(compare(fake.flat[::step], right.flat[::step], case.atol, case.rtol).problem)


def _same_but_for_rounding(fake: np.ndarray, right: np.ndarray) -> bool:
    share = max(epsilon(right.dtype), _ROUNDING) if epsilon(right.dtype) else 0.0
    return bool(abs_error(fake, right).max(initial=0) <= share * np.abs(right.astype(np.float64)).max(initial=0))


def _mean(array: Any) -> float:
    values = as_numpy(array)
    with np.errstate(all="ignore"):
        return float(values.astype(np.float64).sum()) / max(values.size, 1)


def _filled(array: Any, value: float) -> Any:
    return _like(array, np.broadcast_to(value, array.shape))


def _like(array: Any, values: np.ndarray) -> Any:
    """`values` in the kind and dtype of `array`."""
    if is_tensor(array):
        return sys.modules["torch"].from_numpy(values.astype(np.float64)).to(array.dtype)
    with np.errstate(invalid="ignore"):
        return values.astype(array.dtype)
