"""If one matmul input is float32, the other must be float32 or tfloat32. These weights are float16.
Rule: aws-neuron/aws-neuron-sdk nki/api/nki/isa/__init__.py (nc_matmul)."""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np

KIND = "dtype"
LNC = 1
TARGET = "trn2"


def inputs():
    rng = np.random.default_rng(108)
    return rng.integers(-8, 9, (64, 64)).astype(np.float16), rng.integers(-8, 9, (64, 128)).astype(np.float32)


def expected(w, x):
    return w.astype(np.float32).T @ x


@nki.jit
def faulty(w, x):
    out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
    wt = nl.ndarray((64, 64), nl.float16, buffer=nl.sbuf)
    nisa.dma_copy(dst=wt, src=w)
    xt = nl.load(x)
    acc = nl.ndarray((64, 128), nl.float32, buffer=nl.psum)
    nisa.nc_matmul(dst=acc, stationary=wt, moving=xt)  # fault
    nisa.tensor_copy(dst=xt, src=acc)
    nisa.dma_copy(dst=out, src=xt)
    return out


@nki.jit
def fixed(w, x):
    out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
    wt = nl.ndarray((64, 64), nl.float32, buffer=nl.sbuf)
    nisa.dma_copy(dst=wt, src=w)
    xt = nl.load(x)
    acc = nl.ndarray((64, 128), nl.float32, buffer=nl.psum)
    nisa.nc_matmul(dst=acc, stationary=wt, moving=xt)
    nisa.tensor_copy(dst=xt, src=acc)
    nisa.dma_copy(dst=out, src=xt)
    return out
