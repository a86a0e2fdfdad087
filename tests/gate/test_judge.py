import json
from dataclasses import replace

import numpy as np
import pytest
from pydantic import ValidationError

from tests.gate.results import Lab, line, measured, result
from trnlab.cases.result import Result
from trnlab.gate import Point, Rerun, Thresholds


@pytest.fixture
def lab():
    return Lab()


def outcomes(lab, values):
    return [lab.outcome(value) for value in values]


def test_an_estimate_may_rise_by_two_percent_and_no_more(lab):
    assert outcomes(lab, [100, 102, 102.01]) == ["no-baseline", "unchanged", "regressed"]


def test_small_steps_add_up(lab):
    assert outcomes(lab, [100, 100.9, 101.8]) == ["no-baseline", "unchanged", "unchanged"]
    assert "+2.7% (100.0 -> 102.7 µs) in small steps" in lab.run(102.7).message


def test_the_level_follows_an_improvement(lab):
    assert outcomes(lab, [100, 80, 100])[1:] == ["improved", "regressed"]


def test_running_again_does_not_move_the_baseline(lab):
    lab.run(100)
    lab.run(result(50, status="failed"))
    lab.run(50, complete=False)
    assert outcomes(lab, [150, 150, 150, 100]) == ["regressed"] * 3 + ["unchanged"]


def test_a_partial_sweep_hides_nothing(lab):
    lab.run(100)
    assert lab.outcome(result(5, case="suite/other")) == "new"
    assert lab.outcome(150) == "regressed"


def test_an_acceptance_restarts_only_the_level_that_regressed(lab):
    lab.run(result(100, 1e-3))
    lab.run(result(150, 1.9e-3))
    lab.accept()
    assert [v.outcome for v in lab.run(result(151, 2.5e-3)).verdicts] == ["unchanged", "regressed"]
    assert outcomes(lab, [154, 100, 150]) == ["regressed", "improved", "regressed"]


def test_a_failure_cannot_be_accepted(lab):
    lab.run(100)
    lab.run(result(150, status="failed"))
    lab.accept()
    assert lab.outcome(150) == "regressed"


def test_estimates_of_two_models_are_not_compared(lab):
    lab.run(100)
    (verdict,) = lab.run(result(200, model_version="2")).verdicts
    assert (verdict.outcome, verdict.reason) == ("no-baseline", "other-model")
    assert "timing model 1" in verdict.message


def test_a_new_model_hides_no_growth_of_the_error(lab):
    lab.run(result(100, 1e-4))
    assert [v.outcome for v in lab.run(result(200, 1e-3, model_version="2")).verdicts] == ["no-baseline", "regressed"]
    lab.accept()
    assert [v.outcome for v in lab.run(result(300, 1e-3, model_version="3")).verdicts] == ["no-baseline", "unchanged"]


@pytest.mark.parametrize(("count", "idle"), [(32, True), (16, False)], ids=["all-the-work", "its-own-half"])
def test_an_idle_core_is_named_before_the_lines(lab, count, idle):
    lab.run(result(100, lnc=2, profile=[line(84, "nisa.nc_matmul(a, b)", 32, 90, cores=2)]))
    message = lab.run(result(190, lnc=2, profile=[line(84, "nisa.nc_matmul(a, b)", count, 180)])).message
    assert message.startswith("estimated latency +90.0% (100.0 -> 190.0 µs), with one core now idle: ") == idle


def test_the_estimate_beside_a_measurement_is_not_gated(lab):
    lab.run(measured(10, estimate=100))
    assert lab.run(measured(10, estimate=200)).status == "passed"


def test_the_message_names_line_bottleneck_commit_and_versions(lab):
    def run(count, busy_us, bottleneck, commit, numpy, flags):
        profile = [line(84, "nisa.dma_copy(a, b)", count, busy_us)]
        one = result(90 + busy_us, profile=profile, details={"bottleneck": bottleneck}, toolchain={"flags": flags})
        return lab.run(one, commit=commit, versions={"numpy": numpy})

    run(64, 10, "tensor", "aaaa", "2.1", "")
    run(512, 48, "dma", "bbbb", "2.1", "")
    assert run(512, 48, "dma", "cccc", "2.2", "-O1").message == (
        "estimated latency +38.0% (100.0 -> 138.0 µs), since bbbb: "
        "attention.py:84 dma_copy: 64 -> 512 transfers, +38 µs; now DMA-bound; flags (none) -> -O1; numpy 2.1 -> 2.2"
    )


@pytest.mark.parametrize(
    ("own", "on_old_inputs", "outcome"),
    [(110, 100, "unchanged"), (110, 110, "regressed"), (90, 110, "regressed"), (90, 100, "unchanged")],
)
def test_under_a_new_seed_the_baselines_inputs_decide(lab, own, on_old_inputs, outcome):
    lab.run(result(100, code_hash="same"))
    first = result(own, code_hash="same")
    judged = lab.run(first, seed=1)
    rerun = lab.gate.wants_rerun(judged)
    assert rerun == (first.series, 0)
    assert lab.gate.judge(first, (rerun, result(on_old_inputs))).verdicts[0].outcome == outcome


