"""`format_1/` was written by trnlab 0.1.0 in another folder. It is never regenerated: a new format adds a folder."""

import contextlib
import shutil
import sqlite3
from pathlib import Path

import pytest

from tests.tracking.stores import record, result, sync
from trnlab.gate import Acceptance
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
