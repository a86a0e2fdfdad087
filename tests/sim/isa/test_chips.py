"""What only later chips have."""

import pytest

from tests.rules.pairs import hbm, nisa, nl, psum, tile
from tests.sim.isa.harness import launch

SINCE_TRN2 = [
    lambda: nisa.tensor_copy(tile(), tile(), nisa.engine.scalar),
    lambda: nisa.activation(tile(), nl.exp, tile(), bias=1.0),
    lambda: nisa.dma_copy(tile(), hbm(), dge_mode=nisa.dge_mode.hwdge),
    lambda: nisa.nonzero_with_count(tile((32, 9), "int32"), tile()),
]
SINCE_TRN3 = [
    lambda: nisa.exponential(tile(), tile()),
    lambda: nisa.rand2(tile(), 0.0, 1.0),
    lambda: nisa.tensor_tensor(tile(), tile(), tile(), nl.abs_max),
    lambda: nisa.dma_copy(tile(), hbm(), priority=1),
    lambda: nisa.nc_matmul(psum(), tile(dtype="float8_e4m3fn"), tile(dtype="float8_e4m3fn")),
    lambda: nisa.tensor_copy(tile(), tile().indirect(tile((32, 1), "uint16"), 8)),
]


@pytest.mark.parametrize(
    ("row", "earlier", "later"),
    [*((row, "trn1", "trn2") for row in SINCE_TRN2), *((row, "trn2", "trn3") for row in SINCE_TRN3)],
)
def test_it_is_refused_on_its_line_only_before_its_chip(row, earlier, later):
    assert launch(row, target=later).errors == []
    errors = [(error.kind, error.line) for error in launch(row, target=earlier).errors]
    assert errors == [("unsupported-on-target", row.__code__.co_firstlineno)]