def test_a_seed_with_a_stale_level_does_not_hide_the_loss_of_an_improvement(lab):
    lab.run(100, seed=1)
    lab.run(50)
    judged = lab.run(100, seed=1)
    rerun = lab.gate.wants_rerun(judged)
    assert lab.gate.judge(result(100), (rerun, result(100))).status == "regressed"
    assert lab.gate.judge(result(100), (rerun, result(50))).status == "passed"


def test_an_estimate_that_a_new_seed_leaves_as_it_was_needs_no_second_run(lab):
    lab.run(100)
    judged = lab.run(100, seed=1)
    assert lab.gate.wants_rerun(judged) is None


def test_shapes_that_a_new_seed_changes_are_compared_on_the_old_seeds(lab):
    lab.run(result(100, inputs="int32[7]"))
    first = result(300, inputs="int32[9]")
    judged = lab.run(first, seed=1)
    rerun = lab.gate.wants_rerun(judged)
    assert lab.gate.judge(first, (rerun, result(290, inputs="int32[7]"))).status == "regressed"


def test_arguments_of_another_shape_start_a_level_of_their_own(lab):
    lab.run(result(100))
    lab.run(result(100, inputs="float32[128,16384]"))
    small = lab.run(result(40, inputs="float32[128,2048]")).verdicts[0]
    assert (small.reason, "were float32[128,16384], and are now float32[128,2048]" in small.message) == (
        "other-inputs",
        True,
    )
    assert lab.outcome(result(100, inputs="float32[128,16384]")) == "unchanged"
    assert lab.outcome(result(50, inputs="float32[128,2048]")) == "regressed"


def erring(error, dtype="float32", spread=0.3, scale=4.0):
    metrics = {"output_scale": scale, "rms_err": error * spread}
    return result(error=error, metrics=metrics, details={"output_dtype": dtype})


@pytest.mark.parametrize(
    ("before", "after", "seed", "outcome"),
    [
        pytest.param(erring(1e-4), erring(1e-3), 0, "regressed", id="tenfold"),
        pytest.param(erring(1e-4), erring(1.5e-4), 0, "unchanged", id="a-little"),
        pytest.param(erring(1e-3), erring(1e-4), 0, "improved", id="better"),
        pytest.param(erring(0), erring(0), 0, "unchanged", id="exact"),
        pytest.param(erring(0), erring(1e-4), 0, "regressed", id="no-longer-exact"),
        pytest.param(erring(0), erring(1e-6), 0, "unchanged", id="last-bits-of-another-blas"),
        pytest.param(erring(0), erring(1e-6, scale=1e-4), 0, "regressed", id="small-outputs-have-small-last-bits"),
        pytest.param(erring(0), erring(2**-6, "bfloat16", 0.005), 0, "unchanged", id="a-few-roundings-tipped"),
        pytest.param(erring(0), erring(2**-8, "bfloat16"), 0, "regressed", id="every-element-off"),
        pytest.param(erring(0), erring(1, "int32", scale=1e9), 0, "regressed", id="integers-have-no-last-bits"),
        pytest.param(erring(1e-4), erring(3e-4), 1, "unchanged", id="other-inputs"),
        pytest.param(erring(1e-4), erring(1e-3), 1, "regressed", id="tenfold-on-other-inputs"),
    ],
)
def test_error_growth(lab, before, after, seed, outcome):
    lab.run(before)
    assert lab.outcome(after, seed=seed) == outcome


def test_an_error_cannot_creep(lab):
    assert outcomes(lab, [erring(1e-4 * 1.3**n) for n in range(4)])[1:] == ["unchanged", "unchanged", "regressed"]


@pytest.fixture
def steady(lab):
    for value in np.random.default_rng(0).normal(100, 0.3, 12):
        lab.run(measured(value))
    return lab


def again(*samples, **rest):
    return Rerun(measured().series, 0), measured(*samples, **rest)


def test_a_measurement_fails_only_if_it_repeats(steady):
    first = measured(110)
    assert steady.gate.wants_rerun(steady.gate.judge(first))
    assert not steady.gate.wants_rerun(steady.gate.judge(measured(100)))
    assert "confirmed by a second run" in steady.gate.judge(first, again(109)).message
    cleared = steady.gate.judge(first, again(100))
    assert (cleared.status, cleared.message) == ("passed", "")
    assert "did not repeat" in cleared.verdicts[0].message


def test_a_confirming_run_that_crashes_clears_nothing(steady):
    judged = steady.gate.judge(measured(110), again(status="error", message="timed out"))
    assert judged.status == "regressed"
    assert "timed out" in judged.message


