"""How far an output is from the expected one."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from trnlab.cases.arrays import flatten, is_float
from trnlab.cases.tolerances import Tolerance, magnitude, tolerances


@dataclass(frozen=True)
class Comparison:
    problem: str = ""
    """Where the output is wrong and by how much; empty if it is right."""
    metrics: dict[str, float] = field(default_factory=dict)


def compare(actual: Any, expected: Any, atol: Any, rtol: Any) -> Comparison:
    """Hold each element to `|actual - expected| <= atol + rtol * |expected|`. NaN is never within it."""
    got, want = flatten(actual), flatten(expected)
    if problem := _layout_problem(got, want):
        return Comparison(problem)
    limits = tolerances(actual, atol, rtol)
    pairs = zip(got, want.values(), strict=True)
    parts = [_compare_array(name, got[name], other, limits[name]) for name, other in pairs]
    sizes = [array.size for array in got.values()]
    metrics = {key: float(np.max([part.metrics[key] for part in parts])) for key in parts[0].metrics}
    metrics["mismatches"] = sum(part.metrics["mismatches"] for part in parts)
    total = sum(np.square(part.metrics["rms_err"]) * size for part, size in zip(parts, sizes, strict=True))
    metrics["rms_err"] = math.sqrt(total / max(sum(sizes), 1))
    return Comparison(
        "; ".join(part.problem for part in parts if part.problem),
        {key: value for key, value in metrics.items() if math.isfinite(value)},
    )


def is_within(actual: np.ndarray, expected: np.ndarray, tolerance: Tolerance) -> bool:
    return bool(np.all(abs_error(actual, expected) <= tolerance.allowed(magnitude(expected))))


def abs_error(actual: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """In float64. Equal infinities differ by 0, and integers are subtracted exactly however large they are."""
    with np.errstate(invalid="ignore", over="ignore"):
        wide, other = actual.astype(np.float64), expected.astype(np.float64)
        error = np.where(wide == other, 0.0, np.abs(wide - other))
    if is_float(actual.dtype) or is_float(expected.dtype):
        return error
    wrapped = np.subtract(actual.astype(np.uint64), expected.astype(np.uint64)).astype(np.int64)
    return np.where(error < 2.0**62, np.abs(wrapped), error)


def worst_element(error: np.ndarray, wrong: np.ndarray) -> np.intp:
    """Its flat index. A NaN counts as the largest error."""
    return np.where(wrong, error, -1).argmax()


def is_real(array: np.ndarray) -> bool:
    return array.dtype.kind not in "OSUc"


def nan_problem(actual: Any) -> str:
    for name, array in flatten(actual).items():
        if is_float(array.dtype) and (nans := np.isnan(array)).any():
            return f"{name} holds {np.count_nonzero(nans):,} NaN, the first at {_position(nans.argmax(), array)}"
    return ""


def dtype_problem(actual: Any, expected: Sequence[np.dtype[Any]], inputs: Collection[np.dtype[Any]] | None) -> str:
    """With `inputs`, a reference may be computed in a wider type than the output's; with None the types must match."""
    got = flatten(actual)
    if len(got) != len(expected):
        return f"the kernel gave {len(got)} outputs, but {len(expected)} were expected"
    for (name, array), dtype in zip(got.items(), expected, strict=True):
        if array.dtype != dtype and (inputs is None or not _stands_for(dtype, array.dtype, inputs)):
            return f"{name} has dtype {array.dtype}, but {dtype} was expected"
    return ""


def _stands_for(reference: np.dtype[Any], output: np.dtype[Any], inputs: Collection[np.dtype[Any]]) -> bool:
    if is_float(reference) and is_float(output) and reference.itemsize > output.itemsize:
        return output in inputs or output == np.float32
    # NumPy's default integer, which a device does not have.
    return reference == np.int64 and output in (np.int32, np.uint32) and reference not in inputs


def _layout_problem(got: dict[str, np.ndarray], want: dict[str, np.ndarray]) -> str:
    if not got or not want:
        return f"the {'reference' if got else 'kernel'} returned nothing"
    if len(got) != len(want) or (len(got) > 1 and list(got) != list(want)):
        return f"the kernel gave {', '.join(got)}, but the reference gave {', '.join(want)}"
    for (name, array), other in zip(got.items(), want.values(), strict=True):
        for who, value in (("kernel", array), ("reference", other)):
            if not is_real(value):
                return f"the {who}'s {name} is not an array of real numbers"
        if array.shape != other.shape:
            return f"{name} has shape {array.shape}, but {other.shape} was expected"
    return ""


def _compare_array(name: str, actual: np.ndarray, expected: np.ndarray, tolerance: Tolerance) -> Comparison:
    error = abs_error(actual, expected)
    size = magnitude(expected)
    allowed = tolerance.allowed(size)
    wrong = ~(error <= allowed)
    with np.errstate(divide="ignore", invalid="ignore"):
        used = np.where(error == 0, 0.0, error / allowed)
    metrics = {
        "max_abs_err": float(error.max(initial=0)),
        "rms_err": float(np.linalg.norm(error.ravel())) / math.sqrt(max(error.size, 1)),
        "output_scale": float(np.max(size, initial=0)),
        "tolerance_used": float(used.max(initial=0)),
        "mismatches": float(np.count_nonzero(wrong)),
    }
    if not wrong.any():
        return Comparison("", metrics)
    worst = worst_element(error, wrong)
    problem = (
        f"{name} is wrong in {np.count_nonzero(wrong):,} of {wrong.size:,} elements, "
        f"from {_position(wrong.argmax(), actual)} on; worst at {_position(worst, actual)}: "
        f"got {_number(actual, worst)}, expected {_number(expected, worst)}, "
        f"off by {_number(error, worst)} where {allowed.flat[worst]:.3g} is allowed"
    )
    if tolerance.withheld:
        problem += f" (one tolerance does not cover {actual.dtype} beside other types: give atol for each output)"
    return Comparison(problem, metrics)


def _position(flat_index: np.intp, array: np.ndarray) -> list[int]:
    return [int(index) for index in np.unravel_index(flat_index, array.shape)]


def _number(array: np.ndarray, flat_index: np.intp) -> str:
    value = array.flat[flat_index]
    return f"{float(value):.8g}".replace("nan", "NaN") if is_float(array.dtype) else str(value)
