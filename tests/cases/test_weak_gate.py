"""Cases that would pass whatever the kernel did, each beside its valid twin."""

import numpy as np
import pytest

from tests.cases.judging import BLANK, X
from trnlab import Case
from trnlab.cases import weak_gate
from trnlab.cases.judge import judge

SOFTMAX = np.full((4, 2048), 1 / 2048, np.float32) * np.linspace(0.5, 1.5, 2048, dtype=np.float32)
SHARED = X.copy()


def forgetful(output, x):
    np.allclose(output, x)


@pytest.mark.parametrize(
    ("output", "fields", "message"),
    [
        (X[3:], {"reference": lambda x: x[3:]}, "no elements"),
        ((X[3:], X[:, 4:]), {"reference": lambda x: (x[3:], x[:, 4:])}, "no elements"),
        (X[3:], {"check": lambda output, x: (output == x[3:]).all()}, "no elements"),
        (None, {"check": lambda output: True}, "returned nothing"),
        (SHARED, {"reference": lambda x: SHARED}, "the very array"),
        (SOFTMAX * 0, {"x": SOFTMAX, "atol": 1e-3}, "an output of zeros"),
        (SOFTMAX, {"x": SOFTMAX, "atol": 1e-3}, "an output of zeros"),
        (X, {"atol": np.inf}, "an output of zeros"),
        (X, {"rtol": 1}, "an output of zeros"),
        (X * 0, {"x": X * 0, "atol": np.inf}, "far from the zeros"),
        (X, {"check": forgetful}, "an output of zeros"),
        (X * 0, {"check": forgetful}, "far from the zeros"),
        (X, {"check": lambda output, x: {"error": abs(output - x).max()}}, "an output of zeros"),
        ((X, X / 1e4), {"reference": lambda x: (x, x / 1e4), "atol": 0.01}, "output[1] of zeros"),
        ((X[:0], X, X / 1e4), {"reference": lambda x: (x[:0], x, x / 1e4), "atol": 0.01}, "output[2] of zeros"),
        (np.int32([1, 2]), {"x": np.int32([1, 2]), "atol": 2}, "an output of zeros"),
    ],
    ids=range(16),
)
def test_a_gate_that_proves_nothing_fails_unless_it_is_meant(judged, output, fields, message):
    result = judged(output, **fields)
    assert (result.status, [(f.kind, f.severity) for f in result.findings]) == ("failed", [("weak-gate", "error")])
    assert message in result.message
    assert "allow_weak_gate=True" in result.message
    allowed = judged(output, allow_weak_gate=True, **fields)
    assert (allowed.status, allowed.findings) == ("passed", [])


@pytest.mark.parametrize(
    ("output", "fields"),
    [
        (SOFTMAX, {"x": SOFTMAX, "atol": 1e-6}),
        (X * 0, {"x": X * 0, "atol": 1e-3, "rtol": 1e-3}),
        (X * 0, {"check": lambda output: not output.any()}),
        (X < 0, {"reference": lambda x: x < 0}),
        (X, {"atol": np.inf, "reference": np.copy, "check": lambda output, x: output == x}),
        ((X, X / 1e4), {"reference": lambda x: (x, x / 1e4), "atol": (0.01, 1e-6)}),
        ((X, X * 0), {"reference": lambda x: (x, x * 0), "atol": 0.01}),
        (np.zeros(3, np.float32), {"reference": lambda x: np.full(3, 1e-60), "atol": 1e-9}),
    ],
    ids=range(8),
)
def test_a_gate_that_bites_passes(judged, output, fields):
    result = judged(output, **fields)
    assert (result.status, result.message) == ("passed", "")


def test_zeros_are_tried_as_torch_tensors_too(judged):
    torch = pytest.importorskip("torch")
    x = torch.arange(1.0, 13.0).bfloat16()
    assert "zeros" in judged({"y": x}, x=x, check=lambda output: output["y"].isfinite().all()).message
    assert judged({"y": x}, x=x, check=lambda output, x: torch.equal(output["y"], x)).status == "passed"


def test_the_advice_is_for_the_tolerance_or_for_the_check_whichever_is_weak(judged):
    assert "this tolerance would also accept an output of zeros. Tighten atol" in judged(X, rtol=1).message
    assert "this check would also accept an output of zeros. Make it assert" in judged(X, check=forgetful).message


