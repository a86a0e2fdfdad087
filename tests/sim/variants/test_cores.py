"""Faults between the two cores."""

import numpy as np

from tests.sim.variants.pairs import variant
from tests.sim.variants.tiles import counting, output
from trnlab.sim.nki import isa as nisa
from trnlab.sim.nki import language as nl


def copy_own_half(out, x):
    rows = nl.ds(32 * nl.program_id(0), 32)
    nl.store(out[rows], nl.load(x[rows]))


def handover(writer):
    def kernel(x, bad):
        shared, out = output(), output()
        if nl.program_id(0) == writer:
            nl.store(shared, nl.load(x))  # other
        if not bad:
            nisa.core_barrier(shared, (0, 1))
        if nl.program_id(0) != writer:
            nl.store(out, nl.load(shared))  # fault
        return out

    return variant("core-race", lnc=2, related=True)(kernel)


test_core_1_reads_what_core_0_writes = handover(0)
test_core_0_reads_what_core_1_writes = handover(1)


def overwriting(writer):
    def kernel(x, bad):
        out = output()
        if nl.program_id(0) != writer:
            nl.store(out, nl.load(x))  # fault
        if not bad:
            nisa.core_barrier(x, (0, 1))
        if nl.program_id(0) == writer:
            nl.store(x, nl.zeros((64, 64), nl.float32))  # other
        return out

    return variant("core-race", lnc=2, related=True)(kernel)


test_core_0_overwrites_an_input_that_core_1_reads = overwriting(0)
test_core_1_overwrites_an_input_that_core_0_reads = overwriting(1)


@variant("core-race", lnc=2)
def test_the_halves_overlap_by_a_row_of_equal_values(x, bad):
    out, tile, me = output(), nl.load(x), nl.program_id(0)
    rows = nl.ds(32 * me, 33 if bad and me == 0 else 32)
    nl.store(out[rows], tile[rows])  # fault
    return out


@variant("core-race", lnc=2)
def test_both_cores_store_their_own_half_to_the_first(x, bad):
    out, me = output(), nl.program_id(0)
    nl.store(out[nl.ds(0 if bad else 32 * me, 32)], nl.load(x[nl.ds(32 * me, 32)]))  # fault
    return out[:32] if bad else out


@variant("core-race", lnc=2)
def test_scatters_meet(x, bad):
    out, me = output(), nl.program_id(0)
    rows = counting(31 * me if bad else 32 * me, 32)
    nisa.dma_copy(out.ap([[64, 32], [1, 64]], vector_offset=rows), nl.load(x[nl.ds(32 * me, 32)]))  # fault
    return out[:63] if bad else out


@variant("core-race", lnc=2, related=True)
def test_one_core_clears_what_the_other_fills(x, bad):
    out, me = output(), nl.program_id(0)
    if me == 0:
        nl.store(out, nl.zeros((64, 64), nl.float32))  # other
    if not bad:
        nisa.core_barrier(out, (0, 1))
    nl.store(out[nl.ds(32 * me, 32)], nl.load(x[nl.ds(32 * me, 32)]))  # fault
    return out


@variant("core-race", lambda x: np.roll(x, 32, axis=0), lnc=2, related=True)
def test_a_scratch_buffer_is_reused_without_a_second_barrier(x, bad):
    shared, out, me = output((2, 32, 32)), output(), nl.program_id(0)
    for first in (0, 32):
        nl.store(shared[me], nl.load(x[nl.ds(32 * me, 32), nl.ds(first, 32)]))  # other
        nisa.core_barrier(shared, (0, 1))
        nl.store(out[nl.ds(32 * me, 32), nl.ds(first, 32)], nl.load(shared[1 - me]))  # fault
        if not bad:
            nisa.core_barrier(shared, (0, 1))
    return out


@variant("deadlock", lnc=2)
def test_core_1_has_one_barrier_more(x, bad):
    out = output()
    copy_own_half(out, x)
    for _ in range(1 + nl.program_id(0) if bad else 2):
        nisa.core_barrier(out, (0, 1))  # fault
    return out


