"""A change is compared with its baseline, or the headline says that it was not."""

import dataclasses
import os
import shutil
import signal
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.cli.project import wait_until
from tests.sweeps.checkout import SETTINGS, headline, last_line, statuses
from tests.vcs.repositories import Repository
from trnlab import timing
from trnlab.tracking import Store


def ignored_import(repo, monkeypatch):
    repo.write("local.py", "")
    repo.edit("mine.py", "import trnlab", "import trnlab, local")


def subfolder(repo, monkeypatch):
    for old, new in {"kern.py": "kern.py", "mine.py": "suites/mine.py", "pyproject.toml": "pyproject.toml"}.items():
        repo.move(old, f"proj/{new}")
    repo.edit("proj/pyproject.toml", "mine.py", "suites")
    repo.write("proj/docs/page.md", "")
    repo.move("mlruns", "proj/mlruns")
    monkeypatch.chdir("proj/docs")
    return "proj/kern.py"


def path_in_the_id(repo, monkeypatch):
    repo.edit("mine.py", "cols=[2048])", "cols=[2048], data=[__import__('pathlib').Path(__file__).parent])")
    repo.edit("mine.py", "rows, cols):", "rows, cols, data):")


def submodule_without_its_remote(repo, monkeypatch):
    inner = Repository.create(repo.folder.with_name("inner"))
    inner.commit({"part.py": ""})
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", str(inner.root), "inner")
    repo.edit("mine.py", "import trnlab", "import trnlab, inner.part")
    shutil.rmtree(inner.root)


@pytest.mark.parametrize("arrange", [ignored_import, subfolder, path_in_the_id, submodule_without_its_remote])
def test_a_commit_serves_as_the_baseline_in_any_layout(repo, monkeypatch, arrange):
    kernel = arrange(repo, monkeypatch) or "kern.py"
    repo.commit()
    repo.slow(kernel)
    assert statuses(repo.sim("--baseline", "HEAD~")) == (1, "regressed")


def test_a_baseline_that_compared_nothing_fails_and_a_new_case_beside_others_passes(repo):
    repo.edit("mine.py", "rows=[128]", "rows=[128, 64]")
    repo.commit()
    mixed = repo.sim("--baseline", "HEAD~")
    assert (mixed.status, headline(mixed)) == (0, "2 passed; 1 compared, 1 not compared (1 new)")

    repo.edit("kern.py", "3.0", "3.0 +")
    repo.commit()
    repo.git("revert", "--no-edit", "HEAD")
    outcome = repo.sim("--baseline", "HEAD~", "--junit", "local.xml")
    assert outcome.status == 2
    assert last_line(outcome).endswith("no result could be compared with it: 2 that did not pass in the baseline")
    assert ElementTree.parse("local.xml").getroot().get("errors") == "1"
    assert next(Store().connection.sweeps(limit=1)).data.tags["verdict"] == "ungated"


def test_a_slowdown_is_followed_through_changes_of_its_id(repo):
    repo.sim()
    repo.edit("mine.py", "rows=[128], cols=[2048]", "cols=[2048], rows=[128], dtype=['float32', 'bfloat16']")
    repo.edit("mine.py", "scale(rng, rows, cols)", "scaled(rng, rows, cols, dtype)")
    repo.edit("mine.py", '.astype("float32")', ".astype(dtype)")
    repo.commit()
    renamed = repo.sim()
    assert headline(renamed) == "2 passed; 1 compared, 1 not compared (1 new)"
    assert "no longer in the suite" not in renamed.output

    repo.move("mine.py", "ours.py")
    repo.edit("pyproject.toml", "mine.py", "ours.py")
    repo.slow()
    for arguments in (["--baseline", "HEAD~2", "--suite", "ours.py", "-k", "float32"], ["-k", "float32"]):
        outcome = repo.sim(*arguments)
        assert statuses(outcome) == (1, "regressed"), outcome.output
        assert "against its former id mine/scale" in outcome["scaled"]["message"]


def test_a_new_seed_excuses_only_what_the_values_caused(repo):
    repo.write("kern.py", Path("kern.py").read_text().replace("def triple(x):", "def triple(x, STEP=STEP):"))
    repeats = "kernel=lambda x: [triple(x) for _ in range(1 + int(abs(x[0, 0]) * 1000) % 5)][0]"
    repo.edit("mine.py", "kernel=triple", repeats)
    repo.commit()
    first, second = (repo.sim("--seed", seed)["scale"] for seed in (0, 1))
    assert first["metrics"]["launches"] != second["metrics"]["launches"]
    assert (second["status"], second["verdicts"][0]["change_pct"]) == ("passed", 0)
    repo.slow()
    assert statuses(repo.sim("--seed", 2)) == (1, "regressed")


