"""Property sweeps: many examples drawn by Hypothesis, counted as one case."""

from __future__ import annotations

import itertools
import pickle
import shutil
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from trnlab.backends.base import Backend, Examples
from trnlab.backends.supervisor import restart_clock
from trnlab.cases import weak_gate
from trnlab.cases.errors import Skip, UnfitEnvironmentError
from trnlab.cases.extras import skip_reason
from trnlab.cases.labels import describe_example
from trnlab.cases.result import Result, Status
from trnlab.cases.sweep import case_seed, is_hypothesis_control
from trnlab.cases.task import Task
from trnlab.execution.examples import Drawn, Enough, Offer, explore

EXAMPLES = 20
FULL_EXAMPLES = 200
DEVICE_EXAMPLES = 3
_DRAWS_PER_EXAMPLE = 10
"""Leaves room for the examples that repeat or are skipped."""
_SHRINK_RUNS = 300
_SHRINK_S = 60

Attempt = Callable[[Drawn, Path], Result]


class _Search:
    """Runs examples, and remembers those that passed and the latest, and so smallest, that did not."""

    def __init__(self, attempt: Attempt, workdir: Path, wanted: int, cheap: bool) -> None:
        self._attempt, self._workdir, self._wanted, self._cheap = attempt, workdir, wanted, cheap
        self._runs_left = _SHRINK_RUNS
        self._deadline = 0.0
        self._failure_folder: Path | None = None
        self._tried: set[object] = set()
        self.passed: list[Result] = []
        self.skips: list[str] = []
        self.failure: tuple[Result, Drawn] | None = None

    def fails(self, drawn: Drawn | Skip) -> bool:
        if isinstance(drawn, Skip):
            self._skip(str(drawn))
            return False
        if (identity := _identity(drawn)) in self._tried:
            return False
        if self.failure:
            self._runs_left -= 1
            if self._runs_left < 0 or time.monotonic() > self._deadline:
                raise Enough
            restart_clock()  # a failure must not turn into a time-out while it shrinks
        folder = Path(tempfile.mkdtemp(dir=self._workdir))
        result = self._attempt(drawn, folder)
        if result.status not in (Status.PASSED, Status.SKIPPED):
            self._fail(result, drawn, folder)
            return True
        self._tried.add(identity)
        if self._cheap:
            shutil.rmtree(folder)
        if result.status is Status.SKIPPED:
            self._skip(result.message)
        elif not self.failure:
            self.passed.append(result)
            if len(self.passed) == self._wanted:
                raise Enough
        return False

    def _skip(self, reason: str) -> None:
        if not self.failure:
            self.skips.append(reason)

    def _fail(self, result: Result, drawn: Drawn, folder: Path) -> None:
        if self._failure_folder:
            shutil.rmtree(self._failure_folder)
        else:
            self._deadline = time.monotonic() + _SHRINK_S
        self.failure, self._failure_folder = (result, drawn), folder
        if not self._cheap:
            raise Enough


def run_property(
    backend: Backend, task: Task, strategies: Drawn, build: Callable[[Drawn], object], attempt: Attempt, workdir: Path
) -> Result:
    """The smallest failing example's result, or the worst figures of all. A skip drops only its own example."""
    blank = backend.blank(task)
    if backend.examples is Examples.NONE:
        return _skipped(blank, "a property sweep is not timed, and this run checks no kernel's output")
    cheap = backend.examples is Examples.ALL
    wanted = FULL_EXAMPLES if task.full else EXAMPLES
    offer_to = partial(
        explore, strategies, case_seed(task.inputs_of or task.case, task.seed), wanted * _DRAWS_PER_EXAMPLE, workdir
    )
    search = _Search(attempt, workdir, wanted if cheap else DEVICE_EXAMPLES, cheap)
    try:
        with weak_gate.pooled() as gate:
            if cheap:
                offer_to(search.fails)
            else:
                _replay_a_few(offer_to, _usable_turns(offer_to, build, wanted, search.skips), search)
    except UnfitEnvironmentError:
        raise
    except Exception as error:
        if not search.failure:
            return blank.model_copy(update={"message": f"no example could be drawn: {type(error).__name__}: {error}"})
    if search.failure:
        result = _shrunk(*search.failure)
    elif search.passed:
        result = _worst(search.passed, gate)
    elif search.skips:
        return _skipped(blank, search.skips[0])
    else:
        return blank.model_copy(update={"message": "no example was run: the strategies must draw the same each time"})
    if not cheap:  # what a device made is costly, so all of it is kept
        for number, example in enumerate(search.passed, 1):
            result.artifacts |= {f"example-{number}/{name}": path for name, path in example.artifacts.items()}
    result.metrics["examples"] = len(search.passed) + bool(search.failure)
    result.tolerances["skipped examples"] = len(search.skips)
    if search.skips:
        result.metrics["skipped_examples"], result.details["skip_reason"] = len(search.skips), search.skips[0]
    return result


