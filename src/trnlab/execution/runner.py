"""Running one task to a result, whatever the user's code does."""

from __future__ import annotations

import math
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from trnlab.backends.base import Backend
from trnlab.cases import sources
from trnlab.cases.errors import UnfitEnvironmentError, UsageError
from trnlab.cases.reads import UNSEEN, Read
from trnlab.cases.result import Result, Status
from trnlab.cases.task import Task
from trnlab.execution import failures, jobs, watching
from trnlab.execution.process import WorkerLost, WorkerProcess
from trnlab.execution.workplace import Workplace
from trnlab.privacy import secrets
from trnlab.privacy.redaction import has_arrays
from trnlab.trace.releases import Choice

T = TypeVar("T")

STDOUT = "stdout.txt"
STDERR = "stderr.txt"
START_S = 300
_LEAST_IMPORT_S = 15
_LEAST_ROOM = 1 << 20


class Runner:
    """Owns at most one worker process at a time, and replaces it when it is lost."""

    def __init__(self, place: Workplace, timeout_s: float) -> None:
        self._place = place
        self._timeout_s = timeout_s
        self._import_s = max(timeout_s, _LEAST_IMPORT_S)
        self._process: WorkerProcess | None = None
        self._folder: Path | None = None
        self._imported: dict[str, str] = {}
        self._reads: list[Read] = []
        self._unseen: list[str] = []
        self._lock = threading.Lock()
        self._stopped = False
        self.start_s = 0.0
        """How long its worker took to start."""

    def list_suite(self, backend: Backend | None, source: str, nki: Choice) -> jobs.Listing:
        listing, reads = self.ask(backend, source, jobs.list_suite, source, nki)
        return listing._replace(reads=reads)

    def ask(self, backend: Backend | None, source: str, function: Callable[..., T], *args: Any) -> tuple[T, list[Read]]:
        """Call a function that imports the suite. With its value come the files that it read."""
        self._start(backend, source)
        try:
            return self._watched(self._import_s, function, *args), self._take_reads()
        except WorkerLost as lost:
            _require_room()
            raise UsageError(f"the suite {source} does not import: {lost}") from None

    def run(self, backend: Backend, task: Task, workdir: Path, variables: Mapping[str, str] = {}) -> Result:
        """`variables` go into the worker's environment, where an empty one is removed."""
        workdir.mkdir(parents=True)
        self._start(backend, task.source)
        try:
            if variables:
                self._call(START_S, jobs.set_variables, variables)
            result = self._run(backend, task, workdir)
        except (WorkerLost, UsageError) as problem:
            result = backend.blank(task).model_copy(update={"message": str(problem)})
        if result.status is Status.ERROR:
            _require_room()
        for name, text in zip((STDOUT, STDERR), self._take_output(), strict=True):
            if text:
                (workdir / name).write_text(secrets.scrub(text), encoding="utf-8")
                result.artifacts[name] = workdir / name
        result.reads = self._take_reads()
        if self._unseen and has_arrays(result):
            result.details[UNSEEN] = ", ".join(self._unseen)
        return result

    def stop(self) -> None:
        """Kill the worker, from any thread, and start no other."""
        with self._lock:
            self._stopped = True
            if self._process is not None:
                self._process.kill()

    def close(self) -> None:
        if self._process is not None:
            self._process.close()
        self._process = None
        self._imported.clear()

    def _run(self, backend: Backend, task: Task, workdir: Path) -> Result:
        if task.source not in self._imported:
            self._imported[task.source] = self._watched(self._import_s, jobs.import_suite, task.source, task.nki)
        if reason := self._imported[task.source]:
            return backend.blank(task).model_copy(update={"status": Status.SKIPPED, "message": reason})
        self._take_output()  # what the imports printed is not this case's
        result = self._watched(self._timeout_s, jobs.run_task, backend, task, workdir)
        if task.settings or not failures.has_wrong_output(result):  # a search may have hundreds that are wrong
            return result
        try:
            return self._watched(self._timeout_s, jobs.diagnose_task, task, result, self._timeout_s or math.inf)
        except WorkerLost as lost:
            return result.without_lines(f"a second run, to find it, did not end well: {lost}")

    def _start(self, backend: Backend | None, source: str) -> None:
        # Suites in different folders may each have a sibling of the same name, so they never share a process.
        folder = Path(source).parent if sources.is_file(source) else None
        began = time.monotonic()
        with self._lock:
            if self._stopped:
                raise InterruptedError("the sweep was stopped")
            if fresh := self._process is None or not self._process.alive or folder != self._folder:
                self.close()
                self._process, self._folder = WorkerProcess(self._place.cwd), folder
        try:
            self._call(START_S, jobs.start, backend)
            if fresh:  # only now, or a user's platform.py would stand in for the one that the lab imports
                self._call(START_S, self._place.enter)
                self.start_s = time.monotonic() - began
        except WorkerLost as lost:
            _require_room()
            last_line = self._take_output()[1].strip().rpartition("\n")[2]
            raise UnfitEnvironmentError(f"a worker did not start: {lost}. {last_line}") from None

    def _watched(self, limit_s: float, function: Callable[..., T], *args: Any) -> T:
        """Call the user's code, and note what it read."""
        value, seen = self._call(limit_s, watching.call, self._place.top, self._place.own_packages, function, *args)
        self._reads += seen.reads
        self._unseen = seen.unseen
        secrets.remember(seen.secrets)
        return value

    def _take_reads(self) -> list[Read]:
        reads, self._reads = self._reads, []
        return reads

    def _call(self, limit_s: float, function: Callable[..., T], *args: Any) -> T:
        assert self._process is not None
        return self._process.call(limit_s, function, *args)

    def _take_output(self) -> tuple[str, str]:
        return self._process.take_output() if self._process else ("", "")


class InProcessRunner(Runner):
    """Runs cases in this process with no time limit, so that `breakpoint()` has the terminal."""

    _entered = False

    def _start(self, backend: Backend | None, source: str) -> None:
        jobs.start(backend)
        if not self._entered:
            self._place.enter(whole_process=False)
        self._entered = True

    def _call(self, limit_s: float, function: Callable[..., T], *args: Any) -> T:
        return function(*args)


def _require_room() -> None:
    """A worker that cannot write fails in many ways, none of which is the kernel's fault."""
    if (free := shutil.disk_usage(folder := tempfile.gettempdir()).free) < _LEAST_ROOM:
        raise UnfitEnvironmentError(
            f"the temporary folder {folder} is full ({free:,} bytes are free): make room, or set TMPDIR to another"
        )
