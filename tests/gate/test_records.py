"""What a record in the repository covers, with no store."""

from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.gate.results import kernel, line, measured, result
from tests.vcs.repositories import Repository
from trnlab.cases.errors import UsageError
from trnlab.gate import Acceptance, Gate, Sweep, Thresholds
from trnlab.gate.records import Grants, Record
from trnlab.sweeps import record_files


@pytest.fixture
def repo(tmp_path):
    repository = Repository.create(tmp_path / "repo")
    repository.commit()
    return repository


def judge(repo, before, now, thresholds=None):
    earlier = [Sweep.of([before], run_id="base", time=0)]
    return Gate(Sweep("now", 1), earlier, None, thresholds, grants=Grants(record_files.in_checkout(repo.root))).judge(
        now
    )


def accept(repo, before, now, reason="wider"):
    entries = record_files.from_token(record_files.as_token(record_files.entries_of([judge(repo, before, now)])))
    return record_files.write(repo.root, Record(by="Ada", reason=reason, time=datetime.now(UTC), accepted=entries))


REPRICED = {"per_load": 3, "model_version": "2"}


@pytest.mark.parametrize(
    ("before", "now", "outcome"),
    [
        pytest.param(kernel(50, 50), kernel(100, 50), "accepted", id="itself"),
        pytest.param(kernel(50, 50), kernel(100, 50, name="renamed"), "accepted", id="renamed-variable"),
        pytest.param(kernel(50, 50), kernel(80, 50), "accepted", id="less-of-it"),
        pytest.param(kernel(50, 90), kernel(100, 90), "accepted", id="main-moved-on"),
        pytest.param(kernel(50, 50, **REPRICED), kernel(100, 50, **REPRICED), "accepted", id="new-cost-table"),
        pytest.param(kernel(50, 90, **REPRICED), kernel(100, 90, **REPRICED), "accepted", id="both"),
        pytest.param(kernel(50, 50), kernel(110, 50), "regressed", id="more-of-it"),
        pytest.param(kernel(50, 50), kernel(50, 90), "regressed", id="another-line"),
        pytest.param(kernel(50, 50), kernel(100, 60), "regressed", id="another-line-too"),
        pytest.param(kernel(50, 50, **REPRICED), kernel(100, 60, **REPRICED), "regressed", id="that-under-a-new-table"),
        pytest.param(kernel(50, 50, lnc=2), kernel(100, 50, lnc=2), "regressed", id="another-lnc"),
    ],
)
def test_a_record_covers_its_own_slowdown_and_no_other(repo, before, now, outcome):
    accept(repo, kernel(50, 50), kernel(100, 50))
    repo.commit()
    assert judge(repo, before, now).verdicts[0].outcome == outcome


def test_under_a_new_cost_table_wider_operands_are_more_than_was_accepted(repo):
    def copies(width, price=1, **rest):
        profile = [line(5, "nisa.tensor_copy(a, b)", 8, price * width, operand_bytes=width)]
        return result(100 + price * width, profile=profile, **rest)

    accept(repo, copies(1), copies(10))
    repo.commit()
    newer = {"price": 3, "model_version": "2"}
    statuses = [judge(repo, copies(1, **newer), copies(width, **newer)).status for width in (10, 8, 50)]
    assert statuses == ["passed", "passed", "regressed"]


@pytest.mark.parametrize("accepted_loads", [50, 51])
def test_accepting_less_overlap_covers_no_added_work(repo, accepted_loads):
    def timed(latency, loads, matmuls):
        return result(latency, profile=kernel(loads, matmuls).profile)

    accept(repo, timed(60, 50, 50), timed(100, accepted_loads, 50))
    repo.commit()
    now = [timed(100, accepted_loads, 50), timed(80, accepted_loads, 50), timed(80, accepted_loads, 70)]
    assert [judge(repo, timed(60, 50, 50), each).status for each in now] == ["passed", "passed", "regressed"]


def history(repo, *results):
    """Judges the last against the others, each of which has the records at the given positions, by size."""
    grants = sorted(record_files.in_checkout(repo.root), key=lambda grant: grant.entry.after)
    *earlier, now = results
    sweeps = [
        Sweep.of([one.model_copy(update={"acceptances": [grants[i].id for i in has]})], run_id=f"run{n}", time=n)
        for n, (one, has) in enumerate(earlier)
    ]
    return Gate(Sweep("now", len(sweeps)), sweeps, grants=Grants(grants)).judge(now)


