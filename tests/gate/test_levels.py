"""What acceptances and the default branch's past do to a level, on a line of commits that needs no git."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest

from tests.gate.results import Lab, kernel, line, result
from trnlab.cases.result import Status, Verdict
from trnlab.gate import Acceptance, Gate, Lineage, Point, Sweep, Thresholds, steps
from trnlab.gate.base import Base
from trnlab.gate.records import Entry, Grant, Grants, Record

WHEN = datetime(2026, 1, 1, tzinfo=UTC)


def grant_of(entry, committed=True):
    return Grant(entry, Record(by="Ada", reason="meant", time=WHEN, accepted=[entry]), "meant.toml", committed)


def grant(before, after, committed=True):
    ((metric, old),), (new,) = Point.of(before).values.items(), Point.of(after).values.values()
    step = steps.step(old, new, before.profile, after.profile)
    return grant_of(Entry.of(after, Verdict(metric=metric, outcome="regressed", value=new, step=step)), committed)


def lineage(main, *branch):
    commits = [*main, *branch]
    parents = {commit: commits[:index][-1:] for index, commit in enumerate(commits)}
    return Lineage({commit: i for i, commit in enumerate(commits)}, {"main"}, {*main}, {*main}, parents=parents)


def sweeps_of(main):
    return [Sweep.of([one], run_id=f"run{i}", time=i, commit=f"c{i}") for i, one in enumerate(main)]


def on_branch(main, now, grants=()):
    earlier = sweeps_of(main)
    where = lineage([sweep.commit for sweep in earlier], "head")
    return Gate(Sweep("now", 99, "head"), earlier, where, grants=Grants(grants)).judge(now).verdicts[0]


def against_commit(main, now, grants=(), others=(), limits=(2, 2), spent=()):
    """The last of `main` is the base, which is run here. The store has the ones before it, and `others`."""
    *stored, base = sweeps_of(main)
    commits, current = [sweep.commit for sweep in (*stored, base)], Sweep("now", 99, "head", chose_baseline=True)
    stored, (then, today) = [*stored, *others], (Thresholds(estimate_pct=limit) for limit in limits)
    held = Base(current, stored, lineage(commits), then, {each.id for each in spent})
    held.run_here.append(base)
    return Gate(current, stored, lineage(commits, "head"), today, [base], None, Grants(grants), held).judge(now)


def regressed(one):
    verdicts = [Verdict(metric=name, outcome="regressed", value=value) for name, value in Point.of(one).values.items()]
    return one.model_copy(update={"status": Status.REGRESSED, "verdicts": verdicts})


def accepted_in_store(one, commit):
    marks = {one.series: Acceptance("Ada", "meant")}
    return Sweep.of([regressed(one)], run_id="marked", time=50, commit=commit, acceptances=marks)


@pytest.fixture
def slower_loads():
    """200 µs, of which 2% is 4 µs. Then 50 µs more of loads, accepted, of which a tenth is 5 µs."""
    lab = Lab()
    lab.run(kernel(100, 100))
    lab.run(kernel(150, 100))
    lab.accept()
    return lab


@pytest.mark.parametrize(
    ("loads", "matmuls", "swapped"),
    [
        pytest.param(100, 149, True, id="all-of-it"),
        pytest.param(100, 150, True, id="to-the-same-total"),
        pytest.param(150, 104, False, id="a-small-step-on-top"),
        pytest.param(145, 107, False, id="a-tenth-given-back"),
        pytest.param(144, 107, True, id="more-than-a-tenth"),
        pytest.param(140, 104, False, id="others-grew-by-the-limit"),
        pytest.param(140, 105, True, id="others-grew-by-more"),
        pytest.param(90, 114, False, id="within-the-limit-of-the-old-level"),
        pytest.param(90, 115, True, id="over-the-limit-of-the-old-level"),
    ],
)
def test_time_that_was_accepted_for_some_lines_cannot_go_to_others(slower_loads, loads, matmuls, swapped):
    (verdict,) = slower_loads.run(kernel(loads, matmuls, code_hash="edited")).verdicts
    assert (verdict.outcome == "regressed", verdict.baseline) == (swapped, 200 if swapped else 250)
    assert ("on other lines than those that were accepted" in verdict.message) == swapped


@pytest.mark.parametrize(("new_us", "status"), [(4, "passed"), (4.5, "regressed")])
def test_a_new_line_that_takes_accepted_time_counts_whole(slower_loads, new_us, status):
    profile = [*kernel(140, 100).profile, line(7, "nisa.memset(e)", 1, new_us)]
    assert slower_loads.run(result(240 + new_us, profile=profile)).status == status


def test_accepted_lines_are_followed_as_they_move(slower_loads):
    def moved(one):
        return one.model_copy(update={"profile": [replace(each, line=each.line + 1) for each in one.profile]})

    assert slower_loads.outcome(moved(kernel(150, 100))) == "unchanged"
    assert slower_loads.outcome(moved(kernel(100, 149))) == "regressed"


def test_an_older_acceptance_cannot_be_swapped_either(slower_loads):
    slower_loads.run(kernel(200, 100))
    slower_loads.accept()
    assert slower_loads.run(kernel(100, 140)).verdicts[0].baseline == 200


@pytest.mark.parametrize(("kept", "model", "level"), [(True, "1", 1500), (False, "1", 1510), (True, "0", 1510)])
def test_a_landed_record_raises_earlier_runs_by_its_amount_if_that_is_known(kept, model, level):
    record = grant(kernel(500, 500, model_version=model), kernel(1000, 500, model_version=model))
    landed = [kernel(1000, matmuls, acceptances=[record.id]) for matmuls in (510, 520)]
    assert on_branch([kernel(500, 500), *landed], kernel(1000, 535), [record] * kept).baseline == level


def test_a_record_is_spent_once_the_baseline_has_it():
    record = grant(kernel(50, 50), kernel(100, 50))
    fixed = kernel(50, 50, acceptances=[record.id])
    assert on_branch([kernel(50, 50)], kernel(100, 50), [record]).outcome == "accepted"
    assert on_branch([fixed], kernel(100, 50), [record]).outcome == "regressed"


def test_what_goes_beyond_a_record_is_held_against_the_raised_level():
    verdict = on_branch([kernel(50, 50)], kernel(100, 65), [grant(kernel(50, 50), kernel(100, 50))])
    assert verdict.summary.startswith("estimated latency +10.0% (150.0 -> 165.0 µs) beyond what meant.toml accepts")


@pytest.mark.parametrize("committed", [True, False])
@pytest.mark.parametrize("code", ["accepted", "other"])
def test_a_record_without_lines_needs_a_commit_or_the_same_code(committed, code):
    record = grant(result(error=1.0), result(error=5.0, code_hash="accepted"), committed)
    verdict = on_branch([result(error=1.0)], result(error=5.0, code_hash=code), [record])
    assert verdict.outcome == ("accepted" if committed or code == "accepted" else "regressed")


@pytest.mark.parametrize(("value", "outcome"), [(300, "accepted"), (307, "regressed")])
def test_under_another_model_a_record_without_lines_covers_its_ratio(value, outcome):
    record = grant(result(100), result(150))
    assert on_branch([result(200, model_version="2")], result(value, model_version="2"), [record]).outcome == outcome


def test_one_accepted_line_does_not_cover_its_copy():
    before, once = kernel(50, 50), kernel(100, 50)
    twice = result(210, profile=[*once.profile, line(7, "nisa.dma_copy(a, b)", 60, 60)])
    verdict = on_branch([before], twice, [grant(before, once)])
    assert (verdict.outcome, verdict.baseline) == ("regressed", 150)


@pytest.mark.parametrize(("baseline", "before", "change"), [(80, 80, "+25.0%"), (None, 0, "")])
def test_an_entry_says_how_large_its_step_is(baseline, before, change):
    verdict = Verdict(metric="estimated_latency_us", outcome="regressed", value=100, baseline=baseline)
    entry = Entry.of(result(100), verdict)
    assert (entry.before, entry.after, entry.change) == (before, 100, change)


def test_the_digest_of_the_work_ignores_times_and_engines():
    whole = line(5, "nisa.tensor_copy(a, b)", 4, 8, engine="vector")
    split = [replace(whole, count=1), replace(whole, count=3, engine="scalar")]
    assert steps.work([whole]) == steps.work(split) != steps.work(split[1:])


@pytest.mark.parametrize(("value", "baseline", "open_pct"), [(132, 120, 20), (121, 100, None)])
def test_a_branch_that_adds_to_an_open_regression_is_blamed_for_its_own_part(value, baseline, open_pct):
    verdict = on_branch([result(100), regressed(result(120))], result(value))
    assert (verdict.outcome, verdict.baseline, verdict.open_pct) == ("regressed", baseline, pytest.approx(open_pct))
    assert verdict.since_commit == ("head" if open_pct else "c1")


def test_an_error_is_not_split_between_a_branch_and_main():
    verdict = on_branch([result(error=1.0), regressed(result(error=3.0))], result(error=9.0))
    assert (verdict.baseline, verdict.open_pct) == (1, None)


@pytest.mark.parametrize(
    ("base", "value", "outcome", "open_pct"),
    [
        pytest.param(101, 102, "unchanged", None, id="the-sum-is-within-the-limit"),
        pytest.param(101.5, 103, "regressed", None, id="the-sum-is-over-it"),
        pytest.param(110, 110, "unchanged", 10, id="adds-nothing-to-an-open-regression"),
        pytest.param(110, 110 + 1e-10, "unchanged", 10, id="adds-only-rounding"),
        pytest.param(110, 109, "unchanged", 10, id="takes-a-little-away"),
        pytest.param(110, 105, "improved", 10, id="takes-half-away"),
        pytest.param(110, 111, "regressed", 10, id="adds-a-small-step"),
    ],
)
def test_against_a_commit_the_small_steps_before_it_count(base, value, outcome, open_pct):
    (verdict,) = against_commit([result(100), result(base)], result(value)).verdicts
    assert (verdict.outcome, verdict.open_pct) == (outcome, pytest.approx(open_pct))


def test_the_step_that_crosses_the_limit_is_told_from_the_sum():
    assert against_commit([result(200), result(203)], result(206)).message.startswith(
        "estimated latency +3.0% (200.0 -> 206.0 µs) in small steps, of which this change adds +1.5%"
    )


@pytest.mark.parametrize(("loads", "outcome"), [(525, "accepted"), (527, "accepted"), (528, "regressed")])
def test_an_accepted_small_step_may_cost_a_quarter_more_once_merged(loads, outcome):
    main = [kernel(500, 500), kernel(515, 500)]
    judged = against_commit(main, kernel(loads, 500), [grant(main[-1], kernel(525, 500))])
    assert judged.verdicts[0].outcome == outcome


@pytest.mark.parametrize(("value", "outcome"), [(103, "accepted"), (103.2, "regressed")])
def test_a_small_step_that_the_store_has_accepted_may_not_grow(value, outcome):
    marked = accepted_in_store(result(103), "head")
    assert against_commit([result(100), result(101.5)], result(value), others=[marked]).verdicts[0].outcome == outcome


def test_an_acceptance_that_only_the_base_has_leaves_no_regression_open():
    squashed = accepted_in_store(result(110), "gone")
    (verdict,) = against_commit([result(100), result(110)], result(110), others=[squashed]).verdicts
    assert (verdict.outcome, verdict.open_pct) == ("unchanged", None)


def test_accepting_a_change_does_not_close_the_regression_under_it():
    marked = accepted_in_store(result(130), "head")
    (verdict,) = against_commit([result(100), result(110)], result(130), others=[marked]).verdicts
    assert (verdict.outcome, verdict.open_pct) == ("accepted", pytest.approx(10))
    assert verdict.summary.endswith("(the baseline is itself +10.0% over its level, which is not accepted)")


def test_an_acceptance_of_another_case_excuses_nothing():
    marked = accepted_in_store(result(130, case="suite/other"), "head")
    assert against_commit([result(100)], result(130), others=[marked]).status == "regressed"


@pytest.mark.parametrize(("limits", "status"), [((2, 9), "regressed"), ((9, 2), "regressed"), ((9, 9), "passed")])
def test_the_stricter_of_two_commits_limits_applies(limits, status):
    assert against_commit([result(100)], result(105), limits=limits).status == status


@pytest.mark.parametrize(
    ("there", "skipped", "status"),
    [
        pytest.param(result(1), "suite/case[n=1]", "regressed", id="passed-there"),
        pytest.param(result(status="failed"), "suite/case[n=1]", "regressed", id="failed-there"),
        pytest.param(result(status="skipped"), "suite/case[n=1]", "skipped", id="skipped-there"),
        pytest.param(result(status="error"), "suite/case[n=1]", "skipped", id="could-not-run-there"),
        pytest.param(result(1), "suite/new", "skipped", id="a-new-case"),
        pytest.param(result(1), "suite/*", "regressed", id="its-whole-suite"),
        pytest.param(result(1), "other/*", "skipped", id="another-suite"),
        pytest.param(result(1, lnc=2), "suite/*", "skipped", id="another-lnc"),
    ],
)
def test_a_change_cannot_skip_what_its_base_runs(there, skipped, status):
    assert against_commit([there], result(case=skipped, status="skipped")).status == status


def test_a_skip_is_accepted_once_and_only_by_a_record_of_a_skip():
    skipped = result(status="skipped")
    record = grant_of(Entry.of(skipped, against_commit([result(1)], skipped).verdicts[0]))
    judged = against_commit([result(1)], skipped, [record])
    assert (judged.status, judged.verdicts[0].accepted_in, judged.acceptances) == ("skipped", "meant.toml", [record.id])
    assert against_commit([result(1)], skipped, [record], spent=[record]).status == "regressed"
    assert against_commit([result(1)], skipped, [grant(result(1), result(2))]).status == "regressed"


def test_a_step_lists_the_lines_that_grew_most_until_the_rest_is_negligible():
    before = [line(number, f"nisa.op{number}(a)", 1, 1) for number in range(10)]
    after = [replace(each, busy_us=1 + each.line / 100) for each in before]
    step = steps.step(10, 11, before, after)
    assert [each.op for each in step.lines] == [f"op{n}" for n in range(9, 2, -1)]
    assert step.other_lines_us == pytest.approx(0.03)


@pytest.mark.parametrize(("code", "outcome"), [("accepted", "accepted"), ("other", "regressed")])
def test_the_stores_mark_holds_wherever_the_kernels_code_is_the_same(code, outcome):
    squashed = accepted_in_store(kernel(100, 50, code_hash="accepted"), "gone")
    judged = against_commit([kernel(50, 50)], kernel(90, 50, code_hash=code), others=[squashed])
    assert judged.verdicts[0].outcome == outcome
