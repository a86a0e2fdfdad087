"""These need a real device and the real SDK (`trnlab doctor --install-sdk` builds it)."""

import pytest

from tests.backends.neuron.running import TORCH, run_on
from trnlab.backends.neuron.backend import Neuron
from trnlab.backends.neuron.first_contact import run_checks
from trnlab.backends.neuron.readiness import survey

pytestmark = [pytest.mark.neuron, pytest.mark.timeout(3600)]


@pytest.fixture(scope="module")
def toolkit():
    found = survey("run", "trn2", "pinned", build=False)
    if found.problems:
        pytest.skip(found.problems[0])
    return found


def test_first_contact(toolkit, tmp_path):
    assert [check for check in run_checks(toolkit, "trn2", tmp_path, compile_only=False) if not check.ok] == []


@pytest.mark.parametrize("lnc", [1, 2])
@pytest.mark.parametrize("name", ["plain", "closure[factor=3.0]", "structured", "twelve_outputs", "in_place", "chain"])
def test_kernels_agree_with_the_simulator(toolkit, tmp_path, monkeypatch, name, lnc):
    monkeypatch.setenv("TRNLAB_ON_DEVICE", "1")
    if (name, lnc) == ("in_place", 2):
        pytest.skip("both cores would add 1")
    result = run_on(Neuron(toolkit, 600), tmp_path, name, lnc)
    assert result.status == "passed", result.message
    assert result.metrics["simulator_max_abs_diff"] == 0
    assert 1 < result.metrics["device_latency_p50_us"] < 1000


@pytest.mark.parametrize("name", ["one_graph", "model[patched_layers=2]"])
def test_torch_runs_beside_the_kernel(toolkit, tmp_path, monkeypatch, name):
    monkeypatch.setenv("TRNLAB_ON_DEVICE", "1")
    result = run_on(Neuron(toolkit, 1800), tmp_path, name, suite=TORCH)
    assert result.status == "passed", result.message
    assert result.metrics["speedup"] > 0
