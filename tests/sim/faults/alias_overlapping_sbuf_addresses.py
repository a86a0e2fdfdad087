"""Hand-placed tiles share real memory. The second starts inside the first, and loading it destroys values still needed.
Rule: aws-neuron/aws-neuron-sdk nki/guides/nki_simulator.rst (Memory Model)."""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np

KIND = "aliasing"
LNC = 1
TARGET = "trn2"


def inputs():
    rng = np.random.default_rng(118)
    return rng.integers(-8, 9, (32, 256)).astype(np.float32), rng.integers(-8, 9, (32, 256)).astype(np.float32)


def expected(x, y):
    return x - y


@nki.jit
def faulty(x, y):
    out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
    a = nl.ndarray((32, 256), nl.float32, buffer=nl.sbuf, address=(0, 0))
    b = nl.ndarray((32, 256), nl.float32, buffer=nl.sbuf, address=(0, 128))  # fault
    diff = nl.ndarray((32, 256), nl.float32, buffer=nl.sbuf, address=(0, 2048))
    nisa.dma_copy(dst=a, src=x)
    nisa.dma_copy(dst=b, src=y)
    nisa.tensor_tensor(dst=diff, data1=a, data2=b, op=nl.subtract)
    nisa.dma_copy(dst=out, src=diff)
    return out


@nki.jit
def fixed(x, y):
    out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
    a = nl.ndarray((32, 256), nl.float32, buffer=nl.sbuf, address=(0, 0))
    b = nl.ndarray((32, 256), nl.float32, buffer=nl.sbuf, address=(0, 1024))
    diff = nl.ndarray((32, 256), nl.float32, buffer=nl.sbuf, address=(0, 2048))
    nisa.dma_copy(dst=a, src=x)
    nisa.dma_copy(dst=b, src=y)
    nisa.tensor_tensor(dst=diff, data1=a, data2=b, op=nl.subtract)
    nisa.dma_copy(dst=out, src=diff)
    return out