def test_a_smaller_input_under_the_same_id_is_not_compared(repo):
    repo.sim()
    repo.edit("mine.py", "((rows, cols))", "((rows, cols // 8))")
    outcome = repo.sim()
    assert headline(outcome).endswith("0 compared, 1 not compared (1 with arguments of another shape or type)")
    assert "were float32[128,2048], and are now float32[128,256]" in outcome.output


def test_a_smaller_task_shows_in_the_output_where_the_arguments_hide_it(repo):
    repo.edit("mine.py", "kernel=triple, args=(x,)", "kernel=lambda x, n: triple(x[:, :n]), args=(x, 4096)")
    repo.edit("mine.py", "lambda x: x * 3", "lambda x, n: x[:, :n] * 3")
    repo.edit("mine.py", "((rows, cols))", "((rows, 2 * cols))")
    repo.sim()
    repo.edit("mine.py", "(x, 4096)", "(x, 2048)")
    smaller = repo.sim()
    assert headline(smaller).endswith("0 compared, 1 not compared (1 with a smaller output)")
    assert "shrank from 524,288 to 262,144 elements" in smaller.output
    repo.edit("mine.py", "(x, 2048)", "(x, 4096)")
    assert headline(repo.sim()) == "1 passed; 1 compared, 0 not compared"


@pytest.mark.parametrize("branch", ["feature", "main"])
def test_an_acceptance_covers_no_other_slowdown(repo, branch):
    repo.sim()
    repo.git("checkout", "-B", branch)
    repo.slow()
    repo.trnlab("accept", repo.sim()["scale"]["run_id"], "--reason", "narrow loads")
    repo.edit("kern.py", "STEP = 32", "STEP = 64")
    repo.commit()
    assert repo.sim().status == 0
    repo.edit("kern.py", "STEP = 64", "STEP = 2048")
    repo.edit(
        "kern.py", "    return out", "    for _ in range(3):\n        nisa.dma_copy(dst=out, src=t)\n    return out"
    )
    repo.commit()
    outcome = repo.sim()
    assert outcome["scale"]["metrics"]["estimated_latency_us"] < 30, "it is faster than what was accepted"
    assert statuses(outcome) == (1, "regressed")


def test_the_history_is_found_from_a_subfolder_and_after_the_experiment_was_renamed(repo, monkeypatch):
    repo.sim()
    connection = Store().connection
    for number, experiment in enumerate(dataclasses.astuple(connection.experiments)):
        connection.client.rename_experiment(experiment, f"Our kernels {number}")
    connection.client.create_experiment("trnlab")
    repo.write("docs/page.md", "")
    repo.slow()
    monkeypatch.chdir("docs")
    assert statuses(repo.sim()) == (1, "regressed")


@pytest.fixture
def new_model(repo, tmp_path, monkeypatch):
    """From here on a launch costs 100 µs, in this process and in its workers."""

    def switch():
        patch = (
            "from trnlab.timing import cost_files\n"
            f"cost_files._bundled = lambda chip, table=cost_files.load_costs({str(tmp_path / 'costs.toml')!r}): table\n"
        )
        (tmp_path / "costs.toml").write_text('chip = "trn2"\n[constants]\nlaunch_us = 100')
        (tmp_path / "site").mkdir()
        (tmp_path / "site/sitecustomize.py").write_text(patch)
        monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path / "site"), os.environ.get("PYTHONPATH", "")]))
        table = timing.load_costs(tmp_path / "costs.toml")
        monkeypatch.setattr("trnlab.timing.cost_files._bundled", lambda chip: table)

    return switch


def test_a_new_model_prices_the_baselines_traces_and_acceptances_again(repo, new_model):
    old = repo.sim()["scale"]
    repo.git("checkout", "-b", "feature")
    repo.slow()
    repo.trnlab("accept", repo.sim()["scale"]["run_id"], "--reason", "narrow loads")
    repo.trnlab("prune", "--keep", 0)
    new_model()
    accepted = repo.sim()
    verdict = accepted["scale"]["verdicts"][0]
    assert (verdict["outcome"], "runs again" in accepted.output) == ("accepted", False)
    assert verdict["baseline"] == pytest.approx(
        100 + old["metrics"]["estimated_latency_us"] - old["metrics"]["estimated_launch_us"]
    )
    repo.edit("kern.py", "STEP = 32", "STEP = 16")
    assert "kern.py:13 dma_copy: 1 -> 128 transfers" in repo.sim()["scale"]["message"]


