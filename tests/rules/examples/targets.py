"""What a chip lacks, or computes wrongly."""

from tests.rules.pairs import example, filled_psum, full, hbm, nisa, nl, psum, stored, tile

SCALAR = nisa.engine.scalar

example("generation", lambda bad: nisa.exponential(tile(), tile()) if bad else None)
example("generation", lambda bad: nisa.tensor_tensor(tile(), tile(), tile(), nl.abs_max if bad else nl.maximum))
example("generation", lambda bad: nisa.dma_copy(tile(), hbm(), priority=1 if bad else None))
example("generation", lambda bad: nisa.tensor_copy(tile(), tile(), SCALAR if bad else None), target="trn1")
example("matmul-needs-transposed-x", lambda bad: nl.matmul(tile((8, 8)), tile((8, 8)), transpose_x=not bad).shape)
example("no-division", lambda bad: (nl.divide if bad else nl.multiply)(tile(), 2.0).shape)
example("scalar-exponent", lambda bad: nl.power(tile(), 2.0 if bad else tile()).shape)
example("input-outside-range", lambda bad: nisa.activation(tile(), nl.sin, full(3.0 + bad)), lenient=True)


@example("scalar-engine-operators")
def _(bad):
    nisa.tensor_scalar(tile(), tile(), nl.maximum if bad else nl.add, 1.0, engine=SCALAR)  # fault


@example("accumulate-onto-non-matmul")
def _(bad):
    total = psum()
    if bad:
        nisa.tensor_copy(total[:, 7:], full(1, (8, 1)))
    nisa.nc_matmul(total, tile(), tile())  # fault
    return stored(total)


@example("accumulate-onto-non-matmul", lenient=True)
def _(bad):
    total = filled_psum((8, 8)) if bad else psum()
    nisa.nc_matmul(total, tile(), tile())  # fault
    return stored(total)


example("input-outside-range", lambda bad: stored(nl.log(full(1.0 - bad))))
example("input-outside-range", lambda bad: stored(nl.sum(nl.arctan(full(1.0 + bad)), 1, keepdims=True)))
example("input-outside-range", lambda bad: stored(nl.where(tile(), nl.sqrt(full(1 - 2 * bad)), 0.0)), lenient=True)
example("number-as-bias", lambda bad: nisa.activation(tile(), nl.exp if bad else nl.copy, tile(), 1.0), target="trn1")
example(
    "tile-as-copy-bias",
    lambda bad: nisa.activation(tile(), nl.copy if bad else nl.exp, tile(), tile((32, 1))),
    target="trn1",
)
example("transpose-within-sbuf", lambda bad: nisa.dma_transpose(tile((8, 32)), tile() if bad else hbm()), target="trn1")
example("ocp-float8-matmul", lambda bad: nl.matmul(*(tile(dtype="float8_e4m3" + "fn" * bad),) * 2, True).shape)
example("transpose-source-step", lambda bad: nl.load_transpose2d(hbm()[:, :: 1 + bad]).shape)
example("fill-in-hbm", lambda bad: nl.ones((8, 8), "float32", nl.private_hbm if bad else nl.sbuf).shape)
example("stationary-axes", lambda bad: nisa.nc_matmul(psum(), tile((32, 2, 4 + bad))[:, :, :4], tile()))


@example("shared-scratch", target="trn1")
def _(x, bad):
    scratch = nl.ndarray(x.shape, x.dtype, nl.shared_hbm if bad else nl.private_hbm)  # fault
    nisa.dma_copy(scratch, x)
    return stored(scratch)


@example("strided-quantize-source", target="trn3")
def _(bad):
    source = tile((32, 8 + 8 * bad), "bfloat16")[:, :: 1 + bad]
    nisa.quantize_mx(nl.ndarray((32, 2), nl.float8_e4m3fn_x4), source, nl.ndarray((32, 2), "uint8"))  # fault
