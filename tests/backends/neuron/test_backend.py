import json
from pathlib import Path

import numpy as np
import pytest

from tests.backends.neuron.running import run, toolkit_of


@pytest.mark.parametrize("lnc", [1, 2])
def test_a_case_is_compiled_run_timed_and_traced(sdk, monkeypatch, lnc):
    for name, value in ("NKI_SIMULATOR", "1"), ("NEURON_RT_RESET_CORES", "0"):  # the stand-in refuses both
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("NEURON_RT_ENABLE_DGE_NOTIFICATIONS", "1")  # and this one while timing
    result = run(sdk, "plain", lnc)

    assert (result.status, result.machine, result.method) == ("passed", "standin.trn2", "nrtpy benchmark")
    steps = [(event["step"], event.get("mode") or event.get("format")) for event in sdk.events()]
    assert steps == [
        ("compile", None),
        ("load", None),
        *[("execute", None)] * 2,
        ("benchmark", "device"),
        *[("warm-up", None)] * 2,
        ("benchmark", "host"),
        ("load-to-trace", None),
        *[("warm-up", None)] * 2,
        ("trace", None),
        ("view", "summary-json"),
        ("view", "perfetto"),
        ("view", "parquet"),
    ]
    assert sdk.events("compile")[0]["core"] is None
    assert (sdk.events("load")[0]["dge"], sdk.events("trace")[0]["dge"]) == (None, "1")
    assert {clock: len(samples) for clock, samples in result.samples.items()} == {
        "device_latency": 100,
        "host_latency": 100,
    }
    # The stand-in's cores are 2.2 times slower at first, and its second core takes 40% of the time of its first.
    expected = {
        "device_latency_min_us": 19.8,
        "device_latency_p50_us": 20.0,
        "device_latency_p90_us": 20.2,
        "device_latency_p99_us": 20.2,
        "host_latency_p50_us": 60.0,
        "compiler_estimate_us": 23 + lnc,
        "profile_total_us": 20.0,
        "profile_tensor_pct": 25.0,
        "profile_mfu_pct": 12.5,
        "profile_mbu_pct": 37.5,
        "profile_spill_reload_bytes": 2048,
        "max_abs_err": 0,
        "simulator_max_abs_diff": 0,
    }
    assert {name: result.metrics[name] for name in expected} == pytest.approx(expected)
    assert result.metrics["compile_s"] > 0
    assert result.metrics["estimate_ratio"] == pytest.approx(result.metrics["model_estimate_us"] / 20)
    assert "estimated_latency_us" not in result.metrics
    assert not [finding for finding in result.findings if finding.kind == "device"]
    kept = {"kernel.neff", "log-neuron-cc.txt", "profile.ntff", "ntff.pftrace", "summary.json"}
    assert {f"1-scale/{name}" for name in kept} <= result.artifacts.keys()
    assert result.toolchain["neuronx-cc"] == "2.28.7631.0+standin"


@pytest.mark.parametrize("name", ["structured", "twelve_outputs", "in_place"])
def test_arguments_and_outputs_of_every_form_reach_their_tensors(sdk, name):
    result = run(sdk, name)
    assert result.status == "passed", result.message
    assert result.metrics["simulator_max_abs_diff"] == 0


@pytest.mark.parametrize(
    "names",
    [("closure[factor=3.0]", "closure[factor=5.0]"), ("changed_global[offset=4.0]", "changed_global[offset=7.0]")],
)
def test_values_that_a_kernel_reads_from_outside_are_compiled_in_and_tell_neffs_apart(sdk, names):
    assert [run(sdk, name).status for name in names] == ["passed", "passed"]


def test_several_launches_add_up_and_are_all_compiled_before_the_first_run(sdk):
    result = run(sdk, "chain")
    assert result.status == "passed", result.message
    assert [event["step"] for event in sdk.events("compile", "load")] == ["compile"] * 2 + ["load"] * 3
    assert (result.metrics["launches"], result.metrics["neffs"]) == (3, 2)
    assert result.metrics["device_latency_p50_us"] == pytest.approx(60)
    assert result.metrics["profile_total_us"] == pytest.approx(60)
    assert len(json.loads(result.artifacts["2-scale/launch-3-samples-us.json"].read_text())["device_latency"]) == 100


def test_a_wrong_device_is_shown_beside_the_simulator_and_feeds_the_next_launch(sdk):
    sdk.plan("execute", "corrupt", "corrupt")
    result = run(sdk, "chain")
    assert result.status == "failed"
    assert result.metrics["simulator_max_abs_diff"] == 1
    assert "launch 1 (scale), output: 1 of 128 elements differ, most at [0, 5]" in result.message
    assert "launch 2" not in result.message
    kept = np.load(result.artifacts["1-scale/launch-1-device-and-simulator.npz"])
    assert kept["output device"][0, 5] == kept["output simulator"][0, 5] + 1


