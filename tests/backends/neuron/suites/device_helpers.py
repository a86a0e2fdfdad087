"""A module beside the suite, with what its kernels share."""

import nki
import nki.isa as nisa
import nki.language as nl

OFFSET = 1.0


def load(x):
    tile = nl.ndarray(x.shape, dtype=x.dtype, buffer=nl.sbuf)
    nisa.dma_copy(dst=tile, src=x)
    return tile


def store(tile):
    out = nl.ndarray(tile.shape, dtype=tile.dtype, buffer=nl.shared_hbm)
    nisa.dma_copy(dst=out, src=tile)
    return out


def apply(tile, op, operand, dtype=None):
    result = nl.ndarray(tile.shape, dtype=dtype or tile.dtype, buffer=nl.sbuf)
    nisa.tensor_scalar(dst=result, data=tile, op0=op, operand0=operand)
    return result


@nki.jit
def shift(x):
    return store(apply(load(x), nl.add, OFFSET))
