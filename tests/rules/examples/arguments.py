"""Arguments that an instruction or function does not take."""

from tests.rules.pairs import example, full, hbm, indices, nisa, nl, psum, rows, tile
from trnlab.sim import nki

BYTE, CMD, DGE, ENGINE, SKIP = "float8_e5m2", nisa.reduce_cmd, nisa.dge_mode, nisa.engine, nisa.oob_mode.skip


def when(bad, **options):
    return options if bad else {}


def ints():
    return tile(dtype="int32")


example("argument-type", lambda bad: len(nl.affine_range(2.0 if bad else 2)))
example("argument-value", lambda bad: nl.tiles(hbm(), (16, 8))[int(bad) : 1].shape)
example("buffer-object", lambda bad: nl.ndarray((1, 1), "float32", "sbuf" if bad else nl.sbuf).shape)
example("dma-priority", lambda bad: nisa.dma_copy(tile(), hbm(), priority=3 + bad), target="trn3")
example("dma-scale", lambda bad: nisa.dma_compute(tile(), [hbm()], nl.add, scales=[1.0 + bad]))
example("engine", lambda bad: nisa.memset(tile(), 0.0, ENGINE.scalar if bad else ENGINE.gpsimd))
example(
    "engine",
    lambda bad: nisa.tensor_tensor(tile(), tile(), tile(), nl.power, **when(bad, engine=ENGINE.vector)),
    lenient=True,
)
example("engine-needs-hwdge", lambda bad: nisa.dma_copy(tile(), hbm(), **when(bad, engine=ENGINE.sync)))
example("enum-member", lambda bad: nisa.dma_copy(tile(), hbm(), dge_mode="fast" if bad else DGE.none))
example("enum-member", lambda bad: nisa.dma_copy(tile(), hbm(), dge_mode=3 if bad else DGE.none), lenient=True)
example("gather-axis", lambda bad: nl.gather_flattened(tile(), tile(dtype="uint32"), axis=int(bad)).shape)
example("ignored-argument", lambda bad: nisa.tensor_scalar(tile(), tile(), nl.add, 1.0, **when(bad, operand1=2.0)))
example("ignored-argument", lambda bad: nisa.tensor_scalar_cumulative(tile(), tile(), nl.add, nl.add, 1.0, 5.0 * bad))
example("ignored-argument", lambda bad: nl.ndarray((1, 1), "int8", nl.private_hbm, **when(bad, address=(0, 0))).shape)
example("index-form", lambda bad: tile()[:, 1.0 if bad else 1].shape)
example("not-a-number", lambda bad: nisa.memset(tile(), "0" if bad else 0))
example("not-a-register", lambda bad: nisa.register_load(0 if bad else nisa.register_alloc(), tile((1, 1), "int32")))
example("not-a-tensor", lambda bad: nisa.tensor_copy(tile(), 0.0 if bad else tile()))
example("onezero-hint", lambda bad: nisa.nc_matmul(psum(), full(1 + bad), tile(), is_stationary_onezero=True))
example("operator", lambda bad: nisa.activation(tile(), nl.cos if bad else nl.exp, tile()))
example("operator-only", lambda bad: (nl.average if bad else nl.copy)(tile()).shape)
example("random-range", lambda bad: nisa.rand2(tile(), 0.0, 1.0 - bad), target="trn3")
example("reduce-axes", lambda bad: nisa.tensor_reduce(tile((32, 1)), nl.add, tile(), 1 - bad))
example("register-source", lambda bad: nisa.register_move(nisa.register_alloc(), tile((1, 1)) if bad else 1))
example("shape-form", lambda bad: nl.ndarray((1, 1 - bad), "float32").shape)
example("shuffle-mask", lambda bad: nisa.nc_stream_shuffle(tile(), tile(), [0] * (32 - bad)))
example("signature", lambda bad: nisa.dma_copy(tile(), hbm(), **when(bad, no_such_option=True)))
example("skip-needs-index", lambda bad: nisa.dma_compute(tile(), [hbm(), hbm()], nl.add, **when(bad, oob_mode=SKIP)))
example("slice-form", lambda bad: tile()[:, :: -1 if bad else 1].shape)
example("tiling", lambda bad: nisa.nc_matmul(psum(), tile(), tile(), tile_position=(32 * bad, 0), tile_size=(64, 128)))
example("transpose-axes", lambda bad: nisa.dma_transpose(tile((8, 32)), hbm(), (0, 1) if bad else (1, 0)))


