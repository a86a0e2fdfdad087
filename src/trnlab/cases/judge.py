"""Whether a case's output is right: the one judgement that every backend uses."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from trnlab.cases import weak_gate
from trnlab.cases.accuracy import Comparison, abs_error, compare, dtype_problem, nan_problem
from trnlab.cases.arrays import copy_inputs, digest, flatten, input_arrays, is_float
from trnlab.cases.case import Case
from trnlab.cases.checks import run_check
from trnlab.cases.result import Result, Status

MISMATCH = "mismatch.npz"
_MISMATCH_BYTES = 32 << 20


def judge(result: Result, case: Case, output: Any, workdir: Path, launched: Sequence[str] | None) -> Result:
    """A copy of `result` that passed or failed. `launched` names each launch's kernel; with None, none is needed."""
    expected = None
    comparison = Comparison(nan_problem(output))
    if case.reference is not None:
        args, kwargs = copy_inputs(case)
        expected = case.reference(*args, **kwargs)
        comparison = compare(output, expected, case.atol, case.rtol)
    output_digest = digest(output)
    check = run_check(case, output)
    wrong = [comparison.problem or _wrong_dtype(case, output, expected), check.problem]
    problems = [problem for problem in (launch_problem(case, launched), *wrong) if problem]

    judged = result.model_copy(deep=True)
    judged.status = Status.FAILED if problems else Status.PASSED
    judged.message = "; ".join(problems)
    judged.details["output_digest"] = output_digest
    judged.details["output_dtype"] = ",".join(str(array.dtype) for array in flatten(output).values())
    if case.min_launches and launched is not None:
        judged.metrics["traced_ops"] = len(launched)
        judged.details["traced_ops"] = json.dumps(Counter(launched), sort_keys=True)
    judged.metrics |= check.metrics | comparison.metrics
    judged.details |= check.details
    if any(wrong):
        judged.artifacts |= save_mismatch(case, output, expected, workdir)
    elif warning := weak_gate.probe(case, output, expected):
        judged.findings.append(warning)
    return judged


def launch_problem(case: Case, launched: Sequence[str] | None) -> str:
    if launched is None:
        return ""
    if not launched:
        return "no kernel was launched: `kernel` must be a jitted kernel or call one"
    counts = Counter(launched)
    short = [
        f"{name} was launched {counts[name]} times, but at least {least} are required"
        for name, least in case.min_launches.items()
        if counts[name] < least
    ]
    return "; ".join(short)


def save_mismatch(case: Case, output: Any, expected: Any, workdir: Path) -> dict[str, Path]:
    """Keep the inputs, both outputs and their difference, leaving out the largest arrays if they do not fit."""
    got, want = flatten(output), flatten(expected)
    arrays = input_arrays(case) | got | {name.replace("output", "expected", 1): array for name, array in want.items()}
    for (name, array), other in zip(got.items(), want.values(), strict=False):
        if array.shape == other.shape and not {array.dtype.kind, other.dtype.kind} & set("OSUc"):
            arrays[name.replace("output", "difference", 1)] = abs_error(array, other)
    kept: dict[str, Any] = {}
    room = _MISMATCH_BYTES
    for name, array in sorted(arrays.items(), key=lambda item: item[1].nbytes):
        if not array.dtype.hasobject and (room := room - array.nbytes) >= 0:
            kept[name] = array.astype(np.float32) if _needs_ml_dtypes(array.dtype) else array
    np.savez(workdir / MISMATCH, **kept)
    return {MISMATCH: workdir / MISMATCH}


def _needs_ml_dtypes(dtype: np.dtype[Any]) -> bool:
    """NumPy's files cannot name these types; float32 holds each of their values exactly."""
    return is_float(dtype) and not issubclass(dtype.type, np.floating)


def _wrong_dtype(case: Case, output: Any, expected: Any) -> str:
    if case.output_dtype is not None:
        several = isinstance(case.output_dtype, tuple | list)
        names = case.output_dtype if several else [case.output_dtype] * len(flatten(output))
        return dtype_problem(output, [np.dtype(name) for name in names], inputs=None)
    if expected is None:
        return ""
    inputs = {array.dtype for array in input_arrays(case).values()}
    return dtype_problem(output, [array.dtype for array in flatten(expected).values()], inputs)
