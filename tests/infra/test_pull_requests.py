"""The starter pipeline, as a team with no server lives with it."""

import os
from pathlib import Path

import pytest

from tests.infra.hub import CREEPING, Hub
from tests.sweeps.checkout import MINE, SETTINGS, Checkout, headline, statuses
from trnlab.tracking import Store


@pytest.fixture
def hub(project, tmp_path, monkeypatch):
    author = Checkout(tmp_path / "author")
    author.write("kern.py", CREEPING)
    author.git("commit", "--all", "--amend", "--no-edit")
    author.git("commit", "--allow-empty", "--message", "A push has a commit before it")
    monkeypatch.chdir(author.folder)
    monkeypatch.setenv("CI", "true")
    monkeypatch.setenv("TRNLAB_WHEEL", __file__)  # saves packing a real one
    return Hub(author, tmp_path)


def estimate(outcome):
    return outcome["scale"]["verdicts"][0]


def test_a_slower_pull_request_goes_from_red_to_green_and_so_does_main(hub):
    assert hub.push().status == 0
    hub.propose("narrow", STEP=32)
    failed = hub.pull_request("narrow")
    assert statuses(failed) == (1, "regressed")
    hub.accept(failed)
    (record,) = Path("trnlab-accepted").iterdir()
    assert all(part in record.read_text() for part in ('at = "kern.py:19"', "count = [1, 64]", "It is worth it"))
    assert estimate(hub.pull_request("narrow"))["outcome"] == "accepted"

    hub.squash("narrow")
    assert estimate(hub.push())["outcome"] == "accepted"
    (case,) = Store(str(hub.cache)).connection.cases("tags.verdict = 'accepted'")
    assert (case.data.tags["accepted_reason"], case.data.tags["accepted_in"]) == ("It is worth it", str(record))

    hub.propose("wide", STEP=2048)
    hub.squash("wide")
    assert estimate(hub.push())["outcome"] == "improved"
    hub.propose("again", STEP=32)
    assert hub.pull_request("again").status == 1, "the acceptance is spent"


@pytest.mark.parametrize("keeps_cache", [True, False])
def test_of_small_steps_the_one_that_passes_the_limit_fails(hub, tmp_path, keeps_cache):
    hub = Hub(hub.author, tmp_path, keeps_cache)
    if keeps_cache:
        hub.push()
    hub.propose("one", EXTRA=1)
    assert 1 < estimate(hub.pull_request("one"))["change_pct"] < 1.5
    hub.squash("one")
    if keeps_cache:
        assert hub.push().status == 0
    hub.propose("two", EXTRA=2)
    failed = hub.pull_request("two")
    assert (failed.status, "in small steps, of which this change adds +1." in failed["scale"]["message"]) == (1, True)
    hub.accept(failed)
    assert hub.pull_request("two").status == 0


def test_small_steps_add_up_across_a_rename_and_a_move(hub):
    hub.propose("one", EXTRA=1)
    hub.squash("one")
    hub.author.edit("mine.py", "def scale", "def scaled")
    hub.author.commit()
    hub.propose("two", EXTRA=2)
    hub.author.move("kern.py", "moved.py")
    hub.author.edit("mine.py", "from kern ", "from moved ")
    hub.author.edit("mine.py", "def scaled", "def tripled")
    hub.author.commit()
    assert "in small steps" in hub.pull_request("two")["tripled"]["message"]


def test_a_push_that_failed_with_no_cache_goes_on_failing(hub):
    hub.author.slow()
    assert hub.push().status == 1
    hub.author.commit("Something else")
    assert statuses(hub.push()) == (1, "regressed")


def test_a_change_that_replaces_every_case_fails_until_that_is_accepted(hub):
    hub.propose("other")
    hub.author.edit("mine.py", "rows=[128]", "rows=[64]")
    hub.author.commit()
    failed = hub.pull_request("other")
    assert failed.status == 2
    hub.accept(failed)
    assert hub.pull_request("other").status == 0
    hub.squash("other")
    hub.propose("again")
    hub.author.edit("mine.py", "x = rng.standard_normal((rows, cols))", "x = rng.standard_normal((rows, 64))")
    hub.author.commit()
    assert hub.pull_request("again").status == 2, "the acceptance is spent"


