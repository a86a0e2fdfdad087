"""The rules' figures and words, and when a case is run again."""

import math

import pytest

from tests.gate.results import Lab, measured, result
from trnlab.gate import Thresholds


@pytest.fixture
def lab():
    return Lab()


@pytest.mark.parametrize(
    ("dtype", "mantissa_bits", "units"),
    [("float8_e5m2", 2, 1), ("float8_e4m3", 3, 1), ("bfloat16", 7, 1), ("float16", 10, 1), ("float32", 23, 8)],
)
def test_a_few_elements_may_be_off_by_the_last_place_of_their_type(lab, dtype, mantissa_bits, units):
    def erring(error):
        return result(error=error, metrics={"output_scale": 4, "rms_err": error / 100}, details={"output_dtype": dtype})

    allowed = 4 * units / 2**mantissa_bits
    lab.run(erring(0))
    assert [lab.outcome(erring(error)) for error in (allowed, 1.01 * allowed)] == ["unchanged", "regressed"]


@pytest.mark.parametrize(
    ("before", "after", "message", "detectable_pct"),
    [
        (2, 3, "error 2 -> 3", 100),
        (2, 7, "max_abs_err grew from 2 to 7 (3.5 times its baseline), though inside tolerance", 100),
        (0, 7, "max_abs_err grew from 0 to 7 (no longer exact), though inside tolerance", None),
    ],
)
def test_the_verdict_on_an_error(lab, before, after, message, detectable_pct):
    lab.run(result(error=before))
    (verdict,) = lab.run(result(error=after)).verdicts
    assert (verdict.message, verdict.detectable_pct) == (message, detectable_pct)


@pytest.mark.parametrize(("limit", "detectable_pct"), [(5, 5), (math.inf, None)])
def test_the_verdict_on_an_estimate(limit, detectable_pct):
    lab = Lab(thresholds=Thresholds(estimate_pct=limit))
    lab.run(200, commit="abc")
    (verdict,) = lab.run(208).verdicts
    assert (verdict.change_pct, verdict.noise_pct, verdict.detectable_pct) == (pytest.approx(4), 0, detectable_pct)
    assert (verdict.compared_with, verdict.baseline_commit) == (["run0"], "abc")


@pytest.mark.parametrize(
    ("clock", "runs", "ending"),
    [
        ("device", 1, "1 run, could see +10.0%"),
        ("device", 4, "4 runs, could see +10.0%"),
        ("device", 5, "5 runs, could see +1.0%"),
        ("host", 2, "2 runs, could see +25.0%"),
        ("host", 51, "50 runs, could see +1.0%"),
    ],
)
def test_the_verdict_on_a_measurement(lab, clock, runs, ending):
    for _ in range(runs):
        lab.run(measured(100, clock=f"{clock}_latency"))
    message = lab.run(measured(150, clock=f"{clock}_latency")).message
    cause = "the kernel's code changed"
    assert message == f"{clock} latency +50.0% (100.0 -> 150.0 µs); noise 0.0% over {ending}: {cause}"


@pytest.mark.parametrize("runs", [1, 12])
def test_each_accepted_measurement_moves_all_runs_before_it(lab, runs):
    for _ in range(runs):
        lab.run(measured(100))
    for value in (200, 400, 800):
        lab.run(measured(value))
        lab.accept()
    (verdict,) = lab.run(measured(800)).verdicts
    assert (verdict.baseline, verdict.noise_pct) == pytest.approx((800, 0))


@pytest.mark.parametrize(("error", "seed", "again"), [(2, 1, False), (2.1, 1, True), (2.1, 0, False)])
def test_an_error_that_more_than_doubles_on_new_inputs_is_taken_again_on_the_old(lab, error, seed, again):
    lab.run(result(error=1))
    judged = lab.run(result(error=error), seed=seed)
    assert lab.gate.wants_rerun(judged) == ((judged.series, 0) if again else None)


@pytest.mark.parametrize(("seed", "again"), [(0, True), (1, False), (2, True)])
def test_other_shapes_are_taken_again_on_the_last_runs_seed_unless_they_came_from_it(lab, seed, again):
    for earlier in (0, 1):
        lab.run(result(100, inputs="int32[7]"), seed=earlier)
    judged = lab.run(result(100, inputs="int32[9]"), seed=seed)
    assert lab.gate.wants_rerun(judged) == ((judged.series, 1) if again else None)


def test_the_history_and_the_runs_that_the_gate_still_needs(lab):
    lab.run(100)
    lab.run(150)
    lab.accept()
    for value in (145, 140, 141, 142, 200, 201, 202):
        judged = lab.run(value)
    history = lab.gate.history(judged, "estimated_latency_us")
    assert [reading.value for reading in history] == [100, 150, 145, 140, 141, 142, 200, 201]
    accepted, lowest, newest, first_regression = "run1", "run3", "run5", "run6"
    assert lab.gate.runs_in_use(judged.series, "estimated_latency_us") == {accepted, lowest, newest, first_regression}
    assert lab.gate.history(judged, "max_abs_err") == []
    assert lab.gate.runs_in_use(judged.series, "max_abs_err") == set()


@pytest.mark.parametrize(("commit", "named"), [("0123456789", "01234567"), ("", "run0")])
def test_a_case_that_failed_in_the_baseline_says_where(lab, commit, named):
    lab.run(result(status="failed"), commit=commit)
    (verdict,) = lab.run(100).verdicts
    assert (verdict.reason, verdict.message) == ("did-not-pass", f"no baseline yet: in {named} the status was failed")


@pytest.mark.parametrize(("seed", "loosened"), [(0, ["atol 0.01 -> 0.0101"]), (1, [])])
def test_a_tolerance_that_grew_on_the_same_inputs_is_listed(lab, seed, loosened):
    lab.run(result(100, tolerances={"atol": 0.01, "rtol": 0.1, "rounded": 1}))
    now = result(100, tolerances={"atol": 0.0101, "rtol": 0.05, "rounded": 1.0001, "new": 1})
    assert lab.run(now, seed=seed).loosened == loosened


@pytest.mark.parametrize(("error", "outcome"), [(4, "unchanged"), (4.1, "regressed")])
def test_without_a_second_run_an_error_on_new_inputs_may_be_four_times_as_large(lab, error, outcome):
    lab.run(result(error=1))
    assert lab.outcome(result(error=error), seed=1) == outcome


@pytest.mark.parametrize(("value", "ending"), [(550, "since aaaa"), (551, "since aaaa (+300.0% at first)")])
def test_a_regression_that_has_grown_by_more_than_half_says_how_it_began(lab, value, ending):
    lab.run(100)
    lab.run(400, commit="aaaa")
    assert lab.run(value, commit="bbbb").message.endswith(ending)


@pytest.mark.parametrize(("value", "again"), [(102, False), (102.01, True)])
def test_an_estimate_over_the_limit_of_another_seeds_level_is_taken_again_on_that_seed(lab, value, again):
    lab.run(value, seed=1)
    lab.run(100)
    judged = lab.run(value, seed=1)
    assert lab.gate.wants_rerun(judged) == ((judged.series, 0) if again else None)


@pytest.mark.parametrize("second", [measured(100, status="failed"), measured()], ids=["wrong-output", "no-samples"])
def test_only_a_sound_second_run_clears_a_measurement(lab, second):
    lab.run(measured(100))
    judged = lab.run(measured(150))
    judged = lab.gate.judge(measured(150), (lab.gate.wants_rerun(judged), second))
    assert (judged.status, "a second run gave no figure" in judged.message) == ("regressed", True)
