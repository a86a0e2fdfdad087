"""A real Ray cluster on loopback, in a process of its own, that contacts nothing else."""

import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import psutil

ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # use 127.0.0.1 instead of probing a public address for our own
    "RAY_USAGE_STATS_ENABLED": "0",
}
RECIPE = Path(__file__).parents[2] / "docs" / "ray.md"


class Nodes(NamedTuple):
    address: str
    client_address: str
    raylets: list[int]
    """The head's comes first."""
    environment: dict[str, str]
    """For a command that uses the cluster."""


def kill_tree(pid):
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


@contextmanager
def cluster(nodes, client=False):
    """That many nodes with one CPU each, started by the commands on the manual's page."""
    folder = tempfile.mkdtemp(prefix="ray-")  # a short path, since it holds Unix sockets
    command = [sys.executable, __file__, *map(str, (nodes, int(client)))]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_AUTH")}
    environment |= ENVIRONMENT | {"RAY_TMPDIR": folder, "HOME": folder}  # where Ray keeps its token
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=folder, env=environment
    ) as process:
        try:
            yield Nodes(*json.loads(next(line for line in process.stdout if line.startswith(b'["'))), environment)
        finally:
            kill_tree(process.pid)
            shutil.rmtree(folder, ignore_errors=True)


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _serve(count, client):
    from ray._private.node import Node
    from ray.scripts.scripts import cli

    *first, head, other = (
        shlex.split(line, comments=True)[1:] for line in re.findall(r"(?m)^ray .*", RECIPE.read_text())
    )
    port, client_port = _free_port(), _free_port()
    each = ["--num-cpus=1", "--num-gpus=0", "--node-ip-address=127.0.0.1", f"--object-store-memory={100 << 20}"]
    each += ["--dashboard-agent-listen-port=0", "--min-worker-port=0", "--max-worker-port=0"]
    head += [*each, f"--port={port}", f"--ray-client-server-port={client_port}", "--include-dashboard=false"]
    other = [word.replace("HEAD:6379", f"127.0.0.1:{port}") for word in other] + each
    # Even with the dashboard and usage statistics off, Ray's API server asks cloud metadata addresses where it runs.
    left_out = ["start_api_server", "start_monitor", "start_log_monitor", *["start_ray_client_server"] * (not client)]
    with (
        mock.patch.multiple(Node, **dict.fromkeys(left_out, mock.DEFAULT)),
        mock.patch("ray._private.services.node_ip_address_from_perspective", return_value="127.0.0.1"),
        mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", True),  # several nodes, all on loopback
    ):
        for words in *first, head, *[other] * (count - 1):
            cli.main(words, standalone_mode=False)
    raylets = [child.pid for child in psutil.Process().children() if child.name() == "raylet"]
    print(f"\n{json.dumps([f'127.0.0.1:{port}', f'ray://127.0.0.1:{client_port}', raylets])}", flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    try:
        _serve(*map(int, sys.argv[1:]))
    finally:
        for node in psutil.Process().children():
            kill_tree(node.pid)
