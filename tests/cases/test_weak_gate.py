"""Cases that would pass whatever the kernel did, each beside its valid twin."""

import numpy as np
import pytest

from tests.cases.judging import X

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
    ],
    ids=range(14),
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
