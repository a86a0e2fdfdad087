"""An SBUF partition holds 224 KiB on trn2. This tile needs 240,000 bytes in each, however few partitions it uses.
Rule: aws-neuron/aws-neuron-sdk nki/guides/architecture/trainium2_arch.rst."""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np

KIND = "sbuf-overflow"
LNC = 1
TARGET = "trn2"


def inputs():
    rng = np.random.default_rng(101)
    return (rng.integers(-8, 9, (4, 60000)).astype(np.float32),)


def expected(x):
    return x * 2


@nki.jit
def faulty(x):
    out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
    row = nl.ndarray((4, 60000), nl.float32, buffer=nl.sbuf)  # fault
    nisa.dma_copy(dst=row, src=x)
    nisa.tensor_scalar(dst=row, data=row, op0=nl.multiply, operand0=2.0)
    nisa.dma_copy(dst=out, src=row)
    return out


@nki.jit
def fixed(x):
    out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
    for lo in range(0, 60000, 10000):
        part = nl.ndarray((4, 10000), nl.float32, buffer=nl.sbuf)
        nisa.dma_copy(dst=part, src=x[:, lo : lo + 10000])
        nisa.tensor_scalar(dst=part, data=part, op0=nl.multiply, operand0=2.0)
        nisa.dma_copy(dst=out[:, lo : lo + 10000], src=part)
    return out
