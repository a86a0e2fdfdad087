"""Which earlier case a new id is taken for."""

import pytest

from tests.gate.results import Lab, result
from trnlab.gate import Catalogue, Gate, Sweep


def case(name, estimate, inputs="float32[8]", kernels=("k",), status="passed", **params):
    text = ",".join(f"{key}={value}" for key, value in params.items())
    return result(estimate, case=f"s/{name}[{text}]", params=params, inputs=inputs, kernels=kernels, status=status)


@pytest.fixture
def lab():
    lab = Lab()
    outcomes(lab, case("f", 100, n=8))
    return lab


def outcomes(lab, *results, also=()):
    judged = lab.sweep(results, listed=[*(each.case for each in results), *also], filtered=bool(also))
    return [each.verdicts[0].outcome if each.verdicts else each.status for each in judged]


@pytest.mark.parametrize(
    ("now", "outcome"),
    [
        pytest.param(case("g", 150, n=8), "regressed", id="renamed"),
        pytest.param(case("f", 150, size=8), "regressed", id="parameter-renamed"),
        pytest.param(case("f", 150, n=8, dtype="float32"), "regressed", id="parameter-added"),
        pytest.param(case("f", 150), "regressed", id="parameter-removed"),
        pytest.param(case("g", 100, n=8), "unchanged", id="renamed-alone"),
        pytest.param(case("f", 150, n=9), "new", id="another-value"),
        pytest.param(case("g", 150, "float32[9]", n=8), "new", id="another-shape"),
        pytest.param(case("g", 150, kernels=["other"], n=8), "new", id="another-kernel"),
    ],
)
def test_a_changed_id(lab, now, outcome):
    assert outcomes(lab, now) == [outcome]
    assert outcomes(lab, now) == [outcome.replace("new", "unchanged")]


def test_a_case_that_is_still_there_is_nobodys_former_id(lab):
    assert outcomes(lab, case("g", 150, n=8), also=["s/f[n=8]"]) == ["new"]


@pytest.mark.parametrize(("plain", "outcome"), [(100, "unchanged"), (130, "regressed")])
def test_of_two_variants_the_more_like_one_is_followed(lab, plain, outcome):
    variants = [case("f", 200, n=8, causal=True), case("f", plain, n=8, causal=False)]
    assert outcomes(lab, *variants) == ["new", outcome]
    assert outcomes(lab, *variants, case("f", 300, n=8, causal=None)) == ["unchanged", outcome, "new"]


def test_a_case_that_was_deleted_earlier_is_not_followed(lab):
    other = case("h", 1, kernels=["other"])
    outcomes(lab, other)
    assert outcomes(lab, other, case("g", 150, n=8)) == ["unchanged", "new"]


def test_a_rename_that_first_broke_the_case_is_still_followed(lab):
    outcomes(lab, case("g", None, n=8, status="failed"))
    assert outcomes(lab, case("g", 150, n=8)) == ["regressed"]


def test_renaming_does_not_escape_an_open_regression_or_reset_small_steps(lab):
    assert outcomes(lab, case("f", 150, n=8)) == outcomes(lab, case("g", 150, n=8)) == ["regressed"]
    assert outcomes(lab, case("h", 101.5, n=8)) == ["unchanged"]
    assert outcomes(lab, case("i", 103, n=8)) == ["regressed"]


def test_a_sweep_against_a_later_commit_does_not_hide_a_rename(lab):
    slower = case("g", 150, n=8)
    lab.run(slower, baseline=[Sweep.of([slower], run_id="commit", time=0)], chose_baseline=True, listed=[slower.case])
    judged = lab.run(slower, listed=[slower.case])
    rerun = lab.gate.wants_rerun(judged)
    assert lab.gate.judge(slower, (rerun, slower)).status == "regressed"


def test_a_name_that_comes_back_keeps_what_was_gained_under_the_other(lab):
    assert outcomes(lab, case("g", 50, n=8)) == ["improved"]
    judged = lab.run(back := case("f", 100, n=8), listed=[back.case])
    assert lab.gate.judge(back, (lab.gate.wants_rerun(judged), back)).status == "regressed"


@pytest.mark.parametrize(
    ("removed", "all_then", "all_now", "outcome"),
    [
        pytest.param({"s"}, False, False, "regressed", id="its-file-is-gone"),
        pytest.param(set(), True, True, "regressed", id="it-left-the-settings"),
        pytest.param(set(), True, False, "new", id="it-was-not-chosen"),
        pytest.param(set(), False, True, "new", id="it-never-was-in-the-settings"),
    ],
)
def test_a_case_is_followed_to_another_suite_only_if_its_own_is_gone(removed, all_then, all_now, outcome):
    earlier = Sweep.of(
        [result(100, case="s/f", kernels=["k"])], run_id="then", time=0, suites={"s": "s.py"}, all_suites=all_then
    )
    moved = result(150, case="t/f", kernels=["k"])
    gate = Gate(Sweep("now", 1, all_suites=all_now), [earlier], catalogue=Catalogue({"t/f"}, removed))
    gate.renames.follow([moved])
    assert gate.judge(moved).verdicts[0].outcome == outcome


def test_of_two_faster_variants_the_nearer_one_is_followed(lab):
    assert outcomes(lab, case("f", 50, n=8, causal=True), case("f", 99, n=8, causal=False)) == ["new", "unchanged"]


def test_a_name_that_comes_back_in_place_of_another_keeps_its_own_former_ids(lab):
    back, other = case("g", 100, n=8), case("h", 200, n=8)
    outcomes(lab, back, other)
    outcomes(lab, other)
    assert lab.run(back, listed=[back.case]).formerly == ["s/h[n=8]", "s/f[n=8]"]
