"""Faults in what memory holds: never written, or overwritten through another tile."""

import numpy as np

from tests.sim.variants.pairs import variant
from tests.sim.variants.tiles import counting, output, psum, stored
from trnlab.sim.nki import isa as nisa
from trnlab.sim.nki import language as nl


@variant("uninitialized-read", lambda x: x[:, :48].max(axis=1, keepdims=True))
def test_a_reduction_takes_in_padding(x, bad):
    tile = nl.ndarray((64, 64), nl.float32)
    nisa.dma_copy(tile[:, :48], x[:, :48])
    largest = nl.max(tile if bad else tile[:, :48], axis=1, keepdims=True)  # fault
    return stored(largest)


@variant("uninitialized-read", lambda x: x[:48].T @ x[:48])
def test_a_matmul_contracts_over_unwritten_partitions(x, bad):
    tile, total = nl.ndarray((64, 64), nl.float32), psum()
    if not bad:
        nisa.memset(tile, 0.0)
    nisa.dma_copy(tile[:48], x[:48])
    nisa.nc_matmul(total, tile, tile)  # fault
    return stored(total)


@variant("uninitialized-read", lambda x: x > 0)
def test_a_comparison_hides_the_unwritten_value(x, bad):
    limit = nl.ndarray((64, 1), nl.float32) if bad else nl.zeros((64, 1), nl.float32)
    flags = nl.greater(nl.load(x), limit, nl.uint8)  # fault
    return stored(flags)


@variant("uninitialized-read", lambda x: x.sum(axis=1, keepdims=True))
def test_an_accumulator_is_never_reset(x, bad):
    tile, sums = nl.load(x), nl.ndarray((64, 1), nl.float32)
    command = nisa.reduce_cmd.reduce if bad else nisa.reduce_cmd.reset_reduce
    nisa.activation(tile, nl.copy, tile, reduce_op=nl.add, reduce_res=sums, reduce_cmd=command)  # fault
    return stored(sums)


@variant("uninitialized-read", lambda x: np.vstack([x[1:], np.zeros(64)]))
def test_a_skipped_row_of_a_gather_is_stored(x, bad):
    tile, out = nl.ndarray((64, 64), nl.float32) if bad else nl.zeros((64, 64), nl.float32), output()
    nisa.dma_copy(tile, x.ap([[64, 64], [1, 64]], vector_offset=counting(1)), oob_mode=nisa.oob_mode.skip)
    nisa.dma_copy(out, tile)  # fault
    return out


@variant("uninitialized-read")
def test_a_sum_onto_fresh_hbm(x, bad):
    out = output()
    if not bad:
        nl.store(out, nl.zeros((64, 64), nl.float32))
    nisa.dma_compute(out, [out, nl.load(x)], nl.add)  # fault
    return out


@variant("uninitialized-read", lambda x: x.T @ x)
def test_a_new_tile_accumulates_onto_a_used_bank(x, bad):
    nisa.nc_matmul(psum(address=(0, 2048)), nl.load(x), nl.load(x))
    total = psum(address=(0, 2048))
    nisa.nc_matmul(total, nl.load(x), nl.load(x), accumulate=bad)  # fault
    return stored(total)


@variant("uninitialized-read")
def test_a_placed_tile_is_half_written_over_old_values(x, bad):
    nisa.dma_copy(nl.ndarray((64, 64), nl.float32, address=(0, 0)), x)
    tile, width = nl.ndarray((64, 64), nl.float32, address=(0, 0)), 32 if bad else 64
    nisa.dma_copy(tile[:, :width], x[:, :width])
    return stored(nl.copy(tile))  # fault


@variant("unwritten-output")
def test_a_strided_store_leaves_gaps(x, bad):
    out = nl.ndarray((64, 64), nl.float32, buffer=nl.shared_hbm)  # fault
    for first in range(1 if bad else 2):
        nl.store(out[:, first::2], nl.load(x[:, first::2]))
    return out


@variant("unwritten-output", lnc=2)
def test_neither_core_takes_the_middle_rows(x, bad):
    out = nl.ndarray((64, 64), nl.float32, buffer=nl.shared_hbm)  # fault
    rows = nl.ds(32 * nl.program_id(0), 31 if bad else 32)
    nl.store(out[rows], nl.load(x[rows]))
    return out


@variant("unwritten-output")
def test_a_device_loop_stops_an_iteration_short(x, bad):
    out = nl.ndarray((64, 64), nl.float32, buffer=nl.shared_hbm)  # fault

    def body(first):
        nl.store(out[nl.ds(first, 16)], nl.load(x[nl.ds(first, 16)]))

    nl.fori_loop(0, 48 if bad else 64, body, step=16)
    return out


