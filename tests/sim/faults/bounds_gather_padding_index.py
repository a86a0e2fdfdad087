"""An indirect DMA index outside the table is a run-time error unless oob_mode.skip is set. The padding is row 50 of 50.
Rule: aws-neuron/aws-neuron-sdk nki/api/nki/isa/__init__.py (dma_copy)."""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np

KIND = "out-of-bounds"
LNC = 1
TARGET = "trn2"


def inputs():
    rng = np.random.default_rng(111)
    ids = rng.integers(0, 50, (32, 1)).astype(np.uint32)
    ids[29:] = 50
    return rng.integers(-8, 9, (50, 16)).astype(np.float32), ids


def expected(table, ids):
    return np.vstack([table, np.zeros((1, 16), np.float32)])[ids[:, 0]]


@nki.jit
def faulty(table, ids):
    out = nl.ndarray((32, 16), nl.float32, buffer=nl.shared_hbm)
    idx = nl.load(ids)
    rows = nl.ndarray((32, 16), nl.float32, buffer=nl.sbuf)
    nisa.memset(dst=rows, value=0.0)
    nisa.dma_copy(dst=rows, src=table.ap([[16, 32], [1, 16]], vector_offset=idx, indirect_dim=0))  # fault
    nisa.dma_copy(dst=out, src=rows)
    return out


@nki.jit
def fixed(table, ids):
    out = nl.ndarray((32, 16), nl.float32, buffer=nl.shared_hbm)
    idx = nl.load(ids)
    rows = nl.ndarray((32, 16), nl.float32, buffer=nl.sbuf)
    nisa.memset(dst=rows, value=0.0)
    picked = table.ap([[16, 32], [1, 16]], vector_offset=idx, indirect_dim=0)
    nisa.dma_copy(dst=rows, src=picked, oob_mode=nisa.oob_mode.skip)
    nisa.dma_copy(dst=out, src=rows)
    return out
