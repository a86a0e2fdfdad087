"""Running a case's own `reference` and `check`."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from typing import Any

from trnlab.cases.answers import CheckOutcome, read_answer
from trnlab.cases.arrays import copy_inputs, flatten
from trnlab.cases.case import Case
from trnlab.cases.phases import phase
from trnlab.cases.sites import describe_exception
from trnlab.sim.launch.by_rank import ByRank


def run_reference(case: Case) -> Any:
    """The expected output; None if the case has no reference."""
    if case.reference is None:
        return None
    args, kwargs = copy_inputs(case)
    with phase("in the reference"):
        return case.reference(*args, **_wanted(case.reference, kwargs))


def expected_for(case: Case, output: Any) -> Any:
    """The reference's answer, for as many ranks as gave the output."""
    expected = run_reference(case)
    return for_each_rank(expected, len(output), len(flatten(output))) if isinstance(output, ByRank) else expected


def for_each_rank(expected: Any, ranks: int | None, outputs: int) -> Any:
    """On several ranks, one rank's answer is what each must give. `outputs` counts the arrays of all ranks."""
    if not ranks or expected is None:
        return expected
    is_one_rank_s = (
        not isinstance(expected, tuple | list) or 1 < len(expected) == len(flatten(expected)) == outputs / ranks
    )
    return [expected] * ranks if is_one_rank_s else expected


def run_check(case: Case, output: Any) -> CheckOutcome:
    if case.check is None:
        return CheckOutcome()
    args, kwargs = copy_inputs(case)
    if _takes_one_argument(case.check):
        args = ()
    pytest = sys.modules.get("pytest")  # a suite may be a test file too
    failed = (AssertionError, pytest.fail.Exception) if pytest else AssertionError
    try:
        with phase("in the check"):
            answer = case.check(output, *args, **_wanted(case.check, kwargs))
    except failed as error:
        return CheckOutcome(f"the check failed at {describe_exception(error)}")
    return read_answer(answer)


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