@example("activate2-operators", target="trn3")
def _(bad):
    nisa.activate2(tile(), nl.exp, tile(), 1.0, 1.0, nl.add if bad else nl.multiply, nl.add)  # fault


@example("reduce-command")
def _(bad):
    nisa.tensor_scalar_cumulative(tile(), tile(), nl.add, nl.add, 1.0, **when(bad, reduce_cmd=CMD.idle))  # fault


@example("dge-mode")
def _(bad):
    nisa.dma_copy(tile((2, 8)), rows(hbm(), indices(0, 1)), dge_mode=DGE.hwdge if bad else DGE.swdge)  # fault


@example("dma-rmw-form")
def _(bad):
    total = tile((2, 8))
    nisa.dma_compute(total, [total, rows(hbm(), indices(0, 1))], nl.add, unique_indices=not bad)  # fault


@example("double-row-tiling")
def _(bad):
    pairs, options = tile((32, 2, 16), BYTE), {"tile_position": (0, 0), "tile_size": (128, 64 if bad else 128)}
    nisa.nc_matmul(psum((16, 16)), pairs, pairs, perf_mode=nisa.matmul_perf_mode.double_row, **options)  # fault


@example("gather-width")
def _(bad):
    nisa.local_gather(tile((16, 16 * (2 + bad))), tile((16, 8)), tile((16, 1), "uint16"), 2 + bad)  # fault


@example("mixed-operators")
def _(bad):
    nisa.tensor_scalar(ints(), ints(), nl.add, 1, op1=nl.bitwise_or if bad else nl.add, operand1=1)  # fault


@example("not-a-scalar")
def _(bad):
    cell = tile((1, 1), "int32")
    nisa.scalar_store(cell, 1 if bad else nisa.scalar_load(cell))  # fault


@example("one-dynamic-index")
def _(bad):
    index = nisa.register_alloc(0)
    nl.load(hbm()[nl.ds(index, 1), nl.ds(index if bad else 0, 1)])  # fault


@example("range-fill")
def _(bad):
    bound = tile((32, 1))
    nisa.range_select(tile(), tile(), nl.less, nl.less, bound, bound, **when(bad, on_false_value=0.0))  # fault


@example("reduce-init")
def _(bad):
    options = {"reduce_cmd": CMD.load_reduce, "reduce_init": None if bad else 1.0}
    nisa.tensor_scalar_reduce(tile(), tile(), nl.add, 1.0, nl.add, **options)  # fault


@example("region-left-open")
def _(bad):
    nl.profiler_region_open("load")  # fault
    if not bad:
        nl.profiler_region_close()


@example("region-not-open")
def _(bad):
    if not bad:
        nl.profiler_region_open("load")
    nl.profiler_region_close()  # fault


def named(bad):
    nisa.memset(tile(), 0.0, name="first")
    nisa.memset(tile(), 0.0, name="other" if bad else "second")


example("schedule-name", named, jit=lambda kernel, bad: nki.jit(kernel).with_schedule([("second", "first")]))


