"""Over HTTP with basic auth, through outages."""

import contextlib
import uuid

import pytest

import trnlab
from tests.tracking.browsing import fresh_page, live_through_a_regression
from tests.tracking.device_sweeps import follow_a_device_regression
from tests.tracking.servers import PASSWORD, USER, Relay, free_port, tracking_server
from tests.tracking.stores import artifact, provenance, record, result, sync
from tests.tracking.teams import Team
from trnlab.cases.errors import UnfitEnvironmentError
from trnlab.gate import Acceptance
from trnlab.tracking import Store, acceptance, library, pruning, retrying
from trnlab.tracking.server import entry_links

CASES = [f"suite/f[n={n}]" for n in range(3)]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    with tracking_server(folder) as port:
        yield port, folder


@pytest.fixture
def relay(server):
    with Relay(server[0]) as relay:
        yield relay


@pytest.fixture
def remote(relay):
    """Opens the test's own project, with the password typed into the URI unescaped."""
    project = uuid.uuid4().hex
    return lambda: Store(f"http://{USER}:{PASSWORD}@{relay.address}", project)


@pytest.fixture(scope="module")
def page(browser):
    with fresh_page(browser, http_credentials={"username": USER, "password": PASSWORD}) as page:
        yield page


def run_into_outage(store, results, **facts):
    warnings = []
    with store.start_sweep(provenance(**facts), warnings.append) as sweep:
        sweep.history()
        for each in results:
            sweep.log(each)
        with pytest.raises(UnfitEnvironmentError, match="trnlab sync") as raised:
            sweep.finish()
    assert len(warnings) == 1
    return sweep.run_id, warnings[0] + str(raised.value)


def test_the_life_of_a_regression_in_the_server_s_own_ui(server, page, tmp_path):
    address = f"127.0.0.1:{server[0]}"
    team = Team(tmp_path, f"http://{USER}:{PASSWORD}@{address}", "life")
    live_through_a_regression(page, team, lambda: entry_links(team.store.connection, f"http://{address}")["sweeps"])


def test_a_device_sweep_in_the_server_s_own_ui(server, page, project, sdk, monkeypatch):
    monkeypatch.setenv("TRNLAB_WHEEL", trnlab.__file__)  # saves packing a real one
    address = f"127.0.0.1:{server[0]}"
    follow_a_device_regression(page, project, sdk, f"http://{USER}:{PASSWORD}@{address}", f"http://{address}/")


def test_a_second_checkout_gates_accepts_and_prunes(remote, tmp_path, monkeypatch):
    neff = tmp_path / "kernel.bin"
    neff.write_bytes(bytes(range(256)) * 4096)
    first, (logged,) = record(remote(), [result(artifacts={"kernel.bin": neff})])
    (tmp_path / "second").mkdir()
    monkeypatch.chdir(tmp_path / "second")
    store = remote()
    assert artifact(store, first, logged.series, "kernel.bin") == neff.read_bytes()

    second, (slower,) = record(store, [result(latency=140, transfers=512)])
    assert slower.status == "regressed"
    assert "64 -> 512 transfers" in slower.message

    acceptance.accept(store.connection, second[:8], Acceptance("Ada", "wider mask"))
    assert (
        pruning.prune(store.connection, lambda sweeps: set(), keep=1, older_than_days=0, dry_run=False).bytes > 1 << 20
    )
    assert artifact(store, first, logged.series, "kernel.bin") is None
    assert record(store, [result(latency=140, transfers=512)])[1][0].status == "passed"


@pytest.mark.parametrize(
    ("word", "occurrence", "fault"),
    [
        ("runs/create", 1, "lose"),  # the sweep's run exists, but its id never arrived
        ("runs/create", 3, "lose"),  # the same for a case
        ("result.json", 2, "drop"),  # a case is half written
        ("runs/update", 2, "lose"),  # a case is whole, but not known to be
        ("index.jsonl", 1, "drop"),  # all cases are there, the sweep's files are not
        ("runs/set-tag", 1, "lose"),  # everything is there
    ],
)
def test_sync_ends_with_exactly_one_run_each_wherever_the_server_failed(remote, relay, word, occurrence, fault):
    relay.fail_from(word, occurrence, fault)
    run_id, _ = run_into_outage(remote(), [result(case) for case in CASES])
    relay.heal()

    store = remote()
    (synced,) = sync(store, redirect=True)
    assert sync(store, redirect=True) == []
    assert [run.info.run_id for run in store.connection.sweeps()] == [synced.run_id] == [store.find(run_id)[0]]
    cases = list(store.connection.cases())
    assert sorted(run.data.tags["case_id"] for run in cases) == CASES
    assert {run.info.status for run in cases} == {"FINISHED"}
    assert [(r.case, r.run_id) for r in store.results(synced.run_id)] == [(case, synced.run_id) for case in CASES]
    assert len(store.history("sim")) == 1


