"""The programs that these tests run, and stand-ins for those that cannot run here."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


def pinned_release(file=ROOT / "src/trnlab/backends/neuron/requirements/nki.txt"):
    """The SDK release that a file's first line names."""
    return re.match(r".*Neuron SDK ([\d.]*\d)", file.read_text())[1]


def need(name):
    return shutil.which(name, path=PATH) or pytest.skip(f"needs {name} on the PATH; .ci/tools installs it")


def run(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)


def stand_in(path, script):
    """Write a shell script that takes a program's place."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/bash\nset -eu\n{script}\n")
    path.chmod(0o755)
    return path
