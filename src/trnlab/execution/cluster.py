"""Running tasks on a Ray cluster. Each Ray task drives the same worker process as a local run does."""

from __future__ import annotations

import logging
import os
import signal
import socket
import tempfile
import threading
import time
from concurrent.futures import Future
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from trnlab.backends.base import Backend
from trnlab.cases.errors import UnfitEnvironmentError, UsageError
from trnlab.cases.extras import install_advice
from trnlab.cases.result import Result
from trnlab.cases.task import Task
from trnlab.execution.shipment import Cargo, Shipment, run_shipped

RETRIES = 3
"""How often Ray starts a task again after its node was lost."""
_CONNECT_S = 10
_NO_NODE_S = 120
_POLL_S = 0.1


class _Sent(NamedTuple):
    future: Future[Result]
    blank: Result
    workdir: Path
    resources: dict[str, float]


class RayPool:
    def __init__(self, address: str, cargo: Cargo, timeout_s: float, jobs: int | None) -> None:
        self._timeout_s, self._jobs = timeout_s, jobs
        self._ray = _import_ray()
        _check_reachable(address)
        self._folder = tempfile.TemporaryDirectory(prefix="trnlab-ray-")
        self._shipment = Shipment.pack(cargo, Path(self._folder.name))
        on_sigterm = signal.getsignal(signal.SIGTERM)
        try:
            self._ray.init(
                address,
                runtime_env={"working_dir": self._folder.name},
                log_to_driver=False,
                logging_level=logging.ERROR,
            )
        except (ConnectionError, RuntimeError, ValueError) as error:
            raise UnfitEnvironmentError(f"cannot join the Ray cluster at {address}: {error}") from None
        signal.signal(signal.SIGTERM, on_sigterm)  # Ray has put its own handler in the command's place
        self._remote = self._ray.remote(num_cpus=1, max_retries=RETRIES)(run_shipped)
        self._capacity = self._ray.cluster_resources()
        self._sent: dict[Any, _Sent] = {}
        self._closed = threading.Event()
        self._collector = threading.Thread(target=self._collect, name="trnlab-ray", daemon=True)
        self._collector.start()

    @property
    def window(self) -> int:
        """More than the cluster can run, so that an autoscaler sees demand."""
        return self._jobs or 2 * max(int(self._capacity.get("CPU", 0)), 1)

    def submit(self, backend: Backend, task: Task, workdir: Path) -> Future[Result]:
        resources = backend.resources(task) if hasattr(backend, "resources") else {}
        shipped = self._shipment.for_task(task, self._timeout_s)
        sent = _Sent(Future(), backend.blank(task), workdir, {"CPU": 1, **resources})
        self._sent[self._remote.options(resources=resources).remote(backend, shipped)] = sent
        return sent.future

    def close(self) -> None:
        if not self._closed.is_set():
            self._closed.set()
            self._collector.join()
            self._ray.shutdown()  # Ray ends this job's processes, and each worker's guard does the rest
            self._folder.cleanup()

    def _collect(self) -> None:
        """Turn each finished task into exactly one result."""
        last_fit = last_look = time.monotonic()
        while not self._closed.wait(_POLL_S):
            try:
                references = list(self._sent)
                for reference in self._ray.wait(references, num_returns=len(references) or 1, timeout=0)[0]:
                    self._finish(reference)
                if (now := time.monotonic()) - last_look > 1:
                    last_look, self._capacity = now, self._ray.cluster_resources()
                    if not (lacking := self._lacking()):
                        last_fit = now
                    elif now - last_fit > _NO_NODE_S:
                        raise UnfitEnvironmentError(f"for {_NO_NODE_S} s no node has offered {', '.join(lacking)}")
            except Exception as error:
                for reference in list(self._sent):
                    self._sent.pop(reference).future.set_exception(
                        UnfitEnvironmentError(f"the Ray cluster cannot run the cases: {error}")
                    )

    def _lacking(self) -> list[str]:
        needs = (need for sent in list(self._sent.values()) for need in sent.resources.items())
        return sorted({name for name, amount in needs if self._capacity.get(name, 0) < amount})

    def _finish(self, reference: Any) -> None:
        sent, errors = self._sent[reference], self._ray.exceptions
        try:
            result = self._shipment.unpack(self._ray.get(reference), sent.workdir)
        except errors.RayTaskError as error:  # the user's faults come back as results, so this is the node's
            raise UnfitEnvironmentError(f"{type(error.cause).__name__}: {error.cause}") from None
        except errors.RuntimeEnvSetupError:
            raise
        except errors.RayError as error:
            result = sent.blank.model_copy(update={"message": f"Ray lost this case {RETRIES + 1} times: {error}"})
        self._sent.pop(reference).future.set_result(result)


def _import_ray() -> Any:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    os.environ.setdefault("RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO", "0")
    try:
        import ray
    except ModuleNotFoundError:
        raise UnfitEnvironmentError(f"--ray {install_advice('ray')}") from None
    return ray


def _check_reachable(address: str) -> None:
    """Ray itself would go on trying for many minutes."""
    if address in ("auto", "local"):
        return
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not host or not port:
        raise UsageError(f"--ray takes HOST:PORT, ray://HOST:PORT or auto, not {address!r}")
    try:
        socket.create_connection((host, port), timeout=_CONNECT_S).close()
    except OSError as error:
        raise UnfitEnvironmentError(f"no Ray cluster answers at {address}: {error.strerror or error}") from None
