"""Each row breaks one documented constraint, and must give an error of that kind on the row's own line."""

import pytest

from tests.sim.isa.harness import findings_of, launch, nisa, nl, psum, tile


def hbm(shape=(32, 8), dtype="float32"):
    return nl.zeros(shape, dtype, nl.shared_hbm)


def filled_psum(shape=(32, 8)):
    return nl.zeros(shape, "float32", nl.psum)


HWDGE = nisa.dge_mode.hwdge
DGE = {}, {"dge_mode": nisa.dge_mode.none}
HALF = "bfloat16"
BROKEN = {
    "tile-limit": [
        lambda: nisa.nc_matmul(psum((8, 513)), tile(), tile((32, 513))),
        lambda: nisa.nc_matmul(psum((8, 8)), tile((64, 8)), tile((64, 8)), tile_position=(0, 0), tile_size=(32, 128)),
        lambda: nisa.bn_stats(tile((32, 6)), tile((32, 513))),
        lambda: nisa.max8(tile(), tile((32, 7))),
        lambda: nisa.tensor_copy(tile((1, 8)), tile()[1:2]),
        lambda: nisa.tensor_copy(tile((64, 8)), tile((128, 8))[32:96]),
        lambda: nisa.tensor_copy(tile((16, 8)), tile()[::2]),
        lambda: nl.ndarray((1, 1), nl.float32, nl.psum, address=(0, 512)),
        lambda: nl.ndarray((64, 1), nl.float32, address=(96, 0)),
        lambda: nisa.local_gather(tile((8, 16)), tile((8, 8)), tile((8, 1), "uint16")),
    ],
    "wrong-memory-space": [
        lambda: nisa.tensor_copy(tile(), hbm()),
        lambda: nisa.dma_copy(psum((32, 8)), hbm()),
        lambda: nisa.nc_matmul(tile((8, 8)), tile(), tile()),
        lambda: nisa.nc_matmul(psum((8, 8)), filled_psum(), tile()),
        lambda: nisa.iota(psum((32, 8)), [[1, 8]]),
        lambda: nisa.tensor_tensor(tile(), filled_psum(), tile(), nl.power),
        lambda: nisa.scalar_tensor_tensor(tile(), filled_psum(), nl.add, 1.0, nl.add, filled_psum()),
        lambda: nl.rsqrt(filled_psum()),
    ],
    "dtype": [
        lambda: nisa.nc_matmul(psum((8, 8)), tile(dtype="int8"), tile(dtype="int8")),
        lambda: nisa.nc_matmul(psum((8, 8), "bfloat16"), tile(), tile()),
        lambda: nisa.nc_matmul(psum((8, 8)), tile(dtype="tfloat32"), tile(dtype="bfloat16")),
        lambda: nisa.activation(tile(), nl.exp, tile(), scale=tile((32, 1), "bfloat16")),
        lambda: nisa.tensor_scalar(tile(), tile(), nl.bitwise_and, 1),
        lambda: nisa.tensor_scalar(tile(dtype="int32"), tile(dtype="int32"), nl.bitwise_and, 2.5),
        lambda: nisa.memset(tile(dtype="int32"), 2.0),
        lambda: nisa.dma_copy(tile(dtype="bfloat16"), hbm(), dge_mode=HWDGE),
        lambda: nisa.tensor_copy_predicated(tile(), tile(), tile()),
        lambda: nisa.nc_n_gather(tile(), tile(), tile(dtype="int16")),
        lambda: nisa.nc_transpose(tile((8, 32), "float16"), tile()),
    ],
    "unsupported-on-target": [
        lambda: nisa.exponential(tile(), tile()),
        lambda: nisa.rand2(tile(), 0.0, 1.0),
        lambda: nisa.tensor_tensor(tile(), tile(), tile(), nl.abs_max),
        lambda: nisa.dma_copy(tile(), hbm(), priority=1),
        lambda: nisa.nc_matmul(psum((8, 8)), tile(dtype="float8_e4m3fn"), tile(dtype="float8_e4m3fn")),
        lambda: nisa.tensor_copy(tile(), tile().indirect(tile((32, 1), "uint16"), 8)),
    ],
    "shape-mismatch": [
        lambda: nisa.dma_copy(tile(), hbm((32, 9))),
        lambda: nisa.tensor_tensor(tile(), tile(), tile((16, 16)), nl.add),
        lambda: nisa.tensor_scalar(tile(), tile(), nl.add, tile((32, 2))),
        lambda: nisa.iota(tile(), [[1, 7]]),
        lambda: nisa.nc_matmul(psum((8, 8)), tile(), tile((16, 8))),
    ],
    "out-of-bounds": [
        lambda: tile()[:, 8],
        lambda: nl.load(hbm().ap([[8, 32], [1, 8]], offset=1)),
        lambda: nl.copy(tile().ap([[8, 32], [1, 8]], offset=8)),
        lambda: nisa.dma_copy(tile(), hbm()[:, 4:12]),
        lambda: nisa.nc_n_gather(tile(), tile(), nl.full((32, 8), 8, "uint32")),
        lambda: nisa.dma_copy(tile((1, 8)), hbm().select(0, nl.full((1, 1), -1, "int32"))),
    ],
    "invalid-argument": [
        lambda: nisa.tensor_reduce(tile((1, 8)), nl.add, tile(), 0),
        lambda: nisa.tensor_scalar(tile(dtype="int32"), tile(dtype="int32"), nl.add, 1, op1=nl.bitwise_or, operand1=1),
        lambda: nisa.activation(tile(), nl.cos, tile()),
        lambda: nisa.dma_copy(tile(), hbm(), dge_mode="fast"),
        lambda: nisa.dma_copy(tile(), hbm(), no_such_option=True),
        lambda: nl.ndarray((1, 1), nl.float32, buffer="sbuf"),
        lambda: nisa.dma_compute(tile(), [hbm(), hbm()], nl.add, oob_mode=nisa.oob_mode.skip),
    ],
    "invalid-view": [
        lambda: tile().permute((1, 0)),
        lambda: tile().reshape((32, 9)),
        lambda: tile()[:, :6].reshape((32, 2, 3)).permute((0, 2, 1)).flatten_dims(1, 2),
        lambda: tile().ap([[4, 32], [1, 4]]),
    ],
    "device-loop": [
        lambda: nl.fori_loop(0, 2, print, step=0),
        lambda: nl.fori_loop(0, 2, lambda i: nisa.register_move(i, 0) and None),
    ],
    "sbuf-overflow": [lambda: nl.ndarray((1, 4), nl.float32, address=(0, 224 * 1024 - 8))],
    "psum-overflow": [lambda: nl.ndarray((1, 4097), nl.float32, nl.psum)],
}  # fmt: skip
NOT_ON_TRN1 = [
    lambda: nisa.tensor_copy(tile(), tile(), nisa.engine.scalar),
    lambda: nisa.activation(tile(), nl.exp, tile(), bias=1.0),
    lambda: nisa.dma_copy(tile(), hbm(), dge_mode=HWDGE),
    lambda: nisa.nonzero_with_count(tile((32, 9), "int32"), tile()),
]
# `row(True)` is doubtful, and `row(False)` is its nearest valid twin.
DOUBTFUL = [
    ("psum-bank-crossed", lambda bad: nisa.nc_matmul(psum((8, 1024))[:, nl.ds(504 + bad, 8)], tile(), tile())),
    ("psum-bank-crossed", lambda bad: nisa.nc_transpose(psum((8, 1024))[:, nl.ds(480 + bad, 32)], tile())),
    ("psum-alignment", lambda bad: nisa.nc_transpose(psum((8, 34), HALF)[:, nl.ds(2 - bad, 32)], tile(dtype=HALF))),
    ("onezero-hint", lambda bad: nisa.nc_matmul(psum((8, 8)), nl.full((32, 8), 1 + bad, "float32"), tile(), True)),
    ("ignored-argument", lambda bad: nisa.tensor_scalar(tile(), tile(), nl.add, 1.0, operand1=2.0 if bad else None)),
    ("ignored-argument", lambda bad: nisa.tensor_scalar_cumulative(tile(), tile(), nl.add, nl.add, 1.0, 5.0 * bad)),
    ("ignored-argument", lambda bad: nl.ndarray((1, 1), "int8", nl.private_hbm if bad else nl.sbuf, address=(0, 0))),
    ("reverse-reduce", lambda bad: nisa.tensor_scalar_reduce(tile(), tile(), nl.subtract, 1.0, nl.add, reverse0=bad)),
    ("engine", lambda bad: nisa.tensor_tensor(tile(), tile(), tile(), nl.power if bad else nl.add, nisa.engine.vector)),
    ("fill-range", lambda bad: nisa.memset(tile(dtype="uint8"), 255 + bad)),
    ("search-axes", lambda bad: nisa.max8(tile(), tile((32, 3, 3, 3))[:, :2, :2, : 3 - bad])),
    ("static-dma-in-loop", lambda bad: nl.fori_loop(0, 1, lambda _: nisa.dma_copy(tile(), hbm(), **DGE[bad]) and None)),
]


