"""Accepting regressions, and pruning."""

import pytest

from tests.tracking.stores import artifact, record, result
from trnlab.cases.errors import UsageError
from trnlab.cases.result import Status
from trnlab.sweeps import accepting
from trnlab.tracking.pruning import prune


def accept(connection, run, **signature):
    return accepting.accept(run, **signature, keywords=(), token=None, tracking_uri=connection.uri).entries


def both(latency):
    return [result(case, latency, transfers=int(latency)) for case in ("s/a", "s/b")]


def statuses(store, results):
    return [judged.status.value for judged in record(store, results)[1]]


def test_an_acceptance_records_who_and_why_and_restarts_the_level(store):
    record(store, both(100))
    run_id, _ = record(store, both(140))
    assert statuses(store, both(140)) == ["regressed"] * 2
    assert len(accept(store.connection, run_id[:8], by="Ada", reason="it's <b>wider</b>")) == 2

    (acceptance,) = set(store.sweep(run_id).acceptances.values())
    assert (acceptance.by, acceptance.reason) == ("Ada", "it's <b>wider</b>")
    shown = [run.info.run_name for run in store.connection.cases("tags.accepted_by = 'Ada'")]
    assert sorted(shown) == [f"ACCEPTED +40.0% s/{case} lnc1 #{number}" for case in "ab" for number in (2, 3)]
    assert statuses(store, both(140)) == ["passed"] * 2
    assert statuses(store, both(150)) == ["regressed"] * 2


def test_accepting_one_case_leaves_the_others_regressed(store):
    record(store, both(100))
    record(store, both(140))
    (case,) = store.connection.cases("tags.verdict = 'regressed'", "tags.case_id = 's/b'")
    accept(store.connection, case.info.run_id, by="Ada", reason="wider")
    assert statuses(store, both(140)) == ["regressed", "passed"]


def test_what_cannot_be_accepted(store):
    run_id, _ = record(store, [result(status=Status.FAILED)])
    with pytest.raises(UsageError, match="no regression to accept"):
        accept(store.connection, run_id, by="Ada", reason="please")
    with pytest.raises(UsageError, match="--reason"):
        accept(store.connection, run_id, by="Ada", reason=" ")


def test_prune_frees_old_files_and_keeps_metrics_and_baselines(store, tmp_path):
    (tmp_path / "file").write_bytes(bytes(100_000))
    files = dict.fromkeys(["timeline.png", "profile/kernel.ntff"], tmp_path / "file")
    first, middle, last = (record(store, [result(artifacts=files)])[0] for _ in range(3))
    newest, _ = record(store, [result("s/other", artifacts=files)])
    metrics = [run.data.metrics for run in store.connection.cases()]

    def size():
        return sum(path.stat().st_size for path in (tmp_path / "mlruns/mlartifacts").rglob("*") if path.is_file())

    before = size()
    assert prune(store.connection, lambda sweeps: set(), keep=1, older_than_days=1, dry_run=False).files == 0
    planned = prune(store.connection, lambda sweeps: set(), keep=1, older_than_days=0, dry_run=True)
    assert size() == before
    assert prune(store.connection, lambda sweeps: set(), keep=1, older_than_days=0, dry_run=False) == planned
    assert before - size() == planned.bytes > 400_000

    series = result().series
    assert [bool(artifact(store, run, series, "timeline.png")) for run in (first, middle, last)] == [True, False, True]
    assert artifact(store, last, series, "profile/kernel.ntff") is None
    assert artifact(store, newest, result("s/other").series, "profile/kernel.ntff")
    assert [run.data.metrics for run in store.connection.cases()] == metrics
    assert "64 -> 512 transfers" in record(store, [result(latency=140, transfers=512)])[1][0].message
