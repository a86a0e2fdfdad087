"""The life of a regression, in real git histories, with verdicts from the real gate."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest

from tests.gate.results import Lab, kernel, measured, result
from tests.vcs.repositories import Repository
from trnlab import vcs
from trnlab.cases.result import Status
from trnlab.gate import Acceptance
from trnlab.gate.overview import Overview
from trnlab.gate.records import Entry, Grant, Grants, Record

CASE, OTHER = "suite/case[n=1]", "suite/other[n=1]"
DAY = 86_400


class Team(Lab):
    """Sweep 0 is of main, at 100 µs. A sweep's time is its number."""

    def __init__(self, repo):
        super().__init__(repo and repo.root)
        self.repo, self.grants = repo, []

    def commit(self, one, **facts):
        commit = self.repo.commit({"kernel.py": f"# {len(self.sweeps)}"})
        self.run(one, **facts)
        return commit

    def edit(self, one, **facts):
        self.repo.write({"kernel.py": f"# edited {len(self.sweeps)}"})
        self.run(one, **facts)

    def accept(self, index=-1, reason="worth it"):
        sweep, given = self.sweeps[index], Acceptance("Ada", reason, len(self.sweeps) - 0.5)
        notes = {series: [*sweep.notes.get(series, ()), given] for series in sweep.points}
        self.sweeps[index] = replace(sweep, acceptances={s: n[0] for s, n in notes.items()}, notes=notes)

    def write_record(self, judged):
        entry, when = Entry.of(judged, judged.verdicts[0]), datetime.fromtimestamp(len(self.sweeps) - 0.5, UTC)
        record = Record(by="Bob", reason="needed", time=when, accepted=[entry])
        self.grants.append(Grant(entry, record, "trnlab-accepted/needed.toml", committed=True))

    def overview(self, now=100, clone=None):
        repo = clone or self.repo
        return Overview(self.sweeps, repo and vcs.commits(repo.root), Grants(self.grants), now)

    def lives(self, **view):
        """Each regression's state and the sweeps that saw it, oldest first."""
        found = self.overview(**view).regressions
        lives = [(each.state, [int(one.sweep.time) for one in each.sightings]) for each in found]
        return sorted(lives, key=lambda life: life[1])

    @property
    def only(self):
        (regression,) = self.overview().regressions
        return regression


@pytest.fixture
def team(tmp_path):
    team = Team(Repository.create(tmp_path / "origin"))
    team.commit(100)
    return team


@pytest.fixture
def plain():
    """Outside git."""
    team = Team(None)
    team.run(100)
    return team


def broken(**fields):
    return result(status=Status.FAILED, code_hash="wrong", **fields)


def test_it_is_one_item_from_the_commit_that_brought_it_until_it_is_fixed_and_another_if_it_returns(team):
    brought = team.commit(150)
    team.run(150)
    team.commit(160)
    assert team.lives() == [("open", [1, 2, 3])]
    assert (team.only.commit, team.only.verdict.value, team.only.on_default_branch) == (brought, 160, True)
    fix = team.commit(101)
    assert (team.only.state, team.only.ending.sweep.commit) == ("fixed", fix)
    team.commit(150)
    assert team.lives() == [("fixed", [1, 2, 3]), ("open", [5])]


@pytest.mark.parametrize("which", [1, 2, 3])
def test_accepting_any_sweep_that_saw_it_accepts_it_and_every_reason_is_kept(plain, which):
    for _ in range(3):
        plain.run(150)
    plain.accept(which)
    plain.run(150)
    plain.accept(2, "and still is")
    assert plain.lives() == [("accepted", [1, 2, 3])]
    assert [each.reason for each in plain.only.acceptances] == ["worth it", "and still is"]


def test_what_is_worse_than_the_accepted_value_is_a_new_regression(plain):
    plain.run(150)
    plain.run(200)
    plain.accept(1)
    plain.run(200)
    assert plain.lives() == [("accepted", [1]), ("open", [2, 3])]


@pytest.mark.parametrize(
    ("latencies", "worse"),
    [((150, 150, 300, 301), [3]), ((150, 200, 300), [2, 3]), ((150, 300, 150), []), ((150, 300, 200), [2])],
)
def test_it_names_the_commits_that_made_it_worse_unless_their_part_was_taken_back(team, latencies, worse):
    commits = [None, *map(team.commit, latencies)]
    assert (team.only.commit, [each.commit for each in team.only.worsened]) == (commits[1], [commits[n] for n in worse])


