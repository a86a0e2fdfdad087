import json
import re
from pathlib import Path
from unittest.mock import ANY

import pytest
from mlflow.entities import ViewType

import trnlab
from trnlab.tracking import Store

TILED = """
@nki.jit
def tiled(x, tile=16, rows=128):
    out = nl.ndarray(x.shape, dtype=x.dtype, buffer=nl.shared_hbm)
    for left in range(0, x.shape[1], tile):
        part = nl.ndarray((rows, tile), dtype=x.dtype, buffer=nl.sbuf)
        nisa.dma_copy(dst=part, src=x[:, left : left + tile])
        nisa.tensor_scalar(dst=part, data=part, op0=nl.multiply, operand0=3.0 if tile >= 256 else 2.0)
        nisa.dma_copy(dst=out[:, left : left + tile], src=part)
    return out

@trnlab.sweep()
def plain(rng):
    return doubling(rng)

@trnlab.sweep()
def f(rng):
    return doubling(rng, 128, 256, **{"kernel": tiled, "space": SPACE} | CHANGES)
"""
SPACE = {"tile": [16, 64, 128, 256], "rows": [128, 129]}
"""129 rows do not fit, and the fastest tile gives wrong numbers."""


def write(project, space=SPACE, changes="{}", more=""):
    project.suite(f"SPACE = {space}\n{TILED}{more}\nCHANGES = {changes}")


def tune(project, *arguments):
    return project.trnlab(
        "tune", "--suite", "mine.py", "--lnc", 1, "--jobs", 1, "--results", "results.jsonl", *arguments
    )


def statuses(lines):
    return {tuple(line["settings"].values()): "best" if line["best"] else line["status"] for line in lines}


def test_the_fastest_correct_setting_wins_and_is_tracked_apart_from_sweeps(project):
    write(project)
    outcome = tune(project)
    assert outcome.status == 0, outcome.output
    assert statuses(outcome.results) == {
        **{(tile, 129): "failed" for tile in SPACE["tile"]},
        (16, 128): "passed",
        (64, 128): "passed",
        (128, 128): "best",
        (256, 128): "failed",
    }
    assert '    kwargs={"tile": 128, "rows": 128}\n' in outcome.output
    assert re.search(r"out tile=16, rows=129 \(and 3 more\): mine.py:\d+: error \[tile-limit\]", outcome.output)
    assert "out tile=256, rows=128: output is wrong" in outcome.output
    assert "present settings (tile=16, rows=128) are estimated at" in outcome.output

    client = Store().connection.client
    runs = client.search_runs([client.get_experiment_by_name("trnlab-tuning").experiment_id])
    (best,) = [run for run in runs if run.data.tags.get("best") == "true"]
    assert (len(runs), best.data.params["settings.tile"]) == (9, "128")
    assert [file.path for file in client.list_artifacts(best.data.tags["mlflow.parentRunId"])] == ["tuning.html"]

    swept = project.simulate("-k", "mine/f")
    assert (swept.status, len(Store().judged_sweeps())) == (0, 1)
    assert {verdict["outcome"] for verdict in swept["f"]["verdicts"]} <= {"new", "no-baseline"}
    (present,) = [line for line in outcome.results if line["settings"] == {"tile": 16, "rows": 128}]
    assert swept["f"]["metrics"]["estimated_latency_us"] == present["metrics"]["estimated_latency_us"]


def test_old_searches_are_pruned_and_trimmed(project):
    write(project, {"tile": [128]})
    for _ in range(3):
        assert "present settings were not among the trials" in tune(project).output
    client = Store().connection.client
    experiments = [client.get_experiment_by_name("trnlab-tuning").experiment_id]
    newest, annotated, _ = searches = [run.info.run_id for run in client.search_runs(experiments, "metrics.trials = 1")]
    client.log_text(annotated, "mine", "notes.txt")

    def files():
        return [[file.path for file in client.list_artifacts(search)] for search in searches]

    assert "and 2 searches" in project.trnlab("prune", "--keep", 1, "--dry-run").output
    assert "searches" not in project.trnlab("prune", "--older-than", 1).output
    assert files() == [["tuning.html"], ["notes.txt", "tuning.html"], ["tuning.html"]]
    assert "2 files of 0 sweeps and 2 searches" in project.trnlab("prune", "--keep", 1).output
    assert files() == [["tuning.html"], ["notes.txt"], []]

    assert project.simulate("-k", "mine/plain", "--trim-store").status == 0
    left = client.search_runs(experiments, run_view_type=ViewType.ALL)
    assert sorted(run.data.tags.get("mlflow.parentRunId", run.info.run_id) for run in left) == sorted(
        2 * [newest, annotated]
    )


