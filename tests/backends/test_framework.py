from types import SimpleNamespace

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
    result = run_on(Torch("neuron", "standin.trn2", toolkit_of(sdk), 120), sdk.root, "long_sort", suite=TORCH)
    assert (result.status, result.metrics["max_abs_err"]) == ("passed", 0)
    assert result.method.startswith("framework time")
    assert len(result.samples["host_latency"]) == 10
    assert not sdk.events("compile")


@pytest.mark.parametrize("tensor", [torch.ones(1, 5)[:, 0], torch.ones(0, 3), torch.tensor(True), torch.eye(2, 3).T])
def test_a_tensor_of_any_layout_comes_back_as_an_array(tensor):
    from trnlab.backends.neuron.stages.stage_tensors import to_numpy

    assert (to_numpy(tensor).shape, to_numpy(tensor).tolist()) == (tensor.shape, tensor.tolist())


def test_cuda_events_bracket_each_warm_call_and_give_microseconds(monkeypatch):
    """With a made-up GPU that, like a real one, gives milliseconds, and only for finished events that keep time."""
    from trnlab.backends.neuron.stages.stage_tensors import time_by_cuda_events

    gpu = SimpleNamespace(queued_ms=0.0, finished_ms=0.0)
    durations_ms = iter([9, 9, 0.25, 0.5, 0.75])

    class Event:
        def __init__(self, enable_timing=False):
            assert enable_timing

        def record(self):
            self.at_ms = gpu.queued_ms

        def elapsed_time(self, end):
            assert end.at_ms <= gpu.finished_ms
            return end.at_ms - self.at_ms

    def call():
        gpu.queued_ms += next(durations_ms)

    monkeypatch.setattr(torch.cuda, "Event", Event)
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: setattr(gpu, "finished_ms", gpu.queued_ms))
    assert time_by_cuda_events(call, warmup=2, runs=3) == [250, 500, 750]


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