def test_a_committed_record_accepts_it_before_any_sweep_has_seen_the_record(team):
    team.commit(150)
    team.commit(100)
    team.repo.commit()
    team.write_record(team.run(180))
    assert team.lives() == [("fixed", [1]), ("accepted", [3])]
    assert team.overview().regressions[0].acceptances == [Acceptance("Bob", "needed", 3.5, team.grants[0].file)]


def test_sweeping_an_old_commit_fixes_nothing_and_may_name_an_earlier_culprit(team):
    sound, brought = team.repo.commit(), team.repo.commit()
    team.commit(150)
    team.repo.git("switch", "--detach", sound)
    team.run(100)
    team.repo.git("switch", "--detach", brought)
    team.run(150)
    assert (team.only.state, team.only.commit) == ("open", brought)


def test_uncommitted_changes_are_blamed_until_they_are_committed(team):
    team.edit(150)
    assert (team.only.uncommitted, team.only.on_default_branch) == (True, False)
    team.repo.git("commit", "--all", "--message", "Slow")
    team.run(150)
    assert team.lives() == [("open", [1, 2])]
    assert (team.only.uncommitted, team.only.commit) == (False, team.sweeps[-1].commit)


def test_only_the_author_s_sweep_ends_an_uncommitted_regression(team):
    team.edit(150, user="ada")
    team.repo.git("checkout", ".")
    team.run(100, user="bob")
    assert team.only.state == "open"
    team.run(100, user="ada")
    assert team.only.state == "fixed"


def test_neither_an_uncommitted_fix_nor_one_on_a_branch_closes_the_default_branch_s(team):
    team.commit(150)
    team.edit(150)
    team.edit(100)
    team.repo.git("switch", "--create", "fix")
    team.commit(100)
    assert team.lives() == [("open", [1, 2])]


def test_a_branch_that_inherited_it_adds_no_item_also_after_the_fix(team):
    team.commit(150)
    team.repo.git("branch", "stale")
    team.commit(100)
    team.repo.git("switch", "stale")
    team.commit(150)
    assert team.lives() == [("fixed", [1, 3])]


@pytest.mark.parametrize("accepted", [False, True])
def test_what_a_branch_adds_to_an_open_one_is_its_own(team, accepted):
    team.commit(150)
    team.repo.git("switch", "--create", "feature")
    team.commit(200)
    team.accept() if accepted else team.commit(150)
    assert team.lives() == [("open", [1] if accepted else [1, 3]), ("accepted" if accepted else "fixed", [2])]


@pytest.mark.parametrize("merge", ["--no-ff", "--ff-only", "--squash"])
def test_it_stays_one_item_when_its_branch_is_merged(team, merge):
    team.repo.git("switch", "--create", "feature")
    on_branch = team.commit(150)
    team.repo.git("switch", "main")
    team.run(100)
    assert team.lives() == [("open", [1])]
    team.repo.git("merge", merge, "feature")
    on_main = team.commit(150)
    assert team.lives() == [("open", [1, 3])]
    assert team.only.commit == (on_main if merge == "--squash" else on_branch)
    team.commit(100)
    assert team.lives() == [("fixed", [1, 3])]


def test_a_branch_of_a_branch_adds_no_item(team):
    for name in ("feature", "more"):
        team.repo.git("switch", "--create", name)
        team.commit(result(150, code_hash=name))
    assert team.lives() == [("open", [1, 2])]


def test_a_deleted_or_abandoned_branch_takes_its_regression_along(team):
    team.repo.git("switch", "--create", "feature")
    team.commit(150)
    team.repo.git("switch", "main")
    assert [team.lives(now=days * DAY)[0][0] for days in (29, 31)] == ["open", "gone"]
    team.repo.git("branch", "--delete", "--force", "feature")
    assert (team.only.state, team.only.ending.why) == ("gone", "its branch was deleted")


def test_an_amended_commit_takes_the_blame_and_a_reset_fixes(team):
    team.commit(150)
    team.repo.git("commit", "--amend", "--message", "Reworded")
    team.run(150)
    assert (team.lives(), team.only.commit) == ([("open", [1, 2])], team.sweeps[-1].commit)
    team.repo.git("reset", "--hard", "HEAD~1")
    team.run(100)
    assert team.lives() == [("fixed", [1, 2])]