@pytest.mark.parametrize(
    ("dtype", "check", "weak"),
    [
        ("float32", lambda output: (output >= 0) & (output <= 1), True),
        ("float32", lambda output: output >= 0, True),
        ("float32", lambda output: output <= 0, True),
        ("float32", lambda output: abs(output) < 0.5, False),
        ("int32", lambda output: (output >= 0) & (output < 128), True),
        ("int32", lambda output: (output > -128) & (output <= 0), True),
        ("int32", lambda output: abs(output) <= 1, False),
        ("uint8", lambda output: output == 0, False),
        ("bool", lambda output: output | ~output, True),
    ],
    ids=range(9),
)
def test_a_check_of_zeros_must_test_more_than_a_sign_or_a_range(judged, dtype, check, weak):
    assert ("far from the zeros" in judged(np.zeros(4, dtype), check=check).message) == weak


@pytest.mark.parametrize("dtype", ["float16", "float32", "int32"])
def test_any_tolerance_that_bounds_an_output_of_zeros_is_a_gate(judged, dtype):
    assert judged(np.zeros(4, dtype), x=np.zeros(4, dtype), atol=1000).status == "passed"


def test_the_examples_of_a_property_are_one_gate_which_any_with_values_closes(judged):
    def error(*examples):
        with weak_gate.pooled() as pool:
            assert {judged(x, x=x, atol=atol).status for x, atol in examples} == {"passed"}
        return pool.error and pool.error.severity

    loose, tight, loose_zeros, tight_zeros, empty = (X, 20), (X, 0), (X * 0, np.inf), (X * 0, 0), (X[:0], 0)
    assert [error(loose, tight), error(tight, loose), error(loose_zeros, tight), error(empty, tight)] == [None] * 4
    assert [error(loose, loose), error(loose, tight_zeros), error(loose_zeros), error(empty)] == ["error"] * 4
    assert judged(X, atol=20).status == "failed"


@pytest.mark.parametrize(("steps", "weak"), [(1, False), (4, True)])
def test_shuffled_inputs_may_move_an_output_by_one_step_of_its_type(judged, steps, weak):
    def total(x):
        return np.float16(1 + (0 if np.array_equal(x, X) else steps / 1024))

    assert bool(judged(total(X), reference=total, atol=0.01).findings) == weak


def test_a_reference_that_refuses_one_shuffled_input_is_tried_with_the_other(tmp_path):
    def reference(ordered, small):
        assert np.array_equal(ordered, X)
        return ordered + small

    case = Case(kernel=print, args=(X, X / 1000), reference=reference, atol=0.1)
    (warning,) = judge(BLANK, case, X + X / 1000, tmp_path, ["k"]).findings
    assert "argument 1 shuffled" in warning.message


@pytest.mark.parametrize("error", [ZeroDivisionError, SystemExit, KeyboardInterrupt])
def test_a_check_that_raises_on_a_wrong_answer_has_rejected_it_unless_it_was_interrupted(judged, error):
    def check(output):
        if not np.array_equal(output, X):
            raise error

    if error is KeyboardInterrupt:
        with pytest.raises(KeyboardInterrupt):
            judged(X, check=check)
    else:
        assert judged(X, check=check).findings == []


def test_a_wrong_answer_keeps_its_fractions_as_a_torch_tensor(judged):
    torch = pytest.importorskip("torch")
    x = torch.tensor([0.25, 0.5, 0.75])
    assert "mean in every element" in judged(x, x=x, check=lambda output: output.sum() == 1.5).findings[0].message


def test_a_mean_along_an_axis_that_one_output_lacks_is_still_tried(judged):
    (warning,) = judged((X, X[0]), reference=lambda x: (x, x[0]), atol=1.5).findings
    assert "mean along axis 1" in warning.message


def test_one_large_element_in_a_long_output_is_enough_to_reject_zeros(judged):
    x = np.full(2**16, 1e-3, np.float32)
    x[1] = 5
    assert judged(x.copy(), x=x, atol=0.01).status == "passed"


def test_a_reference_with_fewer_outputs_for_shuffled_inputs_gives_no_wrong_answer(judged):
    def reference(x):
        return (x, x) if np.array_equal(x, X) else (X + 0.05,)

    assert judged((X, X), reference=reference, atol=0.1).findings == []
