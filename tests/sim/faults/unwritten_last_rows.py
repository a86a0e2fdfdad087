"""A new tensor is undefined until written. Floor division drops the last 44 rows; the mark is on the output allocation.
Rule: aws-neuron/aws-neuron-sdk nki/get-started/nki-language-guide.rst (Creating Tensors)."""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np

KIND = "unwritten-output"
LNC = 1
TARGET = "trn2"


def inputs():
    rng = np.random.default_rng(114)
    return (rng.integers(-8, 9, (300, 16)).astype(np.float32),)


def expected(x):
    return x * 3


@nki.jit
def faulty(x):
    out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)  # fault
    for i in range(x.shape[0] // 128):
        hi = min((i + 1) * 128, x.shape[0])
        t = nl.load(x[i * 128 : hi, :])
        nisa.tensor_scalar(dst=t, data=t, op0=nl.multiply, operand0=3.0)
        nisa.dma_copy(dst=out[i * 128 : hi, :], src=t)
    return out


@nki.jit
def fixed(x):
    out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
    for i in range((x.shape[0] + 127) // 128):
        hi = min((i + 1) * 128, x.shape[0])
        t = nl.load(x[i * 128 : hi, :])
        nisa.tensor_scalar(dst=t, data=t, op0=nl.multiply, operand0=3.0)
        nisa.dma_copy(dst=out[i * 128 : hi, :], src=t)
    return out
