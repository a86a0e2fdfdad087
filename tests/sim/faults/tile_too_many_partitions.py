"""An on-chip tile spans at most 128 partitions. This one takes all 192 rows of the input.
Rule: aws-neuron/aws-neuron-sdk nki/get-started/about/tiling-overview.rst."""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np

KIND = "tile-limit"
LNC = 1
TARGET = "trn2"


def inputs():
    rng = np.random.default_rng(104)
    return (rng.integers(-8, 9, (192, 32)).astype(np.float32),)


def expected(x):
    return x + 1


@nki.jit
def faulty(x):
    out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
    t = nl.load(x)  # fault
    nisa.tensor_scalar(dst=t, data=t, op0=nl.add, operand0=1.0)
    nisa.dma_copy(dst=out, src=t)
    return out


@nki.jit
def fixed(x):
    out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
    for lo in range(0, 192, 128):
        hi = min(lo + 128, 192)
        t = nl.load(x[lo:hi, :])
        nisa.tensor_scalar(dst=t, data=t, op0=nl.add, operand0=1.0)
        nisa.dma_copy(dst=out[lo:hi, :], src=t)
    return out