example(
    "engine",
    lambda bad: nisa.tensor_scalar(tile(), tile(), nl.add, 1.0, **when(bad, engine=ENGINE.gpsimd)),
    lenient=True,
)
example("unary-operand", lambda bad: nisa.tensor_scalar(tile(), tile(), nl.abs, float(bad)))
example(
    "unary-operand",
    lambda bad: nisa.tensor_scalar_reduce(tile(), tile(), nl.abs, tile((32, 1)) if bad else None, nl.add),
)
example("power-operator", lambda bad: nisa.tensor_scalar(tile(), tile(), nl.power if bad else nl.add, 2.0))
example(
    "power-operator",
    lambda bad: nisa.tensor_scalar(tile(), tile(), nl.power, tile((32, 1))) if bad else nl.power(2.0, tile()).shape,
)
example("rsqrt-on-vector", lambda bad: nisa.tensor_scalar(tile(), full(1), nl.rsqrt, **when(bad, engine=ENGINE.vector)))
example("negate-bitwise", lambda bad: nisa.tensor_reduce(tile((32, 1), "int32"), nl.bitwise_or, ints(), 1, negate=bad))
example("int32-argument", lambda bad: nisa.iota(ints(), [[0, 8]], offset=2**31 - 1 + bad))
example("int32-argument", lambda bad: nisa.affine_select(tile(), [[0, 8]], -(2**31) - bad, tile(), 0.0))
example("int32-argument", lambda bad: nisa.iota(tile(), [[0.5 if bad else 1.0, 8]]))
example("int32-argument", lambda bad: nisa.iota(tile(), [[1, 8]], channel_multiplier=0.5 if bad else 2))
example("prelu-in-activation", lambda bad: nisa.activation(tile(), nl.prelu if bad else nl.relu, tile()))
example("negative-segment-id", lambda bad: nisa.sequence_bounds(tile((1, 16)), full(-bad, (1, 8))))
example("duplicate-name", lambda bad: [nisa.memset(tile(), 0, name=name) for name in ("a", "a" if bad else "b")])
example("skip-needs-index", lambda bad: nisa.dma_transpose(tile((8, 32)), hbm(), **when(bad, oob_mode=SKIP)))
example("transpose-dge-mode", lambda bad: nisa.dma_transpose(tile((8, 32)), hbm(), **when(bad, dge_mode=DGE.swdge)))
example(
    "transpose-dge-mode",
    lambda bad: nisa.dma_transpose(tile((8, 32)), hbm(), **when(bad, dge_mode=DGE.none)),
    lenient=True,
)


@example("power-operator")
def _(bad):
    nisa.scalar_tensor_tensor(tile(), tile(), nl.add, 1.0, nl.power if bad else nl.add, tile())  # fault


@example("float-equal-on-gpsimd")
def _(bad):
    nisa.tensor_tensor(tile(), tile(), tile(), nl.equal, **when(bad, engine=ENGINE.gpsimd))  # fault


@example("partition-reduce-xor")
def _(bad):
    nisa.tensor_partition_reduce(tile((1, 8), "int32"), nl.bitwise_xor if bad else nl.bitwise_or, ints())  # fault


@example("reduce-command")
def _(bad):
    nisa.tensor_scalar_reduce(tile(), tile(), nl.add, 1.0, nl.add, **when(bad, reduce_cmd=CMD.idle))  # fault


@example("reverse-reduce", nki="0.6")
def _(bad):
    nisa.tensor_scalar_reduce(tile(), tile(), nl.subtract, 1.0, nl.add, reverse0=bad)  # fault


@example("range-start")
def _(bad):
    bound = tile((32, 1))
    nisa.range_select(tile(), tile(), nl.less, nl.less, bound, bound, range_start=2**24 - 7 + bad)  # fault


@example("reverse-without-operator", target="trn3")
def _(bad):
    nisa.activate2(tile(), nl.exp, tile(), 1.0, 0.0, nl.subtract, nl.bypass, reverse0=True, reverse1=bad)  # fault


@example("tiling", target="trn3")
def _(bad):
    data, scales = tile(dtype=nl.float8_e4m3fn_x4), tile(dtype="uint8")
    nisa.nc_matmul_mx(psum(), data, data, scales, scales, (0, 0), (32, 64 if bad else 128))  # fault
