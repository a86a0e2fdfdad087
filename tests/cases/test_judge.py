import numpy as np
import pytest
from ml_dtypes import bfloat16

from tests.cases.judging import BLANK, X
from trnlab import Case
from trnlab.cases.arrays import copy_inputs
from trnlab.cases.judge import judge


def changed(position, value):
    output = X.copy()
    output[position] = value
    return output


def test_metrics_of_a_small_error(judged):
    result = judged(changed((1, 2), 7.25), atol=0.5)
    assert result.status == "passed"
    assert result.metrics == pytest.approx(
        {"max_abs_err": 0.25, "rms_err": 0.25 / 12**0.5, "output_scale": 12, "tolerance_used": 0.5, "mismatches": 0}
    )


def test_a_mismatch_says_where_and_how_large_and_keeps_the_arrays(judged):
    result = judged(changed((2, 1), 13), atol=0.5, rtol=0.1)
    assert result.status == "failed"
    assert "1 of 12 elements" in result.message
    assert "worst at [2, 1]: got 13, expected 10, off by 3 where 1.5 is allowed" in result.message
    with np.load(result.artifacts["mismatch.npz"]) as saved:
        assert set(saved) == {"args[0]", "output", "expected", "difference"}
        assert saved["difference"][2, 1] == saved["difference"].sum() == 3


@pytest.mark.parametrize(
    ("output", "fields", "message"),
    [
        (changed((0, 1), np.nan), {"atol": np.inf}, "got NaN"),
        (changed((0, 1), np.nan), {"reference": lambda x: changed((0, 1), np.nan)}, "got NaN"),
        (changed((0, 1), np.nan).astype(bfloat16), {"check": lambda *_: True}, "1 NaN, the first at [0, 1]"),
        (X, {"reference": lambda x: changed((0, 1), np.inf), "rtol": 1}, "expected inf"),
        (X[None], {}, "shape (1, 3, 4), but (3, 4)"),
        (X.astype(np.float16), {}, "dtype float16, but float32"),
        (X.astype(np.int32), {}, "dtype int32"),
        (X, {"reference": lambda x: x.astype(bfloat16)}, "dtype float32, but bfloat16"),
        (X.astype(bfloat16), {"reference": lambda x: x.astype(np.float64)}, "dtype bfloat16"),
        (X, {"output_dtype": "bfloat16"}, "dtype float32, but bfloat16"),
        (None, {}, "the kernel returned nothing"),
        (X, {"reference": lambda x: None}, "the reference returned nothing"),
        ((X, X), {}, "the kernel gave output[0], output[1], but"),
        ((X, X + 1), {"reference": lambda x: (x, x)}, "output[1] is wrong"),
        (np.array([2**60 + 1]), {"reference": lambda x: np.array([2**60])}, "off by 1"),
        (np.uint8([0]), {"reference": lambda x: np.uint8([255]), "atol": 1}, "off by 255"),
        (X.astype(np.complex64), {}, "the kernel's output is not an array of real numbers"),
        (X, {"reference": lambda x: x + 1j}, "the reference's output is not an array of real numbers"),
        ({"a": X, "b": X}, {"reference": lambda x: {"a": x, "c": x}}, "but the reference gave"),
        (X, {"reference": lambda x: x.astype(np.int64)}, "dtype float32, but int64"),
        (X.astype(np.int32), {"x": X.astype(np.int64)}, "dtype int32, but int64"),
        (X, {"launched": ()}, "no kernel was launched"),
        (X, {"min_launches": {"k": 2}}, "1 times, but at least 2 are required; the launches were of k (1)"),
        (X, {"check": lambda *_: False}, "the check returned False"),
        (X, {"check": lambda output, x: output > 1}, "the check returned False"),
        (X, {"check": lambda output, x: np.testing.assert_array_less(output, x)}, "test_judge.py:"),
    ],
    ids=range(26),
)
def test_what_never_passes(judged, output, fields, message):
    result = judged(output, **fields)
    assert result.status == "failed"
    assert message in result.message
    assert np.isfinite(list(result.metrics.values())).all()


