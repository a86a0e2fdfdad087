"""Running a case's own `reference` and `check`."""

from __future__ import annotations

import inspect
import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from trnlab.cases.arrays import as_numpy, copy_inputs, is_array, is_float
from trnlab.cases.case import Case
from trnlab.cases.sites import describe_exception


@dataclass
class CheckOutcome:
    problem: str = ""
    metrics: dict[str, float] = field(default_factory=dict)
    details: dict[str, str] = field(default_factory=dict)


def run_reference(case: Case) -> Any:
    """The expected output; None if the case has no reference."""
    if case.reference is None:
        return None
    args, kwargs = copy_inputs(case)
    return case.reference(*args, **_wanted(case.reference, kwargs))


def run_check(case: Case, output: Any) -> CheckOutcome:
    if case.check is None:
        return CheckOutcome()
    args, kwargs = copy_inputs(case)
    if _takes_one_argument(case.check):
        args = ()
    try:
        answer = case.check(output, *args, **_wanted(case.check, kwargs))
    except AssertionError as error:
        return CheckOutcome(f"the check failed at {describe_exception(error)}")
    if isinstance(answer, Mapping):
        return _read_mapping(answer)
    if answer is None:
        return CheckOutcome()
    verdict = as_numpy(answer)
    if verdict.dtype != np.bool_:
        raise TypeError(f"a check must return None, a bool or a mapping, not {type(answer).__name__}")
    return CheckOutcome("" if verdict.all() else "the check returned False")


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:  # some built-ins have no signature
        return list(inspect.signature(lambda *args, **kwargs: None).parameters.values())


def _takes_one_argument(function: Callable[..., Any]) -> bool:
    kinds = [parameter.kind for parameter in _parameters(function)]
    return len(kinds) == 1 and inspect.Parameter.VAR_POSITIONAL not in kinds


def _wanted(function: Callable[..., Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Keywords that only steer the kernel, such as a tile size, need not be named by its oracle."""
    parameters = _parameters(function)
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return kwargs
    return {parameter.name: kwargs[parameter.name] for parameter in parameters if parameter.name in kwargs}


def _read_mapping(answer: Mapping[str, Any]) -> CheckOutcome:
    failures = answer.get("failures") or []
    problem = failures if isinstance(failures, str) else "; ".join(map(str, failures))
    outcome = CheckOutcome(f"the check failed: {problem}" if failures else "")
    for key, value in answer.items():
        if key == "failures":
            continue
        if _is_number(value) and math.isfinite(float(value)):
            outcome.metrics[str(key)] = float(value)
        else:
            outcome.details[str(key)] = value if isinstance(value, str) else json.dumps(value, default=str)
    return outcome


def _is_number(value: Any) -> bool:
    if is_array(value) or isinstance(value, np.generic):
        array = as_numpy(value)
        return array.ndim == 0 and (array.dtype.kind in "biu" or is_float(array.dtype))
    return isinstance(value, int | float)
