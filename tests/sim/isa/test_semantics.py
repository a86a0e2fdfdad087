"""What each instruction computes, against worked examples and formulas in Python's own floats."""

import math
import statistics

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.sim.isa.harness import compute, compute_all, floats, nisa, nl, psum, small_integers

X, Y, COLUMN = small_integers(32, 12), small_integers(32, 12, seed=1), small_integers(32, 1, seed=2)
LOWEST = np.finfo(np.float32).min
RESET, REDUCE, LOAD = nisa.reduce_cmd.reset_reduce, nisa.reduce_cmd.reduce, nisa.reduce_cmd.load_reduce


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


def gelu(x):
    return x * (1 + math.erf(x / math.sqrt(2))) / 2


def slope(function):
    return lambda x: (function(x + 1e-6) - function(x - 1e-6)) / 2e-6


FUNCTIONS = {
    "copy": lambda x: x,
    "square": lambda x: x * x,
    "sigmoid": sigmoid,
    "relu": lambda x: max(x, 0),
    "gelu": gelu,
    "gelu_dx": slope(gelu),
    "gelu_apprx_tanh": lambda x: x / 2 * (1 + math.tanh(0.7978845608 * (x + 0.044715 * x**3))),
    "gelu_apprx_sigmoid": lambda x: x * sigmoid(1.702 * x),
    "gelu_apprx_sigmoid_dx": slope(lambda x: x * sigmoid(1.702 * x)),
    "silu": lambda x: x * sigmoid(x),
    "silu_dx": slope(lambda x: x * sigmoid(x)),
    "softplus": lambda x: math.log1p(math.exp(x)),
    "mish": lambda x: x * math.tanh(math.log1p(math.exp(x))),
    "erf_dx": slope(math.erf),
    "arctan": math.atan,
    "rsqrt": lambda x: x**-0.5,
    "reciprocal": lambda x: 1 / x,
    "sign": lambda x: math.copysign(1, x),
    "abs": abs,
    **{name: getattr(math, name) for name in ("tanh", "erf", "exp", "log", "log1p", "sin", "sqrt")},
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_activation_is_the_function_of_data_times_scale_plus_bias(name):
    data = [0.1, 0.3, 0.6] + [-0.7] * (name not in ("log", "log1p", "sqrt", "rsqrt"))
    result = compute(
        lambda d, x: nisa.activation(d, getattr(nl, name), x, bias=0.25, scale=2.0), floats(data), target="trn3"
    )
    assert_allclose(result[0], [FUNCTIONS[name](2 * x + 0.25) for x in data], rtol=2e-6, atol=2e-7)


ELEMENTWISE = {
    "tensor_tensor": (lambda d, x, y, c: nisa.tensor_tensor(d, x, y, nl.subtract), X - Y),
    "comparison": (lambda d, x, y, c: nisa.tensor_tensor(d, x, y, nl.less_equal), X <= Y),
    "logical": (lambda d, x, y, c: nisa.tensor_tensor(d, x, y, nl.logical_xor), (X != 0) != (Y != 0)),
    "abs_max": (lambda d, x, y, c: nisa.tensor_tensor(d, x, y, nl.abs_max), np.where(X * X > Y * Y, X, Y)),
    "other-shape": (lambda d, x, y, c: nisa.tensor_tensor(d, x.reshape((32, 3, 4)), y, nl.add), X + Y),
    "tensor_scalar": (
        lambda d, x, y, c: nisa.tensor_scalar(d, x, nl.subtract, c, True, nl.subtract, 3.0, True),
        3 - (COLUMN - X),
    ),
    "unary": (lambda d, x, y, c: nisa.tensor_scalar(d, x, nl.abs, 0), np.sqrt(X * X)),
    "scalar_tensor_tensor": (
        lambda d, x, y, c: nisa.scalar_tensor_tensor(d, x, nl.multiply, c, nl.subtract, y, reverse1=True),
        Y - X * COLUMN,
    ),
    "activate2": (
        lambda d, x, y, c: nisa.activate2(d, nl.prelu, x, c, 1.0, nl.multiply, nl.subtract, 0.5),
        np.maximum(X * COLUMN - 1, (X * COLUMN - 1) / 2),
    ),
    "in-place": (
        lambda d, x, y, c: (nisa.tensor_copy(x[:, 1:], x[:, :-1]), nisa.tensor_copy(d, x)),
        X[:, [0, *range(11)]],
    ),
    "dma_compute": (lambda d, x, y, c: nisa.dma_compute(d, [x, y, x], nl.add), 2 * X + Y),
    "affine_select": (
        lambda d, x, y, c: nisa.affine_select(d, [[-1, 12]], 1, x, -9.0, nl.greater_equal, 2),
        np.where(np.tri(32, 12, 2), X, -9),
    ),
    "predicated": (
        lambda d, x, y, c: (
            nisa.tensor_copy(d, y),
            nisa.tensor_copy_predicated(d, x, nl.greater(x, 0, nl.uint8), True),
        ),
        np.where(X > 0, Y, X),
    ),
    "select_reduce": (
        lambda d, x, y, c: nisa.select_reduce(d, nl.greater(y, 0, nl.uint8), x, c),
        np.where(Y > 0, X, COLUMN),
    ),
    "shuffle": (
        lambda d, x, y, c: (nisa.tensor_copy(d, y), nisa.nc_stream_shuffle(d, x, [255, *range(31)])),
        np.vstack([Y[:1], X[:31]]),
    ),
    "dropout-none": (lambda d, x, y, c: nisa.dropout(d, x, 0.0), X),
    "dropout-all": (lambda d, x, y, c: nisa.dropout(d, x, 1.0), 0 * X),
}


@pytest.mark.parametrize(("body", "expected"), ELEMENTWISE.values(), ids=ELEMENTWISE)
def test_elementwise(body, expected):
    assert_array_equal(compute(body, X, Y, COLUMN, target="trn3"), expected)


def test_reciprocal_has_no_range_limit():
    assert compute(nisa.reciprocal, floats([2.0**-100, -4])).tolist() == [[2.0**100, -0.25]]


def test_tensor_reduce_folds_the_last_axes():
    x = small_integers(4, 3, 2, 5)
    reduced = compute(lambda d, x: nisa.tensor_reduce(d, nl.maximum, x, (2, 3), negate=True), x, shape=(4, 3))
    assert reduced.tolist() == [[-max(block.flat) for block in row] for row in x]
    bits = np.array([[1, 2, 6]], np.int32)
    assert compute(lambda d, x: nisa.tensor_reduce(d, nl.bitwise_xor, x, 1), bits, shape=(1, 1), dtype="int32") == 5


@pytest.mark.parametrize(("op", "fold"), [(nl.add, sum), (nl.max, max), (nl.average, statistics.fmean)])
def test_tensor_partition_reduce(op, fold):
    reduced = compute(lambda d, x: nisa.tensor_partition_reduce(d, op, x), X, shape=(1, 12))
    assert reduced.tolist() == [[fold(column) for column in X.T.tolist()]]


def test_the_scalar_accumulator_persists_and_idle_only_reads_it():
    def body(total, x, y):
        nisa.activation_reduce(x, nl.copy, x, nl.add, None)
        nisa.activation(nl.empty_like(x), nl.square, x)
        nisa.activation(y, nl.copy, y, reduce_op=nl.add, reduce_cmd=REDUCE)
        nisa.activation(y, nl.copy, y, reduce_res=total)

    assert compute(body, X, Y, shape=(32, 1))[:, 0].tolist() == [sum(row) for row in np.hstack([X, Y]).tolist()]


def test_chains_on_different_partitions_have_their_own_accumulators():
    def body(total, x):
        for half in (slice(0, 32), slice(32, 64)):
            nisa.activation(x[half], nl.copy, x[half], reduce_op=nl.add, reduce_cmd=RESET)
        nisa.activation(x, nl.copy, x, reduce_op=nl.add, reduce_res=total, reduce_cmd=REDUCE)

    both = np.vstack([X, Y])
    assert compute(body, both, shape=(64, 1))[:, 0].tolist() == [2 * sum(row) for row in both.tolist()]


def test_the_vector_accumulator_is_shared_between_instructions():
    def body(top, x, y):
        nisa.tensor_scalar_reduce(x, x, nl.add, 1.0, nl.max, reduce_cmd=LOAD, reduce_init=8.5)
        nisa.select_reduce(y, nl.ones(y.shape, nl.uint8), y, 0.0, top, REDUCE)

    assert compute(body, X, Y, shape=(32, 1))[:, 0].tolist() == [
        max(8.5, *row) for row in np.hstack([X + 1, Y]).tolist()
    ]


def test_exponential_sums_before_rounding():
    def body(dst, total, x):
        nisa.exponential(dst, x, 1.0, total, RESET)

    outputs = [((1, 2), "bfloat16"), ((1, 1), "float32")]
    values, total = compute_all(body, floats([1, 2]), outputs=outputs, target="trn3")
    assert values.astype(float).tolist() == [[1, 2.71875]]
    assert_allclose(total, 1 + math.e, rtol=1e-6)


def test_range_select_fills_with_a_value_that_is_finite_only_in_float32():
    def body(dst, top, x, low, high):
        nisa.range_select(dst, x, nl.greater_equal, nl.less, low, high, reduce_res=top, range_start=10)

    inputs = floats([1, 2, 3], [4, 5, 6]), floats([11], [0]), floats([12], [0])
    values, top = compute_all(body, *inputs, outputs=[((2, 3), "bfloat16"), ((2, 1), "float32")])
    assert values.astype(float).tolist() == [[-math.inf, 2, -math.inf], [-math.inf] * 3]
    assert top.tolist() == [[2], [LOWEST]]


@pytest.mark.parametrize(
    ("op", "expected"), [(nl.add, [2, 6, 14, 16]), (nl.subtract, [2, 2, 6, -4]), (nl.maximum, [2, 4, 8, 8])]
)
def test_tensor_scalar_cumulative_goes_on_from_its_register(op, expected):
    def body(dst, x):
        nisa.tensor_scalar_cumulative(dst[:, :3], x[:, :3], nl.multiply, op, 2.0)
        nisa.tensor_scalar_cumulative(dst[:, 3:], x[:, 3:], nl.multiply, op, 2.0, reduce_cmd=REDUCE)

    assert compute(body, floats([1, 2, 4, 1])).tolist() == [expected]


@pytest.mark.parametrize(("factors", "expected"), [([2, 3, -1], [11, 35, -32]), ([1, 1, 1], [6, 8, 11])])
def test_tensor_tensor_scan(factors, expected):
    def body(dst, a, b):
        nisa.tensor_tensor_scan(dst, a, b, 5.0, nl.multiply, nl.add)

    assert compute(body, floats(factors), floats([1, 2, 3])).tolist() == [expected]


def test_bn_stats_and_bn_aggr():
    def body(stats, summary, x):
        nisa.bn_stats(stats[:, :6], x[:, :5])
        nisa.bn_stats(stats[:, 6:], x[:, 5:])
        nisa.bn_aggr(summary, stats)

    row = [1, 10, 2, 20, 6, 7]
    stats, summary = compute_all(body, floats(row), outputs=[((1, 12), "float32"), ((1, 2), "float32")])
    assert stats.tolist() == [[3, 3, 14, 2, 15, 50, 1, 7, 0, 0, 0, 0]]
    assert_allclose(summary[0], [statistics.fmean(row), statistics.pvariance(row)], rtol=1e-6)


def test_max8_descends():
    assert compute(nisa.max8, X, shape=(32, 8)).tolist() == [sorted(row)[::-1][:8] for row in X.tolist()]


TIED = floats([1, 2, 3, 4, 8, 8, 8, 8, 8, 8, 8])


@pytest.mark.parametrize(("dtype", "miss"), [("uint32", 2**32 - 1), ("uint16", 2**16 - 1)])
def test_nc_find_index8_takes_ties_forwards_and_marks_misses(dtype, miss):
    found = compute(nisa.nc_find_index8, TIED, floats([8, 3, 8, 5, 8, 3, 1, 8]), shape=(1, 8), dtype=dtype)
    assert found.tolist() == [[4, 2, 5, miss, 6, miss, 0, 7]]


def test_nc_match_replace8_takes_ties_backwards_and_leaves_misses():
    def body(dst, places, data, vals):
        nisa.nc_match_replace8(dst, data, vals, -1.0, places)

    outputs = [((1, 11), "float32"), ((1, 8), "uint32")]
    values, places = compute_all(body, TIED, floats([3, 8, 8, 5, 8, 0, 0, 0]), outputs=outputs)
    assert values.tolist() == [[1, 2, -1, 4, -1, -1, -1, 8, 8, 8, 8]]
    assert places[0, [0, 1, 2, 4]].tolist() == [2, 6, 5, 4]


def test_topk_reads_a_snake_and_ascends():
    values = np.random.default_rng(0).permutation(48).astype(ml_dtypes.bfloat16)
    outputs = [((16, 3), "bfloat16"), ((16, 3), "uint32")]
    top, places = compute_all(lambda v, i, x: nisa.topk(v, i, x, 42), values.reshape(3, 16).T, outputs=outputs)
    assert top[0].tolist() == sorted(values[:42].tolist())[-3:]
    assert_array_equal(values[places[0]], top[0])


def test_nonzero_with_count_touches_every_sixteenth_partition():
    def body(dst, x):
        nisa.memset(dst, 7)
        nisa.nonzero_with_count(dst, x, 16, -1)

    result = compute(body, np.tile(floats([0, 1, 1, 0, 0, 1]), (17, 1)), shape=(17, 7), dtype="int32")
    assert result.tolist() == [found := [17, 18, 21, -1, -1, -1, 3], *[[7] * 7] * 15, found]


def test_sequence_bounds():
    bounds = compute(nisa.sequence_bounds, np.array([[1, 1, 0, 4, 4, 4]], np.int32), shape=(1, 2, 6), dtype="int32")
    assert bounds.tolist() == [[[0, 0, 6, 3, 3, 3], [2, 2, -1, 6, 6, 6]]]


def test_nc_n_gather_stays_within_each_partition():
    places = np.random.default_rng(0).integers(0, 12, (32, 5)).astype(np.uint32)
    gathered = compute(nisa.nc_n_gather, X, places, shape=(32, 5))
    assert gathered.tolist() == [[X[p, i] for i in places[p]] for p in range(32)]


def test_local_gather_shares_indices_within_a_group():
    places = np.random.default_rng(0).integers(0, 11, (32, 2)).astype(np.uint16)
    gathered = compute(lambda d, x, i: nisa.local_gather(d, x, i, 2, 20), X, places, shape=(32, 20, 2))
    for p, n, element in np.ndindex(32, 20, 2):
        assert gathered[p, n, element] == X[p, places[p // 16 * 16 + n % 16, n // 16] + element]


def test_a_tensor_indirection_gathers_columns_on_trn3():
    places = np.random.default_rng(0).integers(0, 12, (32, 1)).astype(np.uint16)
    gathered = compute(lambda d, x, i: nisa.tensor_copy(d, x.indirect(i, 5)), X, places, shape=(32, 5), target="trn3")
    assert gathered.tolist() == [[X[p, places[p // 16 * 16 + n, 0]] for n in range(5)] for p in range(32)]


def through_psum(instruction, **options):
    def body(dst, *tiles):
        result = psum(dst.shape)
        instruction(result, *tiles, **options)
        nisa.tensor_copy(dst, result)

    return body


def test_matmul_contracts_over_partitions_and_in_double_row_over_the_first_free_axis():
    assert_array_equal(
        compute(through_psum(nisa.nc_matmul), X, Y[:, :5], shape=(12, 5)), np.einsum("km,kn->mn", X, Y[:, :5])
    )
    x, y = (z.reshape(32, 2, 6) for z in (X, Y))
    body = through_psum(nisa.nc_matmul, perf_mode=nisa.matmul_perf_mode.double_row)
    doubled = compute(body, *(z.astype(ml_dtypes.float8_e4m3) for z in (x, y)), shape=(6, 6))
    assert_array_equal(doubled, np.einsum("krm,krn->mn", x, y))


def test_transposes():
    assert_array_equal(compute(nisa.nc_transpose, X, shape=(12, 32)), X.T)
    assert_array_equal(compute(through_psum(nisa.nc_transpose), X.reshape(32, 3, 4), shape=(12, 32)), X.T)
    x = X.reshape(32, 2, 3, 2)
    assert_array_equal(compute(nisa.dma_transpose, x, shape=(2, 2, 3, 32)), np.einsum("abcd->dbca", x))


@pytest.mark.parametrize(("packed", "largest_exponent"), [("float8_e4m3fn_x4", 8), ("float8_e5m2_x4", 15)])
def test_mx_scales_sit_in_the_first_rows_of_each_quadrant_and_cancel_in_the_matmul(packed, largest_exponent):
    x = small_integers(64, 8) * 2.0 ** (np.arange(64) // 16)[:, None]
    x[::8, ::4] = 8 * 2.0 ** (np.arange(8) // 2)[:, None]

    def body(product, scales, x):
        data = nl.ndarray((64, 2), packed)
        nisa.memset(scales, 0)
        nisa.quantize_mx(data, x, scales)
        through_psum(nisa.nc_matmul_mx)(product, data, data, scales, scales)

    outputs = [((2, 2), "float32"), ((64, 2), "uint8")]
    product, scales = compute_all(body, x.astype(ml_dtypes.bfloat16), outputs=outputs, target="trn3")
    assert np.flatnonzero(scales[:, 0]).tolist() == [0, 1, 2, 3, 32, 33, 34, 35]
    assert scales[scales > 0].tolist() == [
        127 + 3 + group // 2 - (largest_exponent - 1) for group in range(8) for _ in "ab"
    ]
    assert_array_equal(product, np.einsum("kmq,knq->mn", x.reshape(64, 2, 4), x.reshape(64, 2, 4)))


def test_random_numbers_follow_seeds_and_saved_states():
    def body(first, repeat, following, saved, restored, seed):
        for dst in (first, repeat):
            nisa.set_rng_seed(seed)
            nisa.rng(dst)
        nisa.rng(following)
        state = nl.ndarray((4, 6), nl.uint32)
        nisa.rand_get_state(state)
        nisa.rng(saved, nisa.engine.gpsimd)
        nisa.rand_set_state(state)
        nisa.rng(restored, nisa.engine.gpsimd)

    draws = [d.tolist() for d in compute_all(body, np.array([[7]], np.int32), outputs=[((4, 4), "uint32")] * 5)]
    assert draws[0] == draws[1] != draws[2] != draws[3] == draws[4]


def test_rand2_and_dropout_have_the_stated_distributions():
    uniform = compute(lambda d: nisa.rand2(d, 2.0, 4.0), shape=(128, 128), target="trn3")
    assert_allclose(np.quantile(uniform, [0, 0.25, 0.5, 1]), [2, 2.5, 3, 4], atol=0.04)
    kept = compute(lambda d, x: nisa.dropout(d, x, 0.25), np.ones((128, 128), np.float32))
    assert abs(kept.mean() - 0.75) < 0.02


def test_registers_steer_loops_and_addresses():
    def body(dst, last, x, count):
        limit, copy = nisa.register_alloc(), nisa.register_alloc()
        nisa.register_load(limit, count)
        nisa.register_move(copy, limit)
        nisa.register_store(last, copy)
        nisa.memset(dst, 0.0)

        def add_column(i):
            nisa.tensor_tensor(dst, dst, x.ap([[12, 32], [1, 1]], scalar_offset=i, indirect_dim=1), nl.add)

        def double_and_count_down(remaining):
            nisa.tensor_scalar(dst, dst, nl.multiply, 2.0)
            nisa.tensor_scalar(count, count, nl.subtract, 3.0)
            nisa.register_load(remaining, count)
            return remaining

        nl.fori_loop(1, limit, add_column, step=2)
        nl.while_loop(limit, double_and_count_down)

    total, last = compute_all(body, X, np.array([[6]], np.int32), outputs=[((32, 1), "float32"), ((1, 1), "int32")])
    assert_array_equal(total[:, 0], 4 * (X[:, 1] + X[:, 3] + X[:, 5]))
    assert last.item() == 6


def test_transpose_mode_heeds_its_moving_operand_and_accumulate():
    def body(dst, data, identity, reversal):
        total = psum((8, 4))
        nisa.nc_matmul(total, data, reversal, is_transpose=True)
        nisa.nc_matmul(total, data, identity, is_transpose=True, accumulate=True)
        nisa.tensor_copy(dst, total)

    x, identity = small_integers(4, 8), np.eye(4, dtype=np.float32)
    np.testing.assert_array_equal(compute(body, x, identity, identity[::-1], shape=(8, 4)), x[::-1].T + x.T)
