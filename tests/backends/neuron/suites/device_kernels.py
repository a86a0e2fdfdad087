"""A user's suite, with its kernels in every place and its arguments in every form."""

from dataclasses import dataclass

import device_helpers
import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np
from device_helpers import apply, load, store
from hypothesis import strategies as st

import trnlab


@nki.jit
def scale(x, factor=2.0):
    return store(apply(load(x), nl.multiply, factor))


@dataclass(frozen=True)
class Recipe(nl.NKIObject):
    bias: object
    op: object
    dtype: object


@nki.jit
def mix(pair, recipe):
    first = apply(load(pair[0]), recipe.op, load(recipe.bias), recipe.dtype)
    return store(first), store(load(pair[1]))


@nki.jit
def many(x):
    results = []
    for step in range(12):
        results.append(store(apply(load(x), nl.add, step)))
    return results


@nki.jit
def bump(x):
    tile = load(x)
    nisa.dma_copy(dst=x, src=apply(tile, nl.add, 1.0))
    return store(tile), x


@nki.jit
def half_written(x):
    out = nl.ndarray(x.shape, dtype=x.dtype, buffer=nl.shared_hbm)
    nisa.dma_copy(dst=out[:, :8], src=load(x[:, :8]))
    return out


def values(rng, dtype="float32", rows=8):
    return rng.integers(1, 50, (rows, 16)).astype(dtype)


def doubling(rng, **fields):
    return trnlab.Case(**{"kernel": scale, "args": (values(rng),), "reference": lambda x: 2 * x} | fields)


@trnlab.sweep()
def plain(rng):
    return doubling(rng)


@trnlab.sweep(budget=[19.1, 19.0])
def budgeted(rng, budget):
    return doubling(rng, budget_us=budget, warmup=5, iterations=20)


@trnlab.sweep(rows=[1, 2, 3])
def sized(rng, rows):
    return doubling(rng, args=(values(rng, rows=rows),))


@trnlab.sweep(factor=[3.0, 5.0])
def closure(rng, factor):
    @nki.jit
    def times(x):
        return store(apply(load(x), nl.multiply, factor))

    return trnlab.Case(kernel=times, args=(values(rng, "bfloat16"),), reference=lambda x: x * x.dtype.type(factor))


@trnlab.sweep(offset=[4.0, 7.0])
def changed_global(rng, offset):
    device_helpers.OFFSET = offset
    return trnlab.Case(kernel=device_helpers.shift, args=(values(rng),), reference=lambda x: x + offset)


@trnlab.sweep()
def structured(rng):
    x, ids, bias = values(rng), values(rng, "int64"), values(rng)[:, :1].copy()
    return trnlab.Case(
        kernel=mix,
        args=((x, ids),),
        kwargs={"recipe": Recipe(bias, nl.subtract, nl.float16)},
        reference=lambda pair, recipe: ((x - bias).astype(np.float16), ids.astype(np.int32)),
    )


@trnlab.sweep()
def twelve_outputs(rng):
    return trnlab.Case(kernel=many, args=(values(rng),), reference=lambda x: [x + step for step in range(12)])


@trnlab.sweep()
def in_place(rng):
    def kernel(x):
        return *bump(x), x

    return trnlab.Case(kernel=kernel, args=(values(rng),), reference=lambda x: (x, x + 1, x + 1))


@trnlab.sweep()
def chain(rng):
    return doubling(rng, kernel=lambda x: scale(scale(scale(x)), factor=0.5))


@trnlab.sweep()
def faulty(rng):
    return trnlab.Case(kernel=half_written, args=(values(rng),), check=lambda out, x: (out[:, :8] == x[:, :8]).all())


@trnlab.sweep()
def falls_back(rng):
    def kernel(x):
        try:
            return scale(x)
        except Exception:
            return 2 * x

    return doubling(rng, kernel=kernel)


@trnlab.sweep()
def no_launch(rng):
    return doubling(rng, kernel=lambda x: 2 * x)


@trnlab.sweep()
def two_cores_only(rng):
    return doubling(rng, kernel=scale[2])


@trnlab.sweep()
def local_class(rng):
    class Factor(nl.NKIObject):
        value = 2.0

    @nki.jit
    def times(x, factor):
        return store(apply(load(x), nl.multiply, factor.value))

    return doubling(rng, kernel=lambda x: times(x, Factor()))


@trnlab.sweep(rows=st.integers(1, 64))
def drawn(rng, rows):
    return doubling(rng, args=(values(rng, rows=rows),))


@nki.jit
def clobber(x):
    tile = apply(load(x), nl.multiply, 2.0)
    nisa.dma_copy(dst=x, src=tile)
    return store(tile)


@trnlab.sweep(meant=[False, True])
def overwrites(rng, meant):
    return doubling(rng, kernel=clobber, mutates=("x",) * meant)


@trnlab.sweep()
def overwrites_later(rng):
    calls = []

    def kernel(x):
        output = scale(x)
        x += len(calls)  # nothing in the rehearsal
        calls.append(x)
        return output

    return doubling(rng, kernel=kernel)
