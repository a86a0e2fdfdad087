"""Which group of baselines an earlier sweep falls in, and which sweeps are loaded at all."""

from dataclasses import replace

import pytest

from trnlab.gate import Code, Lineage, Sweep
from trnlab.gate.standing import Standing, standing, worth_loading

MAIN, OWN, OTHER = Standing
NOW = Sweep("now", 0, "head", "feature", suites={"a": "a.py"})
LINEAGE = Lineage(
    {"merged": 0, "fork": 1, "head": 2},
    default_names={"main"},
    merged={"merged", "fork"},
    trunk={"fork"},
    ahead={"later"},
    commit_times={10: 20},
    was_committed=lambda blob: blob == "kept",
)
KEPT, LOST = (Code([blob], {}, edited=False) for blob in ("kept", "lost"))


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        pytest.param({"commit": "fork"}, MAIN, id="on-the-trunk"),
        pytest.param({"commit": "fork", "related": False}, None, id="another-repository"),
        pytest.param({"commit": "merged", "branch": "main"}, MAIN, id="main-before-a-fast-forward"),
        pytest.param({"commit": "merged", "branch": "side"}, OWN, id="a-merged-branch"),
        pytest.param({"commit": "later", "branch": "main"}, None, id="main-after-the-fork"),
        pytest.param({"commit": ""}, OTHER, id="outside-git"),
        pytest.param({"branch": "feature"}, OWN, id="this-branch-with-unknown-files"),
        pytest.param({"branch": "side"}, OTHER, id="another-branch-with-unknown-files"),
        pytest.param({"branch": "side", "code": KEPT}, OTHER, id="another-branch-with-our-files"),
        pytest.param({"branch": "side", "code": LOST}, None, id="another-branch-with-other-files"),
        pytest.param({"branch": "feature", "code": LOST, "author_time": 10, "commit_time": 19}, OWN, id="amended"),
        pytest.param({"branch": "feature", "code": LOST, "author_time": 10, "commit_time": 20}, None, id="reset"),
        pytest.param({"commit": "fork", "dirty": True, "code": Code([], {"k.py": "kept"}, True)}, OWN, id="edits-kept"),
        pytest.param({"commit": "fork", "dirty": True, "code": Code([], {"k.py": "lost"}, True)}, None, id="undone"),
    ],
)
def test_the_standing_of_a_sweep(facts, expected):
    assert standing(Sweep("then", 0, **{"commit": "elsewhere"} | facts), NOW, LINEAGE) is expected


@pytest.mark.parametrize(("commit_time", "expected"), [(4, MAIN), (5, MAIN), (6, None)])
def test_in_a_shallow_clone_mains_runs_serve_up_to_the_cut(commit_time, expected):
    sweep = Sweep("then", 0, "unknown", "main", commit_time=commit_time, code=LOST)
    assert standing(sweep, NOW, replace(LINEAGE, horizon=5)) is expected


@pytest.mark.parametrize(("suite", "commit", "count"), [("a", "fork", 1000), ("b", "fork", 20), ("b", "later", 0)])
def test_only_the_newest_sweeps_of_a_kind_are_loaded(suite, commit, count):
    sweeps = [Sweep(f"run{time}", time, commit, suites={suite: ""}) for time in range(1002)]
    assert list(worth_loading(sweeps, NOW, LINEAGE)) == sweeps[::-1][:count]


@pytest.mark.parametrize("crowd", [{"commit": "head"}, {"selection": "other"}, {"suites": {"b": "b.py"}}])
def test_other_sweeps_never_push_a_baseline_out_of_sight(crowd):
    baseline = Sweep("main", 0, "fork", suites=NOW.suites)
    others = [replace(baseline, time=time, **crowd) for time in range(1, 1002)]
    assert baseline in worth_loading([baseline, *others], NOW, LINEAGE)
