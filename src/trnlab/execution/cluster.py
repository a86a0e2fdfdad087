"""Running tasks on a Ray cluster. Each Ray task drives the same worker process as a local run does."""

from __future__ import annotations

import contextlib
import itertools
import socket
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlsplit

from trnlab.backends.base import Backend
from trnlab.cases.errors import UnfitEnvironmentError, UsageError
from trnlab.cases.extras import install_advice
from trnlab.cases.result import Result
from trnlab.cases.task import Task
from trnlab.execution import ray_driver
from trnlab.execution.process import WorkerLost, WorkerProcess
from trnlab.execution.shipment import Cargo, Shipment

T = TypeVar("T")

_CONNECT_S = 10
_ANSWER_S = 300
_LEAVE_S = 3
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
        if find_spec("ray") is None:
            raise UnfitEnvironmentError(f"--ray {install_advice('ray')}")
        if address.startswith("ray://") and find_spec("grpc") is None:
            raise UnfitEnvironmentError("a ray:// address needs Ray's client: pip install 'trnlab[ray]'")
        _check_reachable(address)
        with contextlib.ExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="trnlab-ray-"))
            self._shipment = Shipment.pack(cargo, Path(folder))
            self._driver = stack.enter_context(contextlib.closing(WorkerProcess(Path.cwd())))
            self._ask(ray_driver.join, address, folder)
            self._capacity = self._ask(ray_driver.capacity)
            self._cleanup = stack.pop_all()
        self._numbers = itertools.count()
        self._orders: deque[ray_driver.Order] = deque()
        self._sent: dict[int, _Sent] = {}
        self._closed = threading.Event()
        self._collector = threading.Thread(target=self._collect, name="trnlab-ray", daemon=True)
        self._collector.start()

    @property
    def window(self) -> int:
        """More than the cluster can run, so that an autoscaler sees demand."""
        return self._jobs or 2 * max(int(self._capacity.get("CPU", 0)), 1)

    def submit(self, backend: Backend, task: Task, workdir: Path) -> Future[Result]:
        resources = backend.resources(task) if hasattr(backend, "resources") else {}
        number, shipped = next(self._numbers), self._shipment.for_task(task, self._timeout_s)
        sent = self._sent[number] = _Sent(Future(), backend.blank(task), workdir, {"CPU": 1, **resources})
        self._orders.append(ray_driver.Order(number, backend, shipped, resources))
        return sent.future

    def close(self) -> None:
        if not self._closed.is_set():
            self._closed.set()
            self._collector.join(_LEAVE_S)
            self._driver.kill()
            self._collector.join()
            self._cleanup.close()

    def _ask(self, function: Callable[..., T], *args: Any) -> T:
        try:
            return self._driver.call(_ANSWER_S, function, *args)
        except WorkerLost as lost:
            said = self._driver.take_output()[1].strip().rpartition("\n")[2][-500:]
            raise UnfitEnvironmentError(
                "Ray's driver ended or fell silent, as it does when the head or this machine's own Ray node is lost: "
                f"{said or lost}"
            ) from None

    def _collect(self) -> None:
        """Turn each finished task into exactly one result."""
        try:
            self._follow()
            self._driver.call(_LEAVE_S, ray_driver.leave)
        except Exception as error:
            failure = UnfitEnvironmentError(f"the Ray cluster cannot run the cases: {error}")
            while not self._closed.wait(_POLL_S):
                for number in list(self._sent):
                    self._sent.pop(number).future.set_exception(failure)

    def _follow(self) -> None:
        last_fit = last_look = time.monotonic()
        while not self._closed.wait(_POLL_S):
            orders = [self._orders.popleft() for _ in range(len(self._orders))]
            for number, returned in self._ask(ray_driver.exchange, orders).items():
                sent = self._sent[number]
                if isinstance(returned, str):
                    result = sent.blank.model_copy(update={"message": returned})
                else:
                    result = self._shipment.unpack(returned, sent.workdir)
                self._sent.pop(number).future.set_result(result)
            if (now := time.monotonic()) - last_look > 1:
                last_look, self._capacity = now, self._ask(ray_driver.capacity)
                if not (lacking := self._lacking()):
                    last_fit = now
                elif now - last_fit > _NO_NODE_S:
                    raise UnfitEnvironmentError(f"for {_NO_NODE_S} s no node has offered {', '.join(lacking)}")

    def _lacking(self) -> list[str]:
        needs = (need for sent in list(self._sent.values()) for need in sent.resources.items())
        return sorted({name for name, amount in needs if self._capacity.get(name, 0) < amount})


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