@pytest.mark.parametrize(
    ("output", "fields"),
    [
        (X, {"reference": lambda x: x.astype(np.float64)}),
        (X.astype(bfloat16), {"x": X.astype(bfloat16), "reference": lambda x: x.astype(np.float32)}),
        (np.int32([3, 3, 3]), {"reference": lambda x: x.argmax(axis=1)}),
        (changed((0, 0), -np.inf), {"reference": lambda x: changed((0, 0), -np.inf)}),
        ([X, X > 3], {"reference": lambda x: (x, x > 3)}),
        ({"b": X, "a": -X}, {"reference": lambda x: {"a": -x, "b": x}}),
        ((X, X[:0]), {"reference": lambda x: (x, x[:0])}),
        (np.float32(78), {"reference": np.sum}),
        (X, {"reference": lambda x: x.tolist()}),
    ],
    ids=range(9),
)
def test_what_passes_without_a_warning(judged, output, fields):
    result = judged(output, **fields)
    assert (result.status, result.message, result.findings) == ("passed", "", [])


def test_a_check_logs_its_figures_even_when_it_fails(judged):
    answer = {"pearson": np.float32(0.5), "isolated": True, "model": "tiny", "lengths": [1, 2], "failures": ["too low"]}
    result = judged(X, check=lambda *_: answer, launched=["k", "k"], min_launches={"k": 2})
    assert (result.status, result.message) == ("failed", "the check failed: too low")
    assert result.metrics == {"pearson": 0.5, "isolated": 1, "traced_ops": 2}
    assert result.details.items() >= {"model": "tiny", "lengths": "[1, 2]", "traced_ops": '{"k": 2}'}.items()


def test_a_check_cannot_replace_what_the_lab_measured(tmp_path):
    case = Case(kernel=print, args=(X,), check=lambda output: {"estimated_latency_us": 1, "total": output.sum()})
    result = judge(BLANK.model_copy(update={"metrics": {"estimated_latency_us": 9}}), case, X, tmp_path, ["k", "j"])
    assert result.metrics == {"estimated_latency_us": 9, "total": 78, "traced_ops": 2}


@pytest.mark.parametrize("reference", [lambda x, shift: x + shift, lambda x, **named: x + named["tile"] - 511])
def test_an_oracle_gets_the_keywords_that_it_names(judged, reference):
    assert judged(X + 1, kwargs={"shift": 1, "tile": 512}, reference=reference).status == "passed"


def test_no_one_sees_what_another_wrote_into_the_inputs(judged):
    def in_place(x):
        x *= 2
        return x

    x = X.copy()
    assert judged(X * 2, x=x, reference=in_place).status == "passed"
    (first, second), _ = copy_inputs(Case(kernel=print, args=(x, x), check=bool))
    assert first is second
    first += 1
    np.testing.assert_array_equal(x, X)


def softmax_attention(q, k, v):
    weights = np.exp(0.125 * q.T @ k)
    return weights / weights.sum(axis=1, keepdims=True) @ v


@pytest.mark.parametrize("dtype", [np.float64, bfloat16])
@pytest.mark.parametrize(("draw", "weak"), [("random", True), ("standard_normal", False)])
def test_attention_on_uniform_inputs_is_a_weak_gate(tmp_path, draw, weak, dtype):
    rng = np.random.default_rng(0)
    args = tuple(getattr(rng, draw)(shape) for shape in [(16, 64), (16, 4096), (4096, 128)])
    case = Case(kernel=print, args=args, reference=lambda *args: softmax_attention(*args).astype(dtype), atol=1e-2)
    result = judge(BLANK, case, case.reference(*args), tmp_path, ["k"])
    assert result.status == "passed"
    assert [(f.kind, f.severity, f.file) for f in result.findings] == [("weak-gate", "warning", __file__)] * weak


