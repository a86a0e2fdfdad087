import subprocess
import sys

from tests.cli.project import PASSING

TESTS = """
import nki
import nki.language as nl
import numpy as np
import pytest
from kernels import scale

X = np.ones((4, 8), np.float32)

@nki.jit
def too_tall(x):
    return nl.ndarray((129, 4), dtype=x.dtype, buffer=nl.sbuf)

@nki.jit
def copy(x):
    out = nl.ndarray(x.shape, dtype=x.dtype, buffer=nl.shared_hbm)
    nl.store(out, nl.load(x))
    return out

def test_right():
    assert (nki.simulate(scale[1])(X) == 2).all()

@pytest.fixture
def copied():
    return nki.simulate(copy[2])(X)

def test_warns(copied):
    assert (copied == X).all()

def test_faulty():
    nki.simulate(too_tall)(X)

@pytest.mark.neuron
def test_on_a_device():
    raise AssertionError
"""
WRONG = """
@trnlab.sweep()
def wrong(rng):
    return doubling(rng, reference=lambda x: x)

import pytest

@pytest.mark.neuron
@trnlab.sweep()
def marked(rng): ...
"""


def pytest_in(project, *arguments):
    command = [sys.executable, "-m", "pytest", "-p", "trnlab.pytest_plugin", "--disable-plugin-autoload", *arguments]
    return subprocess.run(command, cwd=project.folder, capture_output=True, text=True).stdout


def test_the_plugin_runs_tests_and_sweeps_on_the_simulator(project, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_WORKSPACE", str(project.folder))
    project.write("conftest.py", "import nki\nassert nki.__version__.startswith('0.8')")
    project.write("test_mine.py", TESTS)
    project.write("test_needy.py", "import trnlab\ntrnlab.require('no_such_package')")
    project.write("pyproject.toml", "[tool.trnlab]\nsuites = ['suites.mine']")
    project.write("src/unpublished.py", "")
    project.suite("import unpublished" + PASSING + WRONG, name="suites/mine.py")
    output = pytest_in(project, "--trnlab", "--trnlab-lnc=2", "--trnlab-nki=0.8", "--strict-markers", "-v")
    for expected in (
        "mine.py::double[rows=256]-lnc2 PASSED",
        "mine.py::wrong-lnc2 FAILED",
        "was stored by dma_copy at",
        "test_right PASSED",
        "test_faulty FAILED",
        "test_on_a_device SKIPPED",
        project.site("test_mine.py", "(129, 4)") + ": error [tile-limit]",
        "KernelWarning: [duplicated-work]",
        "\n::warning file=test_mine.py,line=15,title=duplicated-work::",
        "\n::error file=test_mine.py,line=12,title=tile-limit::",
        "2 failed, 4 passed, 3 skipped",
    ):
        assert expected in output
    assert "interleave.py" not in output


def test_the_plugin_is_inert_until_asked_for(project):
    project.write(
        "test_mine.py", "import sys\ndef test(): assert not {'nki', 'numpy', 'trnlab.sim'} & set(sys.modules)"
    )
    assert "1 passed" in pytest_in(project)
