"""A weighted total of a suite's cases, such as one decode step of a model, which is gated like a case."""

from __future__ import annotations

import difflib
import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from types import ModuleType

from trnlab.cases.errors import UsageError
from trnlab.cases.sweep import Row, Sweep

_REGISTRY = "__trnlab_totals__"


@dataclass(frozen=True)
class Part:
    case: str
    sweep: Sweep
    row: Row
    weight: float


def total(name: str, weights: Mapping[str, float]) -> None:
    """Name a sum of this suite's cases, each counted as often as its weight says.

    The keys are ids as `trnlab list` prints them, with or without the suite's name.
    """
    if not isinstance(name, str) or not name.isidentifier():
        raise ValueError(f"a total's name must be an identifier, such as 'decode_step', not {name!r}")
    if not isinstance(weights, Mapping) or not weights or not all(isinstance(case, str) for case in weights):
        raise TypeError(f"total {name} needs a dict from case ids to weights, such as {{'mlp[rows=1]': 32}}")
    for case, weight in weights.items():
        if isinstance(weight, bool) or not isinstance(weight, Real) or not 0 < weight < math.inf:
            raise ValueError(f"in total {name}, the weight of {case} must be a positive number, not {weight!r}")
    sys._getframe(1).f_globals.setdefault(_REGISTRY, []).append((name, dict(weights)))


def totals_of(module: ModuleType, suite: str, cases: Mapping[str, tuple[Sweep, Row]]) -> dict[str, list[Part]]:
    """By id."""
    totals: dict[str, list[Part]] = {}
    for name, weights in vars(module).get(_REGISTRY, []):
        if (own := f"{suite}/{name}") in cases or own in totals:
            raise UsageError(f"{module.__file__} has two cases with the id {own}: rename the total")
        totals[own] = [_part(name, suite, given, weight, cases) for given, weight in weights.items()]
    return totals


def _part(name: str, suite: str, given: str, weight: float, cases: Mapping[str, tuple[Sweep, Row]]) -> Part:
    case = given if given in cases else f"{suite}/{given}"
    if case not in cases:
        (nearest,) = difflib.get_close_matches(case, cases, n=1, cutoff=0)
        raise UsageError(f"total {name} names {given}, which is no case of the suite {suite}; did you mean {nearest}?")
    if cases[case][1].strategies:
        raise UsageError(f"total {name} names {given}, which is a property sweep and so has no time")
    return Part(case, *cases[case], float(weight))
