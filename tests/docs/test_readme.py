"""The README's commands, run as written in a copy of the project."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
import requests
from mlflow import MlflowClient

from tests.tracking.servers import free_port, running

ROOT = Path(__file__).parents[2]
README = (ROOT / "README.md").read_text(encoding="utf-8")
NOX = {words[2]: words for words in (shlex.split(line, comments=True) for line in re.findall(r"^nox .*", README, re.M))}
# pip finds every dependency installed already, so it installs the wheel alone and needs no index.
OFFLINE = {"PYTHONPATH": sysconfig.get_path("purelib"), "PIP_NO_INDEX": "1", "MLFLOW_TRACKING_URI": ""}


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("my clône")
    for name in ("src", "sessions"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("noxfile.py", "pyproject.toml", "constraints.txt", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    return folder


def command(session, *arguments):
    return [sys.executable, "-m", *NOX[session], *(["--", *arguments] if arguments else [])]


def options(clone):
    return {"cwd": clone, "env": os.environ | OFFLINE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}


def test_simulate_logs_the_wheel_it_built_and_ui_shows_the_run(clone):
    one_case = ["--suite", "vocab_mask", "-k", "shard=added,dtype=int32"]
    done = subprocess.run(command("simulate", *one_case), text=True, **options(clone))
    assert done.returncode == 0, done.stdout
    assert "2 passed" in done.stdout
    run_id = re.search(r"MLflow run (\w+)", done.stdout)[1]
    (wheel,) = MlflowClient(f"sqlite:///{clone}/mlruns/mlflow.db").list_artifacts(run_id, "wheel")
    assert wheel.file_size == next(clone.glob(".nox/simulate/tmp/*.whl")).stat().st_size

    port = free_port()
    with running(command("ui", "--port", str(port)), port, **options(clone)):
        shown = requests.get(f"http://127.0.0.1:{port}/api/2.0/mlflow/runs/get?run_id={run_id}", timeout=60)
    assert "passed" in shown.json()["run"]["info"]["run_name"]


@pytest.mark.skipif(any(Path("/dev").glob("neuron*")), reason="this machine has a device")
def test_device_says_what_is_missing_before_it_installs_anything(clone):
    done = subprocess.run(command("device"), text=True, **options(clone))
    assert done.returncode == 1
    assert "exit status 3" in done.stdout
    assert "pip install" not in done.stdout


def test_ci_runs_the_test_command():
    assert shlex.join(NOX["tests"]) in re.findall(r"^nox -s \w+", (ROOT / ".ci/run").read_text(encoding="utf-8"), re.M)


def test_the_way_to_start_a_project(project):
    outcomes = [project.trnlab(*shlex.split(line)) for line in re.findall(r"^\$ trnlab (.*)", README, re.M)]
    assert [outcome.status for outcome in outcomes] == [0, 0]
    assert outcomes[-1].output.endswith("PASSED\n")