def test_an_accepted_measurement_keeps_its_known_noise(steady):
    steady.run(measured(130))
    steady.accept()
    assert outcomes(steady, [measured(130.2), measured(135)]) == ["unchanged", "regressed"]


def test_drift_is_caught_until_it_is_accepted(steady):
    value = 100
    while (judged := steady.run(measured(value := value * 1.0007))).status == "passed":
        assert value < 105
    assert "by slow drift" in judged.message
    steady.accept()
    assert outcomes(steady, [measured(value)] * 20) == ["unchanged"] * 20


def test_the_wall_clock_has_a_verdict_and_a_margin_of_its_own(lab):
    lab.run(measured(samples={"device_latency": [10], "host_latency": [100]}))
    slower = lab.run(measured(samples={"device_latency": [10], "host_latency": [900]}))
    assert [(v.metric, v.outcome) for v in slower.verdicts] == [
        ("device_latency", "unchanged"),
        ("host_latency", "regressed"),
    ]
    assert "time outside the device 90.0 -> 890.0 µs" in slower.message
    slower = lab.run(measured(samples={"device_latency": [210], "host_latency": [301]}))
    assert "it follows the time on the device (outside it, 90.0 -> 91.0 µs)" in slower.message
    for _ in range(9):
        lab.run(measured(samples={"device_latency": [10], "host_latency": [100]}))
    assert lab.run(measured(samples={"device_latency": [10], "host_latency": [108]})).status == "passed"
    assert lab.run(measured(samples={"device_latency": [10], "host_latency": [115]})).status == "regressed"
    lab.run(measured(100, clock="host_latency", backend="torch"))
    assert "framework's host latency +50.0%" in lab.run(measured(150, clock="host_latency", backend="torch")).message


def test_a_chosen_baseline_replaces_the_history(lab):
    lab.run(100)
    lab.run(150)
    assert lab.outcome(150, baseline=[lab.sweeps[1]]) == "unchanged"
    assert lab.outcome(150) == "regressed"
    lab.accept()
    assert lab.outcome(150, baseline=[lab.sweeps[0]]) == "regressed"


def test_vanished_cases_are_those_that_a_planned_suite_lost(lab):
    kept, gone, large = (result(1, case=f"suite/{name}") for name in ("kept", "gone", "large"))
    lab.sweep([kept, gone, result(1, case="other/case"), result(1, case="suite/kept", lnc=2)])
    lab.sweep([kept, gone, large], full=True)
    lab.sweep([kept], filtered=True)
    assert lab.gate.vanished([kept.series]) == []
    lab.sweep([kept])
    assert lab.gate.vanished([replace(kept.series, method="another")]) == [gone.series]


def test_a_suite_vanishes_only_from_the_configured_ones(lab):
    kept, gone, passing = (result(1, case=f"{name}/case") for name in ("kept", "gone", "passing"))
    lab.sweep([kept, gone], all_suites=True)
    lab.sweep([passing])
    assert lab.gate.vanished([passing.series]) == []
    lab.sweep([kept], all_suites=True)
    assert lab.gate.vanished([kept.series]) == [gone.series]


def test_a_suite_that_is_skipped_whole_has_not_vanished(lab):
    case, unlisted = result(1), result(case="suite/*", status="skipped")
    lab.run(case, all_suites=True)
    for each in (unlisted, case):
        lab.run(each, all_suites=True)
        assert lab.gate.vanished([each.series]) == []


def test_later_patterns_win_and_brackets_are_literal():
    rules = [{"match": "a/*", "estimate_pct": 5, "error_factor": 9}, {"match": "a/f[n=1*", "estimate_pct": 50}]
    thresholds = Thresholds(estimate_pct=1, cases=rules)
    limits = [thresholds.for_case(case) for case in ("b/f[n=1]", "a/fn", "a/f[n=1]")]
    assert [(one.estimate_pct, one.error_factor) for one in limits] == [(1, 2), (5, 9), (50, 9)]


def test_infinity_switches_a_rule_off():
    lab = Lab(thresholds=Thresholds(**dict.fromkeys(["estimate_pct", "latency_pct", "error_factor"], float("inf"))))
    lab.sweep([result(1, 0), measured(1)])
    for judged in lab.sweep([result(100, 1), measured(100)]):
        assert Result.model_validate_json(judged.model_dump_json()).status == "passed"


@pytest.mark.parametrize("setting", [{"estimate_pct": -1}, {"latency_pct": float("nan")}, {"estimate": 2}])
def test_bad_thresholds_are_refused(setting):
    with pytest.raises(ValidationError):
        Thresholds(**setting)


def test_a_point_survives_json(lab):
    lab.run(100)
    point = Point.of(lab.run(result(150, 1e-3, toolchain={"flags": "-O1"})))
    assert Point(*json.loads(json.dumps(point))) == point
