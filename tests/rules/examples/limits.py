"""The sizes and shapes of operands, and views."""

from tests.rules.pairs import example, filled_psum, hbm, indices, nisa, nl, psum, rows, tile

HALF, HWDGE = "bfloat16", nisa.dge_mode.hwdge

example("moving-size", lambda bad: nisa.nc_matmul(psum((8, 512 + bad)), tile(), tile((32, 512 + bad))))
example("operand-size", lambda bad: nisa.bn_stats(tile((32, 6)), tile((32, 512 + bad))))
example("operand-size", lambda bad: nisa.max8(tile(), tile((32, 8 - bad))))
example("partition-count", lambda bad: tile((128 + bad, 1)).shape)
example("partition-count", lambda bad: nl.ndarray((64, 1), "float32", address=(96 if bad else 64, 0)).shape)
example("partition-start", lambda bad: nisa.tensor_copy(tile((1, 8)), tile()[nl.ds(int(bad), 1)]))
example("partition-start", lambda bad: nisa.tensor_copy(tile((64, 8)), tile((128, 8))[nl.ds(64 - 32 * bad, 64)]))
example("partitions-not-adjacent", lambda bad: nisa.tensor_copy(tile((16, 8)), tile()[::2] if bad else tile()[:16]))
example("psum-alignment", lambda bad: nisa.nc_transpose(psum((8, 34), HALF)[:, nl.ds(2 - bad, 32)], tile(dtype=HALF)))
example("psum-bank-crossed", lambda bad: nisa.nc_matmul(psum((8, 1024))[:, nl.ds(504 + bad, 8)], tile(), tile()))
example("psum-bank-crossed", lambda bad: nisa.nc_transpose(psum((8, 1024))[:, nl.ds(480 + bad, 32)], tile()))
example("psum-bank-start", lambda bad: nl.ndarray((1, 1), "float32", nl.psum, address=(0, 2048 - 512 * bad)).shape)
example("search-axes", lambda bad: nisa.max8(tile(), tile((32, 3, 3, 3))[:, :2, :2, : 3 - bad]))
example("transpose-size", lambda bad: nisa.nc_transpose(tile((8, 32 + bad)), tile((32 + bad, 8))))


@example("operand-size")
def _(bad):
    operand = tile((32 + bad, 8))
    nisa.nc_matmul(psum(), operand, operand, tile_position=(0, 0), tile_size=(32, 128))  # fault


@example("batched-indices")
def _(bad):
    partitions = 64 if bad else 128
    nisa.dma_copy(tile((partitions, 2, 8)), rows(hbm(), tile((partitions, 2), "uint32"), 2 * partitions))  # fault


@example("batched-indices")
def _(bad):
    nisa.iota(index := tile((128, 1 + bad), "uint32"), [[128, 1 + bad]], channel_multiplier=1)
    scattered = rows(hbm((256, 8)), index, index.size)
    nisa.dma_compute(scattered, [scattered, tile((128, 1 + bad, 8))], nl.add)  # fault


@example("batched-gather", target="trn1")
def _(bad):
    index = tile((128, 1 + bad), "uint32")
    nisa.dma_copy(tile((128, 1 + bad, 8)), rows(hbm(), index, index.size))  # fault


@example("mx-even", target="trn3")
def _(bad):
    data, scales = tile((32, 8 - bad), nl.float8_e4m3fn_x4), tile((32, 8 - bad), "uint8")
    nisa.nc_matmul_mx(psum((8 - bad, 8 - bad)), data, data, scales, scales)  # fault


@example("partition-groups")
def _(bad):
    count = 8 if bad else 16
    nisa.local_gather(tile((count, 16)), tile((count, 8)), tile((count, 1), "uint16"))  # fault


@example("transpose-indices")
def _(bad):
    count = 8 if bad else 16
    nisa.dma_transpose(tile((8, count), HALF), rows(hbm(dtype=HALF), tile((count, 1), "uint32")))  # fault


@example("transpose-rows")
def _(bad):
    count = 32 if bad else 16
    nisa.dma_transpose(tile((8, count), HALF), hbm((count, 8), HALF), dge_mode=HWDGE)  # fault


