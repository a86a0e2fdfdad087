"""A slice must end inside its dimension. The third block of 256 runs to column 768 of 700.
Rule: aws-neuron/aws-neuron-sdk nki/api/nki/language/__init__.py (NkiTensor.slice)."""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np

KIND = "out-of-bounds"
LNC = 1
TARGET = "trn2"


def inputs():
    rng = np.random.default_rng(110)
    return (rng.integers(-8, 9, (32, 700)).astype(np.float32),)


def expected(x):
    return x.sum(axis=1, keepdims=True)


@nki.jit
def faulty(x):
    out = nl.ndarray((32, 1), nl.float32, buffer=nl.shared_hbm)
    sums = nl.ndarray((32, 3), nl.float32, buffer=nl.sbuf)
    for i in range(3):
        t = nl.load(x.slice(1, i * 256, (i + 1) * 256))  # fault
        nisa.tensor_reduce(dst=sums[:, i : i + 1], op=nl.add, data=t, axis=1)
    total = nl.ndarray((32, 1), nl.float32, buffer=nl.sbuf)
    nisa.tensor_reduce(dst=total, op=nl.add, data=sums, axis=1)
    nisa.dma_copy(dst=out, src=total)
    return out


@nki.jit
def fixed(x):
    out = nl.ndarray((32, 1), nl.float32, buffer=nl.shared_hbm)
    sums = nl.ndarray((32, 3), nl.float32, buffer=nl.sbuf)
    for i in range(3):
        t = nl.load(x.slice(1, i * 256, min((i + 1) * 256, 700)))
        nisa.tensor_reduce(dst=sums[:, i : i + 1], op=nl.add, data=t, axis=1)
    total = nl.ndarray((32, 1), nl.float32, buffer=nl.sbuf)
    nisa.tensor_reduce(dst=total, op=nl.add, data=sums, axis=1)
    nisa.dma_copy(dst=out, src=total)
    return out
