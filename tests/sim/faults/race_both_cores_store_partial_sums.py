"""Cores sharing an HBM tensor must write disjoint parts of it. Here each stores its partial sum over the whole output.
Rule: aws-neuron/aws-neuron-sdk nki/api/nki/isa/__init__.py (core_barrier, sendrecv)."""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np

KIND = "core-race"
LNC = 2
TARGET = "trn2"


def inputs():
    rng = np.random.default_rng(116)
    return (rng.integers(-8, 9, (2, 32, 64)).astype(np.float32),)


def expected(x):
    return x[0] + x[1]


@nki.jit
def faulty(x):
    out = nl.ndarray((32, 64), x.dtype, buffer=nl.shared_hbm)
    me = nl.program_id(0)
    mine = nl.load(x[me])
    nisa.dma_copy(dst=out, src=mine)  # fault
    return out


@nki.jit
def fixed(x):
    out = nl.ndarray((32, 64), x.dtype, buffer=nl.shared_hbm)
    me = nl.program_id(0)
    mine = nl.load(x[me])
    total = nl.ndarray((32, 64), x.dtype, buffer=nl.sbuf)
    theirs = nl.ndarray((32, 64), x.dtype, buffer=nl.sbuf)
    nisa.sendrecv(src=mine, dst=theirs, send_to_rank=1 - me, recv_from_rank=1 - me, pipe_id=0)
    nisa.tensor_tensor(dst=total, data1=mine, data2=theirs, op=nl.add)
    nisa.dma_copy(dst=out[:, me * 32 : (me + 1) * 32], src=total[:, me * 32 : (me + 1) * 32])
    return out
