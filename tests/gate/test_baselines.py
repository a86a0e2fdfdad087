"""Which run serves as the baseline, in real git histories."""

from dataclasses import replace

import pytest

from tests.gate.results import Lab, line, measured, result
from tests.vcs.repositories import Repository


@pytest.fixture
def repo(tmp_path):
    repository = Repository.create(tmp_path / "origin")
    repository.commit({"kernel.py": ""})
    return repository


@pytest.fixture
def lab(repo):
    """A store with one run of main, at 100 µs."""
    lab = Lab(repo.root)
    lab.run(100)
    return lab


def baseline(lab):
    return lab.run(1000).verdicts[0].baseline


def branch(repo, name="feature"):
    repo.git("switch", "--create", name)
    return repo.commit()


def test_a_branch_moves_no_baseline(repo, lab):
    branch(repo)
    lab.run(50)
    assert baseline(lab) == 100
    repo.git("switch", "main")
    assert baseline(lab) == 100


def test_main_after_the_fork_counts_only_once_it_is_taken_in(repo, lab):
    branch(repo)
    repo.git("switch", "main")
    repo.commit()
    lab.run(50)
    repo.git("switch", "feature")
    assert baseline(lab) == 100
    repo.git("switch", "--create", "rebased")
    repo.git("rebase", "main")
    assert baseline(lab) == 50
    repo.git("switch", "feature")
    repo.git("merge", "main", "--no-edit")
    assert baseline(lab) == 50


def test_a_merge_does_not_bring_in_the_branchs_experiments(repo, lab):
    branch(repo)
    lab.run(50)
    repo.commit()
    repo.git("switch", "main")
    repo.git("merge", "--no-ff", "feature", "--no-edit")
    assert baseline(lab) == 100


def test_main_keeps_its_runs_when_it_is_fast_forwarded_to_a_merge(repo, lab):
    branch(repo)
    repo.git("switch", "main")
    repo.commit()
    lab.run(80)
    repo.git("switch", "feature")
    repo.git("merge", "main", "--no-edit")
    repo.git("switch", "main")
    repo.git("merge", "--ff-only", "feature")
    assert baseline(lab) == 80


def test_a_detached_head_sees_only_its_past(repo, lab):
    repo.commit()
    repo.commit()
    lab.run(50)
    repo.git("switch", "--detach", "HEAD~1")
    assert baseline(lab) == 100


def test_running_an_old_commit_again_does_not_undo_an_acceptance(repo, lab):
    repo.commit()
    lab.run(150)
    lab.accept()
    repo.git("switch", "--detach", "HEAD~1")
    assert lab.outcome(100) == "unchanged"
    repo.git("switch", "main")
    assert baseline(lab) == 150


def test_uncommitted_work_serves_only_while_there_is_no_other(repo):
    lab = Lab(repo.root)
    repo.write({"kernel.py": "edited"})
    lab.run(100)
    assert "in uncommitted changes to" in (message := lab.run(150).message)
    assert "the baseline is uncommitted or branch work" in message
    repo.git("commit", "--all", "--message", "Keep it")
    lab.run(101)
    repo.write({"kernel.py": "edited again"})
    lab.run(50)
    assert baseline(lab) == 101


@pytest.mark.parametrize("experiment", [50, 200])
@pytest.mark.parametrize("how", ["checkout", "stash", "reset", "other-branch", "untracked"])
def test_work_that_was_thrown_away_is_no_baseline(repo, how, experiment):
    lab = Lab(repo.root)
    if how == "other-branch":
        repo.git("switch", "--create", "experiment")
    repo.write({"tuning.py" if how == "untracked" else "kernel.py": "an experiment"})
    if how in ("reset", "other-branch"):
        repo.git("commit", "--all", "--message", "Try")
    lab.run(experiment)
    undo = {"checkout": "checkout kernel.py", "reset": "reset --hard HEAD~", "other-branch": "switch main"}
    repo.git(*(undo | {"stash": "stash", "untracked": "clean --force"})[how].split())
    assert lab.run(100).verdicts[0].reason == "no-runs"


def test_uncommitted_work_serves_once_it_is_committed(repo):
    lab = Lab(repo.root)
    repo.write({"kernel.py": "edited"})
    lab.run(100)
    repo.commit()
    repo.commit({"kernel.py": "slower"})
    assert lab.outcome(150) == "regressed"


