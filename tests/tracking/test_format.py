"""`format_1/` was written by trnlab 0.1.0 in another folder. It is never regenerated: a new format adds a folder."""

import contextlib
import json
import re
import shutil
import sqlite3
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.tracking.stores import record, result, sync
from trnlab import settings
from trnlab.cli import main
from trnlab.gate import Acceptance
from trnlab.sweeps.overview import publish
from trnlab.tracking import Store, acceptance, layout, pruning


@pytest.fixture
def old_store():
    """Sweep 1 passed, sweep 2 regressed and was accepted, and sweep 3 is still in the journal."""
    shutil.copytree(Path(__file__).with_name("format_1"), "mlruns")
    with contextlib.closing(sqlite3.connect("mlruns/mlflow.db")) as database:
        database.executescript(Path("mlruns/mlflow.sql").read_text(encoding="utf-8"))
    return Store()


def test_its_results_and_acceptances_are_read(old_store):
    (slower,) = old_store.results("#2")
    assert (slower.format, slower.status, slower.metrics["estimated_latency_us"]) == (1, "regressed", 140)
    assert [(a.by, a.reason) for a in old_store.sweep("#2").acceptances.values()] == [("A. User", "wider mask")]
    assert old_store.provenance("#1").seed == 0
    assert old_store.sweep("#2").file(slower.series, layout.RESULT)


@pytest.mark.parametrize("index_fields", [None, '["what an older gate looked at"]'])
def test_it_serves_as_a_baseline(old_store, index_fields):
    for index in Path("mlruns").rglob(layout.INDEX) if index_fields else ():
        index.write_text(index_fields)
    _, (judged,) = record(old_store, [result(latency=154, transfers=600)])
    assert "+10.0%" in judged.message
    assert "512 -> 600 transfers" in judged.message


def test_it_gets_the_states_and_loses_nothing(old_store):
    connection = old_store.connection
    before = {run.info.run_id: run.data for run in [*connection.sweeps(), *connection.cases()]}
    (regression,) = publish(old_store, settings.load(), pytest.fail).regressions
    assert (regression.state, regression.lines[0].count) == ("accepted", (64, 512))
    assert next(connection.sweeps()).info.run_name.startswith("#2 ACCEPTED")
    (case,) = connection.cases("tags.regression = 'accepted'")
    assert len(list(connection.cases(f"tags.`{layout.CASE}` = '{case.data.tags[layout.CASE]}'"))) == 2
    for run_id, old in before.items():
        new = connection.client.get_run(run_id).data
        assert old.tags.pop(layout.DESCRIPTION) in new.tags[layout.DESCRIPTION]
        assert layout.SWEEP_ID not in old.tags or "[history](" in new.tags[layout.DESCRIPTION]
        for caption in (layout.NAME, "worst"):
            old.tags.pop(caption, None)
        for kind in ("tags", "params", "metrics"):
            assert {name: getattr(new, kind).get(name) for name in getattr(old, kind)} == getattr(old, kind)


def test_its_report_is_drawn_anew_with_its_history_and_what_became_of_it(old_store):
    Path("mlruns/mlartifacts/trnlab", old_store.find("#2")[0], "artifacts", layout.REPORT).write_text("<p>Old</p>")
    said = CliRunner().invoke(main, ["report", "--html", "page.html", "--front-page", "front.html"]).output
    page = Path("page.html").read_text(encoding="utf-8")
    for part in ("1 of 1 closed", "accepted by A. User: wider mask", '"values":[100.0,140.0]', "nisa.dma_copy(x_sb"):
        assert part in page
    assert re.search(r"front page: http\S+/front-page.html", said)


def test_its_journal_is_uploaded(old_store):
    (synced,) = sync(old_store)
    assert (synced.verdict, synced.headline[:8]) == ("passed", "1 passed")


