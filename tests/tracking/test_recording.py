"""What a sweep leaves in the store, as a user's own MLflow script sees it."""

import json
import math
import threading
from pathlib import Path

import pytest

from tests.tracking.stores import new_store, provenance, record, result
from trnlab.cases.errors import UsageError
from trnlab.cases.result import Status
from trnlab.trace import Finding
from trnlab.tracking import Store, library, upload

HOSTILE = [
    "s/f[a='it''s',b=\"q\"]",
    "s/f[a=<script>alert(1)</script>]",
    "s/f[a=100%]",
    "s/f[a=100_]",
    "s/f[a=../../x//y]",
    "s/函数[größe=π]",
    "s/f[a=\0`\n]",
    "s/f[a=" + "x" * 9000 + "1]",
    "s/f[a=" + "x" * 9000 + "2]",
]


def only_case(store):
    (run,) = store.connection.cases()
    return run


def test_a_case_run_holds_its_metrics_findings_samples_and_files(store, tmp_path):
    work = tmp_path / "work"
    work.mkdir()
    files = {name: work / str(n) for n, name in enumerate(["kernel.neff", "failure/inputs.npz", "timeline.png"])}
    for name, path in files.items():
        path.write_bytes(b"\0\xff" + name.encode())
    finding = Finding("sbuf-overflow", "error", "/src/k.py", 41, "needs 300 KiB")
    logged = result(status=Status.FAILED, findings=[finding], samples={"host_latency": [1.2e-12, 3.5]}, artifacts=files)
    with store.start_sweep(provenance()) as sweep:
        sweep.log(logged)
        for path in files.values():
            path.unlink()
        sweep.finish()

    client, run = library.connect(store.connection.uri), only_case(store)
    plain = {name: value for name, value in run.data.metrics.items() if not name.startswith("history/")}
    assert plain == {**logged.metrics, "sweep_no": 1, "severity": 4}
    assert run.data.params == {"rows": "128", "lnc": "1"}
    assert run.info.status == "FAILED"
    assert (run.data.tags["findings"], run.data.tags["cause"]) == ("sbuf-overflow", "k.py:41 sbuf-overflow")
    assert "timeline.png" in run.data.tags["mlflow.note.content"]
    folder = Path(client.download_artifacts(run.info.run_id, "", str(work)))
    assert {name: (folder / name).read_bytes()[2:].decode() for name in files} == {name: name for name in files}
    assert json.loads((folder / "samples.json").read_text())["data"][0] == ["host_latency", 1.2e-12]
    assert json.loads((folder / "findings.json").read_text())["data"][0][:4] == [
        "sbuf-overflow",
        "error",
        "/src/k.py",
        41,
    ]


def test_a_sweep_run_holds_its_provenance_and_verdict(store):
    facts = {"commit": "c0ffee" * 6, "branch": "main", "seed": 7, "versions": {"neuronx-cc": "2.27"}}
    record(store, [result()], **facts)
    run_id, (slower,) = record(store, [result(latency=140, transfers=512)], **facts)
    client = library.connect(store.connection.uri)
    run = client.get_run(run_id)
    assert slower.run_id == run_id
    assert (run.info.run_name, run.info.status) == ("#2 REGRESSED sim c0ffeec0 main", "FAILED")
    listed = '["140.0 µs REGRESSED lnc1 [rows=128]"]'
    assert run.data.params == {"seed": "7", "version.neuronx-cc": "2.27", "cases.suite.double": listed}
    assert run.data.tags["mlflow.source.git.commit"] == facts["commit"]
    assert "kernel.py:84" in run.data.tags["mlflow.note.content"]
    assert {"wheel", "report.html", "results.jsonl", "requirements.txt"} < {
        a.path for a in client.list_artifacts(run_id)
    }
    (case,) = store.connection.cases("tags.verdict = 'regressed'")
    assert case.info.run_name == "REGRESSED +40.0% suite/double[rows=128] lnc1 #2 c0ffeec0"
    assert case.data.metrics["delta_pct"] == pytest.approx(40)
    assert list(Path("mlruns/journal").iterdir()) == []


def test_hostile_names_keep_their_histories_apart(store):
    odd = {"params": {"a=b [%]": "\0", "a=b [@]": 2}, "details": {"../x": "y" * 9000}, "message": "lone \ud800"}
    record(store, [result(case, 100 + 50 * n, **odd) for n, case in enumerate(HOSTILE)])
    _, judged = record(store, [result(case, 100 + 50 * n) for n, case in enumerate(HOSTILE)])
    baselines = [v.baseline for r in judged for v in r.verdicts if v.metric == "estimated_latency_us"]
    assert baselines == [100 + 50 * n for n in range(len(HOSTILE))]
    assert [r.case for r in store.results("#1")] == HOSTILE
    runs = list(store.connection.cases())
    assert len({run.data.tags["series"] for run in runs}) == len(HOSTILE)
    for run in runs:  # what PostgreSQL would refuse
        assert len(run.info.run_name) <= 250
        assert not any("\0" in text for text in [*run.data.tags.values(), *run.data.params.values()])


def test_numbers_come_back_exactly(store):
    metrics = {"tiny": 1.2e-300, "third": 1 / 3, "inf": math.inf, "nan": math.nan, "p(x) %": 1.0}
    run_id, _ = record(store, [result(metrics=metrics)])
    assert repr(store.results(run_id)[0].metrics) == repr(metrics)


def test_logging_does_not_wait_for_the_store(store, monkeypatch):
    uploading, may_go_on = threading.Event(), threading.Event()
    send = upload.Upload._send_case

    def slow_send(*arguments):
        uploading.set()
        assert may_go_on.wait(60)
        return send(*arguments)

    monkeypatch.setattr(upload.Upload, "_send_case", slow_send)
    with store.start_sweep(provenance()) as sweep:
        sweep.log(result("s/a"))
        assert uploading.wait(60)
        sweep.log(result("s/b"))
        assert [r.case for r in sweep.results()] == ["s/a", "s/b"]
        may_go_on.set()
        sweep.finish()
    assert len(list(store.connection.cases())) == 2


def test_a_sweep_without_results_is_a_failure(store):
    run_id, _ = record(store, [])
    assert store.connection.client.get_run(run_id).data.tags["verdict"] == "failed"


def test_runs_are_found_by_prefix_number_or_case(store):
    first, _ = record(store, [result()])
    case = only_case(store).info.run_id
    second, _ = record(store, [result()])
    assert store.find(None) == (second, None)
    assert store.find(first[:10].upper()) == store.find("#1") == (first, None)
    assert store.find(case[:10]) == (first, case)
    assert store.has_run(first)
    assert not store.has_run("origin/main")
    for text in ("0" * 32, "it's", "%", ""):
        with pytest.raises(UsageError, match="no run"):
            store.find(text)


def test_reading_creates_no_store(tmp_path):
    with pytest.raises(UsageError, match="no sweep yet"):
        Store().find(None)
    assert list(tmp_path.iterdir()) == []


def test_backends_and_projects_have_their_own_histories(tmp_path):
    uri = new_store(tmp_path)
    record(Store(uri, "ours"), [result()])
    assert len(Store(uri, "ours").history("sim")) == 1
    assert Store(uri, "ours").history("neuron") == Store(uri, "theirs").history("sim") == []


def test_deleting_the_experiments_in_the_ui_starts_afresh(store):
    record(store, [result()])
    for experiment_id in vars(store.connection.experiments).values():
        store.connection.client.delete_experiment(experiment_id)
    assert record(Store(), [result(latency=140)])[1][0].status == "passed"
