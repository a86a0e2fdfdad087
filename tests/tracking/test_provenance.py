import importlib.metadata
import json
import platform
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np

from trnlab import vcs
from trnlab.tracking import Provenance, wheel


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def collect(**arguments):
    return Provenance.collect(**{"backend": "sim", "seed": 3, "options": {}} | arguments)


def test_versions_and_pins_are_those_of_this_environment(tmp_path):
    provenance = collect(toolchain={"neuronx-cc": "2.27"})
    provenance.write(tmp_path / "out")
    assert provenance.versions["python"] == platform.python_version()
    assert provenance.versions["neuronx-cc"] == "2.27"
    assert f"numpy=={np.__version__}" in (tmp_path / "out/requirements.txt").read_text().splitlines()


def test_the_wheel_that_was_installed_is_logged(tmp_path, monkeypatch):
    write({"dist/trnlab-1-py3-none-any.whl": "the very one"})
    monkeypatch.setenv("TRNLAB_WHEEL", "dist/trnlab-1-py3-none-any.whl")
    assert wheel.pack(tmp_path / "out", set())[0].read_text() == "the very one"


def test_without_it_the_running_package_is_packed(tmp_path):
    with zipfile.ZipFile(wheel.pack(tmp_path / "out", set())[0]) as archive:
        archive.extractall("unpacked")
    (distribution,) = importlib.metadata.distributions(path=["unpacked"])
    assert (distribution.name, [entry.name for entry in distribution.entry_points.select(group="console_scripts")]) == (
        "trnlab",
        ["trnlab"],
    )
    assert {str(file) for file in distribution.files} >= {"trnlab/tracking/store.py", "trnlab_kernels/__init__.py"}


def test_no_credential_of_git_pip_or_the_options_is_recorded(tmp_path, monkeypatch):
    write(
        {
            "site/private-1.0.dist-info/METADATA": "Name: private\nVersion: 1.0\n",
            "site/private-1.0.dist-info/direct_url.json": json.dumps({"url": "https://me:hunter2@host/private.git"}),
        }
    )
    monkeypatch.setattr(sys, "path", [*sys.path, "site"])
    git = ["git", "-c", "user.name=A", "-c", "user.email=a@example.com"]
    for command in ("init", "remote add origin https://me:hunter2@host/r.git", "commit --allow-empty -m First"):
        subprocess.run([*git, *command.split()], check=True, capture_output=True)
    origin = vcs.Repository(tmp_path, owns_store=True).origin
    provenance = collect(git=vcs.describe(tmp_path), origin=origin, options={"ray": "http://me:hunter2@host"})
    provenance.write(tmp_path / "out")
    assert (len(provenance.commit), provenance.packages["private"]) == (40, "1.0")
    for name in ("provenance.json", "requirements.txt"):
        assert "hunter2" not in (tmp_path / "out" / name).read_text()
