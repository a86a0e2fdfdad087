"""The Vector Engine transposes at most 32 x 32. A 64 x 64 tile needs the Tensor Engine.
Rule: aws-neuron/aws-neuron-sdk nki/api/nki/isa/__init__.py (nc_transpose)."""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np

KIND = "tile-limit"
LNC = 1
TARGET = "trn2"


def inputs():
    rng = np.random.default_rng(105)
    return (rng.integers(-8, 9, (64, 64)).astype(np.float32),)


def expected(x):
    return x.T.copy()


@nki.jit
def faulty(x):
    out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
    t = nl.load(x)
    flipped = nl.ndarray((64, 64), nl.float32, buffer=nl.psum)
    nisa.nc_transpose(dst=flipped, data=t, engine=nisa.engine.vector)  # fault
    res = nl.ndarray((64, 64), nl.float32, buffer=nl.sbuf)
    nisa.tensor_copy(dst=res, src=flipped)
    nisa.dma_copy(dst=out, src=res)
    return out


@nki.jit
def fixed(x):
    out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
    t = nl.load(x)
    flipped = nl.ndarray((64, 64), nl.float32, buffer=nl.psum)
    nisa.nc_transpose(dst=flipped, data=t, engine=nisa.engine.tensor)
    res = nl.ndarray((64, 64), nl.float32, buffer=nl.sbuf)
    nisa.tensor_copy(dst=res, src=flipped)
    nisa.dma_copy(dst=out, src=res)
    return out