@variant("aliasing", lambda x: 2 * x, related=True)
def test_an_offset_in_elements_and_equal_values(x, bad):
    first = nl.ndarray((64, 64), nl.float32, address=(0, 0))  # other
    second = nl.ndarray((64, 64), nl.float32, address=(0, 64 if bad else 256))  # fault
    nisa.dma_copy(second, x)
    nisa.dma_copy(first, x)
    return stored(nl.add(first, second))


@variant("aliasing", lambda x: 2 * x, related=True)
def test_tiles_of_two_types_share_some_partitions(x, bad):
    first = nl.ndarray((64, 64), nl.float32, address=(0, 0))  # other
    second = nl.ndarray((64, 64), nl.bfloat16, address=(32 if bad else 64, 0))  # fault
    nisa.dma_copy(first, x)
    nisa.dma_copy(second, x)
    moved = nl.ndarray((64, 64), nl.bfloat16)
    nisa.dma_copy(moved, second)
    return stored(nl.add(first, moved))


@variant("aliasing", lambda x: 2 * x.T @ x, related=True)
def test_two_open_sums_share_a_bank(x, bad):
    first = nl.ndarray((64, 64), nl.float32, buffer=nl.psum, address=(0, 0))  # other
    second = nl.ndarray((64, 64), nl.float32, buffer=nl.psum, address=(0, 0 if bad else 2048))  # fault
    for step in range(2):
        nisa.nc_matmul(first, nl.load(x), nl.load(x), accumulate=step > 0)
        nisa.nc_matmul(second, nl.load(x), nl.load(x), accumulate=step > 0)
    return stored(first)


@variant("aliasing", lambda x: x[:, :16])
def test_a_ring_of_buffers_is_too_short(x, bad):
    ring = []
    for slot in range(3):
        ring.append(nl.ndarray((64, 16), nl.float32, address=(0, slot % (2 if bad else 3) * 64)))  # fault
        nisa.dma_copy(ring[slot], x[:, nl.ds(16 * slot, 16)])
    return stored(ring[0])


@variant("unwritten-output")
def test_a_scatter_with_fixed_indices_skips_a_row(x, bad):
    out = nl.ndarray((64, 64), nl.float32, buffer=nl.shared_hbm)  # fault
    rows = out.ap([[64, 64], [1, 64]], vector_offset=counting(1 if bad else 0))
    nisa.dma_copy(rows, nl.load(x), oob_mode=nisa.oob_mode.skip)
    return out


@variant("unwritten-output", lambda x: (x, x))
def test_a_second_output_is_forgotten(x, bad):
    second = nl.ndarray((64, 64), nl.float32, buffer=nl.shared_hbm)  # fault
    if not bad:
        nisa.dma_copy(second, x)
    return stored(nl.load(x)), second


@variant("uninitialized-read")
def test_scratch_hbm_is_read_before_its_last_rows_are_stored(x, bad):
    scratch, rows = nl.ndarray((64, 64), nl.float32, buffer=nl.private_hbm), 60 if bad else 64
    nisa.dma_copy(scratch[:rows], x[:rows])
    tile = nl.load(scratch)  # fault
    return stored(tile)


@variant("uninitialized-read", lambda x: np.maximum(x, 0))
def test_a_predicated_copy_leaves_the_rest_unwritten(x, bad):
    tile = nl.ndarray((64, 64), nl.float32) if bad else nl.zeros((64, 64), nl.float32)
    nisa.tensor_copy_predicated(tile, nl.load(x), nl.greater(nl.load(x), 0.0, nl.uint8))
    return stored(nl.copy(tile))  # fault


@variant("uninitialized-read", lambda x: x[:48].T @ x[:48])
def test_padding_is_masked_by_multiplying_with_zero(x, bad):
    tile, mask = (
        nl.ndarray((64, 64), nl.float32) if bad else nl.zeros((64, 64), nl.float32),
        nl.zeros((64, 64), x.dtype),
    )
    nisa.dma_copy(tile[:48], x[:48])
    nisa.dma_copy(mask[:48], x[:48])
    return stored(nl.matmul(tile, mask, transpose_x=True))  # fault


@variant("aliasing", lambda x: x + 1, related=True)
def test_a_result_is_placed_over_an_input_that_is_needed_again(x, bad):
    first = nl.ndarray((64, 64), nl.float32, address=(0, 256))  # other
    ones = nl.ndarray((64, 64), nl.float32, address=(0, 4 if bad else 0))  # fault
    nisa.dma_copy(first, x)
    nisa.tensor_scalar(ones, first, nl.multiply, 0.0, op1=nl.add, operand1=1.0)
    return stored(nl.add(first, ones))


@variant("uninitialized-read", lambda x: x.T)
def test_a_transposes_identity_is_never_loaded(x, bad):
    identity = nl.ndarray((64, 64), nl.float32) if bad else nl.shared_identity_matrix(64, nl.float32)
    flipped = psum()
    nisa.nc_matmul(flipped, nl.load(x), identity, is_transpose=True)  # fault
    return stored(flipped)
