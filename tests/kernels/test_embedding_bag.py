import sys
from fractions import Fraction
from functools import partial

import numpy as np
import pytest
import torch

from tests.kernels.edits import edited, run_case
from trnlab import sim
from trnlab.suites import embedding_bag as suite
from trnlab_kernels import ops
from trnlab_kernels.ops import bags

sim.install()
import nki  # noqa: E402
import nki.isa as nisa  # noqa: E402
import nki.language as nl  # noqa: E402

from trnlab_kernels import half_sums, tiles  # noqa: E402


@pytest.fixture(params=["1", "2"], ids=["lnc1", "lnc2"])
def lnc(request, monkeypatch):
    monkeypatch.setenv("NEURON_LOGICAL_NC_CONFIG", request.param)


def bag_sum(table, weights, indices, lengths, accumulate="float16"):
    """The op on NumPy values. It must make one launch, with no finding."""
    arrays = table, np.asarray(weights, np.float32), np.asarray(indices, np.int64), np.asarray(lengths, np.int32)
    with sim.record() as launches:
        sums = ops.sparse_lengths_weighted_sum_4bit(*map(torch.from_numpy, arrays), accumulate)
    assert [launch.findings for launch in launches] == [[]]
    assert sums.dtype == torch.float32
    return sums.numpy()


def row(code, scale, bias):
    """A table of one row of two equal codes."""
    return np.concatenate([np.uint8([17 * code]), np.float16([scale, bias]).view(np.uint8)])[None]


def on_two_tiles(compute, left, right):
    @nki.jit
    def kernel(left, right):
        result = nl.ndarray(left.shape, dtype=nl.float32, buffer=nl.shared_hbm)
        nisa.dma_copy(result, compute(tiles.load(left), tiles.load(right)))
        return result

    return kernel(np.float32(left), np.float32(right))


def fused_on(engine):
    def compute(data, operand):
        result = tiles.sbuf(data.shape)
        nisa.tensor_scalar(result, data, nl.multiply, operand, op1=nl.add, operand1=-1.0, engine=engine)
        return result

    return compute


def test_the_simulator_computes_in_float32():
    """The exact mode and top-p's limbs rest on this: each operator rounds to float32, ties to even, no finer."""
    ulp = 2.0**-23
    halves = on_two_tiles(lambda a, b: tiles.combine(a, nl.add, b), [[1, 1 + ulp, 1]], [[ulp / 2, ulp / 2, ulp]])
    assert halves.tolist() == [[1, 1 + 2 * ulp, 1 + ulp]]
    for engine in (nisa.engine.vector, nisa.engine.scalar):  # wider arithmetic would keep the 2**-24 of the square
        assert on_two_tiles(fused_on(engine), [[1 + 2.0**-12]], [[1 + 2.0**-12]]).item() == 2.0**-11
    absorbed = on_two_tiles(lambda a, b: tiles.apply_and_combine(a, nl.add, 1.0, nl.subtract, b), [[2.0**-30]], [[1]])
    assert absorbed.item() == 0
    subnormal = on_two_tiles(lambda a, b: tiles.cast(tiles.combine(a, nl.multiply, b), nl.float16), [[3]], [[2.0**-25]])
    assert subnormal.item() == 2.0**-23


def round_exactly(value):
    exponent = abs(value.numerator).bit_length() - value.denominator.bit_length()  # the denominator is a power of 2
    step = Fraction(2) ** max(exponent - 10, -24)
    return float(round(value / step) * step)


def added_once(total, term):
    half_sums.add_once(total, half_sums.split(term))
    return total


def test_one_step_rounds_once_on_and_beside_ties():
    rng = np.random.default_rng(0)
    shape = (128, 256)
    exponents = rng.integers(-24, 24, shape)
    totals = np.ldexp(rng.choice([1, -1, 1024, -1025, 2047, 1365, 0], shape), exponents)
    digits = rng.choice([1, 3, 2049, 4095, 2**21 + 1, 2**21 + 2**10, 2**22 - 1, 2**21 + 2**10 + 1, 0], shape)
    terms = np.ldexp(digits * rng.choice([1, -1], shape), np.clip(exponents + rng.integers(-40, 30, shape), -48, 10))
    exact = np.vectorize(lambda a, b: round_exactly(Fraction(a) + Fraction(b)))(totals, terms)
    twice = suite.to_half_precision(np.float64(np.float32(totals) + np.float32(terms)))
    assert np.count_nonzero(twice != exact) > 100
    np.testing.assert_array_equal(on_two_tiles(added_once, totals, terms), exact)