@pytest.mark.parametrize("prices", [{}, REPRICED])
@pytest.mark.parametrize(
    ("loads", "matmuls", "status"), [(50, 80, "regressed"), (50, 50, "passed"), (70, 50, "passed"), (100, 51, "passed")]
)
def test_a_landed_records_time_cannot_go_to_other_lines(repo, prices, loads, matmuls, status):
    accept(repo, kernel(50, 50), kernel(100, 50))
    repo.commit()
    assert history(repo, (kernel(100, 50, **prices), [0]), kernel(loads, matmuls, **prices)).status == status


def test_an_optimisation_of_an_accepted_line_may_cost_a_little_elsewhere(repo):
    accept(repo, kernel(50, 50), kernel(150, 50))
    repo.commit()
    statuses = [history(repo, (kernel(150, 50), [0]), kernel(50, matmuls)).status for matmuls in (59, 61)]
    assert statuses == ["passed", "regressed"]


@pytest.mark.parametrize("matmuls", [50, 55], ids=["the-accepted-run", "a-later-one"])
def test_a_record_adds_nothing_to_a_baseline_that_has_its_slowdown(repo, matmuls):
    accept(repo, kernel(50, 50), kernel(100, 50))
    repo.commit()
    assert judge(repo, kernel(100, matmuls), kernel(150, matmuls)).status == "regressed"


def test_a_record_holds_under_a_limit_of_zero(repo):
    before, now = kernel(50, 50, per_load=1 / 3), kernel(100, 50, per_load=1 / 3)
    accept(repo, before, now)
    assert judge(repo, before, now, Thresholds(estimate_pct=0)).verdicts[0].outcome == "accepted"


def test_a_record_that_lands_after_the_stores_mark_raises_the_level_no_further(repo):
    accept(repo, kernel(50, 50), kernel(100, 50))
    repo.commit()
    (grant,) = record_files.in_checkout(repo.root)
    marked, slower = judge(Repository.create(repo.root / "bare"), kernel(50, 50), kernel(100, 50)), kernel(100, 100)
    sweeps = [
        Sweep.of([marked], run_id="marked", time=0, acceptances={marked.series: Acceptance("Ada", "wider")}),
        Sweep.of([slower.model_copy(update={"acceptances": [grant.id]})], run_id="against a commit", time=1),
    ]
    (verdict,) = Gate(Sweep("now", 2), sweeps, grants=Grants([grant])).judge(slower).verdicts
    assert (verdict.outcome, verdict.baseline) == ("regressed", 150)


def test_successive_records_for_one_line_add_up(repo):
    accept(repo, kernel(50, 50), kernel(70, 50))
    accept(repo, kernel(70, 50), kernel(100, 50))
    repo.commit()
    assert [judge(repo, kernel(50, 50), kernel(n, 50)).status for n in (100, 110)] == ["passed", "regressed"]


@pytest.mark.parametrize("count", [12, 80])
def test_a_record_of_many_lines_covers_any_part_of_them_and_no_more(repo, count):
    def with_lines(numbers):
        added = [line(10 + n, f"nisa.op{n}(a)", 1, 5) for n in numbers]
        return result(100 + 5 * len(added), profile=kernel(50, 50).profile + added)

    accept(repo, with_lines([]), with_lines(range(count)))
    repo.commit()
    parts = (range(count), range(4, count), range(count + 4))
    statuses = [judge(repo, with_lines([]), with_lines(part)).status for part in parts]
    assert statuses == ["passed", "passed", "regressed"]


def test_that_can_be_accepted_in_its_turn(repo):
    accept(repo, kernel(50, 50), kernel(100, 50))
    repo.commit()
    entries = record_files.entries_of([history(repo, (kernel(100, 50), [0]), kernel(50, 110))])
    record_files.write(repo.root, Record(by="Ada", reason="also", time=datetime.now(UTC), accepted=entries))
    assert history(repo, (kernel(100, 50), [0]), kernel(50, 110)).verdicts[0].outcome == "accepted"