def test_a_baseline_without_traces_is_run_again_under_a_new_model(repo, new_model):
    repo.sim()
    (trace,) = Path("mlruns").rglob("*.trace")
    trace.write_bytes(trace.read_bytes()[:-9])
    new_model()
    repo.slow()
    outcome = repo.sim()
    assert (statuses(outcome), "runs again" in outcome.output) == ((1, "regressed"), True)


def test_each_case_runs_again_at_its_own_baseline_so_that_an_open_regression_stays_one(repo, new_model):
    repo.edit("mine.py", "rows=[128]", "rows=[64, 128]")
    repo.commit()
    repo.sim()
    repo.slow()
    repo.sim()
    repo.trnlab("accept", "#2", "-k", "rows=64", "--reason", "narrow loads")
    shutil.rmtree("trnlab-accepted")
    for trace in Path("mlruns").rglob("*.trace"):
        trace.unlink()
    new_model()
    outcomes = {each["params"]["rows"]: each["verdicts"][0]["outcome"] for each in repo.sim().results}
    assert outcomes == {64: "unchanged", 128: "regressed"}


def test_a_commit_whose_acceptance_only_the_store_has_is_run_again(repo, new_model):
    repo.sim()
    repo.git("checkout", "-b", "feature")
    repo.slow()
    repo.trnlab("accept", repo.sim()["scale"]["run_id"], "--reason", "narrow loads")
    shutil.rmtree("trnlab-accepted")
    for trace in Path("mlruns").rglob("*.trace"):
        trace.unlink()
    new_model()
    assert repo.sim()["scale"]["verdicts"][0]["outcome"] == "accepted"
    repo.edit("kern.py", "STEP = 32", "STEP = 16")
    assert repo.sim().status == 1


def test_traces_over_the_cap_are_left_out_and_that_is_said(repo):
    repo.edit(
        "mine.py", "import trnlab", "import trnlab.backends.launches\ntrnlab.backends.launches.MAX_TRACE_BYTES = 100"
    )
    assert "the traces are not stored" in repo.sim()["scale"]["details"]["not_stored"]
    assert list(Path("mlruns").rglob("*.trace")) == []


def test_the_next_sweep_removes_the_worktree_of_a_killed_one(repo):
    repo.edit("mine.py", "    x = ", "    while 'baseline' in __file__: open(STUCK, 'w').close()\n    x = ")
    repo.edit("mine.py", "import trnlab", f"import trnlab\nSTUCK = {str(repo.folder / 'local')!r}")
    repo.commit()
    with repo.start("simulate", "--lnc", 1, "--baseline", "HEAD") as process:
        try:
            wait_until((repo.folder / "local").exists)
        finally:
            process.send_signal(signal.SIGKILL)
    assert len(list(Path(".git/worktrees").iterdir())) == 1
    assert repo.sim().status == 0
    assert list(Path(".git").glob("worktrees/*")) == []


@pytest.mark.parametrize("table", ["tool.trn-lab", "tool.TrnLab", "trnlab", "tools.trnlab", "tool.trnlabs"])
def test_a_misspelt_table_is_refused(repo, table):
    repo.write("pyproject.toml", SETTINGS.replace("tool.trnlab", table))
    outcome = repo.sim()
    assert (outcome.status, f"[{table}]" in outcome.output) == (2, True)


def test_a_misspelt_default_branch_is_refused_unless_the_clone_may_lack_it(repo, tmp_path, monkeypatch):
    repo.write("pyproject.toml", SETTINGS + 'default_branch = "mian"\n[tool.trnblas]\nthreads = 2')
    repo.commit()
    for name, options in (("whole", []), ("shallow", ["--depth=1"])):
        repo.git("clone", *options, repo.folder.as_uri(), str(tmp_path / name))
    monkeypatch.chdir(tmp_path / "whole")
    outcome = repo.sim()
    assert (outcome.status, "did you mean 'main'?" in outcome.output) == (2, True)
    monkeypatch.chdir(tmp_path / "shallow")
    with pytest.warns(UserWarning, match="did you mean 'main'"):
        assert repo.sim("--tracking-uri", repo.folder / "mlruns").status == 0


def test_a_pattern_that_matches_no_case_is_named(repo):
    rules = "".join(f'[[tool.trnlab.gate.cases]]\nmatch = "{pattern}"\n' for pattern in ("mine/scael*", "mine/*"))
    repo.write("pyproject.toml", SETTINGS + rules)
    output = repo.sim().output
    assert (output.count("matches no case"), "'mine/scael*'" in output) == (1, True)
