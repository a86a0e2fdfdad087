"""The compiler rejects the * separator in a kernel signature, though plain Python runs it.
Rule: aws-neuron/aws-neuron-sdk nki/migration/index.rst (Language restrictions)."""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np

KIND = "unsupported-python"
LNC = 1
TARGET = "trn2"
NKI = "0.6"


def inputs():
    rng = np.random.default_rng(119)
    return (rng.integers(-8, 9, (32, 64)).astype(np.float32),)


def expected(x):
    return x * 4


@nki.jit
def faulty(x, *, gain=4.0):  # fault
    out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
    t = nl.load(x)
    nisa.tensor_scalar(dst=t, data=t, op0=nl.multiply, operand0=gain)
    nisa.dma_copy(dst=out, src=t)
    return out


@nki.jit
def fixed(x, gain=4.0):
    out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
    t = nl.load(x)
    nisa.tensor_scalar(dst=t, data=t, op0=nl.multiply, operand0=gain)
    nisa.dma_copy(dst=out, src=t)
    return out
