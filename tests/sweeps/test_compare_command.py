"""`trnlab compare` on a checkout and its store."""

import contextlib
import re
import shutil
import sqlite3
from pathlib import Path

import pytest

from tests.gate.results import measured
from tests.sweeps.checkout import KERN, MINE
from tests.tracking.stores import record, result
from trnlab import timing
from trnlab.execution.runner import Runner
from trnlab.tracking import Store

TWINS = (
    MINE.replace("import triple", "import triple\nfrom narrow import narrow")
    + """

@trnlab.sweep(cols=[2048])
def other(rng, cols):
    x = rng.standard_normal((128, cols)).astype("float32")
    return trnlab.Case(kernel=narrow, args=(x,), reference=lambda x: x * 3)
"""
)


def compare(repo, *arguments):
    return repo.trnlab("compare", "--jobs", 1, *arguments)


def change(outcome):
    return float(re.search(r"estimated latency (\S+)%", outcome.output.splitlines()[-1])[1])


def test_a_stored_commit_is_read_and_another_is_run(repo):
    before = repo.sim().results[0]["metrics"]["estimated_latency_us"]
    repo.slow()
    ran = compare(repo, "HEAD~1", "HEAD", "--html", "local.html", "--markdown", "local.md")
    assert (ran.status, "A: HEAD~1 (sweep #1" in ran.output, "B: HEAD (simulated now" in ran.output) == (0, True, True)
    assert re.search(r"kern.py:13 dma_copy .* 1 -> 64 transfers", ran.output)
    assert "1 -> 64 transfers" in (repo.folder / "local.md").read_text()
    assert all(part in (repo.folder / "local.html").read_text() for part in ("STEP = 32", '"panels"'))

    after = repo.sim().results[0]["metrics"]["estimated_latency_us"]
    back = compare(repo, "#2", "#1")
    assert change(back) == pytest.approx(100 * (before / after - 1), abs=0.06)
    assert ("faster" in back.output, "simulated now" in back.output) == (True, False)

    own = timing.cost_table("trn2").chip.launch_us + 100
    repo.write("local.toml", f'chip = "trn2"\n[constants]\nlaunch_us = {{ value = {own}, source = "a test" }}')
    priced = compare(repo, "#1", "#2", "--costs", "local.toml")
    assert change(priced) == pytest.approx(100 * ((after + 100) / (before + 100) - 1), abs=0.06)
    assert ("from their traces" in priced.output, "simulated now" in priced.output) == (True, False)


def test_two_kernels_of_the_working_tree_need_no_store(repo):
    shutil.rmtree(repo.folder / "mlruns")
    repo.add({"mine.py": TWINS, "narrow.py": KERN.replace("2048", "32").replace("triple", "narrow")})
    assert "add `--in .`" in compare(repo, "narrow", "triple").output
    outcome = compare(repo, "narrow", "triple", "--in", ".", "--lnc", 1)
    assert re.search(r"narrow.py:13 -> kern.py:13 dma_copy .* 64 -> 1 transfer", outcome.output)
    assert (change(outcome) < -50, (repo.folder / "mlruns").exists()) == (True, False)


@pytest.mark.parametrize("source", ["commit", "store"])
def test_an_estimate_without_a_trace_is_made_again_from_its_code(repo, source, monkeypatch):
    if source == "store":
        repo.edit("kern.py", "STEP = 2048", "STEP = 1024")
    with monkeypatch.context() as old:
        run, as_then = Runner.run, {"traces": [], "artifacts": {}, "model_version": "older"}
        old.setattr(Runner, "run", lambda *arguments: run(*arguments).model_copy(update=as_then))
        repo.sim()
    repo.git("checkout", "kern.py")
    repo.slow()
    outcome = compare(repo, "#1", "HEAD")
    assert "so its code runs again" in outcome.output
    assert f"{2 if source == 'store' else 1} -> 64 transfers" in outcome.output, outcome.output


def test_sweeps_of_the_release(repo):
    shutil.rmtree("mlruns")
    shutil.copytree(Path(__file__).parents[1] / "tracking/format_1", "mlruns")
    with contextlib.closing(sqlite3.connect("mlruns/mlflow.db")) as database:
        database.executescript(Path("mlruns/mlflow.sql").read_text(encoding="utf-8"))
    outcome = compare(repo, "#1", "#2")
    assert (change(outcome), "64 -> 512 transfers" in outcome.output, "not today's" in outcome.output) == (
        40,
        True,
        True,
    )
    record(Store(), [result(model_version="another")])
    unpriced = compare(repo, "#1", Store().find(None)[0], "--markdown", "local.md")
    assert (unpriced.status, "could not be made again" in unpriced.output) == (2, True)


def test_device_sweeps_and_the_run_of_one_case(repo):
    def timed(case, us):
        return measured(us, case=f"suite/{case}", profile=[], method="nrt")

    store = Store()
    record(store, [timed("f", 100), timed("g", 100)], backend="neuron")
    record(store, [timed("f", 50), timed("g", 104)], backend="neuron")
    record(store, [result("suite/f")])
    assert "1 faster, 1 within the noise; device latency -27.9%" in compare(repo, "#1", "#2").output
    mixed = compare(repo, "#2", "#3")
    assert (mixed.status, "A has the device latency and B has the estimated latency" in mixed.output) == (2, True)
    (case,) = (run for run in store.connection.cases() if run.data.metrics.get("delta_pct", 0) < -40)
    assert "1 faster, 1 only in A; device latency -50.0%" in compare(repo, "#1", case.info.run_id).output


def test_names_that_say_too_little_or_too_much(repo):
    store = Store()
    first, _ = record(store, [result("a/gone[rows=128]")])
    cases = [("a/f[rows=128]", ["fast"]), ("b/f[rows=128]", ["naive"]), ("b/g[rows=128]", ["fast", "helper"])]
    record(store, [result(case, kernels=kernels) for case, kernels in cases])
    for branch in ("fast", "naive", first[:6]):
        repo.git("branch", branch)
    for *arguments, words in [
        ("#1", "#2", "have no case in common: sweep #1 has a/gone[rows=128] at LNC 1"),
        ("#1", "#7", "'#7' is neither a run in"),
        ("1", "2", "written '#1'"),
        (first[:6], "#2", f"write run:{first[:6]} or commit:{first[:6]}"),
        ("run:main", "#2", "'main' is not a run"),
        ("fast", "naive", "name both commits and kernels of sweep #2"),
        ("g", "helpr", "did you mean helper?"),
        ("f", "g", "write one of a/f, b/f"),
        ("helper", "fast", "every case of helper in sweep #2 is also one of fast"),
        ("main", "g", "give two of one kind"),
        ("f", "g", "--in", "nowhere", "--in 'nowhere' is neither"),
        ("main", "main", "--backend", "neuron", "no neuron sweep of main"),
    ]:
        outcome = compare(repo, *arguments)
        assert (outcome.status, words in outcome.output) == (2, True), outcome.output
    assert "2 the same" in compare(repo, "naive", "fast", "--in", "#2").output
