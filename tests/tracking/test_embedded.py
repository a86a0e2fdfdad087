"""The store on the local disk: where it may lie, and how it may break."""

import contextlib
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from tests.tracking.stores import new_store, provenance, record, result, script, sync
from trnlab.cases.errors import UnfitEnvironmentError, UsageError
from trnlab.tracking import Store, embedded, library

DATABASE = Path("mlruns/mlflow.db")


def execute(statement, *values):
    with contextlib.closing(sqlite3.connect(DATABASE)) as connection, connection:
        return connection.execute(statement, values).fetchall()


@pytest.mark.parametrize("relocate", [shutil.move, shutil.copytree])
def test_the_store_works_in_any_folder_and_after_a_move(tmp_path, monkeypatch, relocate):
    old, new = tmp_path / "my kérnels 100%", tmp_path / "ci%20cache #2?"
    first, _ = record(Store(new_store(old)), [result()])
    relocate(old / "mlruns", new / "mlruns")
    left_behind = sorted(old.rglob("*"))
    monkeypatch.chdir(new)

    store = Store()
    _, (slower,) = record(store, [result(latency=140, transfers=512)])
    assert "64 -> 512 transfers" in slower.message
    assert sorted(old.rglob("*")) == left_behind
    shutil.rmtree(old)
    report = library.connect(store.connection.uri).download_artifacts(first, "report.html", str(tmp_path))
    assert Path(report).read_text() == "<p>Report</p>"


@pytest.mark.parametrize(
    "uri", ["", "mlruns", "./mlruns/", "file:mlruns", "sqlite:///mlruns/mlflow.db", "file://{}/mlruns"]
)
def test_ways_to_name_the_embedded_store(tmp_path, uri):
    assert Store(uri.format(tmp_path)).connection.database == tmp_path / DATABASE


@pytest.mark.parametrize("uri", ["localhost:5000", "htp://me:hunter2@host", "sqlite://", "sqlite:///:memory:"])
def test_a_uri_that_names_no_store_is_refused(uri):
    with pytest.raises(UsageError, match="cannot track to") as raised:
        Store(uri)
    assert "hunter2" not in str(raised.value)


def test_four_sweeps_on_one_new_store_all_succeed_in_silence():
    command = script("record(Store(), [result(f's/f{n}') for n in range(5)])")
    sweeps = [subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) for _ in range(4)]
    assert [(sweep.communicate()[0], sweep.returncode) for sweep in sweeps] == [("", 0)] * 4
    assert [len(sweep.points) for sweep in Store().history("sim")] == [5] * 4
    assert [path.name for path in Path().iterdir()] == ["mlruns"]
    assert Path("mlruns/.gitignore").read_text() == "*\n"


def test_a_folder_that_was_there_is_not_hidden_from_git(store):
    record(store, [result()])
    assert not Path("mlruns/.gitignore").exists()


def test_an_interrupted_sweep_keeps_its_results_and_is_no_baseline(store, tmp_path):
    (tmp_path / "trace").write_text("kept")
    with contextlib.suppress(KeyboardInterrupt), store.start_sweep(provenance()) as sweep:
        sweep.log(result(artifacts={"trace.txt": tmp_path / "trace"}))
        raise KeyboardInterrupt
    sync(store)  # on a slow machine, the upload may not have been waited for
    run = store.connection.client.get_run(sweep.run_id)
    assert (run.info.status, run.data.tags["verdict"]) == ("KILLED", "interrupted")
    assert store.history("sim") == []
    assert "no pass" in store.read(None).problem
    with pytest.raises(UsageError, match="cannot be a baseline"):
        store.sweep(sweep.run_id)
    (kept,) = store.results(sweep.run_id, tmp_path / "resumed")
    assert {name: path.read_text() for name, path in kept.artifacts.items()} == {"trace.txt": "kept"}


