import json
import subprocess
import sys
from pathlib import Path

import pytest

import trnlab
from tests.standins.sdk import VERSIONS
from trnlab.backends.neuron import host, install, profile
from trnlab.backends.neuron.readiness import survey
from trnlab.cases.errors import UnfitEnvironmentError, UsageError


def device(cores, gib=96, **fields):
    return {"neuroncore_ids": cores, "memory_size": gib << 30, "neuron_processes": [], **fields}


def test_a_listing_gives_physical_cores_whatever_its_lnc():
    chips = [device(cores, logical_neuroncore_config=2, instance_type="trn2.48xlarge") for cores in ([0, 1], [62, 63])]
    assert host.parse_listing(json.dumps(chips)) == host.Host("trn2.48xlarge", "trn2", (0, 1, 2, 3, 124, 125, 126, 127))


def test_an_older_listing_has_no_lnc_or_instance_type():
    chip = device([0, 1], 32, neuron_processes=[{"pid": 7, "command": ""}])
    assert host.parse_listing(json.dumps([chip])) == host.Host("trn1 x1", "trn1", (0, 1), ("7",))


def test_profiles_add_up_in_microseconds_and_percent():
    text = json.dumps(
        {
            "n_1": {"total_time": 1e-5, "mfu_estimated_percent": 0.1, "spill_save_bytes": 5, "total_exec_time": 1e-5},
            "n_2": {"total_time": 3e-5, "mfu_estimated_percent": 0.5, "spill_save_bytes": 0},
            "n_3": {"total_time": 0},
            "s_1": {"models": []},
        }
    )
    expected = {"profile_total_us": 40, "profile_mfu_pct": 40, "profile_spill_save_bytes": 5}
    assert profile.profile_metrics(profile.parse_summaries(text)) == pytest.approx(expected)


def test_a_fit_machine(sdk):
    toolkit = survey("run", "trn2", "pinned", build=False)
    toolkit.require_fit()
    assert toolkit.host == host.Host("standin.trn2", "trn2", tuple(range(8)))
    assert toolkit.versions.items() >= (VERSIONS["nki"] | VERSIONS["nrtpy"]).items()


@pytest.mark.parametrize("answer", ["no-device", "[]", "unknown flag `json-output'"])
def test_no_device(sdk, answer):
    sdk.plan("neuron-ls", answer)
    with pytest.raises(UnfitEnvironmentError, match="neuron-ls"):
        host.probe()


def test_another_chip_than_the_target_is_wrong_usage(sdk):
    sdk.set(gib=32)
    with pytest.raises(UsageError, match="--target trn1"):
        survey("run", "trn2", "pinned", build=False)


def test_all_that_is_missing_is_named_at_once(sdk):
    sdk.add_environment("nki", {"nki": "0.0.1", "neuronx-cc": "1.0.post1"})
    sdk.add_environment("torch", {"torch-neuronx": "2.9.0.2.15"})
    sdk.plan("import-nrtpy", "libnrt.so.1: cannot open shared object file")
    toolkit = survey("run", "trn2", "pinned", build=False)
    compiler, runtime = toolkit.problems
    assert "nki 0.0.1 is PyPI's empty placeholder" in compiler
    assert "neuronx-cc 1.0.post1 is PyPI's empty placeholder" in compiler
    assert "--install-sdk" in compiler
    assert "aws-neuronx-runtime-lib" in runtime
    assert "older than 2.13" in toolkit.gaps["torch"]


@pytest.fixture
def bare(sdk, monkeypatch):
    """A machine with a device and no SDK."""
    sdk.add_program("python3.12", "python_venv.py")
    monkeypatch.setenv("TRNLAB_CACHE_DIR", str(sdk.root / "empty"))
    return sdk


def test_environments_are_built_once_from_the_pins(bare):
    toolkit = survey("run", "trn2", "pinned", build=True)
    toolkit.require_fit()
    assert toolkit.gaps == {}
    assert toolkit.versions.items() >= (VERSIONS["torch"] | VERSIONS["nrtpy"]).items()
    install.install("nki")
    assert [event["environment"] for event in bare.events("pip")] == ["nki", "nrtpy", "torch"]
    latest = survey("torch", "trn2", "latest", build=True)
    assert (latest.versions["nki"], latest.versions["torch-neuronx"]) == ("0.8.0+standin", "2.15.4.0.1+standin")


def test_nothing_is_installed_without_a_device(bare):
    bare.plan("neuron-ls", "no-device")
    assert "No Neuron device" in survey("run", "trn2", "pinned", build=True).problems[0]
    assert not bare.events("pip")


def test_a_failed_installation_is_explained_and_tried_again(bare):
    bare.plan("pip", "No matching distribution found for nrtpy")
    with pytest.raises(UnfitEnvironmentError, match="No matching distribution"):
        install.install("nrtpy")
    install.install("nrtpy")
    assert len(bare.events("pip")) == 2


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["--lnc", "1"], 3),
        (["--backend", "torch", "--torch-device=neuron"], 3),
        (["--backend=torch", "--torch-device", "cpu"], 0),
        (["--compile-only"], 0),
    ],
)
def test_the_sessions_first_check_needs_no_package(sdk, arguments, status):
    sdk.plan("neuron-ls", "no-device")
    code = f"import sys; sys.path.append({str(Path(trnlab.__file__).parents[1])!r}); import runpy; "
    code += "runpy.run_module('trnlab.backends.neuron.host', run_name='__main__')"
    done = subprocess.run([sys.executable, "-S", "-c", code, *arguments], capture_output=True, text=True, check=False)
    assert (done.returncode, "No Neuron device" in done.stderr) == (status, bool(status))
