"""A real Ray cluster on loopback, in a process of its own, that contacts nothing else."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from typing import NamedTuple
from unittest import mock

import psutil

ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # use 127.0.0.1 instead of probing a public address for our own
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(),  # or Ray would leave one in the home folder
}


class Nodes(NamedTuple):
    address: str
    raylets: list[int]
    """The head's comes first."""


def kill_tree(pid):
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


@contextmanager
def cluster(nodes):
    """That many nodes with one CPU each. Drivers need ENVIRONMENT too."""
    folder = tempfile.mkdtemp(prefix="ray-")  # a short path, since it holds Unix sockets
    command = [sys.executable, __file__, str(nodes)]
    environment = os.environ | ENVIRONMENT | {"RAY_TMPDIR": folder}
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=folder, env=environment
    ) as process:
        try:
            yield Nodes(*json.loads(next(line for line in process.stdout if line.startswith(b'["'))))
        finally:
            kill_tree(process.pid)
            shutil.rmtree(folder, ignore_errors=True)


def _serve(count):
    from ray._private.node import Node
    from ray.cluster_utils import Cluster

    each = {"num_cpus": 1, "num_gpus": 0, "node_ip_address": "127.0.0.1", "object_store_memory": 100 << 20}
    head = {"include_dashboard": False, "no_monitor": True}
    # Even with the dashboard and usage statistics off, Ray's API server asks cloud metadata addresses where it runs.
    with mock.patch.object(Node, "start_api_server"):
        ray_cluster = Cluster()
        nodes = [ray_cluster.add_node(**each, **({} if number else head)) for number in range(count)]
    print(
        json.dumps([ray_cluster.address, [node.all_processes["raylet"][0].process.pid for node in nodes]]), flush=True
    )
    sys.stdin.read()
    ray_cluster.shutdown()


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
