import math
import sys

import numpy as np
import pytest
import torch

from tests.kernels.edits import edited, run_case
from trnlab import sim
from trnlab.suites import top_p as suite
from trnlab_kernels import ops

sim.install()


@pytest.fixture(params=["1", "2"], ids=["lnc1", "lnc2"])
def lnc(request, monkeypatch):
    monkeypatch.setenv("NEURON_LOGICAL_NC_CONFIG", request.param)


def smallest_kept(row, top_p):
    """By a sort and correctly rounded sums. 0 if the whole row stays."""
    ordered = np.sort(np.float64(row))[::-1]
    count = int(np.searchsorted(np.cumsum(ordered), top_p - 1e-10))
    while count < len(row) and math.fsum([*ordered[: count + 1], -top_p]) < 0:
        count = int(np.count_nonzero(ordered >= ordered[count])) if ordered[count] > 0 else len(row)
        if math.fsum([*ordered[:count], -top_p]) >= 0:
            return ordered[count - 1]
    return ordered[count] if count < len(row) and top_p < 1 else 0.0


def assert_exact(probs, top_p, guesses=None):
    """Returns the launch of the pivot kernel."""
    probs, top_p = np.float32(probs), np.broadcast_to(np.float32(top_p), len(probs)).copy()
    with sim.record() as launches:
        pivot, lsum, result = suite.cut_and_renormalise(torch.from_numpy(probs), torch.from_numpy(top_p), guesses)
    assert [launch.findings for launch in launches] == [[], []]
    cuts = np.array([smallest_kept(row, float(p)) for row, p in zip(probs, top_p, strict=True)])
    kept = np.float64(probs) * (probs >= cuts[:, None])
    np.testing.assert_array_equal(probs * (probs >= pivot.numpy()[:, None]), kept)
    np.testing.assert_allclose(lsum, kept.sum(axis=1), rtol=2e-7)
    assert (lsum.numpy() >= top_p)[cuts > 0].all()
    np.testing.assert_allclose(result, kept / kept.sum(axis=1, keepdims=True), rtol=4e-7, atol=1e-38)
    return launches[0]


@pytest.mark.parametrize("kind", suite.ROWS)
@pytest.mark.parametrize("vocabulary", [1, 3, 9, 257, 5000])
def test_the_kept_set_is_exact(kind, vocabulary, monkeypatch):
    monkeypatch.setenv("NEURON_LOGICAL_NC_CONFIG", "2" if vocabulary == 257 else "1")
    top_p = [1e-30, 0.01, 0.25, 0.5, 0.9, 0.95, 0.999, 1 - 1e-5, 1 - 2e-7, 1 - 2**-24, 1]
    assert_exact(suite.draw(np.random.default_rng(vocabulary), kind, len(top_p), vocabulary), top_p)


@pytest.mark.parametrize("kind", ["exponential", "neighbours", "ties", "wide_range", "zipf"])
@pytest.mark.parametrize("order", ["shuffled", "sorted"])
def test_long_rows_are_cut_exactly_where_a_total_meets_top_p(kind, order):
    """top_p is the float32 nearest to a running total, so the cut turns on the sum's digits past float32's."""
    rng = np.random.default_rng(0)
    probs = suite.draw(rng, kind, 3, 50_257)
    ordered = -np.sort(-probs, axis=1)
    totals = np.cumsum(ordered, axis=1, dtype=np.float64)
    near = [np.flatnonzero((row > 0.2) & (row < 0.9999)) for row in totals]
    gaps = [np.abs(row[some] - np.float32(row[some])) for row, some in zip(totals, near, strict=True)]
    top_p = [
        row[some[np.where(gap > 1e-13, gap, 1).argmin()]] for row, some, gap in zip(totals, near, gaps, strict=True)
    ]
    assert_exact(ordered if order == "sorted" else probs, top_p)


@pytest.mark.parametrize("total", [1e-30, 1e-10, 0.2, 0.3, 1.4, 1.6, 3, 300])
def test_rows_that_are_not_normalised_are_cut_exactly(total):
    rng = np.random.default_rng(0)
    probs = np.float32(total * suite.draw(rng, "exponential", 8, 5000))
    totals = np.cumsum(-np.sort(-probs, axis=1), axis=1, dtype=np.float64)
    reachable = [rng.choice(row[row < 1]) for row in totals[:6]]
    pivot, lsum = ops.top_p_pivot(torch.from_numpy(probs), torch.tensor([*reachable, 0.99, 1], dtype=torch.float32))
    counts = (probs >= pivot.numpy()[:, None]).sum(axis=1)
    targets = np.float32([*reachable, 0.99, np.inf])
    assert counts.tolist() == np.minimum((totals < targets[:, None]).sum(axis=1) + 1, 5000).tolist()
    np.testing.assert_allclose(lsum, totals[np.arange(8), counts - 1], rtol=2e-7)


