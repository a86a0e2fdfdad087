"""What runs on the instance, with stand-ins for GitHub and for its runner program."""

import contextlib
import hashlib
import io
import json
import os
import pwd
import runpy
import sys
import tarfile
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import psutil
import pytest

from tests.cli.project import is_running, wait_until
from tests.infra.programs import PATH, ROOT, run, stand_in

INSTANCE = ROOT / "infra/trn2-runner/instance"
SERVICE = runpy.run_path(str(INSTANCE / "serve.py"))
USER = pwd.getpwuid(os.getuid()).pw_name
TOKEN = "github_pat_made_up"
IDLE_S = 0.8
# Each registration's configuration is the script of its life. As in the real runner, a job's worker calls the hook
# and goes on even if that fails.
RUN_SH = b"""#!/bin/bash
job() { GITHUB_EVENT_NAME=$1 bash -c "bash $ACTIONS_RUNNER_HOOK_JOB_STARTED; $2; echo $1 >>finished"; }
eval "$ACTIONS_RUNNER_INPUT_JITCONFIG"
"""
NO_JOB = "sleep 60"


class FakeGitHub(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Api)
        self.url = f"http://127.0.0.1:{self.server_port}/runners"
        self.lives, self.registered, self.busy, self.count, self.outages = [], set(), set(), 0, 0
        self.names, self.lost_answers = set(), 0
        with io.BytesIO() as data:
            with tarfile.open(fileobj=data, mode="w:gz") as archive:
                entry = tarfile.TarInfo("run.sh")
                entry.size, entry.mode = len(RUN_SH), 0o755
                archive.addfile(entry, io.BytesIO(RUN_SH))
            self.archive = data.getvalue()
        self.checksum = hashlib.sha256(self.archive).hexdigest()

    def answer(self, method, path, authorization, body):
        if path == "download":
            return (400, {}) if authorization else (200, self.archive)  # another host, which must not get the token
        if authorization != f"Bearer {TOKEN}":
            return 401, {"message": "Bad credentials"}
        if self.outages:
            self.outages -= 1
            return 503, {}
        if (method, path) == ("GET", "downloads"):
            offer = {"download_url": f"{self.url}/download", "sha256_checksum": self.checksum}
            return 200, [{"os": "linux", "architecture": "arm64"}, {"os": "linux", "architecture": "x64", **offer}]
        if (method, path) == ("POST", "generate-jitconfig") and json.loads(body)["runner_group_id"]:
            if json.loads(body)["name"] in self.names:
                return 409, {"message": "Already exists"}
            self.names.add(json.loads(body)["name"])
            if self.lost_answers:
                self.lost_answers -= 1
                return 502, {}
            self.count += 1
            self.registered.add(self.count)
            life = self.lives.pop(0) if self.lives else NO_JOB
            return 201, {"runner": {"id": self.count}, "encoded_jit_config": life}
        if method == "DELETE" and int(path) in self.busy:
            self.busy.remove(int(path))
            return 422, {}
        if method == "DELETE" and int(path) in self.registered:
            self.registered.remove(int(path))
            return 204, b""
        return 404, {}


