"""At most one input of tensor_tensor may be in PSUM. This gated product reads both projections from there.
Rule: aws-neuron/aws-neuron-sdk nki/api/nki/isa/__init__.py (tensor_tensor)."""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np

KIND = "wrong-memory-space"
LNC = 1
TARGET = "trn2"


def inputs():
    rng = np.random.default_rng(107)
    return rng.integers(-8, 9, (2, 64, 64)).astype(np.float32), rng.integers(-8, 9, (64, 128)).astype(np.float32)


def expected(w, x):
    return (w[0].T @ x) * (w[1].T @ x)


@nki.jit
def faulty(w, x):
    out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
    xt = nl.load(x)
    up = nl.ndarray((64, 128), nl.float32, buffer=nl.psum)
    gate = nl.ndarray((64, 128), nl.float32, buffer=nl.psum)
    nisa.nc_matmul(dst=up, stationary=nl.load(w[0]), moving=xt)
    nisa.nc_matmul(dst=gate, stationary=nl.load(w[1]), moving=xt)
    nisa.tensor_tensor(dst=xt, data1=up, data2=gate, op=nl.multiply)  # fault
    nisa.dma_copy(dst=out, src=xt)
    return out


@nki.jit
def fixed(w, x):
    out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
    xt = nl.load(x)
    up = nl.ndarray((64, 128), nl.float32, buffer=nl.psum)
    gate = nl.ndarray((64, 128), nl.float32, buffer=nl.psum)
    nisa.nc_matmul(dst=up, stationary=nl.load(w[0]), moving=xt)
    nisa.nc_matmul(dst=gate, stationary=nl.load(w[1]), moving=xt)
    nisa.tensor_copy(dst=xt, src=up)
    nisa.tensor_tensor(dst=xt, data1=xt, data2=gate, op=nl.multiply)
    nisa.dma_copy(dst=out, src=xt)
    return out