def test_a_killed_sweep_keeps_its_results_and_is_no_baseline(store):
    code = """
        with Store().start_sweep(provenance()) as sweep:
            for n in range(5):
                sweep.log(result(f"s/f{n}"))
            print(sweep.run_id, flush=True)
            input()
    """
    with subprocess.Popen(script(code), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        run_id = process.stdout.readline().strip()
        assert sync(store) == []  # it is still running
        process.send_signal(signal.SIGKILL)
    with next(Path("mlruns/journal").glob("*/sweep/results.jsonl")).open("a") as journal:
        journal.write('{"suite": "cut sho')

    assert len(store.results(run_id)) == 5
    assert [(synced.run_id, synced.verdict) for synced in sync(store)] == [(run_id, "interrupted")]
    assert len(store.results(run_id)) == len(list(store.connection.cases())) == 5
    assert store.history("sim") == []


def older_schema():
    execute("UPDATE alembic_version SET version_num = ?", embedded._schema_revisions()[3])


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda: DATABASE.write_bytes(b"not SQLite" * 500), "damaged"),
        (lambda: DATABASE.write_bytes(DATABASE.read_bytes()[:50_000]), "damaged"),
        (lambda: DATABASE.write_bytes(b""), "damaged"),
        (
            lambda: execute("UPDATE alembic_version SET version_num = 'abcdef012345'"),
            "newer or unknown version of MLflow",
        ),
        (older_schema, "older version of MLflow.*mlflow db upgrade"),
        (lambda: DATABASE.chmod(0o444), "read-only"),
        (lambda: DATABASE.parent.chmod(0o555), "read-only"),
    ],
    ids=["overwritten", "truncated", "emptied", "newer", "older", "read-only file", "read-only folder"],
)
def test_a_broken_store_is_named_and_left_as_it_is(store, damage, cause):
    damage()
    before = DATABASE.read_bytes()
    with pytest.raises(UnfitEnvironmentError, match=cause):
        store.start_sweep(provenance())
    assert DATABASE.read_bytes() == before
    assert list(Path("mlruns").glob("journal/*")) == []


def test_a_baseline_that_lost_its_files_does_not_let_a_sweep_pass(store):
    run_id, _ = record(store, [result()])
    shutil.rmtree(Path("mlruns/mlartifacts/trnlab", run_id))
    with pytest.raises(UnfitEnvironmentError, match=f"damaged: sweep {run_id} has lost"):
        record(store, [result(latency=140)])


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_under_the_journal_is_named(store, tmp_path):
    (tmp_path / "log").write_text("output")
    with store.start_sweep(provenance()) as sweep:
        sweep.log(result("s/kept"))
        target = next(Path("mlruns/journal").iterdir()) / "cases" / "1" / "compiler.log"
        target.parent.mkdir(parents=True)
        target.symlink_to("/dev/full")
        with pytest.raises(UnfitEnvironmentError, match="the disk is full"):
            sweep.log(result("s/lost", artifacts={"compiler.log": tmp_path / "log"}))
        target.unlink()
    assert [r.case for r in store.results(sweep.run_id)] == ["s/kept"]


def test_a_database_that_cannot_grow_is_named_and_loses_nothing(store):
    code = f"""
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, ({DATABASE.stat().st_size + 16384}, {resource.RLIM_INFINITY}))
        record(Store(), [result(f"s/f{{n}}") for n in range(20)])
    """
    done = subprocess.run(script(code), capture_output=True, text=True)
    assert "the disk is full" in done.stdout
    assert "trnlab sync" in done.stderr.splitlines()[-1]
    assert [(synced.verdict, synced.headline[:9]) for synced in sync(store)] == [("passed", "20 passed")]
    assert len(list(store.connection.cases())) == 20


def test_a_run_in_a_newer_format_is_refused(store):
    run_id, _ = record(store, [result()])
    store.connection.client.set_tag(run_id, "trnlab.format", "3")
    with pytest.raises(UnfitEnvironmentError, match=r"format 3.*upgrade trnlab"):
        store.history("sim")
