"""The elements for which a case failed."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from trnlab.cases.accuracy import abs_error, worst_element
from trnlab.cases.arrays import flatten, is_float
from trnlab.cases.case import Case
from trnlab.cases.oracles import expected_for
from trnlab.cases.tolerances import magnitude, tolerances


class WrongOutput(NamedTuple):
    label: str
    actual: np.ndarray
    expected: np.ndarray
    error: np.ndarray
    allowed: np.ndarray

    @property
    def wrong(self) -> np.ndarray:
        return np.asarray(~(self.error <= self.allowed))

    @property
    def worst(self) -> int:
        """The element that the failure's message names."""
        return int(worst_element(self.error, self.wrong))


def wrong_outputs(case: Case, output: Any) -> list[WrongOutput]:
    """Those with a NaN or an infinity first."""
    found = [each for each in _compared(case, output) if each.wrong.any()]
    return sorted(found, key=lambda each: bool(np.isfinite(each.error.flat[each.worst])))


def _compared(case: Case, output: Any) -> Iterator[WrongOutput]:
    got = flatten(output)
    if case.reference is None:  # only a NaN is known to be wrong
        for label, array in got.items():
            if is_float(array.dtype):
                yield WrongOutput(label, array, array, abs_error(array, array), np.zeros(()))
        return
    limits = tolerances(output, case.atol, case.rtol)
    for (label, array), other in zip(got.items(), flatten(expected_for(case, output)).values(), strict=True):
        yield WrongOutput(label, array, other, abs_error(array, other), limits[label].allowed(magnitude(other)))
