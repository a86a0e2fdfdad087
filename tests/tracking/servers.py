"""A real MLflow server with basic auth on loopback, and a relay in front of it that can be made to fail."""

import contextlib
import http.client
import os
import socket
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil

from tests.tracking.stores import new_store
from trnlab.tracking import library

USER, PASSWORD = "admin", "s3cret/p@ss#word-1"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def running(command, port, **options):
    """Start a server, wait until it is healthy, and end it with its children afterwards."""
    process = psutil.Popen(command, **options)
    try:
        deadline = time.monotonic() + 200
        while not _healthy(port):
            assert process.poll() is None, "the server exited"
            assert time.monotonic() < deadline, "the server did not come up"
            time.sleep(0.2)
        yield process
    finally:
        if process.poll() is None:
            for each in [*process.children(recursive=True), process]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    each.kill()
        process.wait()


def _healthy(port):
    with contextlib.suppress(OSError), contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, 60)) as client:
        client.request("GET", "/health")
        return client.getresponse().status == 200
    return False


@contextlib.contextmanager
def tracking_server(folder):
    port = free_port()
    (folder / "auth.ini").write_text(
        "[mlflow]\ndefault_permission = READ\ndatabase_uri = sqlite:///auth.db\n"
        f"admin_username = {USER}\nauth_cache_ttl_seconds = 600\n"
        "authorization_function = mlflow.server.auth:authenticate_request_basic_auth\n"
    )
    environment = os.environ | library.ENVIRONMENT
    environment |= {
        "MLFLOW_AUTH_CONFIG_PATH": "auth.ini",
        "MLFLOW_AUTH_ADMIN_PASSWORD": PASSWORD,
        "MLFLOW_FLASK_SERVER_SECRET_KEY": "for-this-test-only",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    command = [sys.executable, "-m", "mlflow", "server", "--app-name=basic-auth", "--workers=1", "--host=127.0.0.1"]
    command += [f"--port={port}", f"--backend-store-uri={new_store(folder)}", "--artifacts-destination=artifacts"]
    with (
        (folder / "server.log").open("w") as log,
        running(command, port, cwd=folder, env=environment, stdout=log, stderr=subprocess.STDOUT),
    ):
        yield port


class Relay(ThreadingHTTPServer):
    """Forwards requests until `fault(path)` says "drop" (unsent), "lose" (done but unanswered), "busy" or "hang"."""

    def __init__(self, upstream_port):
        super().__init__(("127.0.0.1", 0), _Forward)
        self.upstream_port = upstream_port
        self.fault = lambda path: None
        self.closing = threading.Event()
        self.address = f"127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def fail_from(self, word, occurrence, fault):
        """The n-th request whose path has the word meets the fault, and all after it are dropped."""
        seen = []

        def decide(path):
            if len(seen) >= occurrence:
                return "drop"
            seen.extend([path] if word in path else [])
            return fault if len(seen) == occurrence else None

        self.fault = decide

    def heal(self):
        self.fault = lambda path: None


class _Forward(BaseHTTPRequestHandler):
    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Transfer-Encoding") == "chunked":  # how an empty file is sent
            body = self.rfile.read(len(b"0\r\n\r\n"))
        fault = self.server.fault(self.path)
        if fault == "hang":
            self.server.closing.wait()
        if fault == "busy":
            self.send_error(503)
        if fault in ("drop", "hang", "busy"):
            return
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.server.upstream_port)) as upstream:
            upstream.request(self.command, self.path, body, dict(self.headers))
            response = upstream.getresponse()
            data = response.read()
        if fault != "lose":
            self.send_response(response.status)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

    do_GET = do_POST = do_PUT = do_DELETE = forward

    def log_message(self, *_):
        pass
