"""Torch on the device: formulas and models. Each stage here imports torch, which takes seconds."""

import dataclasses

import pytest

from tests.backends.neuron.running import TORCH, run, toolkit_of, without_torch

pytest.importorskip("torch")


def test_a_formula_of_two_graphs_is_compared_trace_with_trace(sdk):
    result = run(sdk, "two_graphs", suite=TORCH)
    assert result.details["speedup_method"] == "one traced run of each"
    assert result.metrics["speedup"] == pytest.approx(2 * 60 / 20)


def test_without_native_torch_a_kernel_still_runs_and_a_model_is_skipped(sdk):
    toolkit = without_torch(sdk)
    kernel = run(sdk, "one_graph", suite=TORCH, toolkit=toolkit)
    assert kernel.status == "passed"
    assert "speedup" not in kernel.metrics
    assert any("no torch here" in finding.message for finding in kernel.findings)
    model = run(sdk, "model[patched_layers=2]", suite=TORCH, toolkit=toolkit)
    assert (model.status, model.message) == ("skipped", "no torch here")


def test_a_model_is_compiled_whole_judged_timed_and_profiled(sdk):
    result = run(sdk, "model[patched_layers=2]", lnc=2, suite=TORCH)
    assert result.status == "passed", result.message
    assert [event["fullgraph"] for event in sdk.events("torch-compile")] == [True, True]
    assert (result.details["traced_ops"], result.metrics["max_abs_err_stock"]) == ('{"twice": 6}', 0)
    assert {clock: len(samples) for clock, samples in result.samples.items()} == {"host_latency": 5}
    assert result.metrics["pairs_per_second_nki"] == pytest.approx(4e6 / result.metrics["host_latency_p50_us"])
    assert result.metrics["pairs_per_second_stock"] == pytest.approx(4e6 / result.metrics["torch_host_latency_p50_us"])
    kept = {(name.partition("/")[0], name.rpartition(".")[2]) for name in result.artifacts}
    assert {(role, kind) for role in ("nki", "stock") for kind in ("neff", "ntff", "pftrace")} <= kept


def test_a_model_that_skips_a_kernel_or_falls_back_to_the_cpu_fails(sdk):
    sdk.plan("fallback", "aten::sort")
    result = run(sdk, "alone[patched_layers=1]", suite=TORCH)
    assert result.status == "failed"
    assert "twice was launched 3 times, but at least 6" in result.message
    assert "the nki model ran aten::sort on the CPU" in result.message


@pytest.mark.parametrize(("step", "status"), [("torch-timed", "error"), ("torch-profile", "passed")])
def test_a_model_is_judged_although_its_timing_or_its_profile_fails(sdk, step, status):
    sdk.plan(step, "NRT status: 4, out of device memory")
    result = run(sdk, "alone[patched_layers=2]", suite=TORCH)
    assert (result.status, "max_abs_err" in str(result.metrics)) == (status, True), result.message
    assert ("host_latency_p50_us" in result.metrics) == (status == "passed")
    assert "out of device memory" in result.message + str(result.findings)
    assert "nki/profile/graph-1.neff" in result.artifacts


def test_a_model_compiles_without_a_device(sdk):
    toolkit = dataclasses.replace(toolkit_of(sdk), host=None)
    sdk.set(physical_cores=0)
    result = run(sdk, "alone[patched_layers=2]", suite=TORCH, toolkit=toolkit, compile_only=True)
    assert result.status == "passed", result.message
    assert [event["core"] for event in sdk.events("torch-compile")] == [None]
    assert "nki/profile/graph-1.neff" in result.artifacts
