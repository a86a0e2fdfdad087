"""A stand-in for the Neuron SDK, its tools and a trn2, built in a test's temporary folder.

It computes through our simulator and makes up its times. Its files are JSON that says so, not NEFFs or NTFFs. It is
strict: a flag, name, variable or order of calls that the vendor's documentation does not allow is an error.
"""

import json
import os
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
VERSIONS = {
    "nki": {"nki": "0.7.0+standin", "neuronx-cc": "2.28.7631.0+standin"},
    "nrtpy": {"nrtpy": "2.35.33+standin"},
    "torch": {"torch-neuronx": "2.14.3.0.1+standin", "nki": "0.7.0+standin", "neuronx-cc": "2.28.7631.0+standin"},
}


class StandInSdk:
    def __init__(self, root):
        self.root = root
        self.cache = root / "cache"
        for folder in "bin", "faults", "held":
            (root / folder).mkdir(parents=True)
        self.settings = {"gib": 96, "physical_cores": 8, "device_us": 20.0, "formula_us": 60.0}
        self.set(runtime="2.35.33.0-standin", tools="2.33.38.0")
        self.add_program("dpkg-query", "debian.py", "dpkg-query")
        self.add_program("neuron-ls", "neuron_ls.py")
        self.add_program("neuron-explorer", "neuron_explorer.py")
        for name, versions in VERSIONS.items():
            self.add_environment(name, versions)

    @property
    def variables(self):
        return {
            "PATH": f"{self.root / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "TRNLAB_CACHE_DIR": str(self.cache),
            "TRNLAB_LOCK_DIR": str(self.root / "locks"),
            "STANDIN_ROOT": str(self.root),
        }

    def folder(self, name):
        return self.cache / "sdk" / "pinned" / name

    def set(self, **settings):
        self.settings |= settings
        (self.root / "settings.json").write_text(json.dumps(self.settings))

    def add_program(self, name, script, *arguments):
        _write_launcher(self.root / "bin" / name, " ".join([f'-S -B "{HERE / "programs" / script}"', *arguments]))

    def add_environment(self, name, versions):
        build_environment(self.folder(name), versions)

    def plan(self, step, *faults):
        """Make the next visits to `step` go wrong. A fault is a message to fail with, or a word that the step knows."""
        (self.root / "faults" / f"{step}.json").write_text(json.dumps(faults))

    def events(self, *steps):
        log = self.root / "events.jsonl"
        events = map(json.loads, log.read_text().splitlines()) if log.exists() else ()
        return [event for event in events if not steps or event["step"] in steps]


def build_environment(folder, versions):
    (folder / "bin").mkdir(parents=True, exist_ok=True)
    (folder / "versions.json").write_text(json.dumps(versions))
    for package, version in versions.items():
        info = folder / "site" / f"{package.replace('-', '_')}-0.dist-info"
        info.mkdir(parents=True, exist_ok=True)
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: {version}\n")
    _write_launcher(folder / "bin" / "python", f'-B "{HERE / "programs" / "sdk_python.py"}" "{folder}"')


def _write_launcher(file, arguments):
    file.write_text(f'#!/bin/sh\nexec "{sys.executable}" {arguments} "$@"\n')
    file.chmod(0o755)


@pytest.fixture
def sdk(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("NEURON_", "NKI_", "TORCH_NEURONX_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("TRNLAB_ON_DEVICE", "1")  # so that what the backend sets in this process is undone
    monkeypatch.setattr("trnlab.backends.neuron.system.APT_SOURCE", tmp_path / "no repository")
    standin = StandInSdk(tmp_path / "stand in")
    for name, value in standin.variables.items():
        monkeypatch.setenv(name, value)
    yield standin
    assert not standin.events("violation")
