"""Running a stage as a child process."""

from __future__ import annotations

import contextlib
import json
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil

from trnlab.backends.neuron import failures
from trnlab.backends.neuron.sdk import STAGES, Environment, sdk_variables
from trnlab.backends.neuron.stages.stage_files import PROGRESS_NAME
from trnlab.backends.supervisor import restart_clock

LOG_NAME = "output.log"
PROMPT = "$ "
"""Starts the line of a log that gives a command."""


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
    answer, progress = folder / "answer.json", folder / PROGRESS_NAME
    answer.unlink(missing_ok=True)
    progress.unlink(missing_ok=True)
    try:
        output = run_logged([environment.python, STAGES / script], folder, variables, limit_s)
        if not answer.exists():
            raise failures.classify(f"it ended without an answer\n{output}")
    except failures.StageError as error:
        reached = json.loads(progress.read_text()) if progress.exists() else {}
        error.stage, error.call = reached.get("stage", "start"), reached.get("call", f"the imports of {script}")
        error.secured = reached.get("answer", {})
        raise
    return json.loads(answer.read_text())


def run_logged(command: Sequence[str | Path], folder: Path, variables: Mapping[str, str], limit_s: float) -> str:
    """Return the command's output, which is also added to the folder's log. Raises StageError if it fails."""
    with (folder / LOG_NAME).open("a+", errors="replace") as log:
        print(describe(command, variables), file=log, flush=True)
        start = log.tell()
        status = run_limited(command, folder, variables, limit_s, stdout=log, stderr=log)
        log.seek(start)
        output = log.read()
    failure = failures.classify(f"exit status {status}\n{output}")
    failure.raise_if_fatal()  # the runtime may report bad memory, and yet give outputs
    if status is None:
        raise failures.StageError(failures.OUT_OF_TIME, f"no answer within {limit_s:g} s")
    if status:
        raise failure
    return output


def describe(command: Sequence[str | Path], variables: Mapping[str, str]) -> str:
    """The command as a shell would take it, with the SDK's variables."""
    settings = (f"{name}={shlex.quote(value)}" for name, value in sorted(sdk_variables(variables).items()))
    return PROMPT + " ".join([*settings, shlex.join(map(str, command))])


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
