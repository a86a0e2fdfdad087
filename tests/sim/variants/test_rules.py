"""Faults of size, place, type and target, each visible in one instruction or allocation."""

import numpy as np

from tests.sim.variants.pairs import variant
from tests.sim.variants.tiles import counting, gram, output, psum, stored
from trnlab.sim.nki import isa as nisa
from trnlab.sim.nki import language as nl


@variant("sbuf-overflow")
def test_a_placed_tile_ends_past_sbuf(x, bad):
    tile = nl.ndarray((64, 64), nl.float32, address=(0, 224 * 1024 - 255 if bad else 4096))  # fault
    nisa.dma_copy(tile, x)
    return stored(tile)


@variant("sbuf-overflow", target="trn1")
def test_free_axes_multiply_past_the_smaller_chip(x, bad):
    tile = nl.ndarray((64, 800 if bad else 8, 64), nl.float32)  # fault
    nisa.dma_copy(tile[:, 0], x)
    return stored(tile[:, 0])


@variant("sbuf-overflow", lambda x: np.zeros((1, 1)))
def test_a_widening_copy_needs_both_tiles(x, bad):
    narrow = nl.zeros((1, 40000 if bad else 20000), nl.bfloat16)
    wide = nl.copy(narrow, nl.float32)  # fault
    return stored(wide[:, :1])


@variant("psum-overflow", lambda x: x.T @ x)
def test_a_psum_tile_is_longer_than_eight_banks(x, bad):
    total = nl.ndarray((64, 9 if bad else 8, 512), nl.float32, buffer=nl.psum)  # fault
    nisa.nc_matmul(total[:, 0, :64], nl.load(x), nl.load(x))
    return stored(total[:, 0, :64])


@variant("tile-limit")
def test_a_load_has_too_many_rows(x, bad):
    tile = nl.load(x.reshape((256, 16) if bad else (128, 32)))  # fault
    return stored(tile).reshape((64, 64))


@variant("tile-limit")
def test_a_placed_tile_passes_the_last_partition(x, bad):
    tile = nl.ndarray((64, 64), nl.float32, address=(96 if bad else 64, 0))  # fault
    nisa.dma_copy(tile, x)
    return stored(tile)


@variant("tile-limit", lambda x: x[:8].reshape(512, 1) * x[0, 0])
def test_the_moving_operand_is_too_wide(x, bad):
    width = 576 if bad else 512
    row, total = nl.load(x.reshape((1, 4096))[:, :width]), psum((1, width))
    nisa.nc_matmul(total, row[:, :1], row)  # fault
    return stored(total).reshape((width, 1))


@variant("tile-limit", lambda x: x[32:48])
def test_an_engine_starts_between_quadrants(x, bad):
    first = 16 if bad else 32
    return stored(nl.copy(nl.load(x)[first : first + 16]))  # fault


@variant("wrong-memory-space", lambda x: x.T @ x)
def test_a_store_reads_psum(x, bad):
    out = output()
    nl.store(out, gram(x) if bad else nl.copy(gram(x)))  # fault
    return out


@variant("wrong-memory-space", lambda x: 2 * x)
def test_an_engine_reads_hbm(x, bad):
    tile = nl.ndarray((64, 64), nl.float32)
    nisa.tensor_scalar(tile, x if bad else nl.load(x), nl.multiply, 2.0)  # fault
    return stored(tile)


@variant("wrong-memory-space", lambda x: x.T @ x)
def test_a_matmul_writes_sbuf(x, bad):
    total = nl.ndarray((64, 64), nl.float32, buffer=nl.sbuf if bad else nl.psum)
    nisa.nc_matmul(total, nl.load(x), nl.load(x))  # fault
    return stored(total)


@variant("wrong-memory-space", lambda x: 3 * x.T @ x)
def test_a_fused_instruction_has_two_psum_inputs(x, bad):
    tile, other = nl.ndarray((64, 64), nl.float32), gram(x) if bad else nl.copy(gram(x))
    nisa.scalar_tensor_tensor(tile, gram(x), nl.multiply, 2.0, nl.add, other)  # fault
    return stored(tile)


@variant("wrong-memory-space", lambda x: np.tril(x.T @ x))
def test_gpsimd_reads_psum(x, bad):
    tile = nl.ndarray((64, 64), nl.float32)
    nisa.affine_select(tile, [[-1, 64]], 1, gram(x) if bad else nl.copy(gram(x)), 0.0, nl.greater_equal)  # fault
    return stored(tile)


@variant("dtype", lambda x: x * x[:, :1])
def test_an_activation_scale_is_not_float32(x, bad):
    tile, scale = nl.load(x), nl.load(x[:, :1], nl.bfloat16 if bad else nl.float32)
    nisa.activation(tile, nl.copy, tile, scale=scale)  # fault
    return stored(tile)


@variant("dtype", lambda x: x.T @ x)
def test_a_matmul_of_integers(x, bad):
    tile, total = nl.load(x, nl.int8 if bad else nl.bfloat16), psum()
    nisa.nc_matmul(total, tile, tile)  # fault
    return stored(total)


@variant("dtype", lambda x: x.T @ x)
def test_a_matmul_into_bfloat16_before_trn3(x, bad):
    total = psum(dtype=nl.bfloat16 if bad else nl.float32)
    nisa.nc_matmul(total, nl.load(x), nl.load(x))  # fault
    return stored(total)


@variant("dtype", np.abs)
def test_a_bitwise_operator_on_floats(x, bad):
    tile = nl.load(x)
    bits = tile if bad else tile.view(nl.int32)
    nisa.tensor_scalar(bits, bits, nl.bitwise_and, 0x7FFFFFFF)  # fault
    return stored(tile)


