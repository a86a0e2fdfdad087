"""Running many tasks at once on this machine."""

from __future__ import annotations

import os
import shutil
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache
from itertools import count
from pathlib import Path
from queue import Empty, LifoQueue
from typing import Any, Protocol, Self, TypeVar

from trnlab.backends.base import Backend
from trnlab.cases.reads import Read
from trnlab.cases.result import Result
from trnlab.cases.task import Task
from trnlab.execution.jobs import Listing
from trnlab.execution.runner import InProcessRunner, Runner
from trnlab.execution.workplace import Workplace
from trnlab.trace.releases import Choice

T = TypeVar("T")


class Pool(Protocol):
    @property
    def window(self) -> int:
        """How many tasks may be under way, enough to keep every worker busy while results are logged."""

    def submit(self, backend: Backend, task: Task, workdir: Path) -> Future[Result]: ...

    def close(self) -> None:
        """Stop all work at once."""


class LocalPool:
    """Worker processes, started as they are needed. A thread waits on each."""

    def __init__(self, place: Workplace, timeout_s: float, jobs: int | None = None) -> None:
        self._runners = [Runner(place, timeout_s) for _ in range(jobs or os.cpu_count() or 1)]
        self._jobs, self._lock = jobs, threading.Lock()
        self._unused = list(self._runners)
        self._idle: LifoQueue[Runner] = LifoQueue()
        self._patient_until = 0.0
        self._threads = ThreadPoolExecutor(len(self._runners), thread_name_prefix="trnlab-worker")
        self.window = 4 * len(self._runners)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def list_suites(self, backend: Backend | None, sources: Sequence[str], nki: Choice) -> list[Listing]:
        futures = [self._submit(Runner.list_suite, backend, source, nki) for source in sources]
        return [future.result() for future in futures]

    def ask(self, backend: Backend, source: str, function: Callable[..., T], *args: Any) -> tuple[T, list[Read]]:
        return self._submit(Runner.ask, backend, source, function, *args).result()

    def submit(self, backend: Backend, task: Task, workdir: Path) -> Future[Result]:
        """At first, tasks wait for a worker that is up, for as long as it would take to start another."""
        if not self._patient_until:
            self._patient_until = time.monotonic() + max(runner.start_s for runner in self._runners)
        return self._submit(Runner.run, backend, task, workdir)

    def close(self) -> None:
        for runner in self._runners:
            runner.stop()
        self._threads.shutdown(cancel_futures=True)
        for runner in self._runners:
            runner.close()

    def _submit(self, method: Callable[..., T], *args: Any) -> Future[T]:
        def on_idle_runner() -> T:
            runner = self._take_runner()
            try:
                return method(runner, *args)
            finally:
                self._idle.put(runner)

        return self._threads.submit(on_idle_runner)

    def _take_runner(self) -> Runner:
        with suppress(Empty):
            return self._idle.get(timeout=max(0, self._patient_until - time.monotonic()))
        with self._lock:
            used = len(self._runners) - len(self._unused)
            if self._unused and (not used or self._jobs or used < _cpu_count()):
                return self._unused.pop()
        return self._idle.get()


@cache
def _cpu_count() -> int:
    from joblib import cpu_count  # it heeds a container's CPU quota, but is slow to import

    return cpu_count()


class InProcessPool(LocalPool):
    """No workers at all, for `--debug`."""

    def __init__(self, place: Workplace) -> None:
        super().__init__(place, timeout_s=0, jobs=1)
        self._runner = InProcessRunner(place, timeout_s=0)
        self.window = 1

    def _submit(self, method: Callable[..., T], *args: Any) -> Future[T]:
        future: Future[T] = Future()
        future.set_result(method(self._runner, *args))
        return future


def run_all(pool: Pool, backend: Backend, queue: deque[Task]) -> Iterator[tuple[Task, Result]]:
    """Each task with its result, as they finish. The caller may add to `queue` meanwhile.

    A result's artifacts exist only until the next result is asked for.
    """
    running: dict[Future[Result], tuple[Task, Path]] = {}
    with tempfile.TemporaryDirectory(prefix="trnlab-", ignore_cleanup_errors=True) as scratch:
        workdirs = (Path(scratch, str(number)) for number in count())
        while queue or running:
            while queue and len(running) < pool.window:
                task, workdir = queue.popleft(), next(workdirs)
                running[pool.submit(backend, task, workdir)] = task, workdir
            wait(running, return_when=FIRST_COMPLETED)
            # A task that stops the sweep comes last, so that what has finished beside it is kept.
            future = min(filter(Future.done, running), key=lambda future: future.exception() is not None)
            task, workdir = running.pop(future)
            yield task, future.result()
            shutil.rmtree(workdir, ignore_errors=True)