def test_its_regressions_can_be_accepted_and_its_files_pruned(old_store):
    connection = old_store.connection
    run_id = old_store.find("#2")[0]
    for name in connection.client.get_run(run_id).data.tags:
        if name.startswith(layout.ACCEPTED):
            connection.client.delete_tag(run_id, name)
    acceptance.accept(connection, "#2", Acceptance("Ada", "after the upgrade"))
    assert record(old_store, [result(latency=140, transfers=512)])[1][0].status == "passed"

    folder = Path("mlruns/mlartifacts/trnlab", run_id, "artifacts")
    for name in (layout.REPORT, "my-notes.md"):
        (folder / name).write_text("text")
    pruning.prune(connection, lambda sweeps: set(), keep=0, older_than_days=0, dry_run=False)
    assert [(folder / name).exists() for name in (layout.REPORT, "my-notes.md", layout.RESULTS)] == [False, True, True]


def test_its_journal_is_held_to_todays_rule(old_store, monkeypatch):
    (journal,) = Path("mlruns/journal").iterdir()
    line = "nisa.dma_copy(x_sb, x)"
    files = {
        "mine.py": "SHAPES = 1",
        "kernel.py": f"{line}  # MINE-ALONE",
        "pyproject.toml": "[tool.trnlab]\n[tool.other]\nname = 'MINE-ALONE'",
    }
    (journal / "cases/0").mkdir(parents=True)
    for folder in (Path(), journal / "sweep/suites"):
        folder.mkdir(exist_ok=True)
        for name, text in files.items():
            (folder / name).write_text(text)
    for name in ("cases/0/stdout.txt", "cases/0/mismatch.npz", "sweep/report.html", "sweep/suites/gone.csv"):
        (journal / name).write_text("MINE-ALONE")
    (journal / "cases/0/timeline.png").write_bytes(b"\0picture")
    results = journal / "sweep/results.jsonl"
    results.write_text(json.dumps(json.loads(results.read_text()) | {"message": f"at {line}: hush-hush"}) + "\n")
    monkeypatch.setenv("PGPASSWORD", "hush-hush")
    Path(".gitignore").write_text("kernel.py")
    for command in (["init"], ["add", "mine.py", "pyproject.toml"]):
        subprocess.run(["git", *command], check=True, capture_output=True)

    (synced,) = sync(old_store)
    (uploaded,) = old_store.results(synced.run_id)
    assert (uploaded.metrics["estimated_latency_us"], uploaded.profile[0].text) == (140, "")
    assert uploaded.message.endswith("at (source not stored): ***")
    stored = {path.name: path.read_bytes() for path in Path("mlruns").rglob("*") if path.is_file()}
    assert [name for name, content in stored.items() if b"MINE-ALONE" in content or b"hush-hush" in content] == []
    assert (stored["mine.py"], stored["timeline.png"]) == (b"SHAPES = 1", b"\0picture")
    assert old_store.provenance(synced.run_id).sources["kernel.py"].withheld == "git ignores it"


def test_the_changelogs_script_cleans_a_copy_and_its_deleted_runs_and_leaves_the_original(
    old_store, monkeypatch, capsys
):
    connection = old_store.connection
    new = record(old_store, [result()])[0]
    for run in [*connection.sweeps(), *connection.cases("tags.`trnlab.format` = '1'")]:
        for folder, name in (("suites/pkg", "local.py"), ("example-1", "mismatch.npz"), (None, "stdout.txt")):
            Path(name).write_text("MINE-ALONE")
            connection.artifacts(run).log_artifact(name, folder)
    connection.client.delete_run(old_store.find("#1")[0])
    shutil.copytree("mlruns", "copy/mlruns")

    def holders(folder):
        return [path for path in Path(folder).rglob("*.*") if path.read_bytes() == b"MINE-ALONE"]

    changelog = (Path(__file__).parents[2] / "CHANGELOG.md").read_text(encoding="utf-8")
    script = re.search(r"### The store\n.*?```python\n(.*?)```", changelog, re.DOTALL)[1]
    for arguments, left in (([], 15), (["--delete"], 3)):
        monkeypatch.setattr("sys.argv", ["clean.py", *arguments])
        with contextlib.chdir("copy"):
            exec(script, {})
        printed = capsys.readouterr().out
        assert (printed.count(" holds "), printed.count("quotes lines of kernel.py")) == (12, 2)
        assert (len(holders("copy")), len(holders("mlruns"))) == (left, 15)
    assert all(new in path.parts for path in holders("copy"))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///absent.db")
    with pytest.raises(SystemExit, match="no store"):
        exec(script, {})
