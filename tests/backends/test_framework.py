import pytest

from tests.backends.neuron.running import TORCH, run_on, toolkit_of
from trnlab.backends.framework import Torch, describe_machine
from trnlab.backends.neuron.readiness import Toolkit
from trnlab.cases.errors import UnfitEnvironmentError

torch = pytest.importorskip("torch")


def on(device, folder, name):
    return run_on(Torch(device, describe_machine(device), Toolkit(), 60), folder, name, suite=TORCH)


def test_a_formula_is_timed_on_the_cpu_and_labelled_as_the_frameworks(tmp_path):
    result = on("cpu", tmp_path, "formulas[fault=none]")
    assert (result.status, result.backend, result.method) == ("passed", "torch", "framework time, wall clock")
    assert result.machine.startswith("cpu: ")
    assert result.metrics["max_abs_err"] == 0
    assert list(result.samples) == ["host_latency"]
    assert len(result.samples["host_latency"]) == 10
    assert result.metrics["host_latency_min_us"] == min(result.samples["host_latency"]) > 0


@pytest.mark.parametrize(
    ("name", "status", "said"),
    [
        ("formulas[fault=inexact]", "passed", "outside the kernel's tolerance"),
        ("formulas[fault=nan]", "failed", "NaN"),
        ("formulas[fault=shape]", "failed", "has shape (1, 16)"),
        ("formulas[fault=absent]", "skipped", "no torch_reference"),
        ("model[patched_layers=2]", "passed", ""),
    ],
)
def test_what_is_timed_is_checked(tmp_path, name, status, said):
    result = on("cpu", tmp_path, name)
    assert result.status == status
    assert said in result.message


def test_a_formula_is_timed_on_a_neuron_device(sdk):
    result = run_on(Torch("neuron", "standin.trn2", toolkit_of(sdk), 120), sdk.root, "one_graph", suite=TORCH)
    assert (result.status, result.metrics["max_abs_err"]) == ("passed", 0)
    assert result.method.startswith("framework time")
    assert len(result.samples["host_latency"]) == 10
    assert not sdk.events("compile")


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_a_missing_gpu_is_refused():
    with pytest.raises(UnfitEnvironmentError, match="No CUDA device"):
        describe_machine("cuda")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_formula_is_timed_by_cuda_events(tmp_path):
    result = on("cuda", tmp_path, "formulas[fault=none]")
    assert result.status == "passed"
    assert {clock: len(samples) for clock, samples in result.samples.items()} == {
        "device_latency": 10,
        "host_latency": 10,
    }
