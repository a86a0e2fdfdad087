"""Moves a kernel's argument into a collective's buffer, and its result out."""

import numpy as np

from trnlab import sim
from trnlab.sim.nki import collectives as ncc
from trnlab.sim.nki import isa as nisa
from trnlab.sim.nki import language as nl


def inputs(ranks, shape=(8, 16), dtype=np.float32):
    """Small integers, whose sums are exact in every type."""
    return list(np.random.default_rng(ranks).integers(-8, 9, (ranks, *shape)).astype(dtype))


def everyone(ranks):
    return ncc.ReplicaGroup([list(range(ranks))])


def buffer(shape, dtype=nl.float32, space=nl.private_hbm, name=""):
    return nl.ndarray(shape, dtype=dtype, buffer=space, name=name)


def staged(x, space=nl.private_hbm, name=""):
    src = buffer(x.shape, x.dtype, space, name)
    nisa.dma_copy(dst=src, src=x)
    return src


def returned(dst):
    out = nl.ndarray(dst.shape, dtype=dst.dtype, buffer=nl.shared_hbm)
    nisa.dma_copy(dst=out, src=dst)
    return out


def summed(x, group, space=nl.private_hbm):
    dst = buffer(x.shape, x.dtype, space)
    ncc.all_reduce([staged(x, space)], [dst], group, nl.add)
    return returned(dst)


def outputs(kernel, xs, *args, **options):
    launches = sim.run_ranks(kernel, [(x, *args) for x in xs], **options)
    assert [launch.errors for launch in launches] == [[]] * len(xs)
    return [launch.outputs for launch in launches]


def assert_equal(got, expected):
    np.testing.assert_array_equal(np.stack(got), np.stack(expected), strict=True)
