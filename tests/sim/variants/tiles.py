"""Helpers that the test kernels call."""

from trnlab.sim.nki import isa as nisa
from trnlab.sim.nki import language as nl


def output(shape=(64, 64)):
    return nl.ndarray(shape, nl.float32, buffer=nl.shared_hbm)


def stored(tile):
    out = nl.ndarray(tile.shape, tile.dtype, buffer=nl.shared_hbm)
    nisa.dma_copy(out, nl.copy(tile))
    return out


def psum(shape=(64, 64), dtype=nl.float32, address=None):
    return nl.ndarray(shape, dtype, buffer=nl.psum, address=address)


def gram(x):
    """x.T @ x, in PSUM."""
    return nl.matmul(nl.load(x), nl.load(x), transpose_x=True)


def counting(start, rows=64):
    indices = nl.ndarray((rows, 1), nl.int32)
    nisa.iota(indices, [[0, 1]], offset=start, channel_multiplier=1)
    return indices
