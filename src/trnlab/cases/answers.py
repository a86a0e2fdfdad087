"""Reading what a case's `check` returned."""

from __future__ import annotations

import difflib
import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from trnlab.cases.arrays import as_numpy, is_array, is_float

_FAILURES = "failures"
_SHOWN = 20


@dataclass
class CheckOutcome:
    problem: str = ""
    metrics: dict[str, float] = field(default_factory=dict)
    details: dict[str, str] = field(default_factory=dict)


def read_answer(answer: Any) -> CheckOutcome:
    if isinstance(answer, Mapping):
        return _read_mapping(answer)
    if answer is None:
        return CheckOutcome()
    verdict = as_numpy(answer)
    if verdict.dtype != np.bool_:
        raise TypeError(f"a check must return None, a bool or a mapping, not {type(answer).__name__}")
    if not verdict.size:
        return CheckOutcome("the check returned an empty array, so it compared nothing")
    return CheckOutcome("" if verdict.all() else "the check returned False")


def _read_mapping(answer: Mapping[str, Any]) -> CheckOutcome:
    outcome = CheckOutcome(_problem(answer))
    for key, value in answer.items():
        if key == _FAILURES:
            continue
        if _is_misspelt(str(key)) and not (_FAILURES in answer and _is_number(value)):
            raise TypeError(f"the check returned the entry {key!r}, which fails nothing: name it {_FAILURES!r}")
        if _is_number(value) and math.isfinite(float(value)):
            outcome.metrics[str(key)] = float(value)
        else:
            outcome.details[str(key)] = value if isinstance(value, str) else json.dumps(value, default=str)
    return outcome


def _problem(answer: Mapping[str, Any]) -> str:
    if _FAILURES not in answer:
        false = ", ".join(repr(key) for key, value in answer.items() if _holds_false(value))
        advice = f"If that is only to be logged, also return {_FAILURES!r}, the list of what is wrong"
        return f"the check gave False for {false}. {advice}" if false else ""
    failures = _listed(answer[_FAILURES])
    shown = [*map(str, failures[:_SHOWN])] + [f"and {len(failures) - _SHOWN:,} more"] * (len(failures) > _SHOWN)
    return f"the check failed: {'; '.join(shown)}" if failures else ""


def _listed(failures: Any) -> list[Any]:
    """The entries, whatever their truth: an index of 0 is a failure. One number is a count, and booleans are a mask."""
    if isinstance(failures, tuple) and failures and all(is_array(axis) and axis.ndim for axis in failures):
        return [entry for axis in failures for entry in _listed(axis)]  # as `np.nonzero` gives them
    if isinstance(failures, list | tuple) and all(isinstance(each, bool | np.bool_) for each in failures):
        failures = np.array(failures, bool)
    if is_array(failures):
        array = as_numpy(failures)
        array = np.argwhere(array) if array.dtype == np.bool_ and array.ndim else array
        failures = array.tolist() if array.size else []
    if isinstance(failures, Mapping):
        return [f"{key}: {value}" for key, value in failures.items()]
    if isinstance(failures, Iterable) and not isinstance(failures, str):
        return list(failures)
    return [failures] if failures else []


def _holds_false(value: Any) -> bool:
    if isinstance(value, Mapping | tuple | list):
        return any(map(_holds_false, value.values() if isinstance(value, Mapping) else value))
    if is_array(value) or isinstance(value, bool | np.bool_):
        return as_numpy(value).dtype == np.bool_ and not as_numpy(value).all()
    return False


def _is_misspelt(key: str) -> bool:
    word = key.lower().strip(" _:")
    close = difflib.SequenceMatcher(None, word, _FAILURES).ratio() >= 0.85 and "_" not in word
    return close or word in ("fail", "fails", "failed", "failing")


def _is_number(value: Any) -> bool:
    if is_array(value) or isinstance(value, np.generic):
        array = as_numpy(value)
        return array.ndim == 0 and (array.dtype.kind in "biu" or is_float(array.dtype))
    return isinstance(value, int | float)
