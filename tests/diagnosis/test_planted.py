"""A planted bug's line is named, and nothing is claimed that is not so."""

import numpy as np
import pytest

from tests.diagnosis import planted
from tests.diagnosis.planted import BF16, double, failed, mark, matmul, normal, scale
from tests.sim.collectives.staging import everyone, summed
from trnlab import ByRank
from trnlab.cases.result import Result
from trnlab.sim import nki

X = normal(300, 192)
A, B = normal(512, 16), normal(512, 24, seed=1)


@pytest.fixture
def one(tmp_path):
    def diagnosis(kernel, *args, **fields):
        (only,) = failed(tmp_path, kernel=kernel, args=args, **fields).diagnoses
        return only

    return diagnosis


def doubled(x):
    return 2 * x


def product(a, b):
    return a.astype(np.float64).T @ b


def test_the_store_is_named_with_its_calls_and_its_iteration(tmp_path):
    result = failed(tmp_path, kernel=double, args=(X,), kwargs={"bug": "tile"}, reference=doubled)
    (found,) = Result.model_validate_json(result.line()).diagnoses
    row, column = found.element
    assert f"worst at {found.element}" in result.message.partition("\n")[0]
    assert str(found) in result.message
    assert (mark(found.store), mark(found.store, 0)) == ("store", "puts")
    assert (found.store.loops, found.store.iteration, found.store.iterations) == ({"m": 1, "top": 128, "n": 2}, 6, 9)
    assert [mark(feed) for feed in found.chain] == ["triples", "load"]
    assert found.arguments == [f"x[{row}, {column}]"]
    assert "[128:256, 128:192]" in found.patterns["one-tile"]
    assert (found.rounding, found.origins, found.unknown) == (None, [], [])


@pytest.mark.parametrize(
    ("bug", "lnc", "kinds", "words"),
    [
        ("tile", 1, {"one-tile"}, "9 tiles"),
        ("edge", 1, {"ragged-edge"}, "256:300 of axis 0"),
        ("core", 2, {"one-core"}, "core 1"),
        ("column", 1, {"positions"}, "63, 127, 191 of axis 1"),
        ("offset", 1, {"block"}, "[128:300, 0:192]"),
        ("all", 2, set(), ""),
    ],
)
def test_patterns(one, bug, lnc, kinds, words):
    found = one(double, X, kwargs={"bug": bug}, lnc=lnc, reference=doubled)
    assert (set(found.patterns), found.rounding) == (kinds, None)
    assert words in "".join(found.patterns.values())


def test_scattered_errors_have_no_pattern(one):
    noise = np.random.default_rng(0).random(X.shape) < 0.0001
    assert one(double, X, lnc=2, reference=lambda x: 2 * x + noise).patterns == {}


def test_one_row_is_not_the_ragged_edge(one):
    found = one(double, X, reference=lambda x: 2 * x + (np.arange(300) == 290)[:, None])
    assert (list(found.patterns), "[290, 0:192]" in str(found)) == (["block"], True)


def test_a_wrong_offset_shows_in_the_argument_s_elements(one):
    found = one(double, X, kwargs={"bug": "offset"}, reference=doubled)
    assert found.arguments == [f"x[{found.element[0] % 128}, {found.element[1]}]"]


@pytest.mark.parametrize(("bug", "count", "rows"), [("short", 15, "0:480"), ("overwrites", 1, "480:512")])
def test_the_chain_shows_which_part_of_a_sum_is_missing(one, bug, count, rows):
    found = one(matmul, A, B, kwargs={"bug": bug}, reference=product, atol=1e-3)
    assert [(mark(feed), feed.count) for feed in found.chain[:2]] == [("evicts", 1), ("multiplies", count)]
    assert found.arguments == [f"a[{rows}, {found.element[0]}]", f"b[{rows}, {found.element[1]}]"]
    assert found.rounding is None


@pytest.mark.parametrize(
    ("bug", "gain", "origins"),
    [
        ("empty-row", 1, [("NaN", "exp"), ("-inf", "masks")]),
        ("no-shift", 80, [("NaN", "scales"), ("inf", "exp")]),
        ("underflow", 1, [("NaN", "scales"), ("inf", "inverts")]),
        ("half", 1, [("inf", "exp")]),
    ],
)
def test_the_origin_is_the_one_that_reaches_the_output(one, bug, gain, origins):
    x = gain * normal(16, 16)
    found = one(planted.softmax, x, kwargs={"bug": bug}, reference=planted.causal_softmax, atol=1e-3)
    assert [(origin.value, mark(origin.made_by)) for origin in found.origins] == origins
    assert all(origin.sure for origin in found.origins)
    assert ("too large for float16" in str(found)) == (bug == "half")


def test_a_nan_that_a_mask_removes_is_not_named(one):
    found = one(planted.hidden_and_harmful, normal(4, 8), check=lambda out: True)
    assert [mark(origin.made_by) for origin in found.origins] == ["harmful", "infinite"]


def test_a_nan_in_an_argument_blames_no_instruction(one):
    x = normal(4, 8)
    x[2, 3] = np.nan
    (origin,) = one(scale, x, 2.0, reference=lambda x, factor: np.nan_to_num(2 * x)).origins
    assert (origin.made_by, origin.sure, "argument 'x'" in origin.how) == (None, True, True)


def test_values_that_were_not_kept_name_nothing_with_confidence(one, monkeypatch):
    monkeypatch.setattr("trnlab.diagnosis.recording.ROOM", 0)
    found = one(planted.softmax, normal(16, 16), kwargs={"bug": "empty-row"}, reference=planted.causal_softmax)
    assert (mark(found.store), found.origins, len(found.unknown)) == ("return", [], 1)


