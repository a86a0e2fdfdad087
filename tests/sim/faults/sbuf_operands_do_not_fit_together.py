"""One instruction needs three 80,000-byte tiles at once in a 224 KiB partition, so spilling cannot rescue it.
Rule: aws-neuron/aws-neuron-sdk nki/guides/architecture/trainium2_arch.rst."""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np

KIND = "sbuf-overflow"
LNC = 1
TARGET = "trn2"


def inputs():
    rng = np.random.default_rng(102)
    return rng.integers(-8, 9, (4, 20000)).astype(np.float32), rng.integers(-8, 9, (4, 20000)).astype(np.float32)


def expected(x, y):
    return x + y


@nki.jit
def faulty(x, y):
    out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
    a = nl.load(x)
    b = nl.load(y)
    total = nl.add(a, b)  # fault
    nisa.dma_copy(dst=out, src=total)
    return out


@nki.jit
def fixed(x, y):
    out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
    for lo in range(0, 20000, 5000):
        a = nl.load(x[:, lo : lo + 5000])
        b = nl.load(y[:, lo : lo + 5000])
        total = nl.add(a, b)
        nisa.dma_copy(dst=out[:, lo : lo + 5000], src=total)
    return out
