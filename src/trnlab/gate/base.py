"""The commit that `--baseline` names, which a change cannot edit: its limits, its history and what it runs."""

from __future__ import annotations

from collections.abc import Iterable, Set

from trnlab.cases.result import ESTIMATED_LATENCY, Result, Status, whole_suite
from trnlab.gate.baselines import Baselines, Names
from trnlab.gate.history import Point, Reading, Sweep
from trnlab.gate.lineage import Lineage
from trnlab.gate.renames import contradict
from trnlab.gate.thresholds import Thresholds


class Base:
    def __init__(
        self,
        current: Sweep,
        earlier: Iterable[Sweep],
        lineage: Lineage,
        thresholds: Thresholds,
        acceptances: Set[str] = frozenset(),
    ) -> None:
        self.lineage = lineage
        """As it is with that commit checked out."""
        self.thresholds = thresholds
        self.acceptances = acceptances
        """The ids of those that it holds, which are spent."""
        self.run_here: list[Sweep] = []
        """Its sweeps on this machine. A stored one may have had packages that this machine lacks."""
        self._current, self._earlier = current, list(earlier)
        self._history = Baselines(current, self._earlier, lineage, None)

    def add_history(self, sweeps: Iterable[Sweep]) -> None:
        self._earlier += sweeps
        self._history = Baselines(self._current, self._earlier, self.lineage, None)

    def estimates(self, result: Result, names: Names) -> list[Reading]:
        """Those of the default branch up to this commit, oldest first."""
        readings = self._history.readings(result, names, ESTIMATED_LATENCY)
        return [reading for reading in readings if reading.sweep in self._history.default_branch]

    def runs(self, skipped: Result, listed: Set[str]) -> bool:
        """Whether the commit runs the case to an output here. `listed` are the digests of today's ids."""
        points = (point for sweep in self.run_here for point in _forerunners(skipped, sweep, listed))
        return any(point.status in (Status.PASSED, Status.FAILED) for point in points)


def _forerunners(skipped: Result, sweep: Sweep, listed: Set[str]) -> list[Point]:
    """The case itself, every case of a suite that is now skipped whole, or those that a new id may have replaced."""
    series = skipped.series
    if series.case == whole_suite(series.suite):
        return [p for other, p in sweep.points.items() if (other.suite, other.setup) == (series.suite, series.setup)]
    if series in sweep.points or not listed:
        return list(filter(None, [sweep.points.get(series)]))
    gone = (
        point for other, point in sweep.points.items() if other.setup == series.setup and other.digest not in listed
    )
    return [point for point in gone if not contradict(point.params, skipped.params)]
