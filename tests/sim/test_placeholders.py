import copy
import tracemalloc

import numpy as np
import pytest

import trnlab
from trnlab.sim.launch.placeholders import is_placeholder
from trnlab.sim.nki import isa as nisa
from trnlab.sim.nki import jit
from trnlab.sim.nki import language as nl


@jit
def add_rows(x, table, rows):
    """Adds the rows of `table` that `rows` names, and stores the sums back into its first rows."""
    out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
    picked = nl.ndarray(x.shape, table.dtype, buffer=nl.sbuf)
    pattern = [[x.shape[1], x.shape[0]], [1, x.shape[1]]]
    nisa.dma_copy(dst=picked, src=table.ap(pattern=pattern, vector_offset=nl.load(rows), indirect_dim=0))
    total = nl.add(nl.load(x), picked)
    nl.store(out, total)
    nl.store(table[0 : x.shape[0]], total)
    return out, table


def real(rows=256):
    return np.ones((128, 64), "float32"), np.ones((rows, 64), "float32"), np.arange(128, dtype="int32")[:, None]


@pytest.mark.parametrize("which", [0, 1, 2])
def test_the_estimate_is_that_of_real_arrays_and_nothing_is_computed(which):
    args = list(real())
    args[which] = trnlab.placeholder(args[which].shape, args[which].dtype)
    launch = trnlab.sim.run(add_rows, args)
    assert (launch.errors, launch.trace.has_values) == ([], False)
    assert launch.estimate.latency_us == pytest.approx(trnlab.sim.run(add_rows, real()).estimate.latency_us)
    assert is_placeholder(launch.outputs[0])
    with pytest.raises(TypeError, match="needs values"):
        np.testing.assert_allclose(launch.outputs[0], 0)


def test_a_terabyte_takes_no_memory_in_a_launch_or_a_case(tmp_path):
    from trnlab.backends.simulator import Simulator
    from trnlab.cases.task import Task

    x, _, rows = real()
    task = Task(source="s", suite="s", case="s/f", params={}, lnc=1, target="trn2", seed=0)
    tracemalloc.start()
    case = trnlab.Case(kernel=add_rows, args=(x, trnlab.placeholder((1 << 32, 64), "float32"), rows))
    result = Simulator(timeline=False).run(case, task, tmp_path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (result.status, result.checked) == ("passed", False), result.message
    assert result.metrics["estimated_latency_us"] > 0
    assert peak < 20 << 20


def test_several_ranks_share_one():
    x, table, rows = real()
    launches = trnlab.sim.run_ranks(add_rows, [(trnlab.placeholder(x.shape, "float32"), table, rows)] * 2)
    assert [(launch.errors, launch.trace.has_values) for launch in launches] == [([], False)] * 2


@pytest.mark.parametrize(
    "derive",
    [
        lambda w: w.T,
        lambda w: w[1:, ::2],
        lambda w: w[[0, 2]],
        lambda w: w.astype("bfloat16"),
        lambda w: w.T.reshape(2, -1),
        lambda w: w.ravel(),
        lambda w: w * 0.5 + np.ones(6, "float64"),
        lambda w: np.split(w, 2)[1],
        np.asarray,
        copy.deepcopy,
    ],
)
def test_what_is_made_of_one_has_no_values_either(derive):
    derived, expected = derive(trnlab.placeholder((4, 6), nl.float32)), derive(np.zeros((4, 6), "float32"))
    assert (is_placeholder(derived), derived.shape, derived.dtype) == (True, expected.shape, expected.dtype)


@pytest.mark.parametrize("use", [np.sum, lambda w: w @ w, lambda w: float(w[0, 0]), lambda w: np.concatenate([w, w])])
def test_asking_for_values_is_refused(use):
    with pytest.raises(TypeError, match="placeholder has only a shape"):
        use(trnlab.placeholder((4, 4), "float32"))