def test_a_second_run_that_differs_fails(sdk):
    sdk.plan("execute", "", "corrupt")
    result = run(sdk, "plain")
    assert (result.status, result.metrics["max_abs_err"]) == ("failed", 0)
    assert "not deterministic" in result.message


def test_the_parts_of_a_run_are_added_up_and_called_so(sdk):
    sdk.set(subgraphs=3)
    result = run(sdk, "plain")
    assert result.metrics["device_latency_p50_us"] == pytest.approx(20)
    assert any("several parts" in finding.message for finding in result.findings)


def test_the_profile_gives_the_time_of_each_line_in_this_machines_files(sdk):
    sdk.set(lines=True)
    once, thrice = run(sdk, "plain").measured_profile, run(sdk, "chain").measured_profile
    assert {line.engine for line in once} == {"dma", "vector"}
    assert all(line.text.startswith("nisa.") and Path(line.file).is_file() for line in once)
    assert sum(line.count for line in thrice) == 3 * sum(line.count for line in once)


def test_the_median_may_exceed_its_budget_by_five_percent(sdk):
    within, over = run(sdk, "budgeted[budget=19.1]"), run(sdk, "budgeted[budget=19.0]")
    assert (within.status, over.status) == ("passed", "failed")
    assert "budget of 19 µs" in over.message
    assert len(over.samples["device_latency"]) == 20


def test_an_error_finding_keeps_a_kernel_off_the_device_unless_told_otherwise(sdk):
    stopped = run(sdk, "faulty")
    assert stopped.status == "failed"
    assert "unwritten-output" in {finding.kind for finding in stopped.findings}
    assert "--ignore-findings" in stopped.message
    assert not sdk.events()

    forced = run(sdk, "faulty", ignore_findings=True)
    assert "device_latency_p50_us" in forced.metrics
    assert "unwritten-output" in {finding.kind for finding in forced.findings}


@pytest.mark.parametrize(
    ("name", "status", "said"),
    [
        ("no_launch", "failed", "no kernel was launched"),
        ("two_cores_only", "skipped", "scale[2] cannot run at LNC 1"),
        ("local_class", "error", "top level of a module"),
    ],
)
def test_what_cannot_run_on_a_device_says_why(sdk, name, status, said):
    result = run(sdk, name)
    assert result.status == status
    assert said in result.message
    assert not sdk.events()


def test_a_property_sweep_replays_a_few_examples_untimed(sdk):
    result = run(sdk, "drawn")
    assert (result.status, result.metrics["examples"]) == ("passed", 3)
    assert len(sdk.events("load")) == 3
    assert not sdk.events("benchmark", "view")
    assert sum(name.endswith("kernel.neff") for name in result.artifacts) == 3


def test_neffs_are_cached_by_all_that_decides_them(sdk, monkeypatch):
    def compiles(name="sized[rows=1]", **options):
        before = len(sdk.events("compile"))
        result = run(sdk, name, compile_only=True, **options)
        assert (result.status, result.backend) == ("passed", "neuron-compile"), result.message
        assert "1-scale/kernel.neff" in result.artifacts
        assert result.metrics["neffs_cached"] == (len(sdk.events("compile")) == before)
        return not result.metrics["neffs_cached"]

    assert compiles()
    assert not compiles()
    assert compiles("sized[rows=2]")
    assert compiles(lnc=2)
    assert compiles(toolkit=toolkit_of(sdk, nki={"nki": "0.7.0", "neuronx-cc": "2.29"}))
    monkeypatch.setenv("NEURON_CC_FLAGS", "--optlevel=1")
    assert compiles()
    assert not sdk.events("load")


def test_a_compiler_that_also_runs_the_kernel_gets_a_core(sdk):
    old = {"nki": "0.6.0+standin", "neuronx-cc": "2.27.5334.0"}
    sdk.add_environment("nki", old)
    assert run(sdk, "plain", toolkit=toolkit_of(sdk, nki=old)).status == "passed"
    assert sdk.events("compile")[0]["core"] == "0"


def test_an_overwritten_input_fails_unless_it_is_meant(sdk):
    refused = run(sdk, "overwrites[meant=False]")
    assert (refused.status, [finding.stack[-1].function for finding in refused.findings]) == ("failed", ["clobber"])
    assert not sdk.events()
    assert run(sdk, "overwrites[meant=True]", compile_only=True).status == "passed"
    later = run(sdk, "overwrites_later")
    assert (later.status, [finding.kind for finding in later.findings]) == ("failed", ["overwritten-input"])
