"""Element types."""

import numpy as np

from tests.rules.pairs import example, hbm, indices, nisa, nl, psum, rows, tile

HALF, HWDGE, PACKED = "bfloat16", nisa.dge_mode.hwdge, nl.float8_e5m2_x4


def either(bad, faulty, valid="float32", shape=(32, 8)):
    return tile(shape, faulty if bad else valid)


example("64-bit-argument-x", lambda x, bad: None, x=lambda bad: np.array([1 << 40]) if bad else np.int32([1]))
example("64-bit-argument-x", lambda x, bad: None, x=lambda bad: np.ones(1, "f8" if bad else "f4"), lenient=True)
example("argument-dtype", lambda x, bad: None, x=lambda bad: np.ones(1, "complex64" if bad else "float32"))
example("bitwise-needs-integers", lambda bad: nl.bitwise_and(either(bad, "float32", "int32"), 1).shape)
example("bitwise-needs-integers", lambda bad: nl.bitwise_and(tile(dtype="int32"), 2.5 if bad else 2).shape)
example("fill-range", lambda bad: nisa.memset(tile(dtype="uint8"), 255 + bad))
example("float-fill", lambda bad: nisa.memset(tile(dtype="int32"), 2.5 if bad else 2))
example("float-fill", lambda bad: nisa.memset(tile(dtype="int32"), 0.0 if bad else 0), lenient=True)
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
example("same-dtype", lambda bad: nisa.dma_copy(either(bad, HALF), hbm(), dge_mode=HWDGE))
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
