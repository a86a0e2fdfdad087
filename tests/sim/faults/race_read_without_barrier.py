"""A core may read what the other wrote to shared HBM only after a core_barrier. This read of the other's half has none.
Rule: aws-neuron/aws-neuron-sdk nki/api/nki/isa/__init__.py (core_barrier)."""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np

KIND = "core-race"
LNC = 2
TARGET = "trn2"


def inputs():
    rng = np.random.default_rng(115)
    return (rng.integers(-8, 9, (2, 32, 64)).astype(np.float32),)


def expected(x):
    return x[::-1].copy()


@nki.jit
def faulty(x):
    out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
    board = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
    me = nl.program_id(0)
    nisa.dma_copy(dst=board[me], src=nl.load(x[me]))
    theirs = nl.ndarray((32, 64), x.dtype, buffer=nl.sbuf)
    nisa.dma_copy(dst=theirs, src=board[1 - me])  # fault
    nisa.dma_copy(dst=out[me], src=theirs)
    return out


@nki.jit
def fixed(x):
    out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
    board = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
    me = nl.program_id(0)
    nisa.dma_copy(dst=board[me], src=nl.load(x[me]))
    nisa.core_barrier(data=board, cores=(0, 1))
    theirs = nl.ndarray((32, 64), x.dtype, buffer=nl.sbuf)
    nisa.dma_copy(dst=theirs, src=board[1 - me])
    nisa.dma_copy(dst=out[me], src=theirs)
    return out