@pytest.mark.parametrize(
    ("output", "fields", "accepted"),
    [
        (X, {"atol": 6}, "mean"),
        (X, {"atol": 1.5}, "mean along axis 1"),
        (X * 1e-3 + X * X, {"reference": lambda x: x * 1e-3 + X * X, "atol": 0.1}, "shuffled inputs"),
        (X, {"check": lambda output, x: output.max() == x.max()}, "elements shuffled"),
        (X, {"check": lambda output, x: output == x}, None),
        (X * 0, {"reference": lambda x: x * 0}, None),
    ],
    ids=range(6),
)
def test_the_weak_gate_warning_names_the_wrong_answer(judged, output, fields, accepted):
    result = judged(output, **fields)
    assert result.status == "passed"
    assert [accepted in finding.message for finding in result.findings] == ([True] if accepted else [])


@pytest.mark.parametrize(("count", "idle"), [(2, 1), (3, 0), (3, 1), (3, 2)])
def test_an_input_that_hardly_matters_is_named(tmp_path, count, idle):
    args = tuple(X * (1e-3 if position == idle else 1) for position in range(count))
    case = Case(kernel=print, args=args, reference=lambda *args: sum(args), atol=0.1)
    (warning,) = judge(BLANK, case, sum(args), tmp_path, ["k"]).findings
    assert f"argument {idle} shuffled" in warning.message


def test_torch_tensors_are_judged_as_arrays_are(judged):
    torch = pytest.importorskip("torch")
    x = torch.arange(1.0, 13.0).reshape(3, 4).bfloat16()
    assert judged(x, x=x).status == "passed"
    assert "worst at [0, 0]" in judged(x + 1, x=x).message
    (warning,) = judged(x, x=x, check=lambda output, x: output.max() == x.max()).findings
    assert "shuffled" in warning.message


def test_an_exact_output_uses_none_of_its_tolerance(judged):
    assert [judged(X, atol=atol).metrics["tolerance_used"] for atol in (0, 0.5)] == [0, 0]
    assert set(judged(X[:0], x=X[:0], allow_weak_gate=True).metrics.values()) == {0}


def test_the_metrics_of_several_outputs_are_those_of_all_their_elements(judged):
    result = judged((X + 1, X[0] - 3, X[:0]), reference=lambda x: (x, x[0], x[:0]), atol=0.5)
    rms = ((12 * 1**2 + 4 * 3**2) / 16) ** 0.5
    assert result.metrics == pytest.approx(
        {"max_abs_err": 3, "rms_err": rms, "output_scale": 12, "tolerance_used": 6, "mismatches": 16}
    )


def test_the_kept_arrays_leave_out_the_largest_that_do_not_fit_and_those_that_need_pickle(judged, monkeypatch):
    def kept():
        result = judged(X[0], kwargs={"names": np.array([None])}, reference=lambda x: x[1])
        with np.load(result.artifacts["mismatch.npz"]) as saved:
            return set(saved)

    assert kept() == {"args[0]", "output", "expected", "difference"}
    monkeypatch.setattr("trnlab.cases.evidence._MISMATCH_BYTES", 4 * (4 + 4 + 8))  # the difference is in float64
    assert kept() == {"output", "expected", "difference"}
    monkeypatch.setattr("trnlab.cases.evidence._MISMATCH_BYTES", 4 * (4 + 4 + 8) - 1)
    assert kept() == {"output", "expected"}


def test_a_built_in_without_a_signature_may_be_the_kernel_and_the_reference(tmp_path):
    case = Case(kernel=max, args=(X[0],), reference=max, mutates=(0,))
    assert case.name_of(0) == 0
    assert judge(BLANK, case, np.float32(4), tmp_path, ["k"]).status == "passed"
