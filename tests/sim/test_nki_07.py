"""What NKI 0.7 adds."""

import numpy as np
import pytest

from tests.sim.variants.pairs import INPUTS
from tests.sim.variants.tiles import output, stored
from trnlab import sim, trace
from trnlab.sim.nki import collectives
from trnlab.sim.nki import isa as nisa
from trnlab.sim.nki import language as nl

X = INPUTS["random"]
RAGGED = np.arange(300 * 600, dtype=np.float32).reshape(300, 600)


def outputs(kernel, *args, **options):
    launch = sim.run(kernel, args, nki="0.7", **options)
    assert launch.errors == []
    return launch.outputs


def faults(kernel, *args):
    return [(error.kind, error.rule) for error in sim.run(kernel, args, nki="0.7").errors]


def computed(x, formula):
    out = nl.ndarray((1, 1), x.dtype, buffer=nl.shared_hbm)
    nisa.scalar_store(out, formula(nisa.scalar_load(nl.load(x))))
    return out


def computed_wide(x, formula):
    tile = nl.ndarray((1, 1), nl.int64)
    nisa.dma_copy(tile, x)  # nothing reads it
    return computed(x, formula)


@pytest.mark.parametrize(
    ("value", "formula", "expected"),
    [
        (10, lambda i: 1 + i * 4, 41),
        (10, lambda i: 3 - -i, 13),
        (300, lambda i: (i + 127) // 128 + i % 7, 9),
        (100_000, lambda i: i * i, 10**10 % 2**32),
        (2**31 - 1, lambda i: i + 1, -(2**31)),
    ],
)
def test_int32_scalars_wrap(value, formula, expected):
    assert outputs(computed, np.array([[value]], np.int32), formula) == expected


def test_a_kernel_that_makes_an_int64_tile_gets_its_arguments_whole():
    def formula(i):
        return (i + 2**40) * 3

    launch = sim.run(computed_wide, (np.array([[2**55 + 1]]), formula), nki="0.7")
    assert [finding.rule for finding in launch.findings] == ["unread-result"]
    assert launch.outputs.item() == (2**55 + 1 + 2**40) * 3


@pytest.mark.parametrize(
    ("formula", "fault"),
    [
        (lambda i: i + 2**31, ("dtype", "scalar-width")),
        (lambda i: 7, ("invalid-argument", "not-a-scalar")),
        (lambda i: i if i > 0 else -i, ("unsupported-python", "scalar-as-condition")),
        (lambda i: -i // 2, ("not-simulated", "scalar-division")),
    ],
)
def test_misused_scalars(formula, fault):
    assert faults(computed, np.array([[5]], np.int32), formula) == [fault]


def test_engines_refuse_int64():
    def kernel():
        nl.zeros((1, 1), nl.int64)

    assert faults(kernel) == [("dtype", "int64-arithmetic")]


def test_a_scalar_bounds_a_loop_whose_index_is_a_scalar():
    def kernel(x, count):
        total = nl.zeros((1, 64), nl.float32)

        def body(i):
            nisa.tensor_tensor(total, total, nl.load(x[nl.ds(2 * i + 1, 1)]), nl.add)

        nl.fori_loop(0, nisa.scalar_load(count) - 1, body)
        return stored(total)

    np.testing.assert_array_equal(outputs(kernel, X, np.array([[4]], np.int32))[0], X[1] + X[3] + X[5])


@pytest.mark.parametrize(("step", "count", "offset"), [(1, 64, 0), (3, 5, 7), (0, 2, 1), (1, 0, 0)])
def test_a_pattern_takes_its_step_count_and_offset_from_registers(step, count, offset):
    def kernel(x):
        tile, (by, many, first) = nl.zeros(x.shape, x.dtype), map(nisa.register_alloc, (step, count, offset))
        nisa.dma_copy(tile.ap([[64, 64], [1, many]]), x.ap([[64, 64], [by, many]], offset=first))
        return stored(tile)

    expected = np.zeros_like(X)
    expected[:, :count] = X[:, offset + step * np.arange(count)]
    np.testing.assert_array_equal(outputs(kernel, X), expected)
    assert trace.from_bytes(sim.run(kernel, (X,)).trace.to_bytes()).finished


def test_a_run_time_count_is_held_to_the_tensor():
    def kernel(x):
        nl.load(x.ap([[64, 64], [1, nisa.register_alloc(65)]]))

    assert faults(kernel, X) == [("out-of-bounds", "pattern")]


def test_a_grid_clamps_its_last_tiles():
    def kernel(x):
        grid = nl.tiles(x, (128, 256))
        assert (grid.shape, grid[1].shape, grid[:, 1:].element_shape) == ((3, 3), (3,), (300, 344))
        assert (grid[-1].is_remainder, grid[0, 1].is_remainder) == (True, False)
        return stored(nl.load(grid[-1][-1].data)), stored(nl.load(nl.tiles(x, (128, 200))[1, ::2].data))

    corner, stepped = outputs(kernel, RAGGED)
    np.testing.assert_array_equal(corner, RAGGED[256:, 512:])
    np.testing.assert_array_equal(stepped, RAGGED[128:256].reshape(128, 3, 200)[:, ::2])


def test_leading_axes_of_a_grid_stay_untiled():
    def kernel(x):
        return stored(nl.load(nl.tiles(x, (64, 256))[2, 1, 0].data))

    np.testing.assert_array_equal(outputs(kernel, RAGGED.reshape(3, 100, 600)), RAGGED[264:, :256])


def test_a_block_moves_at_once_and_is_used_tile_by_tile():
    def kernel(x):
        block = nl.blocks(x, (128, 256), (2, 2))[0, 0]
        staged, out = nl.empty_like(block, buffer=nl.sbuf), output((256, 512))
        nisa.dma_copy(staged.data, block.data)
        for i in range(2):
            for j in range(2):
                nisa.dma_copy(nl.tiles(out, (128, 256))[1 - i, j].data, nl.tiles(staged)[i, j].data)
        return out

    np.testing.assert_array_equal(outputs(kernel, RAGGED), np.roll(RAGGED[:256, :512], 128, axis=0))


def test_a_ragged_grid_on_chip_has_no_single_view():
    def kernel():
        grid = nl.alloc_blocks((128, 64), (2, 1), (200, 64), nl.sbuf, nl.float32)
        assert (grid.shape, grid.block_shape, grid.is_data_representable) == ((1, 1), (2, 1), False)
        nisa.memset(grid.data, 0.0)

    assert faults(kernel) == [("not-simulated", "grid-data")]


@pytest.mark.parametrize(("closes", "rules"), [(1, ["region-left-open"]), (2, []), (3, ["region-not-open"])])
def test_profiler_regions_must_pair_up(closes, rules):
    def kernel():
        nl.profiler_region_open("outer")
        nl.profiler_region_open("inner", color="red")
        for _ in range(closes):
            nl.profiler_region_close()

    assert [rule for _, rule in faults(kernel)] == rules


def gathered(x, indices):
    tile = nl.ndarray((indices.shape[0], indices.shape[1], 64), x.dtype)
    nisa.dma_copy(tile, x.ap([[64, indices.size], [1, 64]], vector_offset=nl.load(indices)))
    return stored(tile)


def test_a_gather_reads_several_columns_of_indices_downwards():
    indices = np.random.default_rng(0).integers(0, 64, (128, 3), np.int32)
    np.testing.assert_array_equal(outputs(gathered, X, indices).reshape(-1, 64), X[indices.T.ravel()])
    assert faults(gathered, X, indices[:64]) == [("tile-limit", "batched-indices")]


@pytest.mark.parametrize("buffer", [nl.sbuf, nl.private_hbm])
def test_sendrecv_compute_reduces_both_cores_tiles(buffer):
    def kernel(x):
        me, out = nl.program_id(0), output((2, 32, 64))
        mine, largest = nl.ndarray((32, 64), x.dtype, buffer), nl.ndarray((32, 64), x.dtype, buffer)
        nisa.dma_copy(mine, x[nl.ds(32 * me, 32)])
        nisa.sendrecv_compute(mine, largest, 1 - me, 1 - me, nl.maximum)
        nisa.dma_copy(out[me], largest)
        return out

    np.testing.assert_array_equal(outputs(kernel, X, lnc=2), [np.maximum(X[:32], X[32:])] * 2)


@pytest.mark.parametrize(
    ("op", "operand", "lists"),
    [("div", 2, [[0, 1], [2, 3]]), ("mod", 2, [[0, 2], [1, 3]]), ("bitwise_and", 0, [[0, 1, 2, 3]])],
)
def test_replica_groups_from_an_operator(op, operand, lists):
    group = collectives.ReplicaGroup.from_partition_op(4, collectives.rg_partition_op[op], operand)
    assert group == collectives.ReplicaGroup(lists)


def test_a_pattern_on_a_view_moves_with_the_view_s_run_time_index():
    def kernel(x, **index):
        return stored(nl.load(x[nisa.register_alloc(5)].ap([[8, 2], [1, 8]], **index)))

    launch = sim.run(kernel, (X,), nki="0.7")
    assert [finding.rule for finding in launch.findings] == ["pattern-after-select"]
    np.testing.assert_array_equal(launch.outputs, X[5, :16].reshape(2, 8))
    twice = sim.run(lambda x: kernel(x, scalar_offset=nisa.register_alloc(1)), (X,), nki="0.7")
    assert [finding.rule for finding in twice.findings] == ["view-form"]


def test_a_number_is_raised_to_a_tile_on_any_partition():
    launch = sim.run(lambda x: stored(nl.power(2.0, nl.load(x)[32:])), (X,), nki="0.7")
    assert launch.findings == []
    np.testing.assert_allclose(launch.outputs, 2 ** X[32:], rtol=1e-6)
