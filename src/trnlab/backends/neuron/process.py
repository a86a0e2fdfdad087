"""Running a stage as a child process."""

from __future__ import annotations

import contextlib
import json
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil

from trnlab.backends.neuron import failures
from trnlab.backends.neuron.sdk import STAGES, Environment
from trnlab.backends.supervisor import restart_clock

LOG_NAME = "output.log"


def run_stage(
    script: str,
    job: Mapping[str, Any],
    folder: Path,
    environment: Environment,
    variables: Mapping[str, str],
    limit_s: float,
) -> dict[str, Any]:
    """Run a script of `stages` in `folder` and return its answer. Its output is added to the log in that folder."""
    (folder / "job.json").write_text(json.dumps(job, default=str))
    answer = folder / "answer.json"
    answer.unlink(missing_ok=True)
    with (folder / LOG_NAME).open("a+", errors="replace") as log:
        start = log.tell()
        status = run_limited([environment.python, STAGES / script], folder, variables, limit_s, stdout=log, stderr=log)
        log.seek(start)
        output = log.read()
    failure = failures.classify(output)
    if failure.kind.action is failures.Action.DISCARD:
        raise failure
    if status == 0 and answer.exists():
        return json.loads(answer.read_text())
    if status is None:
        raise failures.StageError(failures.OUT_OF_TIME, f"no answer within {limit_s:g} s")
    raise failures.classify(f"exit status {status}\n{output}")


def run_limited(
    command: Sequence[str | Path], folder: Path, variables: Mapping[str, str], limit_s: float, stdout: Any, stderr: Any
) -> int | None:
    """The command's exit status, or None if it ran out of time. Each command has the case's whole time limit."""
    restart_clock()
    child = subprocess.Popen(command, cwd=folder, env=variables, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr)
    try:
        return child.wait(limit_s)
    except subprocess.TimeoutExpired:
        return None
    finally:
        if child.poll() is None:
            _kill_tree(child)
        restart_clock()


def _kill_tree(child: subprocess.Popen[bytes]) -> None:
    descendants = psutil.Process(child.pid).children(recursive=True)
    child.kill()
    for process in descendants:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    child.wait()
