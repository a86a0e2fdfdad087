"""The package's kernels with their source edited, and bundled cases run on them in this process."""

import importlib.util
import itertools
import sys
from pathlib import Path

import trnlab
import trnlab_kernels
from trnlab import sim
from trnlab.backends.simulator import Simulator
from trnlab.cases.task import Task
from trnlab.execution.jobs import run_row

_numbers = itertools.count()


def edited(folder, module, *edits, package=trnlab_kernels):
    """A copy of a kernel module in which each (old, new) is replaced. The old text must be there."""
    sim.install()
    source = (Path(package.__file__).parent / f"{module}.py").read_text(encoding="utf-8")
    for old, new in edits:
        assert old in source
        source = source.replace(old, new)
    name = f"edited_{next(_numbers)}"
    path = folder / name / f"{module}.py"
    path.parent.mkdir()
    path.write_text(source, encoding="utf-8")
    spec = importlib.util.spec_from_file_location(name, path)
    sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]


def run_case(folder, build, lnc=1, arithmetic=True):
    """The result of `build(rng)`, a function that returns a case."""
    sweep = trnlab.sweep()(lambda rng: build(rng))
    task = Task(source="s", suite="s", case="s/f", params={}, lnc=lnc, target="trn2", seed=0)
    return run_row(Simulator(arithmetic=arithmetic, timeline=False), task, sweep, sweep.rows[0], folder)