example("broadcast", lambda bad: nl.broadcast_to(tile((32, 1 + bad)), (32, 8)).shape)
example("operand-extent", lambda bad: nisa.dma_copy(tile(), hbm((32, 8 + bad))))
example("operand-extent", lambda bad: nisa.tensor_tensor(tile(), tile(), tile((16, 16) if bad else (32, 8)), nl.add))
example("operand-extent", lambda bad: nisa.tensor_scalar(tile(), tile(), nl.add, tile((32, 1 + bad))))
example("operand-extent", lambda bad: nisa.iota(tile(), [[1, 8 - bad]]))
example("operand-extent", lambda bad: nisa.nc_matmul(psum(), tile(), tile((32 - bad, 8))))
example("partition-broadcast", lambda bad: nl.add(tile(), tile((1 if bad else 32, 8))).shape)
example("too-few-indices", lambda bad: nl.load(rows(hbm(), indices(0, 1), 2 + bad)).shape)
example("transpose-rank", lambda bad: nisa.dma_transpose(tile((8, 1, 32) if bad else (8, 32)), hbm()))
example("partition-step", lambda bad: tile().ap([[4 if bad else 8, 32], [1, 4]]).shape)
example("view-form", lambda bad: tile().permute((1, 0) if bad else (0, 1)).shape)
example("view-form", lambda bad: tile().reshape((32, 8 + bad)).shape)
example("view-form", lambda bad: tile((32, 2, 4)).permute((0, 2, 1) if bad else (0, 1, 2)).flatten_dims(1, 2).shape)


@example("offset-on-view", nki="0.4")
def _(x, bad):
    x[1:].ap([[8, 2], [1, 8]], offset=8 if bad else None)  # fault


example("inputs-start-apart", lambda bad: nl.add(tile(), tile((64, 8))[nl.ds(32 * bad, 32)]).shape)
example("inputs-start-apart", lambda bad: nl.add(filled_psum() if not bad else tile(), tile((64, 8))[32:]).shape)
example("transpose-alignment", lambda bad: nisa.dma_transpose(tile((8, 40))[:, nl.ds(8 - bad, 32)], hbm()))
example("transpose-alignment", lambda bad: nisa.dma_transpose(tile((8, 2, 8 - bad))[:, :, :7], hbm((7, 2, 8))))
example("one-axis-tile", lambda bad: nl.ndarray(32 if bad else (32, 1), "float32", nl.psum).shape)
example("one-axis-tile", lambda bad: nl.ones((32,) if bad else (1, 32), "float32").shape)
example("one-axis-tile", lambda bad: nl.load(hbm((32,) if bad else (32, 1))).shape)
example("one-axis-tile", lambda bad: nl.max(tile(), axis=1, keepdims=not bad).shape, lenient=True)
example("free-axes", lambda bad: nl.exp(tile((1, 3, 3, 3, 3, 3))[:, :2, :2, :2, :2, : 3 - bad]).shape)
example(
    "shuffle-start",
    lambda bad: nisa.nc_stream_shuffle(tile((64, 8)), tile((96, 8))[nl.ds(64 - 32 * bad, 32)], [0] * 32),
)
example("search-result-axes", lambda bad: nisa.max8(tile((32, 2, 4) if bad else (32, 8)), tile()))
example("view-after-select", lambda bad: hbm().select(0, nisa.register_alloc(0) if bad else 0).view("int32").shape)
example("view-after-select", lambda bad: (rows(hbm(), indices(0, 1)) if bad else hbm()).view("uint8").shape)
example("pattern-after-select", lambda bad: hbm()[nisa.register_alloc(0) if bad else 0].ap([[1, 8]]).shape)
example("run-time-partition", lambda bad: tile().select(1 - bad, nisa.register_alloc(0)).shape)


@example("inputs-start-apart")
def _(bad):
    upper = nl.ndarray((32, 8), "float32", address=(32, 0))
    nisa.memset(upper, 0.0)
    nisa.scalar_tensor_tensor(tile(), upper, nl.add, 1.0, nl.add, tile() if bad else upper)  # fault


@example("transpose-alignment")
def _(bad):
    nisa.dma_transpose(nl.ndarray((8, 32), "float32", address=(0, 16 if bad else 32)), hbm())  # fault


@example("transpose-middle-axes")
def _(bad):
    source = hbm((16, 2, 1 + bad, 8), HALF)
    nisa.dma_transpose(tile((8, 2, 1 + bad, 16), HALF), source.vector_select(0, tile((16, 1), "uint32")))  # fault


@example("indirect-start", target="trn3")
def _(bad):
    nl.copy(tile((16, 8)).indirect(tile((48, 1), "uint16")[nl.ds(32 - 16 * bad, 16)], 8))  # fault


@example("indirect-start", target="trn3")
def _(bad):
    data = nl.ndarray((32, 8), "float32", address=(32, 0))
    index = nl.ndarray((32, 1), "uint16", address=(0 if bad else 32, 64))
    nisa.memset(data, 0.0)
    nisa.memset(index, 0)
    nl.copy(data.indirect(index, 8))  # fault


@example("float8-transpose-step")
def _(bad):
    data = tile(dtype="float8_e5m2")
    nisa.nc_transpose(psum((8, 32), data.dtype), data) if bad else nl.transpose(data)  # fault
