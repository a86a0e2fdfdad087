"""What the simulator cannot run, and what the lab says of a case."""

import os
from unittest import mock

import numpy as np

import trnlab
from tests.rules.pairs import X, example, hbm, lab_example, nisa, nl, stored, tile
from trnlab import sim
from trnlab.backends.simulator import Simulator
from trnlab.cases.inputs import Inputs
from trnlab.cases.task import Task
from trnlab.execution.jobs import run_row
from trnlab.sim import nki


def grid():
    return nl.tiles(hbm((128, 16)), (16, 8))


def scalar():
    return nisa.scalar_load(tile((1, 1), "int32"))


example("grid-data", lambda bad: nl.tiles(hbm((32, 20)), (16, 8))[0, :: 1 + bad].data.shape)
example("grid-dynamic-index", lambda bad: grid()[scalar() if bad else 0].shape)
example("placed-int64", lambda bad: nl.ndarray((1, 1), "int64", address=(0, 0) if bad else None).shape)
example("scalar-division", lambda bad: (scalar() - bad) // 2)
example("stepped-blocks", lambda bad: nl.blocks(hbm((128, 16)), (16, 8), (2, 1))[:: 1 + bad].shape)
example("transposed-grid", lambda bad: nl.empty_like(grid() if bad else grid()[0, 0].data, transpose_axes=(1, 0)).shape)


def limited(variable, limit, kernel):
    with mock.patch.dict(os.environ, {variable: str(limit)}):
        return sim.run(kernel, nki="0.7").findings


lab_example("instruction-count")(lambda bad, folder: limited("TRNLAB_MAX_INSTRUCTIONS", 2 - bad, lambda: tile().shape))
lab_example("simulator-memory")(lambda bad, folder: limited("TRNLAB_MAX_BYTES", 1024 - bad, lambda: tile().shape))


@nki.jit
def copied(x, clears=False):
    out = stored(x)
    if clears:
        nl.store(x, tile(x.shape))
    return out


def of_case(folder, x=X, **fields):
    sweep = trnlab.sweep()(lambda: trnlab.Case(kernel=copied, args=(x.copy(),), reference=lambda x, **_: x, **fields))
    task = Task(source="s", suite="s", case="s/f", params={}, lnc=1, target="trn2", seed=0)
    return run_row(Simulator(timeline=False), task, sweep, sweep.rows[0], folder).findings


lab_example("overwritten-input")(lambda bad, folder: of_case(folder, kwargs={"clears": bad}))
lab_example("over-budget")(lambda bad, folder: of_case(folder, budget_us=0.001 if bad else 1000))
lab_example("weak-gate")(lambda bad, folder: of_case(folder, atol=100 * bad))
lab_example("weak-gate", lenient=True)(lambda bad, folder: of_case(folder, X + 100, atol=10 * bad))


@lab_example("overwritten-input", lenient=True)
def _(bad, folder):
    inputs = Inputs(trnlab.Case(kernel=copied, args=(X.copy(),), reference=np.copy))
    inputs.args[0][...] += bad
    return inputs.overwritten(inputs.args[0].copy(), returns_copies=True)


@example("unread-result")
def _(x, bad):
    block = nl.load(x)
    inverse = nl.reciprocal(block)  # fault
    return stored(block if bad else inverse)
