import math

import numpy as np
import pytest

from trnlab.gate import judge_latency


def runs(levels, noise=0.003, seed=0):
    rng = np.random.default_rng(seed)
    return [list(level * rng.normal(1, noise) * rng.normal(1, 0.001, 20)) for level in levels]


def test_a_verdict_gives_change_noise_runs_and_reach():
    history = runs([100] * 30, noise=0.01)
    verdict = judge_latency(history, [110.0])
    assert verdict.regressed is True
    assert verdict.change_pct == pytest.approx(10, abs=1)
    assert verdict.noise_pct == pytest.approx(1, abs=0.4)
    assert list(verdict.compared_with) == list(range(30))
    limit = verdict.baseline * (1 + verdict.detectable_pct / 100)
    assert judge_latency(history, [limit * 1.0001]).regressed
    assert not judge_latency(history, [limit * 0.9999]).regressed


@pytest.mark.parametrize(
    ("levels", "noise", "candidate", "regressed"),
    [
        pytest.param([100] * 20, 0, 100.5, False, id="below-the-least-effect"),
        pytest.param([100] * 20, 0, 102, True, id="quiet-case-sees-2%"),
        pytest.param([100] * 20, 0.05, 105, False, id="inside-the-spread-between-runs"),
        pytest.param([100] * 19 + [50], 0.003, 100, False, id="one-lucky-run"),
        pytest.param([100] * 15 + [300] + [100] * 4, 0.003, 106, True, id="one-spike-does-not-blind"),
        pytest.param([100] * 20 + [130] * 3, 0.003, 130, False, id="a-step-that-was-let-in"),
        pytest.param([100] * 20 + [130] * 20, 0.003, 130, False, id="an-old-step-is-no-drift"),
        pytest.param([100] * 20 + [130] * 20, 0.003, 135, True, id="an-old-step-does-not-blind"),
        pytest.param([130] * 40 + [100] * 5, 0.003, 110, True, id="follows-an-improvement"),
        pytest.param([100], 0, 106, False, id="one-run-knows-no-noise"),
        pytest.param([100], 0, 115, True, id="one-run-sees-a-large-change"),
    ],
)
def test_rule(levels, noise, candidate, regressed):
    assert judge_latency(runs(levels, noise), [candidate]).regressed is regressed


def test_slow_samples_within_a_run_are_ignored():
    assert not judge_latency(runs([100] * 10), [100.0] * 10 + [900.0] * 10).regressed


def test_an_improvement_is_told_apart():
    verdict = judge_latency(runs([100] * 10), [80.0])
    assert (verdict.regressed, verdict.improved) == (False, True)


def test_no_history_gives_no_baseline():
    verdict = judge_latency([], [80.0])
    assert (verdict.regressed, verdict.baseline) == (False, None)


@pytest.mark.parametrize("candidate", [[], [float("nan")], [0.0], [-1.0], [float("inf")]])
def test_an_unusable_candidate_is_refused(candidate):
    with pytest.raises(ValueError, match=r"no samples|positive and finite"):
        judge_latency([[1.0]], candidate)


def test_slow_drift_is_held_against_the_best_level():
    levels = [120] * 20 + [100] * 10 + [100 * 1.001**n for n in range(60)]
    verdict = judge_latency(runs(levels), [levels[-1]])
    assert (verdict.regressed, verdict.drifted) == (True, True)
    assert verdict.baseline == pytest.approx(100, abs=0.5)
    assert not judge_latency(runs(levels), [100.0]).regressed


def test_false_alarms_are_rare_on_normal_noise():
    history = runs([100] * 700, noise=0.02, seed=1)
    alarms = [judge_latency(history[index - 100 : index], history[index]).regressed for index in range(100, 700)]
    assert np.mean(alarms) < 0.01


def test_the_noise_and_the_margin_of_a_history_worked_by_hand():
    """Of three runs only the newest lies above the median. A run's weight halves with every 20 later ones."""
    weight = 1 / (1 + 0.5 ** (1 / 20) + 0.5 ** (2 / 20))
    noise = math.sqrt(2 * math.pi) * weight * math.log(1.05)
    margin = math.hypot(math.log(1.1), 2.8 * noise * (1 + 6 / 3))
    verdict = judge_latency([[100], [100], [105]], [120])
    assert (verdict.baseline, verdict.change_pct) == pytest.approx((100, 20))
    assert (verdict.noise_pct, verdict.detectable_pct) == pytest.approx(100 * np.expm1([noise, margin]))


@pytest.mark.parametrize(("length", "is_noise"), [(4, True), (5, False)])
def test_a_slow_stretch_is_noise_while_it_is_a_minority_of_nine_runs(length, is_noise):
    assert (judge_latency([[100]] * 10 + [[110]] * length + [[100]] * 10, [100]).noise_pct > 0) == is_noise


@pytest.mark.parametrize(("end", "drifted"), [(102.9, False), (103.1, True)])
def test_without_noise_drift_counts_from_three_percent(end, drifted):
    levels = [100] * 9 + [*np.linspace(100, end, 20)] + [end] * 9
    verdict = judge_latency([[level] for level in levels], [end])
    assert (verdict.regressed, verdict.drifted) == (drifted, drifted)
