"""The per-partition operand of an arithmetic tensor_scalar must be float32, whatever the type of the data.
Rule: aws-neuron/aws-neuron-sdk nki/api/nki/isa/__init__.py (tensor_scalar)."""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np

KIND = "dtype"
LNC = 1
TARGET = "trn2"


def inputs():
    rng = np.random.default_rng(109)
    return rng.integers(-8, 9, (128, 64)).astype(np.float16), rng.integers(-8, 9, (128, 1)).astype(np.float16)


def expected(x, scale):
    return x * scale


@nki.jit
def faulty(x, scale):
    out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
    t = nl.load(x)
    s = nl.ndarray((128, 1), nl.float16, buffer=nl.sbuf)
    nisa.dma_copy(dst=s, src=scale)
    nisa.tensor_scalar(dst=t, data=t, op0=nl.multiply, operand0=s)  # fault
    nisa.dma_copy(dst=out, src=t)
    return out


@nki.jit
def fixed(x, scale):
    out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
    t = nl.load(x)
    s = nl.ndarray((128, 1), nl.float32, buffer=nl.sbuf)
    nisa.dma_copy(dst=s, src=scale)
    nisa.tensor_scalar(dst=t, data=t, op0=nl.multiply, operand0=s)
    nisa.dma_copy(dst=out, src=t)
    return out