@pytest.mark.parametrize(
    ("results", "facts", "state"),
    [
        ([result(100, case=OTHER)], {"filtered": True}, "open"),
        ([result(100, case=OTHER)], {"complete": False}, "open"),
        ([result(100, case="another/case")], {}, "open"),
        ([result(100, lnc=2)], {}, "open"),
        ([result(status=Status.SKIPPED)], {}, "open"),
        ([result(150, method="estimate, no arithmetic")], {}, "open"),
        ([result(100, method="estimate, no arithmetic")], {}, "fixed"),
        ([result(100)], {"filtered": True}, "fixed"),
        ([result(100)], {"complete": False}, "fixed"),
        ([result(100, case=OTHER)], {}, "gone"),
        ([result(150, model_version="2")], {}, "gone"),
    ],
)
def test_what_a_later_sweep_proves(plain, results, facts, state):
    plain.run(150)
    plain.sweep(results, **facts)
    assert plain.lives() == [(state, [1])]


@pytest.mark.parametrize(("latency", "state"), [(150, "gone"), (100, "fixed")])
def test_under_a_new_model_the_same_kernel_is_no_fix(plain, latency, state):
    plain.run(150)
    for _ in range(2):
        plain.sweep([result(latency, model_version="2")])
    del plain.sweeps[2]  # as a commit that was run again leaves no sweep
    assert plain.lives() == [(state, [1])]


def test_a_pass_against_a_slow_baseline_fixes_nothing(plain):
    plain.run(150)
    assert plain.sweep([result(150)], baseline=plain.sweeps[-1:], chose_baseline=True)[0].status == "passed"
    assert plain.only.state == "open"


@pytest.mark.parametrize(("latency", "life"), [(150, ("open", [1, 2])), (100, ("fixed", [1]))])
def test_it_follows_a_renamed_case(latency, life):
    team = Team(None)
    for case, value in [(CASE, 100), (CASE, 150), (OTHER, latency)]:
        team.sweep([result(value, case=case, kernels=["k"], inputs="f32[4]")], listed=[case])
    assert team.lives() == [life]


def test_a_failure_is_an_item_that_only_a_checked_pass_ends_and_it_hides_no_slowdown(plain):
    plain.run(150)
    plain.run(broken())
    plain.run(result(status=Status.ERROR))
    plain.accept(2)
    assert plain.lives() == [("open", [1]), ("open", [2, 3])]
    plain.run(broken())
    plain.run(result(150, method="estimate, no arithmetic", checked=False))
    assert plain.lives() == [("open", [1]), ("open", [2, 3, 4])]
    plain.run(150)
    assert plain.lives() == [("open", [1, 6]), ("fixed", [2, 3, 4])]


def test_a_suite_that_imports_again_is_fixed(plain):
    plain.run(100)
    plain.run(result(case="suite/*", status=Status.ERROR))
    assert plain.lives() == [("open", [2])]
    plain.run(100, filtered=True)
    assert plain.lives() == [("fixed", [2])]


def test_metrics_that_get_worse_together_are_one_item():
    team = Team(None)
    for time, error in [(100, 1e-3), (200, 1.0)]:
        team.run(measured(*[time] * 20, error=error))
    assert (sorted(team.only.metrics), team.only.verdict.metric) == (
        ["device_latency", "max_abs_err"],
        "device_latency",
    )


def test_it_has_the_lines_that_gained_time_also_if_its_verdict_lacks_them():
    team = Team(None)
    team.run(kernel(10, 50))
    judged = team.run(kernel(40, 50))
    assert [(line.at, line.busy_us) for line in team.only.lines] == [("attention.py:5", (10, 40))]
    with_step, judged.verdicts[0].step = team.only.lines, None
    assert team.only.lines == with_step


def test_a_trend_follows_the_default_branch_s_commits_and_not_the_number_of_cases(team):
    team.repo.commit()
    team.sweep([result(100), result(1000, case=OTHER)])
    team.commit(400, filtered=True)
    team.edit(900)
    team.repo.git("switch", "--create", "feature")
    team.commit(900)
    (trend,) = team.overview().trends
    points = [(point.sweep.time, point.relative, point.cases, point.regressed) for point in trend.points]
    assert points == [(0, 1, 1, 0), (1, 1, 2, 0), (2, pytest.approx(2), 1, 1)]
