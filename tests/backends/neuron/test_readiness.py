import json
import subprocess
import sys
from pathlib import Path

import pytest

import trnlab
from tests.backends.neuron.running import run
from tests.standins.sdk import VERSIONS
from trnlab.backends.neuron import host, install, profile, system
from trnlab.backends.neuron.readiness import Toolkit, survey
from trnlab.cases.errors import UnfitEnvironmentError, UsageError


def device(cores, gib=96, **fields):
    return {"neuroncore_ids": cores, "memory_size": gib << 30, "neuron_processes": [], **fields}


def test_a_listing_gives_physical_cores_whatever_its_lnc():
    chips = [device(cores, logical_neuroncore_config=2, instance_type="trn2.48xlarge") for cores in ([0, 1], [62, 63])]
    assert host.parse_listing(json.dumps(chips)) == host.Host("trn2.48xlarge", "trn2", (0, 1, 2, 3, 124, 125, 126, 127))


def test_an_older_listing_has_no_lnc_or_instance_type():
    chip = device([0, 1], 32, neuron_processes=[{"pid": 7, "command": ""}])
    assert host.parse_listing(json.dumps([chip])) == host.Host("trn1 x1", "trn1", (0, 1), ("7",))


def test_a_listing_may_be_an_object_that_holds_the_devices_with_a_notice_around_it():
    listing = {"instance": {"instance_type": "trn2.3xlarge"}, "logical_neuroncore_config": 2, "chips": [device([0])]}
    text = f"[WARN] --json-output is going away\n{json.dumps(listing, indent=2)}\ndone"
    assert host.parse_listing(text) == host.Host("trn2.3xlarge", "trn2", (0, 1))
    assert host.parse_listing(json.dumps(listing | {"chips": []})) is None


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


@pytest.mark.parametrize("tools", ["2.33.38.0", "2.34.29.0"])
@pytest.mark.parametrize(
    ("answer", "said"),
    [
        ("no-device", "No Neuron device"),
        ("[]", "No Neuron device"),
        ('{"chips": [{"ids": [0]}]}', r'(?s)can read.*"ids"'),
    ],
)
def test_no_device_is_told_from_a_listing_that_cannot_be_read(sdk, tools, answer, said):
    sdk.set(tools=tools)
    sdk.plan("neuron-ls", answer)
    with pytest.raises(UnfitEnvironmentError, match=said):
        host.probe()


@pytest.mark.parametrize(("runtime", "remedy"), [("2.35.30.0-a1", "=2.35.33.*"), ("2.36.8.0-b2", "--install-sdk")])
def test_nrtpy_must_match_the_runtime_library(sdk, runtime, remedy):
    sdk.set(runtime=runtime)
    (problem,) = survey("run", "trn2", "pinned", build=False).problems
    assert all(words in problem for words in ("nrtpy 2.35.33", runtime, remedy))


def test_nki_must_match_its_compiler_and_a_runtime_with_a_known_hang_is_named(sdk):
    sdk.set(runtime="2.35.30.0-a1")
    sdk.add_environment("nrtpy", {"nrtpy": "2.35.30"})
    sdk.add_environment("nki", {"nki": "0.7.0", "neuronx-cc": "2.29.16866.0"})
    toolkit = survey("run", "trn2", "pinned", build=False)
    assert ["belongs with neuronx-cc 2.28, not 2.29.16866.0" in problem for problem in toolkit.problems] == [True]
    assert ["can hang" in caution for caution in toolkit.cautions] == [True]


def test_without_the_runtime_library_kernels_compile_and_models_are_skipped(sdk):
    sdk.set(runtime="")
    toolkit = survey("compile", "trn2", "pinned", build=False)
    assert toolkit.problems == []
    assert "Install aws-neuronx-runtime-lib" in toolkit.gaps["torch"]


def test_the_users_settings_are_among_the_versions_and_a_bad_one_is_refused(sdk, monkeypatch):
    for name, value in {
        "NEURON_RT_EXEC_TIMEOUT": "9",
        "NEURON_RT_VISIBLE_CORES": "0",
        "TRNLAB_WARMUP_S": "nan",
    }.items():
        monkeypatch.setenv(name, value)
    assert Toolkit().versions == {"NEURON_RT_EXEC_TIMEOUT": "9"}
    with pytest.raises(UsageError, match="TRNLAB_WARMUP_S"):
        survey("run", "trn2", "pinned", build=False)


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


def test_on_a_2_34_host_nrtpy_follows_the_runtime_and_a_case_runs(bare):
    bare.set(runtime="2.36.8.0-standin", tools="2.34.29.0")
    toolkit = survey("run", "trn2", "pinned", build=True)
    assert (toolkit.problems, toolkit.cautions, toolkit.host.machine) == ([], [], "standin.trn2")
    assert (toolkit.versions["nrtpy"], toolkit.versions["nki"]) == ("2.36.8+standin", "0.7.0+standin")
    assert run(bare, "plain", toolkit=toolkit).status == "passed"


def test_a_trial_brings_the_runtime_that_its_nrtpy_needs_or_is_refused(bare, monkeypatch):
    for program in "apt-get", "dpkg-deb":
        bare.add_program(program, "debian.py", program)
    monkeypatch.setattr(system, "APT_SOURCE", Path(__file__))
    bare.plan("apt", "Could not resolve the repository")
    (problem,) = survey("run", "trn2", "latest", build=True).problems
    assert all(version in problem for version in ("nrtpy 2.36.8", "2.35.33.0"))
    toolkit = survey("run", "trn2", "latest", build=True)
    assert (toolkit.problems, toolkit.versions["aws-neuronx-runtime-lib"]) == ([], "2.36.8.0-standin")
    assert run(bare, "plain", toolkit=toolkit).status == "passed"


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