def test_a_run_that_read_an_ignored_file_is_mains_while_that_file_stays(repo):
    repo.commit({".gitignore": "local.py"})
    repo.write({"local.py": "mine"})
    lab = Lab(repo.root)
    lab.run(100)
    branch(repo)
    lab.run(50)
    assert baseline(lab) == 100


def test_a_case_that_main_lacks_uses_its_own_branch_first(repo):
    lab = Lab(repo.root)
    branch(repo, "other")
    lab.run(101)
    repo.git("switch", "main")
    branch(repo)
    assert baseline(lab) == 101
    lab.run(102)
    repo.git("commit", "--amend", "--message", "Reworded")
    assert baseline(lab) == 102


def test_a_regression_is_dated_to_the_first_commit_that_showed_it(repo, lab):
    culprit = repo.commit()
    lab.run(150)
    repo.commit()
    lab.run(result(status="error"))
    repo.commit()
    verdict = lab.run(150).verdicts[0]
    assert (verdict.since_commit, verdict.baseline_commit) == (culprit, lab.sweeps[0].commit)


def test_a_small_regression_is_not_blamed_for_a_large_one_that_followed(repo, lab):
    first = repo.commit()
    lab.run(104)
    repo.commit()
    assert f"since {first[:8]} (+4.0% at first)" in lab.run(300).message


def squash(repo):
    repo.git("switch", "main")
    repo.git("merge", "--squash", "feature")
    repo.commit()
    repo.git("branch", "-D", "feature")


@pytest.mark.parametrize("make", [result, measured])
def test_an_acceptance_survives_a_squash_merge(repo, make):
    lab = Lab(repo.root)
    lab.run(make(100))
    branch(repo)
    lab.run(make(150))
    lab.accept()
    assert "accepted by Ada (worth it)" in lab.run(make(150)).verdicts[0].message
    squash(repo)
    assert lab.outcome(make(150)) == "accepted"
    repo.commit()
    assert lab.outcome(make(151)) == "unchanged"
    assert lab.outcome(make(200)) == "regressed"


def test_an_acceptance_follows_later_commits_of_its_branch(repo, lab):
    branch(repo)
    lab.run(150)
    lab.accept()
    repo.commit()
    assert lab.outcome(160) == "regressed"
    assert lab.outcome(151) == "accepted"
    squash(repo)
    assert lab.outcome(151) == "accepted"


def test_an_acceptance_survives_other_edits_to_the_kernels_file(repo, lab):
    load = line(5, "nisa.dma_copy(a, b)", 512, 48.0)
    branch(repo)
    lab.run(result(150, profile=[load]))
    lab.accept()
    squash(repo)
    assert lab.outcome(result(150, code_hash="edited", profile=[replace(load, line=9)])) == "accepted"


def kernel(loads, products, name="a", **rest):
    profile = [line(5, f"nisa.dma_copy({name}, b)", loads, loads), line(6, "nisa.nc_matmul(c, d)", products, products)]
    return result(loads + products, profile=profile, **rest)


@pytest.mark.parametrize(
    ("merged", "outcome"),
    [
        pytest.param(kernel(100, 50, name="renamed", code_hash="other"), "accepted", id="renamed-variable"),
        pytest.param(kernel(100, 40), "accepted", id="main-made-another-line-faster"),
        pytest.param(kernel(50, 90), "regressed", id="another-line-is-slower"),
        pytest.param(kernel(90, 50), "regressed", id="another-slowdown-of-that-line"),
    ],
)
def test_after_a_squash_an_acceptance_covers_its_own_slowdown_and_no_other(repo, merged, outcome):
    lab = Lab(repo.root)
    lab.run(kernel(50, 50))
    branch(repo)
    lab.run(kernel(100, 50))
    lab.accept()
    squash(repo)
    assert lab.outcome(merged) == outcome


def test_an_accepted_change_of_arguments_excuses_no_other_use_of_the_kernel(repo):
    lab = Lab(repo.root)
    lab.run(kernel(50, 50, code_hash="same"))
    branch(repo)
    lab.run(kernel(100, 50, code_hash="same"))
    lab.accept()
    repo.git("switch", "main")
    assert lab.outcome(kernel(80, 50, code_hash="same")) == "regressed"
    assert lab.outcome(kernel(100, 50, code_hash="same")) == "accepted"


def test_a_slowdown_that_was_accepted_and_mended_on_a_merged_branch_excuses_no_later_one(repo, lab):
    branch(repo)
    lab.run(150)
    lab.accept()
    repo.commit()
    repo.git("switch", "main")
    repo.git("merge", "--no-ff", "feature", "--no-edit")
    assert lab.outcome(100) == "unchanged"
    repo.commit()
    assert lab.outcome(140) == "regressed"


