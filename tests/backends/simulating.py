"""Running sweep functions on the simulator, in this process."""

import importlib.util

import numpy as np
import pytest

import trnlab
from tests.cli.project import KERNELS
from trnlab.backends.simulator import Simulator
from trnlab.cases.task import Task
from trnlab.execution.jobs import run_row

X = np.random.default_rng(0).standard_normal((256, 512)).astype(np.float32)


def load(path, text):
    trnlab.sim.install()
    path.write_text(text)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.scale


@pytest.fixture(scope="module")
def scale(tmp_path_factory):
    return load(tmp_path_factory.mktemp("kernels") / "kernels.py", KERNELS)


@pytest.fixture
def run(tmp_path):
    def run_sweep(function, backend=None, task=None, **grid):
        sweep = trnlab.sweep(**grid)(function)
        fields = {"source": "s", "suite": "s", "case": "s/f", "params": {}, "lnc": 1, "target": "trn2", "seed": 0}
        backend = backend or Simulator(timeline=False)
        return run_row(backend, Task(**fields | (task or {})), sweep, sweep.rows[0], tmp_path)

    return run_sweep


def scaling(kernel, factor=2, x=X, **fields):
    return trnlab.Case(kernel=kernel, args=(x,), reference=lambda x: x * factor, **fields)
