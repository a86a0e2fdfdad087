"""Running the trials of all searches on one pool: estimating, checking and measuring."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from trnlab.backends.base import Backend
from trnlab.cases.errors import UnfitEnvironmentError
from trnlab.cases.result import Result, Status
from trnlab.cases.space import Point, Space
from trnlab.cases.task import Task
from trnlab.cases.trials import NAMED, Search, Trial
from trnlab.privacy.redaction import Redactor
from trnlab.settings import Settings
from trnlab.sweeps.running import Selected
from trnlab.tuning.choosing import Chooser
from trnlab.tuning.journal import Journal


@dataclass(eq=False)
class Ongoing:
    task: Task
    space: Space
    search: Search
    """With any secret in the id or the space masked."""
    chooser: Chooser
    journal: Journal
    earlier: dict[Point, Trial] = field(default_factory=dict)
    """Those of an interrupted attempt."""
    times: dict[Point, float | None] = field(default_factory=dict)
    """What the chooser is told. A later check does not change it."""


@dataclass
class Trials:
    chosen: Selected
    settings: Settings
    ongoing: Sequence[Ongoing]
    _queue: deque[Task] = field(default_factory=deque)
    _sent: dict[int, tuple[Ongoing, Point]] = field(default_factory=dict)

    def search(self, backend: Backend, advance: Callable[[], None]) -> None:
        def note(each: Ongoing, trial: Trial) -> None:
            each.search.trials[trial.point], each.times[trial.point] = trial, trial.estimate_us
            advance()

        def go_on(each: Ongoing) -> None:
            while points := each.chooser.more(each.times):
                for point in points:
                    if point in each.earlier:
                        note(each, each.earlier[point])
                    else:
                        self._send(each, point)

        for each in self.ongoing:
            go_on(each)
        for each, point, result in self._results(backend):
            each.journal.add(trial := Trial(point=point, simulated=result), self.chosen.reads)
            note(each, trial)
            go_on(each)
        for each in self.ongoing:
            each.search.trials = {point: each.search.trials[point] for point in each.chooser.points}

    def check(self, backend: Backend, count: int) -> None:
        """Compute outputs until the best `count` settings of each search have passed, and its first runners-up too."""
        while True:
            for each in self.ongoing:
                due = [*each.search.by_estimate()[:count], *each.search.too_close()[:NAMED]]
                for point in dict.fromkeys(trial.point for trial in due if not trial.simulated.checked):
                    self._send(each, point)
            if not self._queue:
                return
            for each, point, result in self._results(backend):
                if result.status is Status.PASSED and not result.checked:  # a launch was given a placeholder
                    result.status = Status.ERROR
                each.search.trials[point] = Trial(point=point, simulated=result)

    def measure(self, count: int, advance: Callable[[], None]) -> None:
        for each in self.ongoing:
            for trial in each.search.by_estimate()[:count]:
                self._send(each, trial.point)
        for each, point, result in self._results(self.chosen.backend):
            each.search.trials[point].measured = result
            advance()

    def _send(self, each: Ongoing, point: Point) -> None:
        self._queue.append(task := each.task.model_copy(update={"settings": each.space.code(point)}))
        self._sent[id(task)] = each, point

    def _results(self, backend: Backend) -> Iterator[tuple[Ongoing, Point, Result]]:
        redactor = Redactor()
        for task, result in self.chosen.run(self._queue, backend):
            if result.stops_sweep:
                raise UnfitEnvironmentError(result.message)
            light = {"profile": [], "measured_profile": [], "findings": self.settings.without_ignored(result.findings)}
            yield *self._sent.pop(id(task)), redactor.result(result.model_copy(update=light))