@pytest.mark.parametrize("fault", ["busy", "lose"])
def test_a_short_outage_at_any_request_is_ridden_out(remote, relay, monkeypatch, fault):
    monkeypatch.setattr(retrying, "PATIENCE_S", 60)
    record(remote(), [result()])
    seen = set()

    def each_kind_of_request_fails_once(path):
        kind = path.partition("?")[0].rpartition("/")[2]
        return None if kind in seen else seen.add(kind) or fault

    relay.fault = each_kind_of_request_fails_once
    store = remote()
    assert record(store, [result(latency=140)])[1][0].status == "regressed"
    assert {"create", "index.jsonl", "set-tag"} < seen
    assert len(store.history("sim")) == len(list(store.connection.sweeps())) == len(list(store.connection.cases())) == 2


def test_a_server_that_is_back_at_the_end_gates_the_sweep(project, relay, tmp_path):
    project.write("pyproject.toml", f"[tool.trnlab]\nexperiment = '{uuid.uuid4().hex}'")
    uri = ("--tracking-uri", f"http://{USER}:{PASSWORD}@{relay.address}")
    project.suite("@trnlab.sweep()\ndef f(rng):\n    open('ran', 'w').close()\n    return doubling(rng, 128, 512)")
    assert project.simulate(*uri).status == 0
    (project.folder / "ran").unlink()
    project.edit("kernels.py", "WIDTH = 512", "WIDTH = 16")
    relay.fault = lambda path: None if (project.folder / "ran").exists() else "busy"
    outcome = project.simulate(*uri)
    assert (outcome.status, outcome["f"]["status"]) == (1, "regressed"), outcome.output
    assert "NOT GATED" not in outcome["f"]["message"]
    assert project.trnlab("accept", outcome["f"]["run_id"], "--reason", "wider", *uri).status == 0


def test_a_server_that_would_leave_artifacts_on_this_disk_is_refused(remote, tmp_path):
    store = remote()
    store.connection.client.create_experiment(store.connection.experiment, str(tmp_path / "artifacts"))
    with pytest.raises(UnfitEnvironmentError, match="--serve-artifacts"):
        store.start_sweep(provenance())
    assert (list(tmp_path.glob("artifacts")), list(tmp_path.glob("mlruns/journal/*"))) == ([], [])
    assert record(remote(), [result()])[1][0].status == "passed", "once the server is set right, nothing is in the way"


def test_a_sweep_that_ran_without_its_baseline_is_gated_by_sync(remote, relay, monkeypatch):
    record(remote(), [result()])
    relay.fault = lambda path: "drop"
    _, said = run_into_outage(remote(), [result(latency=140)])
    assert "NOT gated" in said
    relay.heal()

    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", USER)
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", PASSWORD)
    (synced,) = sync(Store(), redirect=False)  # the journal knows its server
    assert synced.verdict == "regressed"
    assert record(remote(), [result(latency=140)])[1][0].status == "regressed"


def test_a_sweep_that_sync_cannot_gate_is_no_pass_and_no_baseline(remote, relay):
    relay.fault = lambda path: "drop"
    run_into_outage(remote(), [result()], options={"baseline": "main"})
    relay.heal()
    store = remote()
    (synced,) = sync(store, redirect=True)
    assert synced.verdict == "ungated"
    assert [run.data.tags["verdict"] for run in store.connection.cases()] == ["ungated"]
    assert store.history("sim") == []


def test_sync_keeps_the_journal_while_the_server_is_down(tmp_path):
    store = Store(f"http://127.0.0.1:{free_port()}")
    run_id, said = run_into_outage(store, [result()])
    assert "connection refused" in said
    with pytest.raises(UnfitEnvironmentError, match="connection refused"):
        sync(store, redirect=True)
    assert [r.case for r in store.results(run_id)] == [result().case]


def test_a_hung_server_is_given_up_after_one_try_at_the_start_and_one_at_the_end(remote, relay, monkeypatch):
    tries = []
    relay.fault = lambda path: tries.append(path) or "hang"
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "1")
    _, said = run_into_outage(remote(), [result()])
    assert "no answer in time" in said
    assert len(tries) * int(library.ENVIRONMENT["MLFLOW_HTTP_REQUEST_TIMEOUT"]) <= 20


def test_a_wrong_password_is_named_and_not_shown(relay):
    _, said = run_into_outage(Store(f"http://{USER}:not-the-password@{relay.address}"), [result()])
    assert "authentication failed" in said
    assert "not-the-password" not in said


def test_the_password_reaches_no_file_and_no_message(remote, relay, server, tmp_path, capfd):
    store = remote()
    log = tmp_path / "input.log"
    log.write_text(f"connecting to {store.connection.uri} as {PASSWORD}\n")
    leaky = result(message=f"--tracking-uri http://{USER}:{PASSWORD}@host", artifacts={"compiler.log": log})
    relay.fail_from("index.jsonl", 1, "drop")
    _, said = run_into_outage(store, [leaky])
    log.unlink()

    assert "s3cret" not in said + "".join(capfd.readouterr())
    files = [path for folder in (tmp_path, server[1]) for path in folder.rglob("*") if path.is_file()]
    assert sum(path.name == "compiler.log" for path in files) == 2
    for path in files:
        with contextlib.suppress(FileNotFoundError):  # SQLite's own journal comes and goes
            assert b"s3cret" not in path.read_bytes(), path
