"""Cases on several ranks, each a process on a core of its own."""

import pytest

from tests.backends.neuron.running import SUITES, run

RANKS = SUITES / "device_ranks.py"


@pytest.mark.parametrize(("lnc", "visible", "cores"), [(1, "1-7", [2, 3]), (2, "0-3", [0, 1])])
def test_one_neff_runs_on_adjacent_cores_and_the_slowest_rank_counts(sdk, monkeypatch, lnc, visible, cores):
    monkeypatch.setenv("NEURON_RT_VISIBLE_CORES", visible)
    result = run(sdk, "summed", lnc, RANKS)
    assert result.status == "passed", result.message
    assert len(sdk.events("compile")) == 1
    assert sorted(event["core"] for event in sdk.events("load")) == cores
    assert result.metrics["simulator_max_abs_diff"] == 0
    assert result.metrics["device_latency_p50_us"] == pytest.approx(21)  # the stand-in's rank r takes 20 + r


def test_a_wrong_output_on_one_rank_fails(sdk):
    sdk.plan("execute", "corrupt")
    result = run(sdk, "summed", suite=RANKS)
    assert (result.status, "differ in launch 1" in result.message) == ("failed", True)


def test_a_rank_that_fails_ends_the_others_and_is_named(sdk):
    sdk.plan("load", "NRT_RESOURCE(4): Failed to load model")
    result = run(sdk, "summed", suite=RANKS)
    assert result.status == "failed"
    assert "NRT_RESOURCE" in result.message
    assert "while loading: on rank " in result.message


@pytest.mark.parametrize(
    ("name", "visible", "reason"),
    [("summed", "0,2", "2 ranks need 2 adjacent logical cores"), ("two_programs", "0-3", "a NEFF of its own")],
)
def test_what_cannot_run_is_skipped_with_the_reason(sdk, monkeypatch, name, visible, reason):
    monkeypatch.setenv("NEURON_RT_VISIBLE_CORES", visible)
    result = run(sdk, name, 2, RANKS)
    assert (result.status, reason in result.message) == ("skipped", True)
    assert sdk.events("load") == []
