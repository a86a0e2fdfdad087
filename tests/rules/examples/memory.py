"""Sizes, bounds, memories and unwritten values."""

import numpy as np

from tests.rules.pairs import example, filled_psum, full, hbm, indices, nisa, nl, output, psum, rows, stored, tile

example("sbuf-overflow/tile-size", lambda bad: tile((1, 60_000 if bad else 50_000)).shape)
example("sbuf-overflow/tile-size", lambda bad: nl.ndarray((1, 2 + bad), "int32", address=(0, 224 * 1024 - 8)).shape)
example("sbuf-overflow/operands-together", lambda bad: nl.copy(tile((1, 30_000 if bad else 20_000))).shape)
example("psum-overflow/tile-size", lambda bad: psum((1, 4096 + bad)).shape)
example(
    "psum-overflow/operands-together", lambda bad: nisa.tensor_copy(psum((1, 2048 + bad)), filled_psum((1, 2048 + bad)))
)
example("tensor-size", lambda bad: nl.ndarray((100_000 if bad else 128, 100_000), "float32", nl.private_hbm).shape)


@example("sbuf-overflow/spill")
def _(bad):
    tiles = [nl.zeros((1, 20_000), "float32") for _ in range(2 + bad)]  # fault
    for each in tiles:
        nisa.memset(each, 1.0)


@example("psum-overflow/spill")
def _(bad):
    for each in [nl.zeros((1, 1), "float32", nl.psum) for _ in range(8 + bad)]:  # fault
        nl.copy(each)


@example("live-tiles-overlap")
def _(x, bad):
    first = nl.ndarray(x.shape, x.dtype, address=(0, 0))
    second = nl.ndarray(x.shape, x.dtype, address=(0, 64 if bad else 256))  # fault
    nisa.dma_copy(first, x)
    nisa.memset(second, 0.0)
    return stored(first)


example("clamped-operand", lambda bad: nisa.dma_copy(tile(), hbm((32, 12))[:, 4 + bad : 12 + bad]))
example("dynamic-index", lambda bad: nisa.dma_copy(tile((1, 8)), hbm().select(0, full(-bad, (1, 1), "int32"))))
example("empty-view", lambda bad: nisa.memset(tile()[:, 7 + bad : 8], 0.0))
example("gather-index", lambda bad: nisa.nc_n_gather(tile(), tile(), full(7 + bad, dtype="uint32")))
example("grid-index", lambda bad: nl.tiles(hbm(), (16, 8))[1 + bad].shape)
example("index-past-axis", lambda bad: nl.load(hbm()[:16][nl.ds(full(15 + bad, (1, 1), "int32"), 1)]).shape)
example("pattern", lambda bad: nl.load(hbm().ap([[8, 32], [1, 8]], offset=int(bad))).shape)
example("pattern", lambda bad: nl.copy(tile().ap([[8, 32], [1, 8]], offset=8 * bad)).shape)
example("slice-clamped", lambda bad: tile()[:, : 8 + bad].shape)
example("static-index", lambda bad: tile()[:, 7 + bad].shape)
example("too-many-indices", lambda bad: tile()[(0,) * (2 + bad)].shape)


@example("unwritten-value-used")
def _(bad):
    return stored(nl.copy(nl.ndarray((32, 8), "int32") if bad else tile()))  # fault


@example("read-through-another-tile")
def _(bad):
    nisa.memset(nl.ndarray((32, 8), "float32", address=(0, 0)), 1.0)
    nl.copy(nl.ndarray((32, 4), "float32", address=(0, 16 * bad)))  # fault


@example("scale-gaps", target="trn3")
def _(bad):
    scales = nl.ndarray((32, 2), "uint8")
    nisa.quantize_mx(nl.ndarray((32, 2), nl.float8_e4m3fn_x4), tile(dtype="bfloat16"), scales)  # fault
    return stored(scales if bad else scales[:4])


@example("output-not-covered")
def _(x, bad):
    out = output()  # fault
    nisa.dma_copy(out[: 64 - bad], x[: 64 - bad])
    return out


@example("output-space")
def _(bad):
    values = nl.zeros((32, 8), "float32")  # fault
    return values if bad else stored(values)


@example("output-space", lenient=True)
def _(x, bad):
    out = nl.ndarray(x.shape, x.dtype, nl.private_hbm if bad else nl.shared_hbm)  # fault
    nisa.dma_copy(out, x)
    return out


example("gather-source", lambda bad: nisa.dma_copy(tile((2, 8)), rows(tile() if bad else hbm(), indices(0, 1))))
example("gpsimd-psum", lambda bad: nisa.iota(psum((32, 8)) if bad else tile(), [[1, 8]]))
example("gpsimd-psum", lambda bad: nisa.tensor_tensor(tile(), filled_psum() if bad else tile(), tile(), nl.power))
example("gpsimd-psum", lambda bad: nl.rsqrt(filled_psum() if bad else tile()).shape)
example("hbm-scalar-operand", lambda bad: nl.add(tile((1, 8)), hbm((1, 1)) if bad else tile((1, 1))).shape)
example("index-space", lambda bad: nl.load(rows(hbm(), (hbm if bad else tile)((2, 1), "uint32"))).shape)
example("operand-space", lambda bad: nisa.tensor_copy(tile(), hbm() if bad else tile()))
example("operand-space", lambda bad: nisa.dma_copy(psum((32, 8)) if bad else tile(), hbm()))
example("operand-space", lambda bad: nisa.nc_matmul(tile((8, 8)) if bad else psum(), tile(), tile()))
example("operand-space", lambda bad: nisa.nc_matmul(psum(), filled_psum() if bad else tile(), tile()))
example(
    "two-psum-inputs", lambda bad: nisa.tensor_tensor(tile(), filled_psum(), filled_psum() if bad else tile(), nl.add)
)


@example("two-psum-inputs")
def _(bad):
    nisa.scalar_tensor_tensor(tile(), filled_psum(), nl.add, 1.0, nl.add, filled_psum() if bad else tile())  # fault


@example("output-not-covered", lenient=True, x=np.arange(32, dtype=np.uint32)[:, None])
def _(x, bad):
    out = output((32 + bad, 8))  # fault
    nisa.dma_copy(rows(out, nl.load(x)), tile())
    return out


@example("accumulator-after-idle")
def _(bad):
    total, going_on = tile((32, 1)), nisa.reduce_cmd.reduce if bad else nisa.reduce_cmd.reset_reduce
    nisa.tensor_scalar_reduce(tile(), tile(), nl.add, 1.0, nl.add)
    nisa.select_reduce(tile(), tile(dtype="uint8"), tile(), 0.0)  # fault
    nisa.tensor_scalar_reduce(tile(), tile(), nl.add, 1.0, nl.add, total, reduce_cmd=going_on)
    return stored(total)