def test_a_rename_hides_neither_a_skip_nor_what_is_loosened(hub):
    more = MINE.partition("\n\n\n")[2].replace("scale", "other").replace("[128]", "[64]")
    sampled = more.replace("other", "sampled").replace("[64]", "st.integers(1, 3)").replace("[2048]", "[8]")
    hub.author.write("mine.py", f"from hypothesis import strategies as st\n{MINE}\n{more}\n{sampled}")
    hub.author.commit()
    hub.propose("sly")
    hub.author.edit("mine.py", "def other(rng, rows, cols):", "def needy(rng, rows, cols):\n    trnlab.require('no')")
    hub.author.edit(
        "mine.py", "sampled(rng, rows, cols):", "sampled(rng, rows, cols):\n    rows == 1 or trnlab.require('no')"
    )
    hub.author.edit("mine.py", "def scale", "def scaled")
    hub.author.write("mine.py", (hub.author.folder / "mine.py").read_text().replace("x * 3)", "x * 3, atol=1e-3)", 1))
    hub.author.commit()
    outcome = hub.pull_request("sly")
    assert outcome["needy"]["status"] == "regressed"
    assert outcome["scaled"]["loosened"] == ["atol of output 0 -> 0.001"]
    assert outcome["sampled"]["loosened"][0].startswith("skipped examples 0 -> ")


def test_mains_drift_is_neither_blamed_on_a_pull_request_nor_accepted_with_it(hub):
    hub.push()
    hub.propose("drift", EXTRA=4)
    hub.squash("drift")
    drifted = estimate(hub.push())
    hub.propose("nothing")
    nothing = hub.pull_request("nothing")
    assert (nothing.status, "1 with an open regression in the baseline" in headline(nothing)) == (0, True)

    hub.propose("copy", COPIES=1)
    failed = hub.pull_request("copy")
    own = estimate(failed)
    assert (own["baseline"], own["since_commit"] == drifted["since_commit"]) == (drifted["value"], False)
    hub.accept(failed)
    assert hub.pull_request("copy").status == 0
    hub.squash("copy")
    still_open = hub.push()
    main = estimate(still_open)
    assert main["value"] - main["baseline"] == pytest.approx(drifted["value"] - drifted["baseline"], rel=1e-3)
    assert (still_open.status, main["since_commit"]) == (1, drifted["since_commit"])

    hub.accept(still_open)
    assert hub.push().status == 0
    assert len(list(Store(str(hub.cache)).connection.sweeps())) == 1, "the cache keeps only what the gate needs"
    assert len(list(hub.cache.glob("mlartifacts/*/*"))) == 3, "a sweep, its case and the front page"
    assert not os.environ.get("MLFLOW_TRACKING_URI"), "trimming leaves the caller's choice of store alone"


def test_a_change_cannot_loosen_its_own_gate_and_what_it_loosens_is_listed(hub, monkeypatch):
    hub.author.write("mine.py", MINE.replace("rows=[128]", "rows=[128, 64]"))
    hub.author.commit()
    hub.propose("loose", STEP=32)
    hub.author.write("mine.py", MINE.replace("x * 3)", "x * 3, atol=1e-3)"))
    hub.author.write("pyproject.toml", SETTINGS + "ignore_warnings = ['dtype']\ngate.estimate_pct = inf")
    hub.author.commit()
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary := hub.author.folder / "local.md"))
    assert statuses(hub.pull_request("loose")) == (1, "regressed")
    listed = (
        "estimate_pct 2 -> inf",
        "ignore_warnings now has dtype",
        "atol of output 0 -> 0.001",
        "rows=64",
        "--record",
    )
    assert [part for part in listed if part not in summary.read_text()] == []


@pytest.mark.parametrize("where", ["    x = ", "from kern"], ids=["case", "suite"])
def test_a_new_skip_fails_until_it_is_accepted(hub, where):
    hub.author.write(
        "other.py", MINE.replace("scale", "other") + "\n@trnlab.sweep()\ndef never(rng): raise trnlab.Skip('no')"
    )
    hub.author.write("pyproject.toml", SETTINGS.replace('"mine.py"', '"mine.py", "other.py"'))
    hub.author.commit()
    hub.push()
    hub.propose("needy")
    indent = where[: len(where) - len(where.lstrip())]
    hub.author.edit("mine.py", where, f"{indent}trnlab.require('no_such_package')\n{where}")
    hub.author.commit()
    failed = hub.pull_request("needy")
    assert sorted(statuses(failed)[1:]) == ["passed", "regressed", "skipped"]
    assert (failed.status, "the change skips it" in failed.output) == (1, True)
    hub.accept(failed)
    assert hub.pull_request("needy").status == 0


def test_the_change_that_brings_trnlab_in_passes(hub):
    hub.author.git("rm", "pyproject.toml", "mine.py")
    hub.author.commit()
    hub.propose("adopt")
    hub.author.git("revert", "--no-edit", "main")
    assert headline(hub.pull_request("adopt")).endswith("1 not compared (1 with no baseline yet)")
