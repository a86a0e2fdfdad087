"""Which settings to try. The choice follows from the seed and the estimates alone, not from which worker is first."""

from __future__ import annotations

import itertools
import math
import random
import warnings
from collections import deque
from collections.abc import Mapping
from typing import Any, Protocol

from trnlab.cases.space import Point, Space

_CLIMBING_SHARE = 0.4
"""The last trials go to the neighbours of the best so far, which the sampler often misses by a step."""

Times = Mapping[Point, float | None]
"""Of the trials that have finished. None stands for a setting that is out."""


class Chooser(Protocol):
    points: list[Point]
    """All that it has chosen, in order."""

    def more(self, times: Times) -> list[Point]:
        """The settings that can be tried now. None comes twice."""


def chooser_for(space: Space, trials: int, seed: int) -> Chooser:
    return _Grid(space) if space.size <= trials else _Sampler(space, trials, seed)


class _Grid:
    def __init__(self, space: Space) -> None:
        self.points = list(itertools.product(*(range(len(axis.code)) for axis in space.axes)))
        self._left = self.points

    def more(self, times: Times) -> list[Point]:
        left, self._left = self._left, []
        return left


class _Sampler:
    """Optuna's tree-structured Parzen estimator. A choice knows all trials but a fixed number of the last."""

    def __init__(self, space: Space, trials: int, seed: int) -> None:
        import optuna

        self.points: list[Point] = []
        self._space, self._trials, self._tried = space, trials, set[Point]()
        self._open: deque[tuple[Any, Point]] = deque()
        self._most_open = min(max(trials // 10, 2), 32)
        self._best: tuple[float, Point] | None = None
        self._random = random.Random(seed)
        self._distributions: dict[str, Any] = {
            axis.name: optuna.distributions.IntDistribution(0, len(axis.code) - 1)
            if axis.is_ordered
            else optuna.distributions.CategoricalDistribution(range(len(axis.code)))
            for axis in space.axes
        }
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            sampler = optuna.samplers.TPESampler(
                seed=seed % 2**32, n_startup_trials=min(max(trials // 5, 4), 20), multivariate=True, constant_liar=True
            )
        self._study = optuna.create_study(sampler=sampler)
        self._abandoned = optuna.trial.TrialState.FAIL
        if space.current:
            self._enqueue(space.current)

    def more(self, times: Times) -> list[Point]:
        start = len(self.points)
        while len(self.points) < self._trials:
            if len(self._open) == self._most_open:
                if self._open[0][1] not in times:
                    break
                trial, point = self._open.popleft()
                self._study.tell(trial, times[point] or math.inf)
                if (us := times[point]) and (not self._best or us < self._best[0]):
                    self._best = us, point
            self._choose()
        return self.points[start:]

    def _choose(self) -> None:
        if len(self.points) >= (1 - _CLIMBING_SHARE) * self._trials and self._best:
            self._enqueue(self._untried_near(self._best[1]))
        trial = self._study.ask(self._distributions)
        point = tuple(trial.params[name] for name in self._distributions)
        if point in self._tried:  # an estimate would only come out the same
            self._study.tell(trial, state=self._abandoned)
            self._enqueue(point := self._untried_near(point))
            trial = self._study.ask(self._distributions)
        self._open.append((trial, point))
        self._tried.add(point)
        self.points.append(point)

    def _enqueue(self, point: Point) -> None:
        self._study.enqueue_trial(dict(zip(self._distributions, point, strict=True)))

    def _untried_near(self, start: Point) -> Point:
        """One of the fewest steps away. A step moves a number to the next, or any other value to any other."""
        seen, ring = {start}, [start]
        while not (untried := [point for point in ring if point not in self._tried]):
            ring = sorted({near for point in ring for near in self._neighbours(point)} - seen)
            seen.update(ring)
        return self._random.choice(untried)

    def _neighbours(self, point: Point) -> list[Point]:
        return [
            (*point[:place], other, *point[place + 1 :])
            for place, (axis, at) in enumerate(zip(self._space.axes, point, strict=True))
            for other in ((at - 1, at + 1) if axis.is_ordered else range(len(axis.code)))
            if 0 <= other < len(axis.code)
        ]
