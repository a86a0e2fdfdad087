"""The stand-ins stay inside their two commands, and those say what they did."""

import pytest

from tests.cli.test_run import run
from tests.pytest_plugin.test_plugin import pytest_in

LOOK = """
import importlib.metadata, importlib.util, os
SEEN = [name for name in ("NKI_SIMULATOR", "USE_TORCH_XLA") if name in os.environ]
SEEN += [name for name in ("torch_xla", "torch_neuronx") if importlib.util.find_spec(name)]
SEEN += [each.name for each in importlib.metadata.distributions(name="nki")]
"""
PARENT = """
import os, subprocess, sys
import trnlab
from look import SEEN

assert len(SEEN) == 5, SEEN
subprocess.run([sys.executable, "-c", "import look; assert not look.SEEN, look.SEEN"], check=True)
subprocess.run([sys.executable, "sweeping.py"], env=os.environ.copy(), check=True)
try:
    trnlab.device("mine.py", debug=True)
except trnlab.UsageError as error:
    sys.exit(str(error))
"""
SWEEPING = """
from trnlab.execution.process import WorkerProcess

worker = WorkerProcess(".")
assert worker.call(100, eval, "__import__('look').SEEN") == []
worker.close()
"""
ASIDE = """
import multiprocessing, threading, time
import nki
import nki.language as nl

@nki.jit
def too_tall():
    return nl.ndarray((129, 4), nl.float32)

child = {worker}(target=lambda: (time.sleep(0.1), too_tall()))
child.start()
{wait}
"""
WITH_AN_SDK = """
import torch
assert torch.ones(1, device="neuron").device.type == "neuron"
import torch_neuronx, torch_xla
assert torch_neuronx.__version__.endswith("+trnlab")
"""


def test_children_workers_and_device_sweeps_get_no_stand_in(project, monkeypatch):
    for name in ("NKI_SIMULATOR", "USE_TORCH_XLA"):
        monkeypatch.delenv(name, raising=False)
    project.write("look.py", LOOK)
    project.write("sweeping.py", SWEEPING)
    project.suite()
    output, status = run(project, project.write("script.py", PARENT))
    assert (status, "Traceback" in output) == (1, False), output
    refusal, last = output.splitlines()[-2:]
    assert "stand-ins for the SDK" in refusal
    assert last == "trnlab: the script launched no kernel"


def test_an_installed_sdk_is_hidden_and_named(project):
    project.write("torch_neuronx/__init__.py", "raise SystemExit('the real one was imported')")
    for name, version in ("torch_neuronx", "2.13.3"), ("nki", "0.7.0"):
        project.write(f"{name}-{version}.dist-info/METADATA", f"Name: {name}\nVersion: {version}")
    project.write("torch_neuronx-2.13.3.dist-info/entry_points.txt", "[torch.backends]\nn = torch_neuronx:_autoload")
    output, status = run(project, project.write("script.py", WITH_AN_SDK))
    assert status == 0, output
    simulated, nki, neuronx, _ = output.splitlines()
    assert "is the CPU's" in simulated
    assert "AWS's nki 0.7.0 is hidden" in nki
    assert f"torch_neuronx at {project.folder / 'torch_neuronx/__init__.py'} is hidden" in neuronx


def test_tests_that_wait_for_the_switch_run_and_no_launch_is_the_last_line(project):
    test = "import os, pytest\n@pytest.mark.skipif(os.getenv('NKI_SIMULATOR') != '1', reason='off')\ndef test(): ..."
    project.write("test_mine.py", test)
    count, last = pytest_in(project, "--trnlab", "-q").splitlines()[-2:]
    assert (count.startswith("1 passed"), last) == (True, "trnlab: the tests launched no kernel")


@pytest.mark.parametrize("worker", ["threading.Thread", "multiprocessing.get_context('fork').Process"])
def test_a_launch_counts_in_a_thread_or_a_fork_that_the_script_does_not_check(project, worker):
    wait = "child.join()" if "fork" in worker else ""
    output, status = run(project, project.write("script.py", ASIDE.format(worker=worker, wait=wait)))
    assert (status, "launch 1: too_tall" in output, "no kernel" in output) == (1, True, False), output