def test_totals_that_equal_top_p_reach_it(lnc):
    halves = [0.5, 0.25, 0.125, 0.0625, 0.0625]
    assert_exact([halves] * 5 + [[0.25] * 4 + [0]], [0.5, 0.75, 0.875, 0.5 + 2**-24, 0.9375, 0.6])


@pytest.mark.parametrize("shape", [(1, 2**20), (1, 151_936), (131, 1024), (300, 20), (35, 32_000)])
def test_mixed_batches_of_any_shape(shape, lnc):
    """The last row is flat, so a shortlist settles all but that one."""
    rng = np.random.default_rng(0)
    probs = suite.draw(rng, "zipf", *shape)
    probs[-1] = suite.draw(rng, "exponential", 1, shape[1])
    assert_exact(probs, rng.uniform(0.1, 0.9, shape[0]))


def test_peaked_rows_are_read_once_and_ties_at_the_shortlists_end_are_not_trusted():
    probs = suite.draw(np.random.default_rng(0), "zipf", 4, 32_000)
    assert assert_exact(probs, 0.9).estimate.hbm_bytes < 1.5 * probs.nbytes
    probs[0] = np.arange(32_000) < 200
    probs[0] /= 200
    assert assert_exact(probs, 0.3).estimate.hbm_bytes > 2 * probs.nbytes


def reads(launch, probs):
    """Once for the first shortlist, twice for a second, once more after a poor guess or for the whole search."""
    return int(launch.estimate.hbm_bytes / probs.nbytes)


def test_flat_rows_need_no_whole_search(lnc):
    rng, ranks = np.random.default_rng(0), np.arange(1.0, 65_537)
    logits = [width * rng.standard_normal(len(ranks)) for width in (1, 2, 3)]
    logits += [np.log(rng.random(len(ranks))), rng.permuted(-1.1 * np.log(ranks)), rng.permuted(-2 * np.log(ranks))]
    probs = np.float32(np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True))
    assert reads(assert_exact(probs, [0.3, 0.99, 1, 0.8, 0.9, 0.9]), probs) == 3


def test_guesses_change_the_time_and_nothing_else(lnc):
    probs = suite.draw(np.random.default_rng(0), "exponential", 3, 128_256) / 8
    cuts = torch.tensor([[smallest_kept(row, float(np.float32(0.1)))] for row in probs])
    guesses = {
        "none": None,
        "close": cuts * torch.tensor([1.5, 0.998, 0.5]),
        "far": cuts * torch.tensor([4, 0.1, 0.03]),
        "useless": [0.05, math.nan, -1],
    }
    times = {name: assert_exact(probs, 0.1, each).estimate.latency_us for name, each in guesses.items()}
    assert times["close"] < 0.95 * times["none"]
    assert times["none"] < times["useless"] < 1.05 * times["none"] < times["far"]


def test_ties_in_a_peaked_row_are_cut_from_its_shortlist():
    rng = np.random.default_rng(0)
    values = np.tile(np.repeat([1.03, 1.0001, 1, 1e-5], [12, 12, 12, 31_964]), (4, 1))
    probs = np.float32(rng.permuted(values, axis=1) / values.sum(axis=1, keepdims=True))
    assert reads(assert_exact(probs, [0.1, 0.4, 0.6, 0.9]), probs) == 1


@pytest.mark.parametrize("target", ["trn1", "trn3"])
def test_other_chips(target, monkeypatch):
    monkeypatch.setenv("NEURON_PLATFORM_TARGET_OVERRIDE", target)
    assert_exact(suite.draw(np.random.default_rng(0), "exponential", 4, 32_000), 0.9)


@pytest.mark.parametrize("release", ["0.7", "0.8"])
def test_with_one_row_both_cores_keep_their_device_loops(release):
    from trnlab_kernels.top_p import top_p_pivot

    probs = suite.draw(np.random.default_rng(0), "exponential", 1, 131_072)
    launch = sim.run(top_p_pivot, (probs, np.float32([[0.9]]), np.full((3, 1), 1e-6, np.float32)), lnc=2, nki=release)
    assert launch.findings == []
    in_loop = [{step.op for step in launch.trace.instructions if step.core == core} for core in range(2)]
    assert {"branch", "nc_matmul"} <= in_loop[0] & in_loop[1]


def test_every_form_of_the_arguments_gives_the_same():
    probs = torch.from_numpy(suite.draw(np.random.default_rng(0), "exponential", 10, 4)).T
    guesses = torch.tensor([0.05, 0.02, 0.01])
    expected = ops.top_p_pivot(probs.contiguous(), torch.full((4,), 0.25))
    for top_p, init in [(0.25, None), (torch.tensor(0.25), guesses), (torch.tensor([0.25]), guesses.expand(4, 3))]:
        assert all(map(torch.equal, ops.top_p_pivot(probs, top_p, init), expected))


def test_the_two_ops_can_be_chained_when_the_arithmetic_is_skipped(tmp_path):
    result = run_case(tmp_path, CASES["small"], arithmetic=False)
    assert (result.status, result.message.split(":")[0]) == ("passed", "estimate only")


