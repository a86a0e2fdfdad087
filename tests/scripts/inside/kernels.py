from dataclasses import dataclass

import nki
import nki.isa as nisa
import nki.language as nl


@nki.jit
def add(a, b):
    out = nl.ndarray(a.shape, a.dtype, buffer=nl.shared_hbm)
    nl.store(out, nl.add(nl.load(a), nl.load(b)))
    return out


@nki.jit
def scale(x, factor=2.0, dtype=None, op=nl.multiply):
    out, tile = nl.ndarray(x.shape, dtype or x.dtype, buffer=nl.shared_hbm), nl.ndarray(x.shape, dtype or x.dtype)
    nisa.tensor_scalar(tile, nl.load(x), op, factor)
    nl.store(out, tile)
    return out


@nki.jit
def accumulate(total, x):
    """Writes its first argument, and returns it with the sums of the second's rows."""
    sums = nl.ndarray((x.shape[0], 1), nl.float32, buffer=nl.shared_hbm)
    nl.store(total, nl.add(nl.load(total), nl.load(x)))
    nl.store(sums, nl.sum(nl.load(x), axis=1, keepdims=True))
    return total, sums


@nki.jit
def core_count(x):
    out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
    if nl.program_id(0) == 0:
        nl.store(out, nl.full(x.shape, nl.num_programs(0), x.dtype))
    return out


@dataclass
class Affine(nl.NKIObject):
    bias: object
    factor: float


@nki.jit
def affine(x, by):
    return add(scale(x, by.factor), by.bias)


@nki.jit
def reinterpret(x, expected, dtype):
    """The same bits as another type of that size."""
    assert x.dtype == expected
    out = nl.ndarray(x.shape, dtype, buffer=nl.shared_hbm)
    nisa.dma_copy(out, x.view(dtype))
    return out


@nki.jit
def too_tall(x):
    return nl.ndarray((129, 4), x.dtype)
