"""Property sweeps: many examples drawn by Hypothesis, counted as one case."""

from __future__ import annotations

import contextlib
import itertools
import random
import shutil
import tempfile
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import hypothesis
from hypothesis import strategies as st
from hypothesis.internal.conjecture import providers

from trnlab.cases import weak_gate
from trnlab.cases.errors import UnfitEnvironmentError
from trnlab.cases.labels import describe_example
from trnlab.cases.result import Result, Status
from trnlab.cases.sweep import case_seed, is_hypothesis_control
from trnlab.cases.task import Task
from trnlab.execution.worker import restart_clock

EXAMPLES = 20
FULL_EXAMPLES = 200
DEVICE_EXAMPLES = 3
_SIMULATORS = ("sim", "vendor-sim")
_SHRINK_RUNS = 300
_SHRINK_S = 60

Drawn = Mapping[str, Any]
Attempt = Callable[[Drawn, Path], Result]
Explore = Callable[[Callable[[Drawn], bool]], None]
"""Offers the case's examples, the same ones each time, to a function that says whether one fails."""


class _Enough(BaseException):
    """Ends the search; Hypothesis lets it through."""


class _Search:
    """Runs examples, and remembers those that passed and the latest, and so smallest, that did not."""

    def __init__(self, attempt: Attempt, workdir: Path, simulated: bool) -> None:
        self._attempt = attempt
        self._workdir = workdir
        self._simulated = simulated
        self._runs_left = _SHRINK_RUNS if simulated else 0
        self._deadline = 0.0
        self._failure_folder: Path | None = None
        self.passed: list[Result] = []
        self.failure: tuple[Result, Drawn] | None = None

    def fails(self, drawn: Drawn) -> bool:
        if self.failure:
            self._runs_left -= 1
            if self._runs_left < 0 or time.monotonic() > self._deadline:
                raise _Enough
            restart_clock()  # a failure must not turn into a time-out while it shrinks
        folder = Path(tempfile.mkdtemp(dir=self._workdir))
        result = self._attempt(drawn, folder)
        if result.status is Status.SKIPPED and not self.failure:
            self.failure = result, drawn
            raise _Enough
        if result.status in (Status.PASSED, Status.SKIPPED):
            if self._simulated:
                shutil.rmtree(folder)
            if not self.failure:
                self.passed.append(result)
            return False
        if self._failure_folder:
            shutil.rmtree(self._failure_folder)
        else:
            self._deadline = time.monotonic() + _SHRINK_S
        self.failure, self._failure_folder = (result, drawn), folder
        return True


def run_property(
    blank: Result, task: Task, strategies: Drawn, build: Callable[[Drawn], object], attempt: Attempt, workdir: Path
) -> Result:
    """The smallest failing example's result, or the worst figures of all. No device time is spent on shrinking."""
    simulated = blank.backend in _SIMULATORS
    examples, seed = FULL_EXAMPLES if task.full else EXAMPLES, case_seed(task.case, task.seed)
    explore = partial(_explore, st.fixed_dictionaries(dict(strategies)), examples, seed, workdir)
    search = _Search(attempt, workdir, simulated)
    try:
        if simulated:
            explore(search.fails)
        else:
            _replay_a_few(explore, build, search.fails)
    except UnfitEnvironmentError:
        raise
    except Exception as error:
        if not search.failure:
            return blank.model_copy(update={"message": f"no example could be drawn: {type(error).__name__}: {error}"})
    if not search.failure and not search.passed:
        return blank.model_copy(update={"message": "no example was run: the strategies must draw the same each time"})
    result = _shrunk(*search.failure) if search.failure else _worst(search.passed)
    if not simulated:  # what a device made is costly, so all of it is kept
        for number, example in enumerate(search.passed, 1):
            result.artifacts |= {f"example-{number}/{name}": path for name, path in example.artifacts.items()}
    result.metrics["examples"] = len(search.passed) + bool(search.failure)
    return result


def _replay_a_few(explore: Explore, build: Callable[[Drawn], object], fails: Callable[[Drawn], bool]) -> None:
    """Of the examples that a simulation runs, the last and others spread evenly before it. The first are the smallest.

    The others are still built, since a sweep function's `assume` and its own draws steer what comes next.
    """
    turns = itertools.count()
    usable: list[int] = []
    chosen: set[int] = set()

    def offer(drawn: Drawn) -> bool:
        if (turn := next(turns)) in chosen:
            return fails(drawn)
        restart_clock()
        try:
            build(drawn)
        except Exception as error:  # a failure is reported if its turn is chosen
            if is_hypothesis_control(error):
                raise
        usable.append(turn)
        return False

    explore(offer)
    chosen = {usable[-1 - step * len(usable) // DEVICE_EXAMPLES] for step in range(DEVICE_EXAMPLES)}
    turns = itertools.count()
    explore(offer)


def _explore(strategy: Any, examples: int, seed: int, workdir: Path, fails: Callable[[Drawn], bool]) -> None:
    settings = hypothesis.settings(
        hypothesis.settings.get_profile("default"),
        max_examples=examples,
        database=None,
        deadline=None,
        phases=(hypothesis.Phase.generate, hypothesis.Phase.shrink),
        verbosity=hypothesis.Verbosity.quiet,
    )
    hypothesis.configuration.set_hypothesis_home_dir(workdir / "hypothesis")
    # Hypothesis mixes in the literals of whatever modules are loaded, so examples would depend on a worker's past.
    no_literals = mock.patch.object(providers, "_get_local_constants", return_value=providers._local_constants)
    try:
        with no_literals, contextlib.suppress(_Enough, hypothesis.errors.NoSuchExample):
            hypothesis.find(strategy, fails, settings=settings, random=random.Random(seed))
    finally:
        hypothesis.configuration.set_hypothesis_home_dir(None)


def _shrunk(result: Result, drawn: Drawn) -> Result:
    if result.status is not Status.SKIPPED:
        example = result.details["example"] = describe_example(drawn)
        result.message = f"with {example}: {result.message}"
    return result


def _worst(results: list[Result]) -> Result:
    metrics: dict[str, float] = {}
    for result in results:
        metrics |= {name: max(value, metrics.get(name, value)) for name, value in result.metrics.items()}
    every = [finding for result in results for finding in result.findings]
    findings = {(finding.kind, finding.file, finding.line): finding for finding in every}
    # The smallest examples often have next to nothing to get wrong.
    weak = sum(finding.kind == weak_gate.KIND for finding in every) > len(results) / 2
    kept = [finding for finding in findings.values() if weak or finding.kind != weak_gate.KIND]
    return results[-1].model_copy(update={"metrics": metrics, "findings": kept, "artifacts": {}})
