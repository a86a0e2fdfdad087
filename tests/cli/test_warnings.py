"""On every way to run a kernel, a warning is shown, and shown once for its line and rule."""

import subprocess
import sys

import pytest

from tests.pytest_plugin.test_plugin import pytest_in

KERNEL = """
import nki
import nki.language as nl
import numpy as np

@nki.jit
def cut(x):
    out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
    nl.store(out, nl.load(x[0:999]))
    return out

def every_shape(x):
    return [cut(x[:rows]) for rows in range(1, 41)][-1]

X = np.arange(160, dtype=np.float32).reshape(40, 4)
"""
SUITE = """
import trnlab
from cutting import X, every_shape

@trnlab.sweep()
def shapes(rng):
    return trnlab.Case(kernel=every_shape, args=(X,), reference=lambda x: x)
"""
TESTS = """
import pytest
from cutting import X, cut, every_shape

@pytest.mark.parametrize("rows", range(1, 11))
def test_one_shape(rows):
    cut(X[:rows])

def test_every_shape():
    every_shape(X)
"""
SCRIPT = "import trnlab.sim\ntrnlab.sim.install()\nfrom cutting import X, every_shape\nevery_shape(X)\n"
WARNING, REMARK = "the slice ends at 999", "'slice-clampd', which is no kind or rule; the nearest is 'slice-clamped'"


@pytest.fixture
def project(project):
    project.write("cutting.py", KERNEL)
    project.write("pyproject.toml", "[tool.trnlab]\nsuites = ['mine.py']\nignore_warnings = ['slice-clampd']")
    project.write("mine.py", SUITE)
    project.write("script.py", SCRIPT)
    return project


def test_a_script_under_trnlab_run(project):
    with project.start("run", "script.py") as process:
        output = process.communicate()[0]
    assert (process.returncode, output.count(WARNING), output.count("(40 times)"), REMARK in output) == (0, 1, 1, True)


def test_a_case_with_forty_shapes(project):
    with project.start("simulate", "--lnc", 1, "--no-track") as process:
        output = process.communicate()[0]
    assert (process.returncode, output.count(WARNING), output.count("(40 times)"), REMARK in output) == (0, 1, 1, True)


def test_tests_and_a_sweep_under_pytest(project):
    project.write("test_mine.py", TESTS)
    output = pytest_in(project, "--trnlab", "--trnlab-lnc=1")
    assert (output.count(WARNING), output.count("(90 times)"), REMARK in output) == (1, 1, True), output
    assert "12 passed" in output
    strict = pytest_in(project, "--trnlab", "test_mine.py", "-W", "error::trnlab.sim.KernelWarning")
    assert "11 failed" in strict


@pytest.mark.parametrize(("options", "times"), [((), 1), (("-Walways",), 40), (("-Wignore",), 0)])
def test_a_plain_script_gets_python_warnings(project, options, times):
    done = subprocess.run([sys.executable, *options, "script.py"], capture_output=True, text=True, check=True)
    assert done.stderr.count(WARNING) == times
    assert done.stderr.count(project.site("cutting.py", "0:999") + ": KernelWarning: [out-of-bounds]") == times
