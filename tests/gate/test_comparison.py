"""Which results are held against each other, and what is said of a pair."""

import pytest

from tests.gate.results import kernel, line, measured, result
from trnlab.gate.comparison import compare_results
from trnlab.gate.pairing import pair_kernels, pair_sweeps


def case(function, inputs="", lnc=1, **params):
    suffix = ",".join(f"{name}={value}" for name, value in params.items())
    return result(1, case=f"s/{function}[{suffix}]", params=params, lnc=lnc, inputs=inputs, kernels=["k"])


def ids(pairing):
    return [(a.case, b.case) for a, b in pairing.pairs], [[each.case for each in only] for only in pairing[1:]]


def test_sweeps_pair_by_id_and_follow_a_rename_that_is_not_in_doubt():
    a = [case("f", n=1), case("f", lnc=2, n=1), case("old", "x", n=2), case("one", "y"), case("two", "y")]
    b = [case("f", n=1), case("new", "x", n=2), case("three", "y"), case("f", "z", n=5)]
    assert ids(pair_sweeps(a, b)) == (
        [("s/f[n=1]", "s/f[n=1]"), ("s/old[n=2]", "s/new[n=2]")],
        [["s/f[n=1]", "s/one[]", "s/two[]"], ["s/three[]", "s/f[n=5]"]],
    )


@pytest.mark.parametrize(
    ("a", "b", "pairs"),
    [
        ([case("f", "1", n=1, v="a"), case("f", "2", n=2, v="a")], [case("f", "2", n=2, v="b")], [(1, 0)]),
        (
            [case("f", "1", n=1), case("f", "2", n=2)],
            [case("g", "2", rows=2), case("g", "1", rows=1)],
            [(0, 1), (1, 0)],
        ),
        ([case("f", "1", n=1), case("f", "2", n=2)], [case("g", "transposed", n=2)], [(1, 0)]),
        ([case("f", "1", n=1)], [case("g", "1", n=1, tile=8), case("g", "1", n=1, tile=9)], [(0, 0), (0, 1)]),
        ([case("f", "1", n=1), case("f", "2", n=2)], [case("g", "3", n=3)], []),
        ([case("f", "1", n=1)], [case("g", "1", lnc=2, n=1)], []),
    ],
    ids=["variant", "other-names", "other-layout", "several-tiles", "other-sizes", "other-lnc"],
)
def test_kernels_pair_by_their_task(a, b, pairs):
    assert [(a.index(old), b.index(new)) for old, new in pair_kernels(a, b).pairs] == pairs


@pytest.mark.parametrize(
    ("a", "b", "kind", "words"),
    [
        (result(100), result(100.01), "same", ""),
        (result(100), result(101, status="regressed"), "slower", ""),
        (result(100), result(50), "faster", ""),
        (result(100), result(50, status="failed", message="wrong\nmore"), "not compared", "B fails: wrong"),
        (result(100, inputs="a"), result(50, inputs="b"), "not compared", "the arguments differ"),
        (result(100), measured(50, metrics={"model_estimate_us": 100}), "not compared", "never mixed"),
        (measured(100), measured(50, clock="host_latency"), "not compared", "never mixed"),
        (measured(100), measured(50, times_formula=True), "not compared", "framework's"),
        (measured(100), measured(95), "unclear", ""),
        (measured(100), measured(80), "faster", ""),
        (result(), result(), "not compared", "neither is timed"),
    ],
)
def test_kinds(a, b, kind, words):
    change = compare_results(a, b, same_case=True, one_model=True)
    assert (change.kind, words in change.problem) == (kind, True)


def test_estimates_of_two_models_give_no_change_and_no_lines():
    change = compare_results(kernel(1, 1), kernel(2, 2, model_version="2"), same_case=True, one_model=False)
    assert (change.kind, change.lines) == ("not compared", [])


def test_measured_lines_are_never_held_against_estimated_ones():
    lines = [line(5, "nisa.dma_copy(a, b)", 1, 7)]
    both, one = measured(100, measured_profile=lines), measured(50, profile=lines)
    assert compare_results(both, one, same_case=True, one_model=True).lines == []
    assert compare_results(both, both, same_case=True, one_model=True).has_measured_lines