def test_one_step_rounds_once_for_sums_aimed_at_every_binades_ties():
    """Each term is what takes its total to a tie, as nearly as 22 bits can, or a few of its last places beside that."""
    rng = np.random.default_rng(0)
    shape = (128, 256)
    exponents = rng.integers(-24, 20, shape)
    ties = np.ldexp(rng.choice([0, 1, 2, 511, 1023, 1024, 1025, 1500, 2046, 2047], shape) + 0.5, exponents)
    near = np.ldexp(rng.integers(-2047, 2048, shape), np.clip(exponents + rng.integers(-30, 12, shape), -24, 20))
    beside = np.ldexp(np.clip(np.rint(np.ldexp(ties, -exponents)) + rng.integers(-3, 4, shape), 0, 2048), exponents)
    totals = np.where(rng.random(shape) < 0.5, near, beside)
    fractions, places = np.frexp(ties - totals)
    terms = np.ldexp(np.clip(np.rint(fractions * 2**22) + rng.integers(-2, 3, shape), -(2**22), 2**22), places - 22)
    signs = rng.choice([1, -1], shape)
    totals, terms = signs * totals, signs * np.rint(terms * 2.0**48) / 2.0**48
    exact = np.vectorize(lambda a, b: round_exactly(Fraction(a) + Fraction(b)))(totals, terms)
    np.testing.assert_array_equal(on_two_tiles(added_once, totals, terms), exact)


