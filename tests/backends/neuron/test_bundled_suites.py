"""The bundled suites go through the device path as they are."""

import pytest

from tests.backends.neuron.running import run, without_torch

pytest.importorskip("torch")


@pytest.mark.parametrize("lnc", [1, 2])
@pytest.mark.parametrize(
    ("suite", "name"),
    [
        ("attention", "normal[shape=(2,256,160),dtype=float16]"),
        ("vocab_mask", "shard[shape=(3,4,5),shard=plain,dtype=int64]"),
        ("embedding_bag", "zero_weights[accumulate=float16]"),
        ("top_p", "small[batch=32,vocabulary=3]"),
    ],
)
def test_a_small_case_passes_and_agrees_with_the_simulator(sdk, suite, name, lnc):
    result = run(sdk, name, lnc, suite, without_torch(sdk))
    assert result.status == "passed", result.message
    assert result.metrics["simulator_max_abs_diff"] == 0
    assert result.metrics["device_latency_p50_us"] == pytest.approx(20 * result.metrics["launches"])


def test_a_formula_of_one_graph_is_timed_as_the_kernel_is(sdk):
    """This one gets torch from `trnlab.require`, and takes int64 indices."""
    result = run(sdk, "widths[width=8,accumulate=float32]", suite="embedding_bag")
    assert (result.status, result.details.get("speedup_method")) == ("passed", "nrtpy benchmark"), result.findings
    assert result.metrics["torch_device_latency_p50_us"] == pytest.approx(60)
    assert result.metrics["speedup"] == pytest.approx(60 / result.metrics["device_latency_p50_us"])
    timings = [(event["mode"], event["iterations"]) for event in sdk.events("benchmark")]
    assert timings == [("device", 1), ("host", 100)] * 2
