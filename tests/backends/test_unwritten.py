"""Rows that a scatter leaves unwritten read as -1, which a reference may happen to expect."""

import numpy as np
import pytest

import trnlab
from trnlab.cases.result import Status
from trnlab.sim import nki

nisa, nl = nki.isa, nki.language
VALUES, ROWS = np.arange(1, 9, dtype=np.int32).reshape(2, 4), np.array([[0], [1]], np.uint32)
EXPECTED = np.vstack([VALUES, np.full((2, 4), -1, np.int32)])


@nki.jit
def scatter(values, rows, fills=False):
    out = nl.ndarray((4, 4), values.dtype, buffer=nl.shared_hbm)
    if fills:
        nl.store(out, nl.full((4, 4), -1, values.dtype))
    nisa.dma_copy(out.ap([[4, 2], [1, 4]], vector_offset=nl.load(rows)), nl.load(values))
    return out


def equal(count):
    return lambda output, *_: np.testing.assert_array_equal(output[:count], EXPECTED[:count])


@pytest.mark.parametrize(
    ("fields", "severities"),
    [
        ({"kernel": scatter, "reference": lambda *_: EXPECTED}, ["error"]),
        ({"kernel": scatter, "check": equal(3)}, ["error"]),
        ({"kernel": lambda *args: scatter(*args) * 1, "reference": lambda *_: EXPECTED}, ["error"]),
        ({"kernel": scatter, "check": equal(2)}, ["warning"]),
        ({"kernel": lambda *args: scatter(*args)[:2], "reference": lambda *_: VALUES}, ["warning"]),
        ({"kernel": lambda *args: scatter(*args, True), "reference": lambda *_: EXPECTED}, []),
    ],
)
def test_a_case_fails_only_if_it_compares_them(run, fields, severities):
    result = run(lambda: trnlab.Case(args=(VALUES, ROWS), **fields))
    assert [finding.severity for finding in result.findings if finding.kind == "unwritten-output"] == severities
    assert result.status is (Status.FAILED if "error" in severities else Status.PASSED), result.message