@variant("unsupported-on-target", target="trn1")
def test_hardware_descriptors_on_trn1(x, bad):
    out = output()
    nisa.dma_copy(out, nl.load(x), dge_mode=nisa.dge_mode.hwdge if bad else nisa.dge_mode.swdge)  # fault
    return out


@variant("unsupported-on-target")
def test_an_operator_of_trn3_on_trn2(x, bad):
    tile = nl.load(x)
    nisa.tensor_tensor(tile, tile, tile, nl.abs_max if bad else nl.maximum)  # fault
    return stored(tile)


@variant("out-of-bounds", lambda x: x[:, 48:])
def test_a_ds_window_passes_the_end(x, bad):
    return stored(nl.load(x[:, nl.ds(49 if bad else 48, 16)]))  # fault


@variant("out-of-bounds", lambda x: x[:, 32:])
def test_a_cut_slice_no_longer_fills_its_tile(x, bad):
    tile, first = nl.ndarray((64, 32), nl.float32), 48 if bad else 32
    nisa.dma_copy(tile, x[:, first : first + 32])  # fault
    return stored(tile)


@variant("out-of-bounds", lambda x: x[:, 1::2], related=True)
def test_a_pattern_leaves_its_partition(x, bad):
    view = nl.load(x).ap([[64, 64], [2, 32]], offset=2 if bad else 1)  # fault
    return stored(nl.copy(view))  # other


@variant("out-of-bounds")
def test_a_scatter_index_is_negative(x, bad):
    out = output()
    nisa.dma_copy(out.ap([[64, 64], [1, 64]], vector_offset=counting(-1 if bad else 0)), nl.load(x))  # fault
    return out


@variant("out-of-bounds", lambda x: x[63:])
def test_a_register_offset_is_one_too_far(x, bad):
    row, index = nl.ndarray((1, 64), nl.float32), nisa.register_alloc(64 if bad else 63)
    nisa.dma_copy(row, x.ap([[64, 1], [1, 64]], scalar_offset=index))  # fault
    return stored(row)


@variant("out-of-bounds", lambda x: x[:, :32] + x[:, 32:], related=True)
def test_a_cut_slice_is_loaded_and_meets_a_whole_tile_later(x, bad):
    total, first = nl.load(x[:, :32]), 48 if bad else 32
    block = nl.load(x[:, first : first + 32])  # fault
    return stored(nl.add(total, block))  # other


@variant("out-of-bounds", lambda x: x[32:], related=True)
def test_a_cut_slice_is_kept_in_a_variable(x, bad):
    tile, first = nl.ndarray((32, 64), nl.float32), 48 if bad else 32
    rows = x[first : first + 32]  # fault
    nisa.dma_copy(tile, rows)  # other
    return stored(tile)


@variant("out-of-bounds", lambda x: x[:, 63:])
def test_an_on_chip_gather_is_one_past_the_row(x, bad):
    picked, places = nl.ndarray((64, 1), nl.float32), nl.full((64, 1), 64 if bad else 63, nl.uint32)
    nisa.nc_n_gather(picked, nl.load(x), places)  # fault
    return stored(picked)


@variant("out-of-bounds", lambda x: x[:16, 48:])
def test_a_run_time_window_runs_into_the_next_row(x, bad):
    tile = nl.ndarray((16, 16), nl.float32)
    nisa.tensor_copy(tile, nl.load(x)[:16, nl.ds(nisa.register_alloc(56 if bad else 48), 16)])  # fault
    return stored(tile)


@variant("unsupported-on-target", lambda x: x[:32].T @ x[:32], target="trn1")
def test_quarter_tiles_of_the_array_on_trn1(x, bad):
    tile, total = nl.load(x[:32]), psum()
    nisa.nc_matmul(total, tile, tile, tile_position=(0, 0), tile_size=(32 if bad else 64, 128))  # fault
    return stored(total)


@variant("tile-limit", lambda x: np.sort(x[:, :8])[:, ::-1])
def test_too_few_elements_for_max8(x, bad):
    largest = nl.ndarray((64, 8), nl.float32)
    nisa.max8(largest, nl.load(x[:, : 7 if bad else 8]))  # fault
    return stored(largest)


@variant("dtype", lambda x: 2 * x + x[:, :1])
def test_the_second_row_operand_is_not_float32(x, bad):
    tile, shift = nl.load(x), nl.load(x[:, :1], nl.bfloat16 if bad else nl.float32)
    nisa.tensor_scalar(tile, tile, nl.multiply, 2.0, op1=nl.add, operand1=shift)  # fault
    return stored(tile)


@variant("wrong-memory-space")
def test_a_dma_loads_into_psum(x, bad):
    tile = nl.ndarray((64, 64), nl.float32, buffer=nl.psum if bad else nl.sbuf)
    nisa.dma_copy(tile, x)  # fault
    return stored(tile)


@variant("wrong-memory-space", lambda x: (x.T @ x).T @ x)
def test_a_matmul_result_feeds_the_next_from_psum(x, bad):
    total = psum()
    nisa.nc_matmul(total, gram(x) if bad else nl.copy(gram(x)), nl.load(x))  # fault
    return stored(total)


@variant("psum-overflow", lambda x: np.zeros((1, 1)))
def test_a_copy_within_psum_needs_both_tiles(x, bad):
    first, second = psum((1, 2560 if bad else 2048)), psum((1, 2560 if bad else 2048))
    nisa.memset(first, 0.0)
    nisa.tensor_copy(second, first)  # fault
    return stored(second[:, :1])


@variant("wrong-memory-space", lambda x: x.T @ x)
def test_a_matmul_result_is_transposed_straight_from_psum(x, bad):
    flipped = psum()
    nisa.nc_transpose(flipped, gram(x) if bad else nl.copy(gram(x)))  # fault
    return stored(flipped)
