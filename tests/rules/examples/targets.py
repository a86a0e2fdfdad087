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
example("input-outside-range", lambda bad: nisa.activation(tile(), nl.sin, full(3.0 + bad)))


@example("scalar-engine-operators")
def _(bad):
    nisa.tensor_scalar(tile(), tile(), nl.maximum if bad else nl.add, 1.0, engine=SCALAR)  # fault


@example("accumulate-onto-non-matmul")
def _(bad):
    total = filled_psum((8, 8)) if bad else psum()
    nisa.nc_matmul(total, tile(), tile())  # fault
    return stored(total)
