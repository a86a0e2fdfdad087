"""What a check may return."""

import numpy as np
import pytest

import trnlab
from tests.cases.judging import X


@pytest.mark.parametrize(
    "answer",
    [
        lambda bad: {"ok": not bad.any()},
        lambda bad: {"ok": (~bad).all(), "rows": 3},
        lambda bad: {"rows": ~bad},
        lambda bad: {"parts": {"first": not bad[0]}},
        lambda bad: {"failures": np.flatnonzero(bad)},
        lambda bad: {"failures": np.flatnonzero(bad).tolist()},
        lambda bad: {"failures": np.nonzero(bad)},
        lambda bad: {"failures": np.argwhere(bad)},
        lambda bad: {"failures": (row for row in range(3) if bad[row])},
        lambda bad: {"failures": dict.fromkeys(np.flatnonzero(bad), 0)},
        lambda bad: {"failures": bad},
        lambda bad: {"failures": bad.tolist()},
        lambda bad: {"failures": bad.sum()},
        lambda bad: {"failures": bad.any()},
        lambda bad: {"failures": "row 0" if bad[0] else None},
        lambda bad: pytest.fail("row 0") if bad[0] else None,
    ],
    ids=range(16),
)
def test_a_failure_in_row_0_is_seen(judged, answer):
    def check(output, x):
        return answer((output != x).any(axis=1))

    assert judged(X + np.float32([[1], [0], [0]]), check=check).status == "failed"
    assert judged(X, check=check).status == "passed"


def test_a_false_entry_points_to_failures_and_beside_it_is_only_logged(judged):
    assert "'failures'" in judged(X, check=lambda output: {"sorted": False}).message
    result = judged(X, check=lambda output, x: {"sorted": False, "failures": output != x})
    assert (result.status, result.metrics) == ("passed", {"sorted": 0})


@pytest.mark.parametrize("key", ["failure", "Failures", "faliures", "failed", "fails"])
def test_a_misspelt_entry_is_refused(judged, key):
    with pytest.raises(TypeError, match="name it 'failures'"):
        judged(X, check=lambda output: {key: []})


def test_a_figure_about_failures_is_a_metric(judged):
    result = judged(X, check=lambda output, x: {"failure_rate": 0.0, "failed": 0, "failures": output != x})
    assert (result.status, result.metrics) == ("passed", {"failure_rate": 0, "failed": 0})


def test_an_empty_verdict_fails(judged):
    assert "compared nothing" in judged(X, check=lambda output, x: output[x < 0] == 0).message


def test_a_check_cannot_skip_a_wrong_output(judged):
    def check(output):
        raise trnlab.Skip("no oracle here")

    assert judged(X + 1, reference=np.copy, check=check).status == "failed"
    with pytest.raises(trnlab.Skip):
        judged(X, reference=np.copy, check=check)
