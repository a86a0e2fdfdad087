"""Both cores must reach a core_barrier before either goes on. Core 1 never does, so core 0 waits for ever.
Rule: aws-neuron/aws-neuron-sdk nki/api/nki/isa/__init__.py (core_barrier)."""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np

KIND = "deadlock"
LNC = 2
TARGET = "trn2"


def inputs():
    rng = np.random.default_rng(117)
    return (rng.integers(-8, 9, (2, 32, 64)).astype(np.float32),)


def expected(x):
    return x + 1


@nki.jit
def faulty(x):
    out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
    me = nl.program_id(0)
    t = nl.load(x[me])
    nisa.tensor_scalar(dst=t, data=t, op0=nl.add, operand0=1.0)
    nisa.dma_copy(dst=out[me], src=t)
    if me == 0:
        nisa.core_barrier(data=out, cores=(0, 1))  # fault
    return out


@nki.jit
def fixed(x):
    out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
    me = nl.program_id(0)
    t = nl.load(x[me])
    nisa.tensor_scalar(dst=t, data=t, op0=nl.add, operand0=1.0)
    nisa.dma_copy(dst=out[me], src=t)
    nisa.core_barrier(data=out, cores=(0, 1))
    return out
