"""DMA moves data between HBM and SBUF only. A matmul result must be copied out of PSUM before it is stored.
Rule: aws-neuron/aws-neuron-sdk nki/api/nki/isa/__init__.py (dma_copy)."""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np

KIND = "wrong-memory-space"
LNC = 1
TARGET = "trn2"


def inputs():
    rng = np.random.default_rng(106)
    return rng.integers(-8, 9, (64, 64)).astype(np.float32), rng.integers(-8, 9, (64, 128)).astype(np.float32)


def expected(w, x):
    return w.T @ x


@nki.jit
def faulty(w, x):
    out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
    acc = nl.ndarray((64, 128), nl.float32, buffer=nl.psum)
    nisa.nc_matmul(dst=acc, stationary=nl.load(w), moving=nl.load(x))
    nisa.dma_copy(dst=out, src=acc)  # fault
    return out


@nki.jit
def fixed(w, x):
    out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
    acc = nl.ndarray((64, 128), nl.float32, buffer=nl.psum)
    nisa.nc_matmul(dst=acc, stationary=nl.load(w), moving=nl.load(x))
    res = nl.ndarray((64, 128), nl.float32, buffer=nl.sbuf)
    nisa.tensor_copy(dst=res, src=acc)
    nisa.dma_copy(dst=out, src=res)
    return out
