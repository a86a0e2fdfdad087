"""activate2 exists from NeuronCore-v4 (trn3) on. On trn2, activation does the same scale, bias and ReLU.
Rule: aws-neuron/aws-neuron-sdk nki/api/nki/isa/__init__.py (activate2, activation)."""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np

KIND = "unsupported-on-target"
LNC = 1
TARGET = "trn2"


def inputs():
    rng = np.random.default_rng(120)
    return (rng.integers(-8, 9, (32, 64)).astype(np.float32),)


def expected(x):
    return np.maximum(x * 2 + 1, 0)


@nki.jit
def faulty(x):
    out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
    t = nl.load(x)
    res = nl.ndarray(x.shape, x.dtype, buffer=nl.sbuf)
    nisa.activate2(dst=res, op=nl.relu, data=t, imm0=2.0, imm1=1.0, op0=nl.multiply, op1=nl.add)  # fault
    nisa.dma_copy(dst=out, src=res)
    return out


@nki.jit
def fixed(x):
    out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
    t = nl.load(x)
    res = nl.ndarray(x.shape, x.dtype, buffer=nl.sbuf)
    nisa.activation(dst=res, op=nl.relu, data=t, scale=2.0, bias=1.0)
    nisa.dma_copy(dst=out, src=res)
    return out
