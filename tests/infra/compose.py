"""The tracking server's Compose services, run as processes on loopback with their own scripts and environment."""

import contextlib
import json
import os
import pwd
import random
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import psutil
import requests

from tests.cli.project import wait_until
from tests.infra.programs import PATH, ROOT, need, run, stand_in

LOOPBACK = "127.0.0.1"
STORAGE_PORTS = 8


class Deployment:
    """A copy of infra/tracking-server/."""

    def __init__(self, folder):
        self.compose = need("docker-compose")
        self.folder = shutil.copytree(ROOT / "infra/tracking-server", folder, ignore=shutil.ignore_patterns(".env"))
        stand_in(folder / "bin/docker", f'shift; exec "{self.compose}" config --quiet')

    def up(self, *arguments):
        """The real script, with a `docker compose` that checks the configuration and starts nothing."""
        return run(self.folder / "up", *arguments, env={"PATH": f"{self.folder / 'bin'}:{PATH}"})

    def config(self):
        return run(self.compose, "config", "--format=json", cwd=self.folder, env={"PATH": PATH})

    @property
    def services(self):
        return json.loads(self.config().stdout)["services"]

    @property
    def settings(self):
        return dict(line.split("=", 1) for line in (self.folder / ".env").read_text().splitlines())


class Processes:
    """What Docker would do, but for addresses, ports and mounts, which are moved to loopback and to a folder."""

    def __init__(self, deployment):
        need("weed")
        self.path = f"{Path(need('postgres')).resolve().parent}:{PATH}"
        self.folder, self.services = deployment.folder, deployment.services
        self.running = {}
        first = _free_ports(2 + STORAGE_PORTS)
        self.ports = {"mlflow": first, "database": first + 1, "storage": first + 2}
        self.uri = f"http://{LOOPBACK}:{first}"

    def start(self, *names):
        for name in names:
            service = self.services[name]
            home = self.folder / "volumes" / name
            home.mkdir(parents=True, exist_ok=True)
            user = {}
            if "user" in service and os.geteuid() == 0:  # PostgreSQL refuses to run as root
                nobody = pwd.getpwnam("nobody")
                user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
                os.chown(home, nobody.pw_uid, nobody.pw_gid)
            command = [self._mounted(name, word) for word in service["entrypoint"]]
            with self.log(name).open("a") as log:
                self.running[name] = psutil.Popen(
                    command, cwd=home, env=self.environment(name), stdout=log, stderr=subprocess.STDOUT, **user
                )
            if name == "database":
                self._wait_for(name, lambda: self.passes_health_check("database"))
            elif name == "mlflow":
                self._wait_for(name, self._answers)

    def stop(self, name):
        self.running[name].send_signal(signal.Signals[self.services[name].get("stop_signal", "SIGTERM")])
        self.running.pop(name).wait(timeout=60)

    def close(self):
        """Only PostgreSQL has something to clean up. SeaweedFS would take its time."""
        for name, process in reversed(list(self.running.items())):
            with contextlib.suppress(psutil.NoSuchProcess):
                if name == "database":
                    self.stop(name)
                    continue
                for each in [*process.children(recursive=True), process]:
                    each.kill()
                process.wait()

    def log(self, name):
        return self.folder / f"{name}.log"

    def passes_health_check(self, name):
        _, *command = self.services[name]["healthcheck"]["test"]
        return run(*command, env=self.environment(name)).returncode == 0

    def environment(self, name):
        given = {key: self._mounted(name, value) for key, value in self.services[name]["environment"].items()}
        database, storage = self.services["database"]["environment"], self.services["storage"]["environment"]
        moved = {
            ("LISTEN", "0.0.0.0"): LOOPBACK,
            ("PORT", given.get("PORT")): self.ports[name],
            ("PGHOST", "database"): LOOPBACK,
            ("PGPORT", database["PGPORT"]): self.ports["database"],
            (
                "MLFLOW_S3_ENDPOINT_URL",
                f"http://storage:{storage['PORT']}",
            ): f"http://{LOOPBACK}:{self.ports['storage']}",
        }
        given = {key: str(moved.get((key, value), value)) for key, value in given.items()}
        assert given["LISTEN"] == LOOPBACK
        assert given.get("PGHOST", LOOPBACK) == LOOPBACK
        assert LOOPBACK in given.get("MLFLOW_S3_ENDPOINT_URL", LOOPBACK)
        return {**given, "PATH": self.path, "HOME": str(self.folder / "volumes" / name)}

    def _mounted(self, name, text):
        for volume in self.services[name]["volumes"]:
            if Path(text).is_relative_to(volume["target"]):
                source = volume["source"] if volume["type"] == "bind" else self.folder / "volumes" / name
                return str(source / Path(text).relative_to(volume["target"]))
        assert not text.startswith("/"), f"{text} is on no volume, so it would be lost with the container"
        return text

    def _answers(self):
        with contextlib.suppress(requests.ConnectionError):
            return requests.get(f"{self.uri}/health").ok

    def _wait_for(self, name, ready):
        wait_until(lambda: self.running[name].poll() is not None or ready(), seconds=240)
        assert self.running[name].poll() is None, self.log(name).read_text()


def _free_ports(count):
    """The first of a row of free ports, below those that the system hands out."""
    while True:
        first = random.SystemRandom().randrange(12000, 30000)
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            for port in range(first, first + count):
                stack.enter_context(socket.create_server((LOOPBACK, port)))
            return first
