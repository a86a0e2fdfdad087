"""The first matmul into a PSUM tile must overwrite it. accumulate=True there adds to whatever the bank held.
Rule: aws-neuron/aws-neuron-sdk nki/api/nki/isa/__init__.py (nc_matmul)."""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np

KIND = "uninitialized-read"
LNC = 1
TARGET = "trn2"


def inputs():
    rng = np.random.default_rng(112)
    return rng.integers(-8, 9, (2, 128, 64)).astype(np.float32), rng.integers(-8, 9, (2, 128, 96)).astype(np.float32)


def expected(w, x):
    return w[0].T @ x[0] + w[1].T @ x[1]


@nki.jit
def faulty(w, x):
    out = nl.ndarray((64, 96), nl.float32, buffer=nl.shared_hbm)
    acc = nl.ndarray((64, 96), nl.float32, buffer=nl.psum)
    for k in range(2):
        nisa.nc_matmul(dst=acc, stationary=nl.load(w[k]), moving=nl.load(x[k]), accumulate=True)  # fault
    res = nl.ndarray((64, 96), nl.float32, buffer=nl.sbuf)
    nisa.tensor_copy(dst=res, src=acc)
    nisa.dma_copy(dst=out, src=res)
    return out


@nki.jit
def fixed(w, x):
    out = nl.ndarray((64, 96), nl.float32, buffer=nl.shared_hbm)
    acc = nl.ndarray((64, 96), nl.float32, buffer=nl.psum)
    for k in range(2):
        nisa.nc_matmul(dst=acc, stationary=nl.load(w[k]), moving=nl.load(x[k]), accumulate=(k > 0))
    res = nl.ndarray((64, 96), nl.float32, buffer=nl.sbuf)
    nisa.tensor_copy(dst=res, src=acc)
    nisa.dma_copy(dst=out, src=res)
    return out
