"""MLflow, PostgreSQL and SeaweedFS as the Compose file configures them, used by a team."""

import hashlib
import json
import random
import re
import tempfile
from pathlib import Path
from types import SimpleNamespace

import psutil
import psycopg2
import pytest
import requests

from tests.cli.project import PASSING, Project
from tests.infra.compose import LOOPBACK, Deployment, Processes
from tests.infra.programs import run
from trnlab.tracking import Store

PUBLIC_HOST = "mlflow.example.com"
USERS = {"pipeline": "the p@ss/word#of-ci", "dana": "dana's own password"}
SEARCH = "api/2.0/mlflow/experiments/search?max_results=5"
LEAKY = """
@trnlab.sweep(name=["it's <b>50%</b> é/中"])
def leaky(rng, name):
    raise RuntimeError("no \\0 way in with " + os.environ["MLFLOW_TRACKING_PASSWORD"])
"""


@pytest.fixture(scope="module")
def server():
    with tempfile.TemporaryDirectory() as folder:  # pytest's folders are closed to the database's user
        Path(folder).chmod(0o755)
        deployment = Deployment(Path(folder, "server"))
        (deployment.folder / ".env").write_text("WORKERS=1\n")
        assert deployment.up(PUBLIC_HOST).returncode == 0
        server = Processes(deployment)
        server.secrets = {name: text for name, text in deployment.settings.items() if name.endswith(("WORD", "KEY"))}
        server.admin = ("admin", server.secrets["ADMIN_PASSWORD"])
        try:
            server.start("storage", "database", "mlflow")
            for name, password in USERS.items():
                add_user(server, name, password, by=server.admin).raise_for_status()
            yield server
        finally:
            server.close()


def add_user(server, name, password, by):
    """Through the form at /signup."""
    with requests.Session() as browser:
        browser.auth = by
        page = browser.get(f"{server.uri}/signup")
        if not page.ok:
            return page
        action, token = re.search(r'action="(.*?)".*?name="csrf_token" value="(.*?)"', page.text, re.DOTALL).groups()
        return browser.post(server.uri + action, {"username": name, "password": password, "csrf_token": token})


def sign_in(monkeypatch, server, user, project):
    monkeypatch.chdir(project.folder)
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server.uri)
    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", user)
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", USERS[user])


@pytest.fixture(scope="module")
def team(server, tmp_path_factory):
    """CI sweeps main. Then another user, in another checkout, slows the kernel and adds a case that leaks."""
    folder = tmp_path_factory.mktemp("team")
    wheel = folder / "trnlab-0-py3-none-any.whl"
    wheel.write_bytes(random.Random(0).randbytes(20 * 2**20 + 1))  # large enough to reach S3 in several parts
    first = Project(folder / "first")
    first.suite()
    first.git("init", "--initial-branch=main")
    first.git("add", "mine.py", "kernels.py")
    first.git("commit", "--message=Start")
    first.git("clone", ".", folder / "second")
    second = Project(folder / "second")
    second.git("switch", "--create", "narrow")
    second.edit("kernels.py", "WIDTH = 512", "WIDTH = 16")
    second.suite(PASSING + LEAKY)
    second.git("commit", "--all", "--message=Narrow the tiles")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("TRNLAB_WHEEL", str(wheel))
        sign_in(monkeypatch, server, "pipeline", first)
        baseline = first.simulate()
        sign_in(monkeypatch, server, "dana", second)
        change = second.simulate()
    return SimpleNamespace(baseline=baseline, change=change, checkout=second, wheel=wheel)


@pytest.fixture
def store(server, team, monkeypatch):
    sign_in(monkeypatch, server, "dana", team.checkout)
    return Store().connection


def test_a_second_checkout_is_gated_against_the_first(team):
    assert team.baseline.status == 0, team.baseline.output
    assert team.change.status == 1, team.change.output
    assert [result["status"] for result in team.change.results] == ["regressed", "regressed", "error"]
    slowed = team.change.results[0]
    (verdict,) = [verdict for verdict in slowed["verdicts"] if verdict["outcome"] == "regressed"]
    assert verdict["compared_with"] == [team.baseline.results[0]["run_id"]]
    assert team.checkout.site("kernels.py", "dma_copy(dst=tile") in slowed["message"]


def test_runs_are_in_postgresql_and_artifacts_in_s3(server, team):
    login = server.environment("mlflow")
    count = run("psql", "--tuples-only", "--no-align", "--command=SELECT count(*) FROM runs", env=login)
    sweeps, front_page = 2, 1
    assert int(count.stdout) == sweeps + front_page + len(team.baseline.results) + len(team.change.results)
    in_storage = sum(file.stat().st_size for file in (server.folder / "volumes/storage").glob("artifacts*.dat"))
    assert in_storage > 2 * team.wheel.stat().st_size


def test_artifacts_download_whole(store, team, tmp_path):
    sweep = store.client.get_run(team.baseline.results[0]["run_id"])
    fetched = store.download(sweep, f"wheel/{team.wheel.name}", tmp_path)
    assert hashlib.sha256(fetched.read_bytes()).digest() == hashlib.sha256(team.wheel.read_bytes()).digest()
    lines = store.download(sweep, "results.jsonl", tmp_path).read_text().splitlines()
    assert [json.loads(line)["metrics"] for line in lines] == [result["metrics"] for result in team.baseline.results]