@pytest.mark.parametrize(
    ("bug", "line", "depth", "kind"),
    [("narrow-sum", "sums", -1, "accumulation"), ("narrow-operand", "coarse operand", 0, "cast")],
)
def test_rounding_names_what_lost_most(one, bug, line, depth, kind):
    loss, *_ = one(matmul, A, B, kwargs={"bug": bug}, reference=product, atol=1e-3).rounding.losses
    assert (mark(loss, depth), loss.kind, loss.dtype) == (line, kind, "bfloat16")
    assert loss.share > 0.9


def test_a_tolerance_finer_than_the_output_s_type(one):
    found = one(scale, normal(64, 64, dtype=BF16), 0.3, reference=lambda x, f: x.astype(np.float64) * f, rtol=1e-4)
    assert "steps between bfloat16" in found.rounding.evidence
    assert [mark(loss) for loss in found.rounding.losses] == ["factor"]


@pytest.mark.parametrize(("dtype", "factor", "rtol"), [(BF16, 0.301, 1e-3), (np.float32, 0.30001, 1e-6)])
def test_a_small_mistake_is_not_taken_for_rounding(one, dtype, factor, rtol):
    found = one(scale, normal(64, 64, dtype=dtype), factor, reference=lambda x, f: x.astype(float) * 0.3, rtol=rtol)
    assert found.rounding is None


def test_cancellation_in_float32(one):
    found = one(
        planted.variance, 300 + normal(64, 100), reference=lambda x: 100 * x.var(1, float, keepdims=True), rtol=1e-3
    )
    assert "float32" in found.rounding.evidence
    assert mark(found.rounding.losses[0]) == "cancels"


def test_large_integers_that_pass_through_float32(one):
    x = np.arange(64, dtype=np.int32).reshape(8, 8) + 2**25
    assert [mark(loss) for loss in one(scale, x, 1.0, reference=lambda x, f: x).rounding.losses] == ["factor"]
    assert one(scale, x, 1.0, reference=lambda x, f: x + 100).rounding is None


def test_in_place(one):
    found = one(double, X, kwargs={"bug": "edge", "in_place": True}, reference=doubled, lnc=2)
    assert ([mark(feed) for feed in found.chain], found.store.core) == (["triples", "load"], 0)
    left = one(double, X, kwargs={"bug": "skips", "in_place": True}, reference=doubled)
    assert (left.store, "as it came in the argument 'x'" in str(left)) == (None, True)


def test_each_output_has_its_own(tmp_path):
    def kernel(x):
        return {"fine": scale(x, 2.0), "off": scale(x, 3.0), "worse": planted.invert(0 * x)}

    fields = {"args": (normal(8, 8),), "reference": lambda x: dict.fromkeys(("fine", "off", "worse"), 2 * x)}
    found = failed(tmp_path, kernel=kernel, **fields).diagnoses
    assert [(each.output, each.store.launch) for each in found] == [("output[worse]", 3), ("output[off]", 2)]


@pytest.mark.parametrize(
    "around",
    [
        lambda y: y[:290].T[::2],
        lambda y: y.T.copy(),
        lambda y: y[:290, :190].astype(np.float64),
        lambda y: y.reshape(3, 100, 192).copy(),
        lambda y: np.concatenate([y[200:], y[:200]]),
    ],
)
def test_the_host_may_rearrange_a_result(one, around):
    found = one(lambda x: around(double(x, "tile")), X, reference=lambda x: around(2 * x), output_dtype=around(X).dtype)
    assert found.store.loops == {"m": 1, "top": 128, "n": 2}


def test_no_store_is_named_for_what_the_host_computes(one):
    def in_place(x):
        y = double(x)
        y += 1
        return y

    for kernel in (in_place, lambda x: double(x) + 1):
        found = one(kernel, X, reference=doubled)
        assert (found.store, found.chain, "the host's code computes it" in str(found)) == (None, [], True)


@pytest.mark.parametrize(("between", "sure"), [(lambda y: y.reshape(4, 16), True), (lambda y: y + 1, False)])
def test_an_infinity_is_followed_through_the_launches_of_a_torch_op(one, between, sure):
    torch = pytest.importorskip("torch")
    x = torch.arange(64.0).reshape(8, 8)
    found = one(lambda x: scale(between(planted.invert(x).clone()), 2.0).reshape(8, 8), x, reference=lambda x: x)
    (origin,) = found.origins
    assert (found.store.launch, origin.made_by.launch, mark(origin.made_by), origin.sure) == (2, 1, "one over", sure)
    assert ("probably" in str(found), "one over" in map(mark, found.chain)) == (not sure, sure)


def test_a_nan_is_followed_to_the_rank_that_made_it(tmp_path):
    xs = [np.ones((4, 8), np.float32) for _ in range(3)]
    xs[2][1, 5] = 0
    kernel = nki.jit(lambda x, group: summed(planted.invert(x), group))
    result = failed(tmp_path, kernel=kernel, args=(ByRank(xs), everyone(3)), reference=lambda xs, group: 3 * xs[0])
    assert [(each.store.rank, each.origins[0].made_by.rank) for each in result.diagnoses] == [(0, 2), (1, 2), (2, 2)]
    assert sorted(result.diagnoses[0].arguments) == [f"x[1, 5] on rank {rank}" for rank in range(3)]
    assert result.message.count("came from the same lines") == 2
