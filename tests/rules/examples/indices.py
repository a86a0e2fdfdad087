"""Run-time addresses: gathers, scatters, offsets and `.indirect()` views."""

import numpy as np

from tests.rules.pairs import example, full, hbm, indices, nisa, nl, psum, rows, stored, tile

HALF = "bfloat16"


def shifted(bad, dtype="float32"):
    """Eight columns of a tile, from a run-time offset if `bad`."""
    return tile((32, 16), dtype)[:, nl.ds(nisa.register_alloc(0) if bad else 0, 8)]


def picked(bad=True, dtype="float32"):
    return tile(dtype=dtype).indirect(tile((32, 1), "uint16"), 8) if bad else tile(dtype=dtype)


def patterned(bad):
    """The same, with a register as the offset of `.ap()`."""
    return tile((32, 16)).ap([[16, 32], [1, 8]], offset=nisa.register_alloc(0) if bad else 0)


example("matmul-run-time-offset", lambda bad: nisa.nc_matmul(psum(), patterned(bad), tile()))
example("dma-to-run-time-offset", lambda bad: nisa.dma_copy(patterned(bad), hbm()))
example("matmul-run-time-offset", lambda bad: nisa.nc_matmul(psum(), tile(), shifted(bad)))
example("matmul-run-time-offset", lambda bad: nl.matmul(shifted(bad), nl.copy(shifted(True)), True).shape)
example("matmul-run-time-offset", lambda bad: nl.transpose(shifted(bad)).shape)
example("tensor-scalar-run-time-offset", lambda bad: nl.add(shifted(bad), 1.0).shape, target="trn1")
example("dma-to-run-time-offset", lambda bad: nisa.dma_copy(shifted(bad), hbm()))
example("dma-compute-offset", lambda bad: nisa.dma_compute(tile(), [shifted(bad), hbm()], nl.add))
example(
    "repeated-scatter-row",
    lambda x, bad: nisa.dma_copy(rows(x, indices(5, 5)), nl.load(x[:2]) if bad else tile((2, 64))),
)

for row in (
    lambda bad: nisa.tensor_tensor(tile(), picked(), picked(bad), nl.add),
    lambda bad: (nl.reciprocal if bad else nl.exp)(picked()).shape,
    lambda bad: nisa.tensor_copy(tile(), picked(), nisa.engine.gpsimd if bad else nisa.engine.scalar),
    lambda bad: nisa.nc_matmul(psum(), *(picked(dtype="float32" if bad else HALF),) * 2),
    lambda bad: nisa.nc_matmul(psum(), *(picked(dtype=HALF),) * 2, tile_position=(32 * bad, 0), tile_size=(32, 128)),
    lambda bad: nisa.activation((psum if bad else tile)((32, 8)).indirect(tile((32, 1), "uint16"), 8), nl.exp, tile()),
    lambda bad: nisa.dma_copy(tile(), picked(bad)),
):
    example("indirect-operand", row, target="trn3")


@example("dma-not-in-place")
def _(bad):
    total = tile((2, 8))
    nisa.dma_compute(tile((2, 8)) if bad else total[:, :], [rows(hbm(), indices(0, 1)), total], nl.add)  # fault


@example("dma-not-in-place")
def _(x, bad):
    index = indices(0, 1)
    nisa.dma_compute(rows(x, index), [rows(x, indices(2, 3) if bad else index), tile((2, 64))], nl.add)  # fault


@example("dma-not-in-place")
def _(x, bad):
    chosen = rows(x, indices(0, 1))
    nisa.dma_compute(chosen, [chosen, hbm((2, 64)) if bad else tile((2, 64))], nl.add)  # fault


@example("repeated-scatter-index")
def _(x, bad):
    chosen = rows(x, indices(0, 1 - bad))
    nisa.dma_compute(chosen, [full(1, (2, 64)), chosen], nl.add)  # fault
    return x


@example("repeated-scatter-index", lenient=True)
def _(x, bad):
    scratch = nl.ndarray(x.shape, x.dtype, nl.private_hbm)
    nisa.dma_copy(scratch, x)
    chosen = rows(scratch, indices(0, 63, 62 + bad))
    nisa.dma_compute(chosen, [chosen, full(1, (3, 64))], nl.add)  # fault
    return stored(scratch[:62])


@example("gather-over-its-source")
def _(bad):
    values, order = tile((1, 512 + bad)), np.arange(512 + bad)[::-1]
    nisa.nc_n_gather(values, values, nl.load(nl.shared_constant(order.astype(np.uint32)[None])))  # fault
    return stored(values)


@example("gather-over-its-source", lenient=True)
def _(bad):
    values, order = tile((1, 2048)), nl.load(nl.shared_constant(np.arange(1024, dtype=np.uint32)[None]))
    nisa.nc_n_gather(values[:, nl.ds(0 if bad else 1024, 1024)], values[:, :1024], order)  # fault
    return stored(values)
