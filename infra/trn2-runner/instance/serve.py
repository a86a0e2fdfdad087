"""Take jobs from GitHub, each under a single-use registration, until none has come for the idle time.

This runs as root and keeps the GitHub token to itself. However it ends, systemd then stops the instance.
"""

import contextlib
import hashlib
import os
import pwd
import signal
import subprocess
import time
import uuid
from http import HTTPStatus
from pathlib import Path
from typing import Any

import boto3
import requests
from requests.adapters import HTTPAdapter, Retry

LABELS = ["self-hosted", "trn2"]
PATH = "/opt/aws/neuron/bin:/usr/local/bin:/usr/bin:/bin"
TIMEOUT_S = 60
RETRIES = 6
OUTAGES = (500, 502, 503, 504)
PAUSE_AFTER_CRASH_S = 10


class GitHub:
    """One repository's runners."""

    def __init__(self, url: str, token: str) -> None:
        self._url = url
        self._headers = {"Authorization": f"Bearer {token}", "Accept": "application/vnd.github+json"}
        self._session = requests.Session()
        retry = Retry(total=RETRIES, backoff_factor=1, status_forcelist=OUTAGES)  # which never repeats a POST
        for scheme in "https://", "http://":
            self._session.mount(scheme, HTTPAdapter(max_retries=retry))

    def download(self) -> bytes:
        """The current release of the runner. It is not pinned, because GitHub turns old ones away."""
        offers = self._call("GET", "downloads").json()
        offer = next(each for each in offers if (each["os"], each["architecture"]) == ("linux", "x64"))
        archive = self._session.get(offer["download_url"], timeout=TIMEOUT_S).content
        if hashlib.sha256(archive).hexdigest() != offer["sha256_checksum"]:
            raise SystemExit(f"{offer['download_url']} does not match its checksum")
        return archive

    def register(self) -> tuple[int, str]:
        """A new runner's id, and the configuration that is good for one job.

        An attempt may land although its answer is lost, and GitHub refuses a name twice. So each has a new one.
        """
        for attempt in range(RETRIES + 1):
            time.sleep(2**attempt // 4)
            runner = {"name": f"trn2-{uuid.uuid4().hex[:8]}", "runner_group_id": 1, "labels": LABELS}
            with contextlib.suppress(requests.ConnectionError, requests.Timeout):
                answer = self._call("POST", "generate-jitconfig", runner, expected=(HTTPStatus.CONFLICT, *OUTAGES))
                if answer.ok:
                    return answer.json()["runner"]["id"], answer.json()["encoded_jit_config"]
        raise SystemExit(f"GitHub registered no runner in {RETRIES + 1} attempts")

    def remove(self, runner: int) -> bool:
        """False if it has a job. Once this is True, no job can reach it."""
        gone, busy = HTTPStatus.NOT_FOUND, HTTPStatus.UNPROCESSABLE_ENTITY
        return self._call("DELETE", str(runner), expected=(gone, busy)).status_code != busy

    def _call(self, method: str, path: str, body: Any = None, expected: tuple[int, ...] = ()) -> requests.Response:
        url = f"{self._url}/{path}"
        answer = self._session.request(method, url, json=body, headers=self._headers, timeout=TIMEOUT_S)
        if not answer.ok and answer.status_code not in expected:
            advice = "\nThe token must be current, with write access to the repository's administration."
            refused = answer.status_code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)
            raise SystemExit(
                f"GitHub answered {answer.status_code} to {method} {url}: {answer.text[:200]}{advice * refused}"
            )
        return answer


class Runner:
    """GitHub's runner program, under the unprivileged user."""

    def __init__(self, github: GitHub, user: str, home: Path) -> None:
        self._github = github
        self._home = home
        self._admitted = home / ".job-admitted"
        account = pwd.getpwnam(user)
        self._as_user: dict[str, Any] = {"user": account.pw_uid, "group": account.pw_gid, "cwd": home}
        self._environment = {
            "HOME": str(home),
            "USER": user,
            "LANG": "C.UTF-8",
            "PATH": PATH,
            "ACTIONS_RUNNER_HOOK_JOB_STARTED": str(Path(__file__).resolve().with_name("admit.sh")),
        }

    def install(self) -> None:
        unpack = "rm -rf actions-runner && mkdir actions-runner && tar -xzf - -C actions-runner"
        archive = self._github.download()
        subprocess.run(["sh", "-c", unpack], input=archive, env=self._environment, check=True, **self._as_user)

    def take_job(self, wait_s: float, limit_s: float) -> bool:
        """Wait for one job and run it. False if none came."""
        self._admitted.unlink(missing_ok=True)
        runner, configuration = self._github.register()
        environment = {**self._environment, "ACTIONS_RUNNER_INPUT_JITCONFIG": configuration}
        command = [self._home / "actions-runner/run.sh"]
        process = subprocess.Popen(command, env=environment, start_new_session=True, **self._as_user)
        try:
            if not _ends(process, wait_s) and (self._admitted.exists() or not self._github.remove(runner)):
                _ends(process, limit_s)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # with whatever the job left holding a core
            process.wait()
        self._github.remove(runner)
        return self._admitted.exists()


def _ends(process: subprocess.Popen[bytes], seconds: float) -> bool:
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(seconds)
    return process.returncode is not None


def serve(runner: Runner, idle_s: float, limit_s: float) -> None:
    """Only an admitted job restarts the clock, so neither crashes nor refused jobs keep the instance up."""
    deadline = time.monotonic() + idle_s
    while (left_s := deadline - time.monotonic()) > 0:
        if runner.take_job(left_s, limit_s):
            deadline = time.monotonic() + idle_s
        else:
            time.sleep(min(PAUSE_AFTER_CRASH_S, idle_s / 10))


def main() -> None:
    settings = os.environ
    token = boto3.client("secretsmanager").get_secret_value(SecretId=settings["TOKEN_SECRET"])["SecretString"]
    runner = Runner(GitHub(settings["RUNNERS_API"], token.strip()), settings["JOB_USER"], Path(settings["JOB_HOME"]))
    runner.install()
    serve(runner, 60 * float(settings["IDLE_MINUTES"]), 60 * float(settings["JOB_LIMIT_MINUTES"]))
    print(f"No job for {settings['IDLE_MINUTES']} minutes: stopping")


if __name__ == "__main__":
    main()