def test_no_credential_reaches_a_log_a_tag_or_an_artifact(server, store, team, tmp_path):
    assert "way in with ***" in team.change["leaky"]["message"]
    for each in [*store.sweeps(), *store.cases()]:
        (tmp_path / each.info.run_id).mkdir()
        store.artifacts(each).download_artifacts("", str(tmp_path / each.info.run_id))
    files = [*tmp_path.rglob("*"), *team.checkout.folder.rglob("*"), *map(server.log, server.running)]
    places = {str(file): file.read_bytes() for file in files if file.is_file()}
    places["console"] = (team.baseline.output + team.change.output).encode()
    places["database"] = run("pg_dump", env=server.environment("mlflow")).stdout.encode()
    places["command lines"] = repr([process.cmdline() for process in processes(server)]).encode()
    assert b"way in with ***" in places["database"]
    assert sum(name.endswith("report.html") for name in places) == 2
    secrets = [*server.secrets.values(), *USERS.values()]
    assert [name for name, data in places.items() if any(secret.encode() in data for secret in secrets)] == []


def test_a_client_without_credentials_is_refused(server, store, team, monkeypatch):
    location = store.client.get_run(team.baseline.results[0]["run_id"]).info.artifact_uri.partition(":/")[2]
    for path in "", SEARCH, f"api/2.0/mlflow-artifacts/artifacts/{location}/results.jsonl":
        logins = (None, ("admin", "password1234"), ("dana", USERS["pipeline"]), ("dana", USERS["dana"]))
        statuses = [requests.get(f"{server.uri}/{path}", auth=login).status_code for login in logins]
        assert statuses == [401, 401, 401, 200]
    monkeypatch.delenv("MLFLOW_TRACKING_PASSWORD")
    refused = team.checkout.trnlab("report")
    assert (refused.status, "authentication failed" in refused.output) == (3, True)


def test_a_user_reads_the_report_in_a_browser(server, team, browser):
    page = browser.new_page(http_credentials={"username": "dana", "password": USERS["dana"]})
    page.route(lambda url: url.startswith("http") and not url.startswith(server.uri), lambda route: route.abort())
    page.goto(re.search(r"report: (\S+)", team.change.output)[1], timeout=120_000)
    page.frame_locator("iframe").get_by_text("mine/double[rows=256]").first.wait_for(timeout=120_000)


def test_only_the_admin_adds_users(server):
    assert add_user(server, "guest", "a long enough password", by=None).status_code == 401
    assert add_user(server, "guest", "a long enough password", by=("dana", USERS["dana"])).status_code == 403


def test_the_database_and_the_storage_have_their_own_locks(server):
    assert requests.get(f"http://{LOOPBACK}:{server.ports['storage']}/artifacts").status_code == 403
    with pytest.raises(psycopg2.OperationalError, match="password authentication failed"):
        psycopg2.connect(host=LOOPBACK, port=server.ports["database"], user="mlflow", password="mlflow")


def test_the_public_name_is_served_and_no_other(server):
    def status(host):
        headers = {"Host": host, "Origin": f"https://{host}"}
        url = f"{server.uri}/ajax-api/2.0/mlflow/runs/search"
        return requests.post(url, json={"experiment_ids": ["0"]}, headers=headers, auth=server.admin).status_code

    assert (status(PUBLIC_HOST), status("other.example.com")) == (200, 403)
    assert server.passes_health_check("mlflow")


def test_every_port_follows_the_listen_setting(server):
    sockets = [each for process in processes(server) for each in process.net_connections()]
    assert {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN} == {LOOPBACK}


def test_a_client_may_track_straight_to_postgresql_and_s3_once_it_names_the_bucket(server, project, monkeypatch):
    login = server.environment("mlflow")
    assert run("psql", "--command=CREATE DATABASE direct", env=login).returncode == 0
    for name, value in login.items():
        if name.startswith(("AWS_", "MLFLOW_S3_")):
            monkeypatch.setenv(name, value)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("TRNLAB_WHEEL", __file__)
    uri = "postgresql://{PGUSER}:{PGPASSWORD}@{PGHOST}:{PGPORT}/direct".format(**login)
    project.suite()
    refused = project.simulate("--tracking-uri", uri)
    assert (refused.status, "TRNLAB_ARTIFACTS_URI=s3://" in refused.output) == (3, True), refused.output
    assert "simulate [" not in refused.output
    monkeypatch.setenv("TRNLAB_ARTIFACTS_URI", "s3://artifacts/direct")
    assert project.simulate("--tracking-uri", uri, "-k", "rows=256").status == 0
    project.edit("kernels.py", "WIDTH = 512", "WIDTH = 16")
    slower = project.simulate("--tracking-uri", uri, "-k", "rows=256")
    assert [result["status"] for result in slower.results] == ["regressed"], slower.output
    assert login["PGPASSWORD"] not in refused.output + slower.output


def test_users_accept_and_prune_each_others_sweeps_after_a_restart(server, team, monkeypatch):
    server.stop("database")
    server.start("database")
    sign_in(monkeypatch, server, "pipeline", team.checkout)
    accepted = team.checkout.trnlab("accept", team.change.results[0]["run_id"], "--reason", "It must be narrow")
    assert accepted.status == 0, accepted.output
    sign_in(monkeypatch, server, "dana", team.checkout)
    team.checkout.git("switch", "--force-create", "main")  # once it is merged, the first sweep is no baseline
    team.checkout.git("remote", "remove", "origin")
    pruned = team.checkout.trnlab("prune", "--keep", 1)
    assert pruned.status == 0, pruned.output
    store = Store().connection
    sweep = store.client.get_run(team.baseline.results[0]["run_id"])
    assert "results.jsonl" in {entry.path for entry in store.artifacts(sweep).list_artifacts()}
    assert store.artifacts(sweep).list_artifacts("wheel") == []
    refused = team.checkout.trnlab("reproduce", sweep.info.run_id)  # the storage still lists the emptied folder
    assert (refused.status, "prune" in refused.output) == (2, True), refused.output


def processes(server):
    return [each for process in server.running.values() for each in (process, *process.children(recursive=True))]