@pytest.mark.parametrize("width", [2, 8, 54, 96, 98, 128])
def test_any_bits_give_the_definitions_values(width, lnc):
    """Scales, biases and weights are any float16 at all: subnormal, huge, negative, infinite or NaN."""
    rng = np.random.default_rng(width)
    table = rng.integers(0, 256, (400, width // 2 + 4), np.uint8)
    table[:3, -4:] = np.float16([[np.inf, 1], [1, -np.inf], [0, 0]]).view(np.uint8)
    lengths = rng.integers(0, 6, 300)
    weights = rng.standard_normal(lengths.sum()) * 2.0 ** rng.integers(-26, 3, lengths.sum())
    weights[::97] *= 1e9
    args = table, np.float32(weights), rng.integers(0, 400, lengths.sum()), lengths
    expected = suite.definition(*args, "float16")
    assert np.isinf(expected).any()
    assert np.isfinite(expected).mean() > 0.5
    np.testing.assert_array_equal(bag_sum(*args), expected)


def test_the_constant_row_gives_caffe2s_figures():
    table = ops.quantize_4bit_rowwise(torch.full((1, 2), 0.1)).numpy()
    assert table.tolist() == [[255, 27, 0, 102, 46]]
    sums = bag_sum(table, [1] * 101, [0] * 101, [1, 0, 100])
    np.testing.assert_array_equal(sums, np.float32([[0.099975586] * 2, [0, 0], [10.078125] * 2]))


def test_overflow_shows_only_at_the_end():
    sums = bag_sum(row(0, 1, 60000), [1, 1, -1, 1, 1, -1, -1], [0] * 7, [3, 2, 2])
    assert sums[:, 0].tolist() == [60000, np.inf, -np.inf]


@pytest.mark.parametrize("accumulate", suite.MODES)
def test_an_infinite_row_spoils_only_its_own_bag(accumulate, lnc):
    table = np.vstack([row(1, np.inf, 0), row(2, 1, 1)])
    assert bag_sum(table, [1] * 5, [1, 0, 1, 1, 1], [1, 1, 3, 0], accumulate)[:, 0].tolist() == [3, np.inf, 9, 0]


@pytest.mark.parametrize("width", [2, 54, 128, 2048])
def test_float32_mode_matches_torch(width, lnc):
    rng = np.random.default_rng(width)
    table, lengths = suite.packed(rng.standard_normal((50, width))), np.append(rng.integers(0, 5, 130), 70)
    weights, indices = np.float32(rng.standard_normal(lengths.sum())), rng.integers(0, 50, lengths.sum())
    expected = torch.ops.quantized.embedding_bag_4bit_rowwise_offsets(
        *map(torch.from_numpy, (table, indices, np.cumsum(lengths) - lengths)),
        per_sample_weights=torch.from_numpy(weights),
    )
    bound = suite.float32_bound(table, weights, indices, lengths)
    np.testing.assert_allclose(bag_sum(table, weights, indices, lengths, "float32"), expected, rtol=0, atol=2 * bound)


@pytest.mark.parametrize("target", ["trn1", "trn2", "trn3"])
@pytest.mark.parametrize("width", [514, 2048])
def test_wide_rows_fit_every_chip(width, target, monkeypatch):
    monkeypatch.setenv("NEURON_PLATFORM_TARGET_OVERRIDE", target)
    rng = np.random.default_rng(0)
    args = suite.packed(rng.standard_normal((5, width))), np.float32(rng.random(9)), rng.integers(0, 5, 9), [7, 2]
    np.testing.assert_array_equal(bag_sum(*args), suite.definition(*args, "float16"))


@pytest.mark.parametrize(
    ("target", "lnc", "release"),
    [("trn2", 2, "0.6"), *((*chip, nki) for chip in [("trn1", 1), ("trn2", 1), ("trn2", 2)] for nki in ("0.7", "0.8"))],
)
def test_every_step_and_group_gives_the_same_bits(target, lnc, release):
    """Five tiles, so a last group is short and one core has none of it; one bag outlasts the rest."""
    from trnlab_kernels.embedding_bag import embedding_bag_4bit

    rng = np.random.default_rng(0)
    table, lengths = suite.packed(rng.standard_normal((9, 8))), np.append(rng.integers(0, 4, 600), [29, 0])
    lengths[:130] = 13
    args = np.float32(rng.standard_normal(lengths.sum())), rng.integers(0, 9, lengths.sum()), lengths
    layout = bags.lay_out(*map(torch.from_numpy, args), "float16")
    step, group = (8, 2) if release == "0.7" else (4, 3)
    arguments = table, layout.entries.numpy(), layout.bags.numpy(), True, step, group
    launch = sim.run(embedding_bag_4bit, arguments, lnc=lnc, target=target, nki=release)
    assert launch.findings == []
    np.testing.assert_array_equal(launch.outputs[layout.places], suite.definition(table, *args, "float16"))


def test_the_kernels_variants_do_not_depend_on_the_lengths():
    rng, variants = np.random.default_rng(0), set()

    def note(request):
        variants.add(tuple(getattr(arg, "shape", arg) for arg in request.args))
        return np.zeros((request.args[2].size // 2, 8), np.float32)

    with sim.serve(note):
        for _ in range(60):
            lengths = torch.from_numpy(rng.integers(0, rng.integers(20, 150), rng.integers(200, 256)))
            indices = torch.zeros(int(lengths.sum()), dtype=torch.int32)
            ops.sparse_lengths_weighted_sum_4bit(torch.ones(1, 8).byte(), indices.float(), indices, lengths)
    assert 1 < len(variants) <= 5  # one for each power of two from 2,048 to 32,768 entries


@pytest.mark.parametrize("accumulate", suite.MODES)
def test_one_graph_serves_any_lengths_that_fit_its_padding(accumulate):
    graphs, rng = [], np.random.default_rng(0)
    table, weights = torch.from_numpy(suite.packed(rng.standard_normal((9, 8)))), torch.linspace(-1, 1, 40)
    op = partial(ops.sparse_lengths_weighted_sum_4bit, accumulate=accumulate)
    torch.compiler.reset()
    graph = torch.compile(op, backend=lambda graph, _: graphs.append(graph) or graph, fullgraph=True, dynamic=False)
    for lengths in torch.tensor([[3, 0, 9], [0, 0, 0], [1, 38, 1]]):
        used, indices = int(lengths.sum()), torch.from_numpy(rng.integers(0, 9, 40))
        indices[used:] = -7
        expected = op(table, weights[:used], indices[:used], lengths)
        assert torch.equal(graph(table, weights, indices, lengths, padded=True), expected)
        assert torch.equal(op(table, weights, indices, lengths, padded=True), expected)
    assert len(graphs) == 1
    assert graph(table, weights, indices, lengths + 1, padded=True).isnan().all()
    with pytest.raises(ValueError, match="add up to 43"):
        op(table, weights, indices, lengths + 1, padded=True)


def test_rows_past_float32s_integers_are_told_apart():
    table = np.zeros((2**24 + 2, 5), np.uint8)
    table[-2:] = np.vstack([row(1, 1, 0), row(2, 1, 0)])
    assert bag_sum(table, [1, 1], [2**24, 2**24 + 1], [1, 1])[:, 0].tolist() == [1, 2]


@pytest.mark.parametrize("rows", [0, 3])
def test_no_indices_give_zeros(rows, lnc):
    np.testing.assert_array_equal(bag_sum(np.ones((rows, 8), np.uint8), [], [], [0] * 129), np.zeros((129, 8)))


def test_no_bags_give_no_rows():
    nothing = torch.zeros(0, dtype=torch.int32)
    table = torch.zeros(3, 8, dtype=torch.uint8)
    assert ops.sparse_lengths_weighted_sum_4bit(table, torch.zeros(0), nothing, nothing).shape == (0, 8)


def test_strided_inputs_and_either_integer_type_give_the_same():
    table = ops.quantize_4bit_rowwise(torch.rand(12, 16, generator=torch.Generator().manual_seed(0)))[::2]
    weights, indices = torch.linspace(-1, 1, 10, requires_grad=True)[::2], torch.tensor([5, 0, 2, 2, 4]).int()
    sums = ops.sparse_lengths_weighted_sum_4bit(table, weights, indices, torch.tensor([2, 3]))
    np.testing.assert_array_equal(sums.detach(), suite.definition(table, weights.detach(), indices, [2, 3], "float16"))


BAD = {
    "index-is-row-count": ({"indices": torch.tensor([0, 3])}, ValueError, r"index 3 at indices\[1\].*3 rows"),
    "negative-index": ({"indices": torch.tensor([-1, 0])}, ValueError, "index -1"),
    "index-wraps-in-int32": ({"indices": torch.tensor([2**32, 0])}, ValueError, "index 4294967296"),
    "short-lengths": ({"lengths": torch.tensor([1])}, ValueError, "add up to 1, but there are 2"),
    "negative-length": ({"lengths": torch.tensor([3, -1])}, ValueError, r"lengths\[1\] is -1"),
    "lengths-wrap": ({"lengths": torch.tensor([2**62] * 4 + [2])}, ValueError, "add up to"),
    "weight-count": ({"weights": torch.ones(3)}, ValueError, "3 weights for 2 indices"),
    "float-indices": ({"indices": torch.zeros(2)}, TypeError, "indices must be torch.int32"),
    "matrix-of-indices": ({"indices": torch.zeros(2, 1).long()}, ValueError, "one axis"),
    "unpacked-table": ({"table": torch.zeros(3, 8)}, TypeError, "uint8"),
    "no-codes": ({"table": torch.zeros(3, 4).byte()}, ValueError, "D at least 2"),
    "too-wide": ({"table": torch.zeros(3, 1029).byte()}, ValueError, "limit"),
    "too-many": (
        {"indices": torch.zeros(1).int().expand(2**23 + 1), "weights": torch.ones(1).expand(2**23 + 1)},
        ValueError,
        "limit for one call is 8,388,608",
    ),
    "mode": ({"accumulate": "bfloat16"}, ValueError, "'bfloat16'"),
}


@pytest.mark.parametrize(("change", "error", "cause"), BAD.values(), ids=BAD)
def test_bad_input_is_named(change, error, cause):
    good = {"weights": torch.ones(2), "indices": torch.tensor([0, 2]), "lengths": torch.tensor([2])}
    with pytest.raises(error, match=cause):
        ops.sparse_lengths_weighted_sum_4bit(**{"table": torch.zeros(3, 8).byte()} | good | change)


@pytest.mark.parametrize("width", [2, 8, 54, 128])
def test_quantised_bytes_are_torchs(width):
    rng = np.random.default_rng(width)
    spreads, centres = 10.0 ** rng.uniform(-10, 7, (2, 3000, 1)) * (rng.random((2, 3000, 1)) < 0.8)
    halves = rng.integers(0, 31, (50, width)) / 2  # codes on ties
    table = np.vstack([rng.standard_normal((3000, width)) * spreads + centres * rng.choice([1, -1], (3000, 1)), halves])
    table = torch.from_numpy(np.float32(table + 0.0))
    expected = torch.ops.quantized.embedding_bag_4bit_prepack(table)
    fits = torch.from_numpy(np.isfinite(expected.numpy()[:, -4:].copy().view("<f2")).all(axis=1))
    assert torch.equal(ops.quantize_4bit_rowwise(table[fits]), expected[fits])
    for values in table[~fits][:50]:
        with pytest.raises(ValueError, match="float16's limit"):
            ops.quantize_4bit_rowwise(values[None])


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (torch.zeros(2, 3), "even"),
        (torch.zeros(4), "rows, D"),
        (torch.tensor([[0, 1], [torch.nan, 0]]), "row 1"),
        (torch.tensor([[0.0, 1], [-70_000, 0]]), "row 1 .* from -70000 to 0"),
        (torch.tensor([[0, 1e6]]), "float16's limit"),
    ],
)
def test_a_table_that_cannot_be_quantised_is_refused(table, cause):
    with pytest.raises(ValueError, match=cause):
        ops.quantize_4bit_rowwise(table)


def test_rows_at_float16s_limit_are_quantised():
    values = torch.tensor([[-65_504.0, 0], [0, 900_000]])
    sums = bag_sum(ops.quantize_4bit_rowwise(values).numpy(), [1, 1], [0, 1], [1, 1], "float32")
    np.testing.assert_allclose(sums, values, rtol=0, atol=32)


CASES = {
    "subnormals": lambda rng: suite.widths.function(rng, 96, "float16"),
    "float32": lambda rng: suite.widths.function(rng, 54, "float32"),
    "long": lambda rng: suite.empty_bags.function(rng, "one_long", "float32"),
    "ragged": lambda rng: suite.ragged.function(rng, 300, "float32"),
    "ties": lambda rng: suite.any_magnitude.function(rng, 0, 98, 160),
}
PLANTED = {
    "wrong-scale": (
        "float32",
        "embedding_bag",
        "gains_sb, offsets_sb = factors_sb",
        "offsets_sb, gains_sb = factors_sb",
    ),
    "nibble-shift-off-by-one": ("float32", "packed_rows", "nl.right_shift, 4", "nl.right_shift, 3"),
    "indices-in-reading-order": ("float32", "packed_rows", "return ordered_sb.", "return indices_sb."),
    "next-bags-entry-counts": ("float32", "embedding_bag", "nl.less, left_sb", "nl.less_equal, left_sb"),
    "last-step-dropped": ("ragged", "embedding_bag", "while step > LEAST_STEP", "while step > 2 * LEAST_STEP"),
    "long-bag-cut-short": ("long", "embedding_bag", "nl.add, step - 1)", "nl.add, 0)"),
    "two-accumulators-off-by-one": ("subnormals", "embedding_bag", "width <= 96", "width < 96"),
    "subnormals-too-fine": ("subnormals", "half_sums", "nl.maximum, 1.0)", "nl.maximum, 0.5)"),
    "gain-not-rounded": ("subnormals", "embedding_bag", "cast(gains_sb, nl.float16)", "gains_sb"),
    "rounded-twice": ("ties", "half_sums", "apply(rest_sb,", "apply(combine(sum_sb, nl.subtract, cut_sb),"),
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_suite_passes_with_no_weak_gate(case, tmp_path):
    result = run_case(tmp_path, case, lnc=2)
    assert (result.status, result.findings) == ("passed", [])


def plant(bug, tmp_path, monkeypatch):
    """Returns the function that builds a case which shows it."""
    case, module, old, new = PLANTED[bug]
    for name in ("half_sums", "packed_rows", "embedding_bag"):
        edits = [(old, new)] if name == module else []
        monkeypatch.setitem(sys.modules, f"trnlab_kernels.{name}", edited(tmp_path, name, *edits))
    return CASES[case]


@pytest.mark.parametrize("bug", PLANTED)
def test_the_suite_catches_planted_bugs(bug, tmp_path, monkeypatch):
    assert run_case(tmp_path, plant(bug, tmp_path, monkeypatch)).status == "failed"


def test_the_suites_torch_formula_is_the_same_sum():
    case = suite.widths.function(np.random.default_rng(0), 54, "float32")
    np.testing.assert_allclose(case.torch_reference(*case.args), case.reference(*case.args), rtol=0, atol=case.atol)
