"""Where a repository stands: its regressions with their states, and its suites' trends."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from functools import cached_property

from trnlab.cases.result import Series
from trnlab.gate import lives, trends
from trnlab.gate.commits import Commits
from trnlab.gate.history import Sweep
from trnlab.gate.records import Grants
from trnlab.gate.regressions import Fate, Regression, Sighting, State
from trnlab.gate.succession import Succession


class Overview:
    """It follows from the sweeps, the commits and the committed acceptances alone, so nothing of it can go stale."""

    def __init__(
        self,
        sweeps: Iterable[Sweep],
        commits: Commits | None = None,
        grants: Grants | None = None,
        now: float | None = None,
    ) -> None:
        self.commits = commits or Commits()
        self.now = time.time() if now is None else now
        self._succession = Succession(sweeps, self.commits)
        self._grants = grants or Grants()
        self.sweeps = self._succession.by_time
        """Oldest first."""

    @cached_property
    def regressions(self) -> list[Regression]:
        """In every state, newest first."""
        found = lives.regressions(self._succession, self._grants, self.now)
        return sorted(
            found, key=lambda each: (-each.opened, -each.first.sweep.time, each.series.case, each.series.setup)
        )

    @property
    def open(self) -> list[Regression]:
        return [each for each in self.regressions if each.state is State.OPEN]

    @cached_property
    def trends(self) -> list[trends.Trend]:
        return trends.trends(self._succession.default_branch)

    def fates(self, may_stand_for_it: Callable[[Sighting], bool] = bool) -> dict[Sweep, dict[Series, Fate]]:
        """Of every result that saw a regression. Where one saw several, an open one counts before the others."""
        found: dict[Sweep, dict[Series, Fate]] = {}
        for regression in sorted(self.regressions, key=lambda each: list(State).index(each.state)):
            latest = next(filter(may_stand_for_it, [regression.latest, *reversed(regression.sightings)]), None)
            for sighting in regression.sightings:
                own, fate = found.setdefault(sighting.sweep, {}), Fate.of(regression, sighting == latest)
                if (other := own.get(sighting.series)) is None or (fate.is_latest and other.state is fate.state):
                    own[sighting.series] = fate
        return found

    def age(self, regression: Regression) -> float:
        """In seconds."""
        return max(0.0, self.now - regression.opened)
