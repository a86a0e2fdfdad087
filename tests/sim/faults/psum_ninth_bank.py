"""A PSUM partition is eight banks of 2,048 bytes. The ninth iteration places its tile past the last bank.
Rule: aws-neuron/aws-neuron-sdk nki/migration/index.rst (Improved allocation API)."""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np

KIND = "psum-overflow"
LNC = 1
TARGET = "trn2"


def inputs():
    rng = np.random.default_rng(103)
    return (rng.integers(-8, 9, (9, 64, 64)).astype(np.float32),)


def expected(x):
    return x.transpose(0, 2, 1) @ x


@nki.jit
def faulty(x):
    out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
    xt = nl.ndarray((64, 64), nl.float32, buffer=nl.sbuf, address=(0, 0))
    for i in range(9):
        nisa.dma_copy(dst=xt, src=x[i])
        acc = nl.ndarray((64, 64), nl.float32, buffer=nl.psum, address=(0, i * 2048))  # fault
        nisa.nc_matmul(dst=acc, stationary=xt, moving=xt, accumulate=False)
        nisa.tensor_copy(dst=xt, src=acc)
        nisa.dma_copy(dst=out[i], src=xt)
    return out


@nki.jit
def fixed(x):
    out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
    xt = nl.ndarray((64, 64), nl.float32, buffer=nl.sbuf, address=(0, 0))
    for i in range(9):
        nisa.dma_copy(dst=xt, src=x[i])
        acc = nl.ndarray((64, 64), nl.float32, buffer=nl.psum, address=(0, i % 2 * 2048))
        nisa.nc_matmul(dst=acc, stationary=xt, moving=xt, accumulate=False)
        nisa.tensor_copy(dst=xt, src=acc)
        nisa.dma_copy(dst=out[i], src=xt)
    return out