class _Api(BaseHTTPRequestHandler):
    def respond(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = self.path.removeprefix("/runners/")
        status, answer = self.server.answer(self.command, path, self.headers["Authorization"], body)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(answer if isinstance(answer, bytes) else json.dumps(answer).encode())

    do_GET = do_POST = do_DELETE = respond

    def log_message(self, *_):
        pass


@pytest.fixture
def github():
    with FakeGitHub() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def serve(github, tmp_path):
    """Serve until idle. Returns the events of the jobs that ran to their end."""

    def serve(*lives, limit_s=30, token=TOKEN):
        github.lives = list(lives)
        runner = SERVICE["Runner"](SERVICE["GitHub"](github.url, token), USER, tmp_path)
        runner.install()
        (tmp_path / "finished").touch()
        SERVICE["serve"](runner, IDLE_S, limit_s)
        assert github.registered == set()
        return (tmp_path / "finished").read_text().split()

    return serve


def test_with_no_job_it_waits_for_the_idle_time_and_leaves(serve, github):
    started = time.monotonic()
    assert serve() == []
    assert time.monotonic() - started >= IDLE_S
    assert github.count == 1


def test_a_job_may_outlast_the_idle_time_which_then_starts_anew(serve, github):
    finished = serve(f"job push 'sleep {2 * IDLE_S}'", "job schedule :", "job workflow_dispatch :")
    assert finished == ["push", "schedule", "workflow_dispatch"]
    assert github.count == 4


def test_a_job_that_is_assigned_at_the_last_moment_is_not_cut_off(serve, github):
    github.busy = {1}
    assert serve(f"sleep {2 * IDLE_S}; job push :") == ["push"]


def test_a_hung_job_is_ended_with_all_that_it_started(serve, tmp_path):
    assert serve("job push 'sleep 60 & echo $! >child; wait'", limit_s=0.5) == []
    with contextlib.suppress(psutil.NoSuchProcess):
        child = psutil.Process(int((tmp_path / "child").read_text()))
        wait_until(lambda: not is_running(child), seconds=10)


@pytest.mark.parametrize("event", ["pull_request", "pull_request_target", "workflow_run", "issue_comment"])
def test_a_job_that_a_fork_can_cause_does_not_run_nor_keep_the_instance_up(serve, github, event):
    assert serve(*[f"job {event} :"] * 100) == []
    assert github.lives


def test_a_runner_that_keeps_crashing_does_not_keep_the_instance_up(serve, github):
    assert serve(*["exit 1"] * 100) == []
    assert github.lives


def test_it_outlives_a_server_error(serve, github):
    github.outages = github.lost_answers = 1  # the second is a registration that landed all the same
    assert serve("job push :") == ["push"]


def test_a_bad_token_and_a_damaged_download_are_named(serve, github):
    with pytest.raises(SystemExit, match=r"(?s)401.*token must be current"):
        serve(token="expired")
    github.archive += b"\0"
    with pytest.raises(SystemExit, match="checksum"):
        serve()
    assert github.count == 0


def test_the_token_comes_from_the_secret_store_and_never_reaches_a_job(aws, github, tmp_path):
    aws.client("secretsmanager").create_secret(Name="service-token", SecretString=f"{TOKEN}\n")
    github.lives = ["job push 'env >environment'"]
    settings = {"TOKEN_SECRET": "service-token", "RUNNERS_API": github.url, "JOB_USER": USER, "JOB_HOME": str(tmp_path)}
    limits = {"IDLE_MINUTES": str(IDLE_S / 60), "JOB_LIMIT_MINUTES": "1"}
    done = run(sys.executable, INSTANCE / "serve.py", env=aws.environment | settings | limits)
    assert done.returncode == 0, done.stderr
    seen = (tmp_path / "environment").read_text()
    assert f"HOME={tmp_path}" in seen
    assert "AWS_" not in seen
    assert TOKEN not in seen + done.stdout + done.stderr


def test_every_boot_shuts_jobs_out_of_the_role_and_a_failed_set_up_is_repeated(tmp_path):
    for program in "systemctl", "iptables", "useradd", "modprobe":
        stand_in(tmp_path / "bin" / program, f'echo {program} "$@" >>calls')
    stand_in(tmp_path / "bin/id", "grep -q useradd calls")
    stand_in(tmp_path / "bin/dpkg-query", "[[ $3 == *tools ]] && echo 2.34.29.0 || echo 2.31.7.0-a1")
    pins = "aws-neuronx-dkms=2.31.8.0 aws-neuronx-tools=2.33.38.0"

    def boot(apt_status):
        stand_in(tmp_path / "bin/apt-get", f'echo apt-get "${{@: -1}}" >>calls; exit {apt_status}')
        settings = {"PATH": f"{tmp_path / 'bin'}:{PATH}", "JOB_USER": "runner", "JOB_HOME": str(tmp_path)}
        return run("bash", INSTANCE / "prepare.sh", cwd=tmp_path, env=settings | {"NEURON_PACKAGES": pins}).returncode

    assert [boot(100), boot(0), boot(100)] == [100, 0, 0]
    calls = (tmp_path / "calls").read_text().splitlines()
    assert calls[-6:-3] == ["apt-get aws-neuronx-dkms=2.31.8.0*", "modprobe --remove neuron", "modprobe neuron"]
    assert [call.split()[0] for call in calls[-3:]] == ["useradd", "iptables", "iptables"]
    assert "--uid-owner runner --jump REJECT" in calls[-1]


def test_the_instance_stops_however_the_service_ends_but_not_for_a_job_that_runs_out_of_memory():
    unit, _, service = (INSTANCE / "trnlab-runner.service").read_text().partition("[Service]")
    assert "OOMPolicy=continue" in service.partition("[Install]")[0].splitlines()
    assert {"SuccessAction=poweroff", "FailureAction=poweroff"} <= set(unit.splitlines())