def test_two_records_from_one_base_add_up(repo):
    accept(repo, kernel(50, 50), kernel(60, 50))
    accept(repo, kernel(50, 50), kernel(50, 70))
    repo.commit()
    assert history(repo, (kernel(50, 50), []), kernel(60, 70)).verdicts[0].outcome == "accepted"
    assert history(repo, (kernel(50, 50), []), (kernel(60, 70), [0, 1]), kernel(61, 70)).verdicts[0].baseline == 130


@pytest.mark.parametrize(("drift", "level"), [(1, 151), (5, 150)])
def test_the_accepted_value_becomes_the_level_unless_it_stood_on_an_open_regression(repo, drift, level):
    accept(repo, kernel(50, 50 + drift), landed := kernel(100, 50 + drift))
    repo.commit()
    assert history(repo, (kernel(50, 50), []), (landed, [0]), landed).verdicts[0].baseline == level


@pytest.mark.parametrize(("kept", "status"), [([], "passed"), ([0], "regressed")])
def test_a_record_that_was_reverted_with_its_change_may_land_again(repo, kept, status):
    accept(repo, kernel(50, 50), kernel(100, 50))
    repo.commit()
    assert history(repo, (kernel(100, 50), [0]), (kernel(50, 50), kept), kernel(100, 50)).status == status


def test_an_uncommitted_record_needs_the_very_same_work(repo):
    accept(repo, kernel(50, 50), kernel(100, 50))
    assert [judge(repo, kernel(50, 50), kernel(n, 50)).status for n in (100, 80)] == ["passed", "regressed"]


def test_a_copy_of_a_record_adds_nothing(repo):
    path = accept(repo, kernel(50, 50), kernel(100, 50))
    path.with_name("copy.toml").write_text(path.read_text().replace("time = 2", "time = 3"))
    repo.commit()
    assert judge(repo, kernel(50, 50), kernel(100, 90)).status == "regressed"


@pytest.mark.parametrize(("make", "unit"), [(measured, 100), (lambda value: result(error=value), 1e-3)])
def test_measurements_and_errors_are_accepted_up_to_their_value(repo, make, unit):
    accept(repo, make(unit), make(3 * unit))
    repo.commit()
    assert [judge(repo, make(unit), make(n * unit)).status for n in (3, 7)] == ["passed", "regressed"]


def test_two_branches_that_accept_merge_without_conflict(repo):
    for name in ("one", "two"):
        repo.git("switch", "--create", name, "main")
        accept(repo, kernel(50, 50, case=f"s/{name}"), kernel(100, 50, case=f"s/{name}"))
        repo.commit()
    repo.git("merge", "--no-edit", "one")
    assert len(record_files.at_commit(repo.root, "HEAD")) == 2


def test_a_record_keeps_any_text_and_survives_an_editor(repo):
    reason = "../\"x\" ''' \\ \n[[accepted]]\n函数"
    path = accept(repo, kernel(50, 50), kernel(100, 50), reason)
    (before,) = record_files.in_checkout(repo.root)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    (after,) = record_files.in_checkout(repo.root)
    assert (path.parent, after.record.reason, after.id) == (repo.root / "trnlab-accepted", reason, before.id)


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:-9],
        lambda text: "",
        lambda text: f"<<<<<<< HEAD\n{text}",
        lambda text: text.replace("after = 150.0", "after = inf"),
        lambda text: text.replace("reason", "raeson"),
        lambda text: text.replace("format = 1", "format = 2"),
        lambda text: text.replace("count = [50, 100]", "count = [50, 0]"),
    ],
)
def test_a_damaged_record_is_named(repo, damage):
    path = Path(accept(repo, kernel(50, 50), kernel(100, 50)))
    path.write_text(damage(path.read_text()))
    with pytest.raises(UsageError, match=path.name):
        record_files.in_checkout(repo.root)


def test_a_cut_off_token_is_refused(repo):
    token = record_files.as_token(record_files.entries_of([judge(repo, kernel(50, 50), kernel(100, 50))]))
    for cut in (token[:-3], token[1:], "é"):
        with pytest.raises(UsageError, match="not whole"):
            record_files.from_token(cut)
