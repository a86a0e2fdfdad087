"""The commit that `--baseline` names: its settings, and what only running it or its ancestors can tell."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from trnlab import settings, vcs
from trnlab.cases.errors import UnfitEnvironmentError, UsageError
from trnlab.cases.result import ESTIMATED_LATENCY, Result, Status
from trnlab.cases.task import Task
from trnlab.gate import Gate, Sweep
from trnlab.gate.acceptances import restarts
from trnlab.gate.base import Base
from trnlab.gate.levels import NOTHING
from trnlab.sweeps import record_files
from trnlab.sweeps.baseline import CommitRunner

REACH = 64
"""How many commits back a lost history is rebuilt. Only those that changed a file which the sweep read count."""


class BaseCommit:
    def __init__(self, commit: str, commits: CommitRunner, files_read: Callable[[], Sequence[str]]) -> None:
        self.commit = commit
        self._commits, self._files_read = commits, files_read
        self._today = commits.options.settings
        self._run_here: set[tuple[str, int]] = set()
        self._settings = settings.Settings()
        for name, text in vcs.files_at(self._today.root, commit, "pyproject.toml").items():
            with suppress(UsageError):  # then the defaults apply, since the change may be the one that repairs them
                self._settings = settings.parse(self._today.root / name, text)

    def base(self, current: Sweep, history: Sequence[Sweep]) -> Base:
        lineage = vcs.lineage(self._today.root, self._today.default_branch, self.commit)
        assert lineage
        spent = {grant.id for grant in record_files.at_commit(self._commits.home, self.commit)}
        return Base(current, history, lineage, self._settings.gate, spent)

    def run(self, base: Base, tasks: Sequence[Task]) -> Sweep:
        self._run_here.update(task.key for task in tasks)
        base.run_here.append(self._commits.sweep(self.commit, tasks))
        return base.run_here[-1]

    def loosened_settings(self, cases: Iterable[str]) -> Iterator[str]:
        for name in sorted({*self._today.ignore_warnings} - {*self._settings.ignore_warnings}):
            yield f"ignore_warnings now has {name}"
        if (costs := self._commits.options.costs.path) and not self._had(costs):
            yield f"the estimates of both sides use {costs.name}, a cost table that the baseline's commit did not use"
        limits: dict[str, list[str]] = {}
        for case in sorted(cases):
            for change in self._today.gate.for_case(case).looser_than(self._settings.gate.for_case(case)):
                limits.setdefault(change, []).append(case)
        for change, (first, *others) in limits.items():
            more = f" and {len(others):,} more" * bool(others)
            yield f"{change} for {first}{more}; the stricter limit applies until this is merged"

    def _had(self, costs: Path) -> bool:
        then = vcs.files_at(self._today.root, self.commit, self._settings.costs) if self._settings.costs else {}
        return costs.read_text(encoding="utf-8").split() in (text.split() for text in then.values())

    def must_look_further(self, judged: Result) -> bool:
        """A skip counts only if the commit runs the case here, and a small step only with the steps before it."""
        return (judged.status is Status.SKIPPED and judged.key not in self._run_here) or _base_of_step(judged) > 0

    def look_further(self, gate: Gate, judged: Sequence[tuple[Task, Result]]) -> None:
        assert gate.base
        if skipped := [task for task, result in judged if result.status is Status.SKIPPED]:
            self.run(gate.base, skipped)
        with suppress(UsageError, UnfitEnvironmentError):  # an old commit that cannot be run here ends the search
            for sweep in self._references(gate, gate.base, [pair for pair in judged if _base_of_step(pair[1])]):
                gate.base.add_history([sweep])

    def _references(self, gate: Gate, base: Base, grown: Sequence[tuple[Task, Result]]) -> Iterator[Sweep]:
        """Estimates at ancestors ever further back, for as long as the store lacks them and the steps stay small."""
        if not grown:
            return
        touching = vcs.commits_touching(self._commits.place.top, self.commit, self._files_read(), REACH + 1)
        older = [commit for commit in touching if commit in base.lineage.merged]
        places = sorted({place for place in (1, 2, 4, 8, 16, 32, len(older) - 1) if 0 < place < len(older)})
        trails = [_Trail(task, result, gate, base, self.commit) for task, result in grown]
        for place in places:
            commit = older[place]
            if due := [trail for trail in trails if trail.is_open and base.lineage.ancestors[commit] < trail.oldest]:
                sweep = self._commits.sweep(commit, [trail.task for trail in due], narrowly=True)
                points = {trail.series: sweep.points[trail.series] for trail in due if trail.extend(sweep, place)}
                yield replace(sweep, points=points, branch=min(base.lineage.default_names, default=""))


class _Trail:
    """One case's estimates, followed back through the default branch."""

    def __init__(self, task: Task, result: Result, gate: Gate, base: Base, commit: str) -> None:
        names = gate.renames.names(result.series)
        at_base = next(each for each in gate.history(result, ESTIMATED_LATENCY) if each.sweep.commit == commit)
        self.series = at_base.series
        self.task = task.model_copy(update={"case": self.series.case}) if self.series != result.series else task
        stored = [reading for reading in base.estimates(result, names) if reading.draw == at_base.draw]
        self.oldest = base.lineage.ancestors.get(stored[0].sweep.commit, 0) if stored else len(base.lineage.ancestors)
        self._inputs = result.inputs
        self.is_open = not restarts(stored)
        self._growth = 1 + gate.limits(result).estimate_pct / 100
        self._place, self._value = 0, stored[0].value if stored else _base_of_step(result)
        self._acceptances = set(result.acceptances) & base.acceptances

    def extend(self, sweep: Sweep, place: int) -> bool:
        """Whether the sweep's estimate counts. A larger step than small ones could make was let in knowingly."""
        point = sweep.points.get(self.series)
        value = point.values.get(ESTIMATED_LATENCY) if point and point.status == Status.PASSED else None
        if point is None or value is None or point.inputs != self._inputs:
            self.is_open = False
            return False
        is_creep = self._value <= value * self._growth ** (place - self._place)
        self.is_open = is_creep or set(point.acceptances) != self._acceptances
        self._place, self._value, self._acceptances = place, value, set(point.acceptances)
        return self.is_open


def _base_of_step(judged: Result) -> float:
    """The baseline's estimate, if the result passes although it is slower; else 0."""
    for verdict in judged.verdicts:
        if verdict.metric == ESTIMATED_LATENCY and verdict.baseline and verdict.outcome != "regressed":
            return verdict.baseline if verdict.value > verdict.baseline * (1 + NOTHING) else 0
    return 0