def errors_of(row, target="trn2"):
    return [(error.kind, error.file, error.line) for error in launch(row, target=target).errors]


@pytest.mark.parametrize(
    ("kind", "row"),
    [pytest.param(kind, row, id=f"{kind}-{n}") for kind, rows in BROKEN.items() for n, row in enumerate(rows)],
)
def test_a_broken_rule_is_one_error_on_its_line(kind, row):
    assert errors_of(row) == [(kind, __file__, row.__code__.co_firstlineno)]


@pytest.mark.parametrize(("rule", "row"), DOUBTFUL)
def test_a_doubtful_form_is_one_warning_on_its_line(rule, row):
    found = [(finding.severity, finding.rule, finding.line) for finding in findings_of(launch(lambda: row(True)))]
    assert found == [("warning", rule, row.__code__.co_firstlineno)]
    assert findings_of(launch(lambda: row(False))) == []


@pytest.mark.parametrize("row", NOT_ON_TRN1)
def test_what_needs_trn2_is_refused_only_on_trn1(row):
    assert errors_of(row) == []
    assert errors_of(row, "trn1") == [("unsupported-on-target", __file__, row.__code__.co_firstlineno)]


@pytest.mark.parametrize("row", BROKEN["unsupported-on-target"])
def test_what_trn2_refuses_runs_on_trn3(row):
    assert errors_of(row, "trn3") == []
