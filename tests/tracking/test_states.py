"""The states as the store shows them."""

import json

import pytest

from tests.tracking.stores import new_store, record, result
from tests.tracking.teams import Team
from trnlab.cases.result import Status
from trnlab.sweeps import record_files
from trnlab.tracking import layout, tally, views


@pytest.fixture
def team(tmp_path):
    team = Team(tmp_path, new_store(tmp_path))
    team.commit(slow(100))
    return team


def slow(latency):
    return [result("s/a", latency, transfers=latency)]


def test_a_committed_acceptance_counts_as_one_in_the_store_also_for_a_clone_that_lacks_it(team, monkeypatch):
    team.commit(slow(150))
    team.accept("0" * 32, "Bob", "hush-hush", token=record_files.as_token(record_files.entries_of(team.judged)))
    assert team.listed() == ["REGRESSED +50.0% s/a lnc1 #2"]
    team.repo.commit()
    monkeypatch.setenv("PGPASSWORD", "hush-hush")
    team.publish()
    (case,) = team.store.connection.cases("tags.regression = 'accepted'")
    assert (team.listed(), case.data.tags["accepted_by"]) == ([], "Bob")
    assert case.data.tags["accepted_in"].startswith("trnlab-accepted/")
    assert "hush-hush" not in str([case.data.tags, next(team.store.connection.sweeps()).data.tags])
    team.repo.git("reset", "--hard", "HEAD~1")
    team.publish()
    assert team.listed("accepted") == ["ACCEPTED +50.0% s/a lnc1 #2"]


def test_deleting_and_restoring_runs_is_followed_and_no_number_is_used_again(team):
    team.commit(slow(150))
    third, client = team.sweep(slow(150)), team.store.connection.client
    team.accept("#3", "Ada", "wider")
    next(team.repo.root.glob("trnlab-accepted/*")).unlink()
    client.delete_run(third)
    team.publish()
    assert team.names() == ["REGRESSED +50.0% s/a lnc1 #2", "s/a lnc1 #1"]
    assert (team.listed(), team.names("tags.accepted_by = 'Ada'")) == (["REGRESSED +50.0% s/a lnc1 #2"], [])

    assert team.names("attributes.status = 'FAILED'") == team.listed()

    team.sweep(slow(150))
    assert team.listed() == ["REGRESSED +50.0% s/a lnc1 #4"]
    client.delete_run(next(team.store.connection.cases(limit=1)).info.run_id)
    team.publish()
    assert team.listed() == ["REGRESSED +50.0% s/a lnc1 #2"]

    client.restore_run(third)
    team.publish()
    assert "ACCEPTED +50.0% s/a lnc1 #3" in team.names()

    for run in list(team.store.connection.sweeps()):
        client.delete_run(run.info.run_id)
    team.publish()
    (page,) = team.repo.root.rglob(layout.FRONT_PAGE)
    assert (team.names(), "no sweeps yet" in page.read_text(encoding="utf-8")) == ([], True)


def test_the_lists_name_a_second_slowdown_and_an_accepted_run_is_no_failure(team):
    def both(one, other):
        return [*slow(one), result("s/b", other, transfers=other)]

    team.commit(both(100, 100))
    brought, worse = team.commit(both(150, 120)), team.commit(both(300, 120))
    connection = team.store.connection
    team.accept("#4", "Ada", "wider", "s/b")
    (case,), sweep = connection.cases("tags.regression = 'open'"), next(connection.sweeps())
    assert (case.data.tags["since_commit"], case.data.tags["worse_at"]) == (brought[:10], worse[:8])
    _, worst, accepted, *_ = sweep.data.tags[layout.DESCRIPTION].splitlines()
    assert ("s/a" in worst, "Ada" in accepted, sweep.info.status) == (True, True, "FAILED")

    team.accept("#4", "Ada", "wider too")
    assert {run.info.status for run in [*connection.sweeps(), *connection.cases()]} == {"FINISHED"}


def test_people_s_own_names_and_notes_stay(team):
    team.commit(slow(150))
    connection = team.store.connection
    (case,) = connection.cases("tags.regression = 'open'")
    note = f"{case.data.tags[layout.DESCRIPTION]}\n\nI am on it."
    connection.log(case.info.run_id, tags={layout.NAME: "mine", layout.DESCRIPTION: note})
    team.sweep(slow(150))
    fix = team.commit(slow(100))
    case = connection.client.get_run(case.info.run_id)
    description = case.data.tags[layout.DESCRIPTION]
    assert (case.info.run_name, case.data.tags["state"]) == ("mine", "fixed")
    assert description.startswith("**Now fixed**")
    assert (f"sweep #4 {fix[:8]}" in description, description.count(note)) == (True, 1)
    assert next(connection.sweeps("tags.sweep_no = '2'")).info.run_name.startswith("#2 NOW FIXED")


def test_the_saved_views_do_not_grow_with_sweeps_or_cases(store, monkeypatch):
    monkeypatch.setattr(views, "SWEEP_VIEWS", 1)
    sizes, connection = [], store.connection
    for latency in (100, 150, 150):
        record(store, [result(f"s/{n}", latency) for n in range(2)])
        sizes.append(len(connection.client.get_experiment(connection.experiments.cases).tags))
    assert sizes[0] + 1 == sizes[1] == sizes[2]
    assert ["regressions" in store.read(run).links for run in ("#2", "#3")] == [False, True]


def test_a_large_sweep_lists_its_failures_for_comparison_and_says_what_it_leaves_out():
    counted = tally.Tally()
    for n in range(1200):
        counted.add(result(f"s/f[n={n:04}]", status=Status.FAILED if n == 1199 else Status.PASSED), "", tally.Fate())
    *parts, rest = counted.lists().values()
    lines = [line for part in parts for line in json.loads(part)]
    assert max(map(len, parts)) <= layout.VALUE_LENGTH
    assert (len(lines), lines[0], lines[-1]) == (501, "100.0 µs lnc1 [n=0000]", "100.0 µs FAILED lnc1 [n=1199]")
    assert rest.startswith("699,")
