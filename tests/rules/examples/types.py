"""Element types."""

import numpy as np

from tests.rules.pairs import example, full, hbm, indices, nisa, nl, psum, rows, stored, tile

HALF, HWDGE, PACKED = "bfloat16", nisa.dge_mode.hwdge, nl.float8_e5m2_x4


def either(bad, faulty, valid="float32", shape=(32, 8)):
    return tile(shape, faulty if bad else valid)


example("64-bit-argument-x", lambda x, bad: None, x=lambda bad: np.array([1 << 40]) if bad else np.int32([1]))
example("64-bit-argument-x", lambda x, bad: None, x=lambda bad: np.ones(1, "f8" if bad else "f4"), lenient=True)
example("argument-dtype", lambda x, bad: None, x=lambda bad: np.ones(1, "complex64" if bad else "float32"))
example("bitwise-needs-integers", lambda bad: nl.bitwise_and(either(bad, "float32", "int32"), 1).shape)
example("bitwise-needs-integers", lambda bad: nl.bitwise_and(tile(dtype="int32"), 2.5 if bad else 2).shape)
example("fill-range", lambda bad: nisa.memset(tile(dtype="uint8"), 255 + bad))
example("fraction-fill", lambda bad: nisa.memset(tile(dtype="int32"), 2.5 if bad else 2.0))
example("index-dtype", lambda bad: nl.load(rows(hbm(), indices(0, 1, dtype="float32" if bad else "int32"))).shape)
example("int64-arithmetic", lambda bad: nisa.memset(nl.ndarray((1, 1), "int64" if bad else "int32"), 0))
example("matmul-input-types", lambda bad: nisa.nc_matmul(psum(), either(bad, "float32", "float16"), tile(dtype=HALF)))
example("operand-dtype", lambda bad: nisa.nc_matmul(psum(), either(bad, "int8", HALF), tile(dtype=HALF)))
example("operand-dtype", lambda bad: nisa.nc_matmul(psum(dtype=HALF if bad else "float32"), tile(), tile()))
example("operand-dtype", lambda bad: nisa.activation(tile(), nl.exp, tile(), scale=either(bad, HALF, shape=(32, 1))))
example("operand-dtype", lambda bad: nisa.tensor_copy_predicated(tile(), tile(), either(bad, "float32", "uint8")))
example("operand-dtype", lambda bad: nisa.nc_n_gather(tile(), tile(), either(bad, "int16", "uint32")))
example("packed-arithmetic", lambda bad: nl.add(either(bad, PACKED), 1.0).shape, target="trn3")
example("packed-fill", lambda bad: nisa.memset(tile(dtype=PACKED), int(bad)), target="trn3")
example("hwdge-cast", lambda bad: nisa.dma_copy(either(bad, HALF), hbm(), dge_mode=HWDGE))
example("same-dtype", lambda bad: nisa.nc_transpose(either(bad, "float16", shape=(8, 32)), tile()))
example("transpose-widens", lambda bad: nisa.nc_transpose(psum((8, 32)), either(bad, HALF)))
example("unknown-dtype", lambda bad: tile(dtype="float128" if bad else "float32").shape)


@example("scalar-width")
def _(bad):
    return nisa.scalar_load(tile((1, 1), "int32")) + (1 << 31 if bad else 1)  # fault


@example("transpose-dtype")
def _(bad):
    dtype = "float32" if bad else HALF
    nisa.dma_transpose(tile((8, 16), dtype), hbm((16, 8), dtype), dge_mode=HWDGE)  # fault


example("tfloat32-matmul", lambda bad: nl.matmul(tile(), tile().view("tfloat32" if bad else "float32"), True).shape)
example("psum-memset", lambda bad: nl.zeros((8, 8), HALF if bad else "float32", nl.psum).shape)
example("transpose-widens", lambda bad: nisa.nc_transpose(psum((8, 32), HALF), either(bad, "float32", HALF)))
example("transpose-dtype", lambda bad: nl.load_transpose2d(hbm(dtype="uint8" if bad else "uint16")).shape)
example("integer-reduce", lambda bad: nisa.tensor_scalar_reduce(tile(), either(bad, "int32"), nl.add, 1.0, nl.add))
example(
    "integer-partition-reduce", lambda bad: nisa.tensor_partition_reduce(tile((1, 8)), nl.add, either(bad, "int32"))
)
example("mixed-integers", lambda bad: nl.add(tile(dtype="int32"), either(bad, "int16", "int32")).shape)
example("narrow-matmul-result", lambda bad: nl.matmul(either(bad, HALF), either(bad, HALF), True).shape)
example("operand-dtype", lambda bad: nisa.exponential(tile(), either(bad, "tfloat32")), target="trn3")
example("operand-dtype", lambda bad: nisa.exponential(either(bad, "uint32", "int32"), tile()), target="trn3")


@example("operand-dtype")
def _(bad):
    words = tile(dtype="int32")
    nisa.tensor_scalar(words, words, nl.add, 1, op1=nl.multiply, operand1=either(bad, "int32", shape=(32, 1)))  # fault


@example("operand-dtype")
def _(bad):
    largest = either(bad, "int32", shape=(32, 1))
    nisa.select_reduce(tile(), tile(dtype="uint8"), tile(), 0.0, largest, nisa.reduce_cmd.reset_reduce)  # fault


@example("double-row-dtype")
def _(bad):
    pairs = either(bad, HALF, "float8_e5m2", (32, 2, 16))
    nisa.nc_matmul(psum((16, 16)), pairs, pairs, perf_mode=nisa.matmul_perf_mode.double_row)  # fault


@example("float-fill", nki="0.6")
def _(bad):
    nisa.memset(tile(dtype="int32"), 2.0 if bad else 2)  # fault


@example("float-fill", nki="0.6", lenient=True)
def _(bad):
    nisa.memset(tile(dtype="int32"), 0.0 if bad else 0)  # fault


@example("float8-above-240", x=lambda bad: np.full((4, 4), 256 if bad else 240, nl.float8_e4m3fn.storage))
def _(x, bad):
    return stored(nl.load(x, "float32"))  # fault


@example("float8-above-240")
def _(bad):
    return stored(nl.multiply(full(2.0), 128.0 if bad else 120.0, "float8_e4m3fn"))  # fault


example("float8-above-240", lambda bad: nl.copy(full(256 if bad else 240), "float8_e4m3fn").shape, lenient=True)