def test_mains_runs_beside_a_branch_do_not_spend_its_acceptance(repo, lab):
    branch(repo)
    lab.run(150)
    lab.accept()
    repo.git("switch", "main")
    repo.commit()
    lab.run(100)
    repo.git("switch", "feature")
    repo.git("merge", "main", "--no-edit")
    assert lab.outcome(149) == "accepted"


def test_on_main_an_acceptance_against_a_chosen_commit_holds_until_the_slowdown_is_mended(repo, lab):
    chosen = {"baseline": lab.sweeps[:1], "chose_baseline": True}
    repo.commit()
    assert lab.outcome(150, **chosen) == "regressed"
    lab.accept()
    for value, outcome in [(150, "accepted"), (100, "unchanged"), (150, "regressed")]:
        assert lab.outcome(value, **chosen) == outcome
        repo.commit()


def test_an_unmerged_acceptance_excuses_no_other_code(repo, lab):
    branch(repo)
    lab.run(150)
    lab.accept()
    repo.git("switch", "main")
    assert lab.outcome(100) == "unchanged"
    assert lab.outcome(140) == "regressed"


def test_an_acceptance_is_spent_once_the_slowdown_is_fixed(repo, lab):
    branch(repo)
    lab.run(150)
    lab.accept()
    squash(repo)
    for value, outcome in [(150, "accepted"), (100, "improved"), (150, "regressed")]:
        repo.commit()
        assert lab.outcome(value) == outcome


def test_accepted_uncommitted_work_stays_accepted_when_committed(repo, lab):
    repo.write({"kernel.py": "slower"})
    lab.run(150)
    lab.accept()
    assert lab.outcome(140) == "regressed"
    repo.commit()
    assert lab.outcome(150) == "accepted"


def test_an_acceptance_holds_against_a_chosen_commit(repo, lab):
    branch(repo)
    lab.run(150)
    lab.accept()
    assert lab.outcome(150, baseline=lab.sweeps[:1]) == "accepted"


@pytest.mark.parametrize("name", ["main", "feature"])
def test_a_shallow_clone_finds_mains_runs(repo, lab, tmp_path, name):
    repo.commit()
    lab.run(90)
    branch(repo, "other")
    lab.run(50)
    repo.git("switch", "main")
    repo.commit()
    branch(repo)
    lab.run(60)
    repo.git("switch", "main")
    lab.folder = repo.clone(tmp_path / "clone", "--depth=1", "--branch", name).root
    assert baseline(lab) == 90


def test_a_shallow_clone_ignores_what_main_did_later(repo, lab, tmp_path):
    branch(repo)
    repo.git("switch", "main")
    repo.commit()
    lab.run(50)
    lab.folder = repo.clone(tmp_path / "clone", "--depth=1", "--branch", "feature").root
    assert baseline(lab) == 100


def test_a_stale_local_main_does_not_hide_the_remotes_runs(repo, lab, tmp_path):
    clone = repo.clone(tmp_path / "clone")
    repo.commit()
    lab.run(50)
    clone.git("fetch")
    clone.git("switch", "--create", "feature", "origin/main")
    lab.folder = clone.root
    assert baseline(lab) == 50


@pytest.mark.parametrize("name", ["master", "develop"])
def test_the_default_branch_may_have_any_name(tmp_path, name):
    origin = Repository.create(tmp_path / "origin", name)
    origin.commit()
    clone = origin.clone(tmp_path / "clone")
    lab = Lab(clone.root)
    lab.run(100)
    branch(clone)
    lab.run(50)
    assert baseline(lab) == 100


def test_a_history_has_each_step_at_its_own_commit_and_nothing_of_merged_branches(repo, lab):
    def history():
        judged = lab.run(150)
        return [(each.sweep.commit, each.value) for each in lab.gate.history(judged, "estimated_latency_us")]

    expected = [(lab.sweeps[0].commit, 100)]
    branch(repo)
    for accepted in (False, True, False):
        repo.commit()
        assert history() == expected
        expected.append((lab.sweeps[-1].commit, 150))
        if accepted:
            lab.accept()
    repo.git("switch", "main")
    repo.git("merge", "--no-ff", "--no-edit", "feature")
    lab.run(150)
    assert history() == [expected[0], (lab.sweeps[-2].commit, 150)]
