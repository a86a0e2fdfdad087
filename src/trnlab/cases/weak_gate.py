"""Would a case also pass with a trivially wrong answer?"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

import ml_dtypes
import numpy as np

from trnlab.cases import wrong_answers
from trnlab.cases.accuracy import abs_error, is_real, is_within
from trnlab.cases.arrays import epsilon, flatten, is_float
from trnlab.cases.case import Case
from trnlab.cases.oracles import run_check
from trnlab.cases.tolerances import magnitude, tolerances
from trnlab.cases.wrong_answers import Arrays
from trnlab.trace.findings import Finding, Severity

KIND = "weak-gate"
_SAMPLE = 4096
_ROUNDING = 1e-5
_IF_MEANT = "If this is meant, give the Case allow_weak_gate=True."

Holes = dict[tuple[str, bool], Finding | None]
"""The error if the gate lets a wrong answer through, by what was replaced and whether that was zeros to begin with."""


class Pool:
    """The holes that no case has closed."""

    def __init__(self) -> None:
        self._holes: Holes = {}

    def add(self, holes: Holes) -> None:
        self._holes |= {way: self._holes.get(way, hole) and hole for way, hole in holes.items()}

    @property
    def error(self) -> Finding | None:
        """Outputs of zeros say little about a gate, so they count only where there were no others."""
        telling = (self._holes.get((what, False), hole) for (what, _), hole in self._holes.items())
        return next(filter(None, telling), None)


_pool: ContextVar[Pool | None] = ContextVar("pool", default=None)


@contextmanager
def pooled() -> Iterator[Pool]:
    """Treat the cases judged inside as one gate, as the examples of a property sweep are.

    The smallest examples have next to nothing to get wrong, so each only gets a warning.
    """
    token = _pool.set(pool := Pool())
    try:
        yield pool
    finally:
        _pool.reset(token)


def probe(case: Case, output: Any, expected: Any) -> Finding | None:
    """An error if the case compares nothing or accepts zeros; else a warning that names a finer wrong answer."""
    if case.allow_weak_gate:
        return None
    gate = _Gate(case, output, expected)
    holes = gate.holes()
    error = next(filter(None, holes.values()), None)
    if (pool := _pool.get()) is not None:
        pool.add(holes)
        error = error and replace(error, severity="warning")
    return error or gate.finer_warning()


class _Gate:
    """A case's tolerance and check, for an output that they have passed."""

    def __init__(self, case: Case, output: Any, expected: Any) -> None:
        self._case, self._output = case, output
        self._name = "check" if expected is None else "tolerance"
        self._got = flatten(output)
        right = self._got.values() if expected is None else flatten(expected).values()
        self._right = {label: array for label, array in zip(self._got, right, strict=True) if is_real(array)}
        self._tolerances = {} if expected is None else tolerances(output, case.atol, case.rtol)

    def holes(self) -> Holes:
        if problem := self._nothing_compared():
            return {("no element", False): self._finding("error", f"{problem}, so nothing was compared. {_IF_MEANT}")}
        holes: Holes = {("no element", False): None}
        groups = {"an output": list(self._right)}
        if self._tolerances and len(self._right) > 1:  # a check may leave an output free, as a pivot between ties is
            groups |= {label: [label] for label in self._right}
        for what, labels in groups.items():
            zeros = {label: np.zeros_like(self._right[label]) for label in labels}
            if not any(array.size for array in zeros.values()):
                continue
            with np.errstate(all="ignore"):  # a reference in a wider type may be zero in the output's
                nonzero = any(self._right[label].astype(self._got[label].dtype).any() for label in labels)
            if nonzero:
                holes[what, False] = self._hole(zeros, f"{what} of zeros")
            else:
                errors = (self._hole(values, f"{what} far from the zeros that it got") for values in self._far(labels))
                holes[what, True] = next(filter(None, errors), None)
        return holes

    def finer_warning(self) -> Finding | None:
        if not self._right:
            return None
        answers = [(*answer, False) for answer in wrong_answers.means(self._right)]
        answers += [(*answer, True) for answer in wrong_answers.shuffles(self._case, self._right)]
        for name, make, reordered in answers:  # cheapest first
            try:
                values = make()
            except Exception:  # a reference may choke on shuffled inputs
                continue
            if self._accepts(values, reordered):
                advice = "Tighten it, or use inputs that make the output vary more."
                return self._finding("warning", f"this {self._name} would also accept {name}. {advice}")
        return None

    def _nothing_compared(self) -> str:
        if not self._got:
            return "the kernel returned nothing"
        if not any(array.size for array in self._got.values()):
            return "the output has no elements"
        pairs = [(self._got[label], right) for label, right in self._right.items() if right.size]
        if self._tolerances and all(got.__array_interface__ == right.__array_interface__ for got, right in pairs):
            return "the reference returned the very array that the kernel did (pass the inputs through args)"
        return ""

    def _far(self, labels: list[str]) -> Iterator[Arrays]:
        """Where the output is zeros, these tell a gate that knows them to be right from one that accepts anything."""
        for sign in (1, -1):
            yield {label: _far_from_zero(self._got[label], sign, bool(self._tolerances)) for label in labels}

    def _hole(self, values: Arrays, name: str) -> Finding | None:
        if not self._accepts(values, reordered=False):
            return None
        advice = "Tighten atol and rtol, or use inputs that give larger outputs"
        if not self._tolerances:
            advice = "Make it assert on the values, or add a reference"
        return self._finding("error", f"this {self._name} would also accept {name}. {advice}. {_IF_MEANT}")

    def _accepts(self, values: Arrays, reordered: bool) -> bool:
        """Whether the output with these values in it is wrong, and passes."""
        if self._tolerances and not all(self._is_within(label, array) for label, array in values.items()):
            return False
        fake = None
        if self._case.check is not None:
            fake = wrong_answers.put_into(self._output, values)
            values = {label: array for label, array in flatten(fake).items() if label in values}
        if all(_same_but_for_rounding(array, self._right[label], reordered) for label, array in values.items()):
            return False
        try:
            return not run_check(self._case, fake).problem
        except KeyboardInterrupt:
            raise
        except BaseException:  # a check that chokes on nonsense has rejected it
            return False

    def _is_within(self, label: str, fake: np.ndarray) -> bool:
        """Most wrong answers are rejected on a few elements, which keeps the probe cheap."""
        right, tolerance = self._right[label], self._tolerances[label]
        step = max(1, right.size // _SAMPLE)
        return (
            fake.shape == right.shape
            and is_within(fake.flat[::step], right.flat[::step], tolerance.every(step))
            and is_within(fake, right, tolerance)
        )

    def _finding(self, severity: Severity, message: str) -> Finding:
        return Finding(KIND, severity, *self._case.site, message, rule=KIND)


def _far_from_zero(like: np.ndarray, sign: int, extreme: bool) -> np.ndarray:
    """Unless they are extreme, floats could pass for probabilities, since a check may test only their range."""
    if like.dtype == np.bool_:
        return np.ones_like(like)
    limits = ml_dtypes.finfo(like.dtype) if is_float(like.dtype) else ml_dtypes.iinfo(like.dtype)
    size = float(limits.max) / 2 if extreme else 0.75 if is_float(like.dtype) else 100
    return np.full(like.shape, max(sign * size, float(limits.min))).astype(like.dtype)


def _same_but_for_rounding(fake: np.ndarray, right: np.ndarray, reordered: bool) -> bool:
    """A sum taken in another order may round to the next value of its type."""
    share = max(epsilon(right.dtype) * reordered, _ROUNDING) if epsilon(right.dtype) else 0.0
    return bool(abs_error(fake, right).max(initial=0) <= share * np.max(magnitude(right), initial=0))