def _identity(drawn: Drawn) -> object:
    """Equal for examples that make the same case. One that draws more as it runs, by `st.data()`, equals no other."""
    try:
        identity = pickle.dumps(drawn)
    except Exception:
        return object()
    return object() if b"hypothesis" in identity else identity


def _usable_turns(
    offer_to: Callable[[Offer], None], build: Callable[[Drawn], object], wanted: int, skips: list[str]
) -> list[int]:
    """The turns of the examples that a simulation runs. Only building one shows whether it is rejected or skipped."""
    turns = itertools.count()
    usable: dict[object, int] = {}

    def note(drawn: Drawn | Skip) -> bool:
        turn = next(turns)
        restart_clock()
        try:
            if isinstance(drawn, Skip):
                raise drawn
            if (identity := _identity(drawn)) in usable:
                return False
            build(drawn)
        except BaseException as error:  # a failure is reported if its turn is chosen
            if is_hypothesis_control(error) or isinstance(error, KeyboardInterrupt):
                raise
            if reason := skip_reason(error):
                skips.append(reason)
                return False
        usable[identity] = turn
        if len(usable) == wanted:
            raise Enough
        return False

    offer_to(note)
    return list(usable.values())


def _replay_a_few(offer_to: Callable[[Offer], None], usable: list[int], search: _Search) -> None:
    """The last example and others spread evenly before it. If some skip as they run, others take their place."""
    while usable and not search.failure and (missing := DEVICE_EXAMPLES - len(search.passed)):
        chosen = {usable[-1 - step * len(usable) // missing] for step in range(missing)}
        usable = [turn for turn in usable if turn not in chosen]
        offer_to(_only(chosen, search.fails))


def _only(chosen: set[int], fails: Offer) -> Offer:
    turns = itertools.count()

    def offer(drawn: Drawn | Skip) -> bool:
        if (turn := next(turns)) > max(chosen):
            raise Enough
        return turn in chosen and fails(drawn)

    return offer


def _skipped(blank: Result, reason: str) -> Result:
    return blank.model_copy(update={"status": Status.SKIPPED, "message": reason})


def _shrunk(result: Result, drawn: Drawn) -> Result:
    example = result.details["example"] = describe_example(drawn)
    result.message = f"with {example}: {result.message}"
    return result


def _worst(results: list[Result], gate: weak_gate.Pool) -> Result:
    metrics: dict[str, float] = {}
    for result in results:
        metrics |= {name: max(value, metrics.get(name, value)) for name, value in result.metrics.items()}
    every = [finding for result in results for finding in result.findings]
    findings = {(finding.kind, finding.file, finding.line): finding for finding in every}
    # The smallest examples often have next to nothing to get wrong.
    weak = not gate.error and sum(finding.kind == weak_gate.KIND for finding in every) > len(results) / 2
    kept = [finding for finding in findings.values() if weak or finding.kind != weak_gate.KIND]
    last = next((result for result in results if not result.checked), results[-1])
    worst = last.model_copy(update={"metrics": metrics, "findings": kept, "artifacts": {}})
    if gate.error:
        worst.findings.append(gate.error)
        worst.status, worst.message = Status.FAILED, f"in every example: {gate.error}"
    return worst
