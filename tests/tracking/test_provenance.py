import importlib.metadata
import json
import platform
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np

from trnlab import vcs
from trnlab.tracking import Provenance


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def collect(*suites, **arguments):
    return Provenance.collect(**{"backend": "sim", "seed": 3, "options": {}, "suites": suites} | arguments)


def test_from_a_subfolder_the_projects_own_packages_are_logged(monkeypatch):
    write({"pyproject.toml": "[tool.trnlab]", "sweeps/main.py": "import mine", "src/mine/__init__.py": ""})
    monkeypatch.chdir("sweeps")
    provenance = collect("main.py")
    assert "suites/src/mine/__init__.py" in provenance.files
    assert (provenance.python_path, provenance.workdir) == (["src"], "sweeps")


def test_a_suite_is_logged_with_what_it_imports_and_nothing_else():
    write(
        {
            "pyproject.toml": "[tool.trnlab]\ntarget = 'trn1'",
            "sweeps/main.py": "import numpy, nki, helper, aside\nfrom mine.ops import a\nTABLE = 'table.csv'",
            "sweeps/helper.py": "def f():\n    from loose import part",
            "sweeps/table.csv": "1,2",
            "sweeps/unrelated.py": "",
            "loose/part.py": "from . import neighbour",
            "loose/neighbour.py": "def broken(:",
            "extra/aside.py": "",
            "src/mine/__init__.py": "",
            "src/mine/ops/a.py": "",
            ".env": "",
        }
    )
    provenance = collect("sweeps/main.py", "attention")
    expected = {path.as_posix() for path in Path().rglob("*.*")} - {"sweeps/unrelated.py", ".env"}
    assert set(provenance.files) == {f"suites/{name}" for name in expected}
    assert provenance.suites == ["sweeps/main.py", "attention"]
    assert sorted(provenance.python_path) == [".", "extra", "src", "sweeps"]


def test_versions_and_pins_are_those_of_this_environment(tmp_path):
    provenance = collect(toolchain={"neuronx-cc": "2.27"})
    provenance.write(tmp_path / "out")
    assert provenance.versions["python"] == platform.python_version()
    assert provenance.versions["neuronx-cc"] == "2.27"
    assert f"numpy=={np.__version__}" in (tmp_path / "out/requirements.txt").read_text().splitlines()


def test_the_wheel_that_was_installed_is_logged(tmp_path, monkeypatch):
    write({"dist/trnlab-1-py3-none-any.whl": "the very one"})
    monkeypatch.setenv("TRNLAB_WHEEL", "dist/trnlab-1-py3-none-any.whl")
    collect().write(tmp_path / "out")
    assert [path.read_text() for path in (tmp_path / "out/wheel").iterdir()] == ["the very one"]


def test_without_it_the_running_package_is_packed(tmp_path):
    collect().write(tmp_path / "out")
    with zipfile.ZipFile(next((tmp_path / "out/wheel").iterdir())) as wheel:
        wheel.extractall("unpacked")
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
            "suite.py": "URL = 'https://me:hunter2@host/data'",
        }
    )
    monkeypatch.setattr(sys, "path", [*sys.path, "site"])
    git = ["git", "-c", "user.name=A", "-c", "user.email=a@example.com"]
    for command in ("init", "remote add origin https://me:hunter2@host/r.git", "commit --allow-empty -m First"):
        subprocess.run([*git, *command.split()], check=True, capture_output=True)
    provenance = collect("suite.py", git=vcs.describe(tmp_path), options={"tracking_uri": "http://me:hunter2@host"})
    provenance.write(tmp_path / "out")
    assert (len(provenance.commit), provenance.packages["private"]) == (40, "1.0")
    for name in ("provenance.json", "requirements.txt", "suites/suite.py"):
        assert "hunter2" not in (tmp_path / "out" / name).read_text()
