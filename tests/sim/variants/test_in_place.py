"""Updates in place that both cores make."""

import numpy as np
import pytest

from tests.sim.variants.pairs import INPUTS, marked
from tests.sim.variants.tiles import counting, output, stored
from trnlab import sim
from trnlab.sim.nki import isa as nisa
from trnlab.sim.nki import language as nl

X = INPUTS["random"]


def triples(x, rows):
    nl.store(x[rows], nl.multiply(nl.load(x[rows]), 3.0))  # fault
    return x


def triples_in_blocks(x, rows):
    for first in range(0, 64, 16):
        tile = nl.load(x[rows, first : first + 16])  # fault
        nl.store(x[rows, first : first + 16], nl.multiply(tile, 3.0))
    return x


def adds_by_dma(x, rows):
    twice = nl.multiply(nl.load(nl.shared_constant(X)[rows]), 2.0)
    nisa.dma_compute(x[rows], [x[rows], twice], nl.add)  # fault
    return x


def triples_through_a_gather(x, rows):
    view, tile = x.vector_select(0, counting(rows.start, rows.size)), nl.ndarray((rows.size, 64), x.dtype)
    nisa.dma_copy(tile, view)  # fault
    nisa.dma_copy(view, nl.multiply(tile, 3.0))
    return x


def clears_what_it_has_read(x, rows):
    out = output()
    nl.store(out[rows], nl.multiply(nl.load(x[rows]), 3.0))  # fault
    nl.store(x[rows], nl.zeros((rows.size, 64), x.dtype))
    return out


def accumulates_in_its_output(x, rows):
    out = output()
    nl.store(out[rows], nl.zeros((rows.size, 64), x.dtype))
    for _ in range(3):
        total = nl.load(out[rows])  # fault
        nl.store(out[rows], nl.add(total, nl.load(x[rows])))
    return out


def updates_after_a_barrier(x, rows):
    out = output()
    nisa.dma_copy(out[rows], x[rows])
    nisa.core_barrier(out, (0, 1))
    return triples(out, rows)


UPDATES = [
    triples,
    triples_in_blocks,
    adds_by_dma,
    triples_through_a_gather,
    clears_what_it_has_read,
    accumulates_in_its_output,
    updates_after_a_barrier,
]


@pytest.mark.parametrize("asks_for_its_core", [False, True])
@pytest.mark.parametrize("update", UPDATES)
def test_an_update_by_both_cores_is_a_race(update, asks_for_its_core):
    def kernel(x):
        if asks_for_its_core:
            nl.program_id(0)
        return update(x, nl.ds(0, 64))

    errors = sim.run(kernel, (X.copy(),), lnc=2).errors
    assert {error.kind for error in errors} == {"core-race"}
    assert marked(triples if update is updates_after_a_barrier else update, "# fault")[1] in [e.line for e in errors]


@pytest.mark.parametrize("lnc", [1, 2])
@pytest.mark.parametrize("update", UPDATES[:-1])
def test_an_update_that_the_cores_split_passes(update, lnc):
    def kernel(x):
        return update(x, nl.ds(32 * nl.program_id(0), 64 // lnc))

    launch = sim.run(kernel, (X.copy(),), lnc=lnc)
    assert launch.findings == []
    np.testing.assert_array_equal(launch.outputs, 3 * X)


def fills_one_half_from_the_other(x):
    nl.store(x[:32], nl.load(x[32:]))
    return x


def stores_a_cache_back_with_one_new_row(x):
    cache = nl.load(x)
    nisa.memset(cache[:1], 99.0)
    nl.store(x, cache)
    return x


def passes_through_a_scratch_tensor(x):
    scratch = output()
    nl.store(scratch, nl.load(x))
    return stored(nl.load(scratch))


def waits_between_its_load_and_its_store(x):
    tile = nl.load(x)
    nisa.core_barrier(x, (0, 1))
    nl.store(x, nl.multiply(tile, 3.0))
    return x


@pytest.mark.parametrize(
    ("kernel", "expected"),
    [
        (fills_one_half_from_the_other, np.vstack([X[32:], X[32:]])),
        (stores_a_cache_back_with_one_new_row, np.vstack([np.full(64, 99), X[1:]])),
        (passes_through_a_scratch_tensor, X),
        (waits_between_its_load_and_its_store, 3 * X),
    ],
)
def test_work_that_both_cores_can_do_in_any_order_only_warns(kernel, expected):
    launch = sim.run(kernel, (X.copy(),), lnc=2)
    assert launch.errors == []
    assert "no-program-id" in [finding.rule for finding in launch.findings]
    np.testing.assert_array_equal(launch.outputs, expected)
