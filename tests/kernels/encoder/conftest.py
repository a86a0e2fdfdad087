import os

import pytest

from trnlab import sim

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"


@pytest.fixture(autouse=True)
def _simulated_and_seeded():
    sim.install()
    pytest.importorskip("torch").manual_seed(0)


@pytest.fixture(params=[1, 2], ids=["lnc1", "lnc2"])
def lnc(request, monkeypatch):
    monkeypatch.setenv("NEURON_LOGICAL_NC_CONFIG", str(request.param))
    return request.param


@pytest.fixture
def launches(lnc):
    """The test's launches, none of which may have a finding."""
    with sim.record() as recorded:
        yield recorded
    assert [finding for launch in recorded for finding in launch.findings] == []
    assert {launch.lnc for launch in recorded} == {lnc}