def test_a_search_without_arithmetic_still_checks_its_winner(project):
    write(project, {"tile": SPACE["tile"]})
    tuning = trnlab.tune("mine.py", lnc=1, jobs=1, check="best", no_track=True)
    assert statuses(tuning.results) == {(16,): "unchecked", (64,): ANY, (128,): "best", (256,): "failed"}


@pytest.mark.parametrize(
    ("space", "changes", "status", "message"),
    [
        (None, "{}", 2, "none of the chosen cases has a space"),
        ({"tile": []}, "{}", 2, r"mine/f cannot be tuned: .*mine.py:\d+: the space is empty"),
        (SPACE, "{'args': (trnlab.placeholder((128, 256), 'float32'),)}", 2, "no setting could pass the accuracy"),
        ({"tile": [256]}, "{}", 1, "mine/f at LNC 1 has no valid setting among the 1"),
        ({"tile": [64]}, "{'kernel': lambda x, tile: tiled(trnlab.placeholder(x.shape, x.dtype))}", 1, "no valid"),
    ],
)
def test_what_cannot_be_tuned_is_an_error(project, space, changes, status, message):
    write(project, space, changes)
    outcome = tune(project, "--no-track")
    assert (outcome.status, any(line["best"] for line in outcome.results)) == (status, False)
    assert re.search(message, outcome.output), outcome.output


COUNTED = """
def counted(x, tile=16, depth=0):
    with open("calls.txt", "a") as file:
        if file.tell() == 5 and os.path.exists("interrupt"):
            raise KeyboardInterrupt
        file.write(".")
    return tiled(x, tile)
"""


def test_an_interrupted_search_resumes_unless_the_code_has_changed(project):
    def calls_of_a_search(interrupted):
        calls, flag = project.write("calls.txt", ""), project.write("interrupt", "")
        if not interrupted:
            flag.unlink()
        with project.start("tune", "--suite", "mine.py", "--lnc", 1, *arguments) as process:
            output = process.communicate()[0]
        assert process.returncode == (130 if interrupted else 0), output
        return len(calls.read_text()), project.results()

    arguments = ["--no-track", "--debug", "--trials", 8, "--results", "results.jsonl"]
    write(project, {"tile": [32, 64, 128], "depth": list(range(5))}, "{'kernel': counted}", COUNTED)
    assert calls_of_a_search(interrupted=True) == (5, [])
    calls, resumed = calls_of_a_search(interrupted=False)
    assert (calls, len(resumed)) == (3, 8)
    calls_of_a_search(interrupted=True)
    project.edit("kernels.py", "WIDTH = 512", "WIDTH = 256")
    assert calls_of_a_search(interrupted=False) == (8, resumed)


def test_the_measurement_decides(sdk, project):
    write(project, {"tile": [32, 64, 128, 256]})
    sdk.plan("compile", "[NCC_IBIR229] the compiler gives up")
    outcome = tune(project, "--device", 2)
    assert outcome.status == 0, outcome.output
    assert statuses(outcome.results).items() >= {(32,): "passed", (64,): "best", (256,): "failed"}.items()
    assert "out tile=128: on the device: " in outcome.output
    assert [line["settings"] for line in outcome.results if "device_latency_p50_us" in line["metrics"]] == [
        {"tile": 64}
    ]


def test_no_search_is_spent_without_a_device(project):
    write(project)
    outcome = tune(project, "--device", 2)
    assert (outcome.status, "tune [" in outcome.output) == (3, False)


def test_a_secret_in_a_setting_is_masked(project, monkeypatch):
    monkeypatch.setenv("MY_API_TOKEN", "hunter22-hunter22")
    kernel = "{'kernel': lambda x, key: tiled(x, 128) if key == os.environ['MY_API_TOKEN'] else None}"
    write(project, "{'key': [os.environ['MY_API_TOKEN']]}", kernel)
    outcome = tune(project, "--no-track", "--html", "page.html")
    assert outcome.status == 0, outcome.output
    assert "hunter22" not in outcome.output + json.dumps(outcome.results) + (project.folder / "page.html").read_text()


def test_the_manuals_example_picks_what_it_prints(project):
    page = (Path(__file__).parents[2] / "docs/tuning.md").read_text(encoding="utf-8")
    project.write("mine.py", re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    assert re.search(r"    kwargs=.*", page)[0] in tune(project, "--no-track").output