def test_an_empty_batch():
    outputs = suite.cut_and_renormalise(torch.zeros(0, 5), 0.9)
    assert [tuple(output.shape) for output in outputs] == [(0,), (0,), (0, 5)]


ROWS = torch.full((2, 4), 0.25)
BAD = {
    "half": (lambda: ops.top_p_pivot(ROWS.half(), 0.9), TypeError, "float16"),
    "one-axis": (lambda: ops.top_p_pivot(ROWS[0], 0.9), ValueError, r"\(B, V\)"),
    "no-columns": (lambda: ops.top_p_pivot(ROWS[:, :0], 0.9), ValueError, "V from 1"),
    "too-long": (lambda: ops.top_p_pivot(torch.zeros(1, 2**20 + 1), 0.9), ValueError, "1,048,576"),
    "logits": (lambda: ops.top_p_pivot(torch.tensor([[0.5, -2]]), 0.9), ValueError, r"probs\[0, 1\] is -2"),
    "array": (lambda: ops.top_p_pivot(ROWS.numpy(), 0.9), TypeError, "probs must be a torch tensor"),
    "nan": (lambda: ops.top_p_pivot(ROWS * torch.nan, 0.9), ValueError, "is nan"),
    "zero-top_p": (lambda: ops.top_p_pivot(ROWS, 0), ValueError, "above 0"),
    "percent": (lambda: ops.top_p_pivot(ROWS, torch.tensor([0.9, 95])), ValueError, r"top_p\[1\] is 95"),
    "top_p-count": (lambda: ops.top_p_pivot(ROWS, torch.ones(3)), ValueError, "each of 2 rows"),
    "guess-count": (lambda: ops.top_p_pivot(ROWS, 0.9, torch.ones(2)), ValueError, "init_pivots"),
    "zero-lsum": (lambda: ops.top_p_renorm(ROWS, torch.zeros(2), torch.zeros(2)), ValueError, "lsum must be positive"),
}


@pytest.mark.parametrize(("call", "error", "cause"), BAD.values(), ids=BAD)
def test_bad_input_is_named(call, error, cause):
    with pytest.raises(error, match=cause):
        call()


CASES = {
    "small": lambda rng: suite.small.function(rng, 32, 64),
    "large": lambda rng: suite.large.function(rng, 2, 128_256, "exponential"),
    "many-ties": lambda rng: suite.guessed.function(rng, "ties", 0.5),
    "ties": lambda rng: suite.edges.function(rng, "ties", 1000),
    "just-short": suite.just_short.function,
    "near-one": lambda rng: suite.near_one.function(rng, "wide_range"),
}
PLANTED = {
    "wrong-scale": ("small", "top_p", "nisa.reciprocal(dst=factor_sb, data=factor_sb)", "pass"),
    "pivot-excluded": ("small", "top_p", "nl.greater_equal, pivot_sb", "nl.greater, pivot_sb"),
    "tail-tile-dropped": ("small", "top_p", "pieces(shape[1], RENORM_COLUMNS)", "pieces(shape[1] - 1, RENORM_COLUMNS)"),
    "shortlist-trusted": ("large", "top_p_rows", "nl.less_equal, left_out_sb,", "nl.less, -1.0,"),
    "base-too-small": (
        "large",
        "top_p_window",
        "limb_sums(above_sb,",
        "limb_sums(apply(above_sb, nl.multiply, 0.9999),",
    ),
    "whole-search-skipped": ("many-ties", "top_p_rows", "once_if(reduce_last(open_sb[:, part], nl.maximum))", "0"),
    "search-stops-early": ("ties", "top_p_search", "ALL_BITS = 23", "ALL_BITS = 2"),
    "float32-sums": ("just-short", "top_p_search", "return 1.0, 1.5 * terms * 2.0**-25", "return 0.0, 0.0"),
    "top_p-of-1-cuts": ("near-one", "top_p_search", "nl.greater_equal, 1.0", "nl.greater, 1.0"),
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_suite_passes_with_no_weak_gate(case, tmp_path):
    result = run_case(tmp_path, case)
    assert (result.status, result.findings) == ("passed", [])


@pytest.mark.parametrize(("case", "module", "old", "new"), PLANTED.values(), ids=PLANTED)
def test_the_suite_catches_planted_bugs(case, module, old, new, tmp_path, monkeypatch):
    for name in ("top_p_search", "top_p_window", "top_p_rows", "top_p"):
        edits = [(old, new)] if name == module else []
        monkeypatch.setitem(sys.modules, f"trnlab_kernels.{name}", edited(tmp_path, name, *edits))
    assert run_case(tmp_path, CASES[case]).status == "failed"


def test_the_suites_torch_formula_is_the_same_cut():
    case = CASES["small"](np.random.default_rng(0))
    assert "failures" not in suite.check(case.torch_reference(*case.args), *case.args)
