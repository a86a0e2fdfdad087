"""A case that has just given wrong numbers, kept so that its backend can find the lines behind them.

That is a job of its own. Whatever becomes of it, the parent already has the failure.
"""

from __future__ import annotations

import io
import math
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import NamedTuple

from trnlab.backends.base import Backend, Diagnoses
from trnlab.cases.case import Case
from trnlab.cases.evidence import MISMATCH
from trnlab.cases.result import Result, Status
from trnlab.cases.task import Task

LEAST_S = 30
RUNS = 10
"""A diagnosis may take the time of this many runs of its case, or `LEAST_S`, if the time limit has room."""
_MARGIN = 0.9


class _Failure(NamedTuple):
    backend: Diagnoses
    case: Case
    task: Task
    seconds: float


_latest: list[_Failure] = []


def has_wrong_output(result: Result) -> bool:
    return result.status is Status.FAILED and MISMATCH in result.artifacts and "output_digest" in result.details


def keep(backend: Backend, case: Case, task: Task, result: Result, seconds: float) -> None:
    """Of a property sweep's examples, the latest to fail is the one that is reported."""
    if has_wrong_output(result):
        has_elements = case.reference is None or result.metrics.get("mismatches")
        _latest[:] = [_Failure(backend, case, task, seconds)] if has_elements and isinstance(backend, Diagnoses) else []


def forget() -> None:
    _latest.clear()


def diagnose(result: Result, limit_s: float = math.inf) -> Result:
    """The result of the case that was kept, with what can be found in the rest of its time limit."""
    if not _latest or not has_wrong_output(result):
        return result
    backend, case, task, seconds = _latest.pop()
    try:
        with _unattended():
            return backend.diagnose(case, task, result, min(_MARGIN * limit_s - seconds, max(LEAST_S, RUNS * seconds)))
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        traceback.print_exception(error)  # into the case's output
        return result.without_lines(f"looking for it raised {type(error).__name__}")


@contextmanager
def _unattended() -> Iterator[None]:
    """The user's code has already printed, and has already stopped at its breakpoints."""
    before = sys.breakpointhook, sys.stdin
    sys.breakpointhook, sys.stdin = lambda *args, **kwargs: None, io.StringIO()
    try:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            yield
    finally:
        sys.breakpointhook, sys.stdin = before
