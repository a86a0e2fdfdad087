"""Whether a case's output is right: the one judgement that every backend uses."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from trnlab.cases import weak_gate
from trnlab.cases.accuracy import Comparison, compare, dtype_problem, nan_problem
from trnlab.cases.answers import CheckOutcome
from trnlab.cases.arrays import digest, flatten, input_arrays, is_tensor, map_arrays
from trnlab.cases.case import Case
from trnlab.cases.evidence import save_mismatch
from trnlab.cases.extras import skip_reason
from trnlab.cases.oracles import expected_for, run_check
from trnlab.cases.result import Result, Status
from trnlab.cases.sweep import is_hypothesis_control
from trnlab.cases.tolerances import tolerances
from trnlab.sim.launch.by_rank import ByRank


def judge(result: Result, case: Case, output: Any, workdir: Path, launched: Sequence[str] | None) -> Result:
    """A copy of `result` that passed or failed. `launched` names each launch's kernel; with None, none is needed."""
    expected = expected_for(case, output)
    if case.reference is None:
        comparison = Comparison(nan_problem(output))
    else:
        comparison = compare(output, expected, case.atol, case.rtol)
    output_digest = digest(output)
    mismatch = comparison.problem or _wrong_dtype(case, output, expected)
    check = _checked(case, output, already_wrong=bool(mismatch))
    wrong = [mismatch, check.problem]
    problems = [problem for problem in (launch_problem(case, launched), *wrong) if problem]

    changed = ("findings", "details", "metrics", "artifacts")  # a deep copy of the profile would take long
    judged = result.model_copy(update={name: getattr(result, name).copy() for name in changed})
    if not problems and (finding := weak_gate.probe(case, output, expected)):
        judged.findings.append(finding)
        problems = [str(finding)] if finding.severity == "error" else []
    judged.status = Status.FAILED if problems else Status.PASSED
    judged.tolerances = {} if problems else _tolerances(case, output)
    judged.kernels = sorted(set(launched or ()))
    judged.message = "; ".join(problems)
    judged.details["output_digest"] = output_digest
    judged.details["output_dtype"] = ",".join(str(array.dtype) for array in flatten(output).values())
    judged.output_elements = sum(array.size for array in flatten(output).values())
    if launched is not None and (case.min_launches or len(launched) > 1):
        judged.metrics["traced_ops"] = len(launched)
        judged.details["traced_ops"] = json.dumps(Counter(launched), sort_keys=True)
    # What the lab measured wins over a check's figure of the same name, since the gate reads it.
    judged.metrics = check.metrics | judged.metrics | comparison.metrics
    judged.details = check.details | judged.details
    if any(wrong):
        judged.artifacts |= save_mismatch(case, output, expected, workdir)
    return judged


def _tolerances(case: Case, output: Any) -> dict[str, float]:
    """With the switches that also let more pass, as 0 or 1."""
    switches = {
        "allow_weak_gate": case.allow_weak_gate,
        "no reference": case.reference is None,
        "no check": case.check is None,
    }
    found = {name: float(on) for name, on in switches.items()}
    for label, each in tolerances(output, case.atol, case.rtol).items() if case.reference is not None else ():
        found |= {
            f"{name} of {label}": float(np.nan_to_num(np.max(getattr(each, name), initial=0)))
            for name in ("atol", "rtol")
        }
    return found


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
    seen = ", ".join(f"{name} ({count})" for name, count in sorted(counts.items()))
    return "; ".join([*short, f"the launches were of {seen}"]) if short else ""


def _checked(case: Case, output: Any, already_wrong: bool) -> CheckOutcome:
    """The check may write into its copy of the output, but cannot skip a case that has failed."""
    if case.check is None:
        return CheckOutcome()
    try:
        return run_check(case, map_arrays(lambda array: array.clone() if is_tensor(array) else array.copy(), output))
    except BaseException as error:
        if already_wrong and (skip_reason(error) or is_hypothesis_control(error)):
            return CheckOutcome()
        raise


def _wrong_dtype(case: Case, output: Any, expected: Any) -> str:
    if case.output_dtype is not None:
        several = isinstance(case.output_dtype, tuple | list)
        names = case.output_dtype if several else [case.output_dtype] * len(flatten(output))
        if several and isinstance(output, ByRank):
            names = [*names] * len(output)
        return dtype_problem(output, [np.dtype(name) for name in names], inputs=None)
    if expected is None:
        return ""
    inputs = {array.dtype for array in input_arrays(case).values()}
    return dtype_problem(output, [array.dtype for array in flatten(expected).values()], inputs)
