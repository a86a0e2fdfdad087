"""`nki.language`'s functions and the tensor views, against NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from tests.sim.isa.harness import compute, nisa, nl, small_integers
from trnlab import sim

X, Y = small_integers(40, 6) / 4, small_integers(40, 6, seed=1) + 0.5
FUNCTIONS = {
    "number-on-the-left": (lambda x, y: nl.subtract(2.0, x), 2 - X),
    "column-on-the-left": (lambda x, y: nl.subtract(y[:, 0:1], x), Y[:, :1] - X),
    "power": (lambda x, y: nl.power(nl.abs(y), x), np.abs(Y) ** X),
    "where": (lambda x, y: nl.where(nl.greater(x, 0), x, y), np.where(X > 0, X, Y)),
    "logical_not": (lambda x, y: nl.logical_not(nl.less(x, y)), X >= Y),
    "invert": (lambda x, y: nl.invert(nl.copy(nl.floor(x), nl.int32)), -1 - np.floor(X)),
    "negative": (lambda x, y: nl.negative(nl.trunc(x)), -np.trunc(X)),
    "ceil-cos-tan": (lambda x, y: nl.tan(nl.cos(nl.ceil(y))), np.tan(np.cos(np.ceil(Y)))),
    "rsqrt": (lambda x, y: nl.rsqrt(nl.square(y)), 1 / np.abs(Y)),
    "sum": (lambda x, y: nl.sum(x.reshape((40, 2, 3)), 2), X.reshape(40, 2, 3).sum(2)),
    "prod": (lambda x, y: nl.prod(y, 1, keepdims=True), Y.prod(1, keepdims=True)),
    "min": (lambda x, y: nl.min(x, [1], keepdims=True), X.min(1, keepdims=True)),
    "all": (lambda x, y: nl.all(x, 1), X.all(1, keepdims=True)),
    "mean": (lambda x, y: nl.mean(x, 1, keepdims=True), X.mean(1, keepdims=True)),
    "var": (lambda x, y: nl.var(x, 1), X.var(1, keepdims=True)),
    "softmax": (lambda x, y: nl.softmax(y), softmax(Y, 1)),
    "rms_norm": (lambda x, y: nl.rms_norm(y, x[0:1], 1, 6), Y / np.sqrt((Y * Y).mean(1, keepdims=True) + 1e-6) * X[:1]),
    "broadcast_to": (lambda x, y: nl.broadcast_to(x[0:1, 0:1], (40, 6)), np.full((40, 6), X[0, 0])),
    "transpose": (lambda x, y: nl.transpose(x), X.T),
    "matmul": (lambda x, y: nl.matmul(x, y, transpose_x=True), X.T @ Y),
    "gather_flattened": (lambda x, y: nl.gather_flattened(x, nl.full((40, 2), 4, nl.uint32)), X[:, [4, 4]]),
    "identity": (lambda x, y: nl.shared_identity_matrix(5, nl.bfloat16), np.eye(5)),
    "constant": (lambda x, y: nl.load_transpose2d(nl.shared_constant(Y)), Y.T),
    "rearrange": (lambda x, y: x.rearrange(("p", ("a", "b")), ("p", "b", "a"), {"a": 2}), X.reshape(40, 2, 3).mT),
    "broadcast": (lambda x, y: nl.expand_dims(x, 1).broadcast(1, 2), np.stack([X, X], 1)),
    "select-squeeze": (lambda x, y: x.reshape_dim(1, (1, 2, -1)).select(2, 1).squeeze_dim(1), X[:, 3:]),
    "view": (lambda x, y: x.view(nl.uint16)[:, 1::2], X.view(np.uint16)[:, 1::2]),
    "sliding-windows": (
        lambda x, y: x.ap([[6, 8], [1, 4], [1, 3]], offset=32 * 6),
        np.lib.stride_tricks.sliding_window_view(X[32:], 3, 1),
    ),
    "backwards": (lambda x, y: x.ap([[6, 40], [-1, 6]], offset=5), X[:, ::-1]),
    "inherited-offset": (lambda x, y: x[:, 2:].ap([[6, 40], [2, 2]]), X[:, 2::2]),
}


@pytest.mark.parametrize(("function", "expected"), FUNCTIONS.values(), ids=FUNCTIONS)
def test_function_or_view(function, expected):
    def body(dst, x, y):
        result = function(x, y)
        assert result.shape == expected.shape
        nisa.tensor_copy(dst, result)

    assert_allclose(compute(body, X, Y, shape=expected.shape), expected, rtol=1e-5, atol=1e-7)


def axis_keys(size):
    slices = st.builds(slice, st.integers(0, size - 1), st.none(), st.integers(1, 3))
    return slices | st.integers(-size, size - 1)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(key=st.tuples(axis_keys(4), axis_keys(6), axis_keys(5).filter(lambda k: isinstance(k, slice))), data=st.data())
def test_views_of_hbm_pick_what_numpy_picks(key, data):
    x = np.arange(120, dtype=np.float32).reshape(4, 6, 5)
    order = tuple(data.draw(st.permutations(range(x[key].ndim))))

    def kernel(x):
        view = x[key].permute(order)
        out = nl.ndarray(view.shape, x.dtype, nl.shared_hbm)
        nisa.dma_copy(out, view)
        return out

    assert_array_equal(sim.run(kernel, (x,)).outputs, x[key].transpose(order), strict=True)


def test_on_chip_views_keep_two_axes_and_the_partition_axis():
    def kernel():
        tile = nl.ndarray((64, 4, 8), nl.float32)
        return tile[0, 0, 5].shape, tile[:, 0].shape, tile[:, 0, 5].shape, tile[3, ...].shape

    assert sim.run(kernel).outputs == ((1, 1), (64, 8), (64, 1), (1, 4, 8))
