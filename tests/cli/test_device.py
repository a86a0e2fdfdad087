"""`trnlab device` and `trnlab doctor` from end to end, on the stand-in SDK."""

import json
import re
import shutil
import zipfile

import pytest
from click.testing import CliRunner

from tests.backends.neuron.running import SUITES
from tests.tracking.stores import new_store
from trnlab.cli import main
from trnlab.tracking import Store

HARDWARE_FAULT = "Uncorrectable HBM memory error is detected.\nNRT_TIMEOUT(5): Failed to execute model"
NO_DRIVER = "Unable to determine Neuron Driver version.\nNRT_FAILURE(1): init"
SIZED = ("--suite", "device_kernels.py", "-k", "sized")


@pytest.fixture
def project(tmp_path, monkeypatch):
    folder = shutil.copytree(SUITES, tmp_path / "a project")
    monkeypatch.chdir(folder)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", new_store(folder))
    monkeypatch.setenv("TRNLAB_WHEEL", __file__)  # saves packing a real one
    return folder


def trnlab(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def device(project, *arguments):
    results = project / "results.jsonl"
    results.unlink(missing_ok=True)
    ended = trnlab("device", "--results", str(results), *arguments)
    return ended, [json.loads(line) for line in results.read_text().splitlines()] if results.exists() else []


def test_a_sweep_at_both_lncs_shares_the_cores_and_is_tracked(sdk, project):
    sdk.set(physical_cores=2, load_s=0.2)  # the stand-in objects if two jobs ever share a pair
    ended, results = device(project, *SIZED, "--jobs", "2")
    assert ended.exit_code == 0, ended.output
    assert sorted((result["lnc"], result["status"]) for result in results) == [(1, "passed")] * 3 + [(2, "passed")] * 3
    stored = Store().results(results[0]["run_id"], project / "fetched")
    assert all({"1-scale/kernel.neff", "1-scale/profile.ntff"} <= result.artifacts.keys() for result in stored)
    assert Store().provenance(None).versions["neuronx-cc"] == "2.28.7631.0+standin"

    assert len(sdk.events("compile")) == len(sdk.events("load")) == 6
    assert "Not stored" not in ended.output, "a core's lock is no file of the user's"


def test_an_interrupted_sweep_is_finished_with_its_own_options(sdk, project):
    sdk.plan("load", "", NO_DRIVER)
    ended, (first, *_) = device(project, *SIZED, "--lnc", "2", "--jobs", "1", "--seed", "7", "--timeout", "77")
    assert ended.exit_code == 3
    refused = trnlab("device", "--resume", first["run_id"], "--seed", "8")
    assert (refused.exit_code, "another --seed" in refused.output) == (2, True)

    ended, results = device(project, "--resume", first["run_id"], "--jobs", "1")
    assert ended.exit_code == 0, ended.output
    assert [(result["params"]["rows"], result["lnc"]) for result in results] == [(1, 2), (2, 2), (3, 2)]
    assert len(sdk.events("load")) == 4
    finished = Store().provenance(None)
    assert (finished.seed, finished.options["timeout"]) == (7, 77)

    with (project / "device_helpers.py").open("a") as helpers:
        helpers.write("# edited\n")
    assert "its kernels changed" in trnlab("device", "--resume", first["run_id"]).output


def test_a_hardware_fault_discards_the_sweep(sdk, project):
    sdk.plan("execute", "", "", HARDWARE_FAULT)
    ended, (passed, faulted, _) = device(project, *SIZED, "--lnc", "1", "--jobs", "1")
    assert ended.exit_code == 3
    assert "Replace the instance" in ended.output
    assert (faulted["details"]["failure"], faulted["metrics"]) == ("hardware-fault", {})
    assert Store().history("neuron") == []
    refused = trnlab("device", "--resume", passed["run_id"])
    assert (refused.exit_code, "hardware fault" in refused.output) == (2, True)


def test_compiling_needs_no_device(sdk, project):
    sdk.plan("neuron-ls", "no-device")
    sdk.plan("compile", "", "[NCC_INKI003] Insufficient number of outputs")
    ended, results = device(project, *SIZED, "--lnc", "1", "--jobs", "1", "--compile-only")
    assert ended.exit_code == 1
    assert [result["status"] for result in results] == ["passed", "failed", "passed"]
    assert "trnlab device --compile-only --suite" in results[1]["message"]
    assert not any("latency" in metric for result in results for metric in result["metrics"])


def test_torch_is_timed_on_this_cpu_once_per_case(project):
    pytest.importorskip("torch")
    arguments = "--backend", "torch", "--torch-device", "cpu", "--suite", "device_torch.py", "-k", "fault=none"
    ended, (result,) = device(project, *arguments)
    assert ended.exit_code == 0, ended.output
    assert "framework" in ended.output
    assert result["metrics"]["host_latency_p50_us"] > 0


@pytest.mark.parametrize("command", ["device", "doctor"])
def test_without_a_device_nothing_is_logged(sdk, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    sdk.plan("neuron-ls", "no-device")
    ended = trnlab(command)
    assert (ended.exit_code, "No Neuron device" in ended.output) == (3, True)
    assert list(tmp_path.iterdir()) == [sdk.root]


@pytest.mark.parametrize(
    "arguments",
    [
        ["--torch-device", "cpu"],
        ["--backend", "torch"],
        ["--backend", "torch", "--torch-device", "cpu", "--compile-only"],
    ],
)
def test_options_that_contradict_each_other_are_wrong_usage(arguments):
    assert trnlab("device", *arguments).exit_code == 2


@pytest.mark.parametrize(("setting", "option", "said"), [("0.8", [], "[tool.trnlab]"), ("0.7", ["--nki=0.6"], "--nki")])
def test_another_release_than_the_installed_one_is_refused_before_the_sweep(sdk, project, setting, option, said):
    (project / "pyproject.toml").write_text(f'[tool.trnlab]\nnki = "{setting}"\n')
    ended, results = device(project, *SIZED, *option)
    assert (ended.exit_code, results, sdk.events()) == (2, [], [])
    assert f"{said} asks for NKI" in ended.output
    assert "nki 0.7.0+standin" in ended.output


def test_doctor_tries_every_stage_at_each_lnc_on_the_same_cores(sdk, tmp_path):
    ended = trnlab("doctor", "--report", str(tmp_path / "report.md"))
    assert ended.exit_code == 0, ended.output
    assert [(event["lnc"], event["core"]) for event in sdk.events("load")] == [(1, 0), (2, 0), (1, 0)]
    report = (tmp_path / "report.md").read_text()
    assert "ok     torch.compile: exact: True" in report
    assert "ok     tensor names: exact: True; the NEFF takes total.must_alias_input, pair_0, pair_1" in report
    assert "warm-up: 44.00 µs at once, and 20.00 µs after 5 s" in report
    for said in "nki.runtime is not available", "2 events for each run", "1.00 times total_time", '"total_time"':
        assert said in report


def unpacked(bundle):
    with zipfile.ZipFile(bundle) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


def test_doctor_reports_what_fails_and_bundles_it_without_credentials(sdk, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up-secret-key")
    monkeypatch.setenv("NEURON_CC_FLAGS", "--cache_dir=https://me:made-up-password@cache.invalid")
    sdk.set(processes=[{"pid": 7, "command": 'serve --key "made-up-neighbour"'}])
    sdk.plan("execute", "corrupt", "corrupt", HARDWARE_FAULT)
    sdk.plan("benchmark-device", "No nc_exec_running events, says made-up-secret-key")
    ended = trnlab("doctor", "--report", str(tmp_path / "report.md"), "--bundle", str(tmp_path / "bundle.zip"))
    assert ended.exit_code == 3
    report, bundle = (tmp_path / "report.md").read_text(), unpacked(tmp_path / "bundle.zip")
    assert "FAILED LNC 1: run: exact: False" in report
    assert "ok     LNC 1: trace" in report
    assert "FAILED LNC 2: [hardware-fault]" in report
    assert "call: model.benchmark(" in bundle["failed-calls.txt"]
    assert "NEURON_RT_VISIBLE_CORES=0" in bundle["stages/lnc1/output.log"]
    assert json.loads(bundle["versions.json"])["environments"]["nrtpy"]["nrtpy"] == "2.35.33+standin"
    assert '"neuroncore_ids"' in bundle["neuron-ls.txt"]
    assert not re.findall(r"made-up|i-0standin", ended.output + report + "".join(bundle.values()))


def test_doctor_bundles_what_it_found_on_a_machine_that_is_not_fit(sdk, tmp_path):
    sdk.plan("neuron-ls", *['{"chips": [{"ids": [0]}]}'] * 2)
    assert trnlab("doctor", "--bundle", str(tmp_path / "bundle.zip")).exit_code == 3
    bundle = unpacked(tmp_path / "bundle.zip")
    assert "no device list that trnlab can read" in bundle["report.md"]
    assert '"ids": [0]' in bundle["neuron-ls.txt"]


def test_a_listing_with_other_keys_gives_away_no_neighbour_or_instance(sdk, tmp_path):
    processes = [{"CommandLine": "serve made-up-key"}, {"argv": ["serve", "made-up [key]", "made-up"]}]
    sdk.plan("neuron-ls", *[json.dumps({"host": "i-0123456789abcdef0", "processes": processes, "cores": 8})] * 2)
    assert trnlab("doctor", "--bundle", str(tmp_path / "bundle.zip")).exit_code == 3
    bundle = unpacked(tmp_path / "bundle.zip")
    assert '"argv": "***"}], "cores": 8' in bundle["neuron-ls.txt"]
    assert not re.findall(r"made-up|i-0123", "".join(bundle.values()))


def test_the_bundle_says_where_a_user_gave_up_before_the_trial(sdk, tmp_path, monkeypatch):
    def never_imports(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("trnlab.backends.neuron.readiness.find_environment", never_imports)
    assert trnlab("doctor", "--bundle", str(tmp_path / "bundle.zip")).exit_code
    assert "in never_imports" in unpacked(tmp_path / "bundle.zip")["report.md"]
