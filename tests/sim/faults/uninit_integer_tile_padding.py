"""A new tile is undefined until written. The maximum covers 28 unloaded columns; a small integer filler hides that.
Rule: aws-neuron/aws-neuron-sdk nki/get-started/nki-language-guide.rst (Creating Tensors)."""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np

KIND = "uninitialized-read"
LNC = 1
TARGET = "trn2"


def inputs():
    rng = np.random.default_rng(113)
    return (rng.integers(10, 1000, (32, 100)).astype(np.int32),)


def expected(x):
    return x.max(axis=1, keepdims=True)


@nki.jit
def faulty(x):
    out = nl.ndarray((32, 1), nl.int32, buffer=nl.shared_hbm)
    t = nl.ndarray((32, 128), nl.int32, buffer=nl.sbuf)
    nisa.dma_copy(dst=t[:, 0:100], src=x)
    top = nl.ndarray((32, 1), nl.int32, buffer=nl.sbuf)
    nisa.tensor_reduce(dst=top, op=nl.maximum, data=t, axis=1)  # fault
    nisa.dma_copy(dst=out, src=top)
    return out


@nki.jit
def fixed(x):
    out = nl.ndarray((32, 1), nl.int32, buffer=nl.shared_hbm)
    t = nl.ndarray((32, 128), nl.int32, buffer=nl.sbuf)
    nisa.dma_copy(dst=t[:, 0:100], src=x)
    top = nl.ndarray((32, 1), nl.int32, buffer=nl.sbuf)
    nisa.tensor_reduce(dst=top, op=nl.maximum, data=t[:, 0:100], axis=1)
    nisa.dma_copy(dst=out, src=top)
    return out