@variant("deadlock", lnc=2, nki="0.7")
def test_the_cores_use_different_pipes(x, bad):
    out, tile, me = output(), nl.load(x), nl.program_id(0)
    nisa.sendrecv(tile, nl.empty_like(tile), 1 - me, 1 - me, me if bad else 0)  # fault
    copy_own_half(out, x)
    return out


@variant("deadlock", lnc=2, related=True)
def test_a_barrier_and_an_exchange_come_in_opposite_orders(x, bad):
    out, tile, me = output(), nl.load(x), nl.program_id(0)
    if me == 0 or not bad:
        nisa.core_barrier(out, (0, 1))  # fault
    nisa.sendrecv(tile, nl.empty_like(tile), 1 - me, 1 - me, 0)  # other
    if me == 1 and bad:
        nisa.core_barrier(out, (0, 1))
    copy_own_half(out, x)
    return out


@variant("core-race", lambda x: x.reshape(64, 2, 32).sum(axis=2), lnc=2)
def test_partial_sums_of_one_tile_go_to_one_column(x, bad):
    out, me = output((64, 2)), nl.program_id(0)
    nl.store(out[:, nl.ds(0 if bad else me, 1)], nl.sum(nl.load(x)[:, nl.ds(32 * me, 32)], 1, keepdims=True))  # fault
    return out[:, :1] if bad else out


@variant("core-race", lambda x: np.stack([x, 2 * x]), lnc=2)
def test_the_cores_differ_only_in_a_constant(x, bad):
    out, me = output((2, 64, 64)), nl.program_id(0)
    nl.store(out[0 if bad else me], nl.multiply(nl.load(x), 1.0 + me))  # fault
    return out[0] if bad else out


@variant("core-race", lambda x: np.roll(x, 32, axis=0), lnc=2, related=True)
def test_the_barrier_comes_before_the_store(x, bad):
    shared, out, me = output((2, 32, 64)), output(), nl.program_id(0)
    nisa.core_barrier(shared, (0, 1))
    nl.store(shared[me], nl.load(x[nl.ds(32 * me, 32)]))  # other
    if not bad:
        nisa.core_barrier(shared, (0, 1))
    nl.store(out[nl.ds(32 * me, 32)], nl.load(shared[1 - me]))  # fault
    return out


@variant("core-race", lambda x: 2 * x, lnc=2)
def test_both_cores_add_the_same_values_in_place(x, bad):
    out, me = output(), nl.program_id(0)
    nl.store(out[nl.ds(32 * me, 32)], nl.zeros((32, 64), nl.float32))
    for turn in range(2):
        nisa.core_barrier(out, (0, 1))
        if turn == (0 if bad else me):
            nisa.dma_compute(out, [out, nl.load(x)], nl.add)  # fault
    return out


@variant("deadlock", lnc=2)
def test_a_core_with_no_work_returns_before_the_barrier(x, bad):
    out = output()
    if nl.program_id(0) == 0:
        nisa.dma_copy(out, x)
    elif bad:
        return out
    nisa.core_barrier(out, (0, 1))  # fault
    return out


@variant("deadlock", lnc=2)
def test_both_cores_wait_for_core_0(x, bad):
    out, tile, me = output(), nl.load(x), nl.program_id(0)
    nisa.sendrecv(tile, nl.empty_like(tile), 1 - me, 0 if bad else 1 - me, 0)  # fault
    copy_own_half(out, x)
    return out


@variant("core-race", lambda x: np.vstack([np.zeros(64), x[1:]]), lnc=2, related=True)
def test_a_row_of_an_argument_is_updated_at_a_run_time_index_and_used(x, bad):
    out = output()
    if nl.program_id(0) == 1:
        nisa.dma_copy(x.ap([[64, 1], [1, 64]], vector_offset=counting(0, 1)), nl.zeros((1, 64), nl.float32))  # other
    if not bad:
        nisa.core_barrier(x, (0, 1))
    if nl.program_id(0) == 0:
        nl.store(out, nl.load(x))  # fault
    return out
