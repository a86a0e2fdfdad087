"""One worker process, seen from its parent: calls with a time limit, and what is left when one goes wrong."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from multiprocessing import Pipe
from pathlib import Path
from typing import IO, Any, TypeVar

from trnlab import standins
from trnlab.backends import supervisor
from trnlab.cases.sites import user_site
from trnlab.execution import worker
from trnlab.privacy import secrets
from trnlab.trace import Site

T = TypeVar("T")

ENVIRONMENT = {
    # Workers fill the cores between them, and one thread adds in one order, so that results repeat bit for bit.
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"),
    # Otherwise glibc hands each large tile's pages back to the system, and faults them in again for the next.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
    "PYDANTIC_DISABLE_PLUGINS": "1",  # looking for them reads every installed package's metadata
    "PYTHONHASHSEED": "0",
    "PYTHONIOENCODING": "utf-8:backslashreplace",
    "TOKENIZERS_PARALLELISM": "false",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
# The guard leads the worker's process group and waits on a pipe that only the parent holds. However the parent
# ends, even by SIGKILL, the pipe closes and the guard takes the worker and all its children with it.
_GUARD = ["/bin/sh", "-c", "read _; kill -s KILL 0"]
# Imports and launches keep nearly all that they make. At Python's default, the collector would walk it many times.
_PROGRAM = "import gc; gc.set_threshold(100_000); from trnlab.execution.worker import serve; serve()"
_SERVE = [sys.executable, "-P", "-u", "-c", _PROGRAM]
_POLL_S = 0.5
_OUTPUT_BYTES = 64 << 10
_FRAME = re.compile(r'^ +File "(.*)", line (\d+) in ', re.MULTILINE)


class WorkerLost(Exception):
    """The process died or ran out of time. The text says which, and where."""


class WorkerProcess:
    def __init__(self, cwd: Path) -> None:
        self._stdout, self._stderr, self._stacks = (tempfile.TemporaryFile("a+b", 0) for _ in range(3))  # noqa: SIM115
        self._connection, theirs = Pipe()
        self._guard = subprocess.Popen(_GUARD, stdin=subprocess.PIPE, process_group=0)
        descriptors = (theirs.fileno(), self._stacks.fileno())
        with theirs:
            self._process = subprocess.Popen(
                [*_SERVE, *map(str, descriptors)],
                cwd=cwd,
                env=standins.without_switches(os.environ) | ENVIRONMENT,
                stdin=subprocess.DEVNULL,
                stdout=self._stdout,
                stderr=self._stderr,
                pass_fds=descriptors,
                process_group=self._guard.pid,
            )
        self._connection.send(list(filter(None, sys.path)))
        self._announced: tuple[Site | None, str] = None, ""
        self._phase = ""

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def call(self, limit_s: float, function: Callable[..., T], *args: Any) -> T:
        """`function(*args)` in the worker. After `WorkerLost`, the process is gone."""
        self._announced, self._phase = (None, ""), ""
        try:
            self._connection.send((function, args))
            kind, deadline = None, time.monotonic() + limit_s
            while kind not in (worker.RETURNED, worker.RAISED):
                if not self._await_message(deadline):
                    self._dump_stack()
                    raise self._lost(f"timed out after {limit_s:g} s", "(--timeout sets the limit)")
                kind, value = self._connection.recv()
                if kind == supervisor.RESTART_CLOCK:
                    deadline = time.monotonic() + limit_s
                elif kind == supervisor.ANNOUNCED:
                    self._announced = value
                elif kind == supervisor.PHASE:
                    self._phase = value
                elif kind == supervisor.SECRETS:
                    secrets.remember(value)
        except (EOFError, OSError):
            raise self._lost(self._cause_of_death()) from None
        if kind == worker.RAISED:
            raise value
        return value

    def take_output(self) -> tuple[str, str]:
        """The end of what the worker has written to stdout and to stderr since the last time."""
        return _take(self._stdout), _take(self._stderr)

    def kill(self) -> None:
        """End the worker and its children. Any thread may call this."""
        if self._guard.returncode is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._guard.pid, signal.SIGKILL)
        self._process.kill()
        self._process.wait()
        self._guard.wait()

    def close(self) -> None:
        self.kill()
        for file in (self._connection, self._guard.stdin, self._stdout, self._stderr, self._stacks):
            if file is not None:
                file.close()

    def _await_message(self, deadline: float) -> bool:
        while (left := deadline - time.monotonic()) > 0:
            if self._connection.poll(min(_POLL_S, left)):
                return True
            if not self.alive:  # a forked child can keep the socket open
                raise EOFError
        return self._connection.poll()  # this thread may be the one that was late

    def _dump_stack(self) -> None:
        self._process.send_signal(worker.DUMP_STACK)
        size = 0
        for _ in range(20):
            time.sleep(0.1)
            before, size = size, os.fstat(self._stacks.fileno()).st_size
            if size and size == before:
                return

    def _cause_of_death(self) -> str:
        try:
            code = self._process.wait(timeout=5)
        except subprocess.TimeoutExpired:
            return "the worker process closed its connection"
        if code >= 0:
            return f"the worker process died with exit code {code}"
        hint = ", perhaps for lack of memory" if -code == signal.SIGKILL else ""
        return f"the worker process was killed by signal {-code} ({signal.strsignal(-code)}){hint}"

    def _lost(self, cause: str, advice: str = "") -> WorkerLost:
        self.kill()
        # faulthandler writes ASCII, with other characters as Python escapes.
        frames = _FRAME.findall(_take(self._stacks))
        site = user_site(Site(file.encode().decode("unicode_escape"), int(line)) for file, line in frames)
        announced, example = self._announced
        parts = example and f"with {example}", site or announced, " ".join(filter(None, [cause, self._phase, advice]))
        return WorkerLost(": ".join(str(part) for part in parts if part))


def _take(file: IO[bytes]) -> str:
    size = os.fstat(file.fileno()).st_size
    data = os.pread(file.fileno(), _OUTPUT_BYTES, max(0, size - _OUTPUT_BYTES))
    file.truncate(0)
    file.seek(0)
    whole_lines = data.partition(b"\n")[2] if size > _OUTPUT_BYTES else data  # half a secret could not be masked
    return whole_lines.decode(errors="replace")
