import pytest

from tests.gate.results import result
from trnlab.cases.result import Verdict
from trnlab.gate import Headline
from trnlab.gate.ungated import before_gating, ungated


def judged(*outcomes, status="passed", **rest):
    return result(1, status=status, verdicts=[Verdict(metric="m", outcome=one, value=1, **rest) for one in outcomes])


def test_the_manuals_headline():
    results = [judged("regressed", "improved", status="regressed"), judged("improved"), *[judged("unchanged")] * 4]
    results += [judged("new"), judged("no-baseline", reason="other-inputs")]
    assert str(Headline(results)) == (
        "1 regressed, 7 passed; 6 compared (1 improved), "
        "2 not compared (1 new, 1 with arguments of another shape or type)"
    )


@pytest.mark.parametrize(
    ("one", "text", "missed"),
    [
        (judged("improved", "accepted"), "1 passed; 1 compared (1 accepted), 0 not compared", False),
        (judged("regressed", "new", status="regressed"), "1 regressed; 1 compared, 0 not compared", False),
        (judged("accepted", status="skipped"), "1 skipped; 1 compared (1 accepted), 0 not compared", False),
        (
            judged("unchanged", open_pct=5),
            "1 passed; 1 compared (1 with an open regression in the baseline), 0 not compared",
            False,
        ),
        (judged("unchanged", "no-baseline"), "1 passed; 0 compared, 1 not compared (1 with no baseline yet)", True),
        (ungated(result(1)), "1 passed; 0 compared, 1 not compared (1 for want of the store)", True),
        (
            result(checked=False),
            "1 estimated but not checked; 0 compared, 1 not compared (1 with no figure to gate)",
            False,
        ),
        (judged(status="failed"), "1 failed; 0 compared, 1 not compared (1 failed)", False),
        (judged(status="error"), "1 could not run; 0 compared, 1 not compared (1 could not run)", False),
        (judged(status="skipped"), "1 skipped; 0 compared, 1 not compared (1 skipped)", False),
    ],
    ids=range(10),
)
def test_how_one_result_counts(one, text, missed):
    headline = Headline([one])
    assert (str(headline), headline.missed_every_baseline) == (text, missed)


def test_a_new_case_beside_a_compared_one_has_not_missed_every_baseline():
    assert not Headline([judged("new"), judged("unchanged")]).missed_every_baseline


def test_an_empty_sweep_says_so():
    assert str(Headline()) == "no results"


def test_a_result_that_missed_the_store_can_be_gated_later():
    one, failed = result(150, message="a remark"), result(150, status="failed")
    assert ungated(one).message.startswith("a remark\nNOT GATED")
    assert (before_gating(ungated(one)), ungated(failed)) == (one, failed)
