"""What the commands that work on stored sweeps share with a running sweep."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from trnlab import settings, vcs
from trnlab.cases.result import Result
from trnlab.gate import Catalogue, Gate, Lineage, Sweep
from trnlab.gate.records import Grants
from trnlab.report import html, markdown
from trnlab.report.summary import Summary
from trnlab.settings import Settings
from trnlab.sweeps import record_files
from trnlab.sweeps.judging import judge_late
from trnlab.sweeps.repricing import Repricer
from trnlab.timing import CostTable
from trnlab.tracking import Store, layout


def home(project: Settings) -> Path:
    """Where the store and the acceptances lie. With no `pyproject.toml`, that is the top of the checkout."""
    root, tree = project.root, vcs.Tree(project.root)
    return tree.top if not (root / "pyproject.toml").exists() and tree.tracks_anything_in(root) else root


def open_store(tracking_uri: str | None, project: Settings | None = None) -> Store:
    project = project or settings.load()
    return Store(tracking_uri, project.experiment, home(project))


def run_files(summary: Summary) -> dict[str, str]:
    """The reports that are stored with a sweep's run."""
    return {layout.REPORT: html.render(summary), layout.SUMMARY: markdown.render(summary, inside_ui=True)}


@dataclass(frozen=True)
class LateGate:
    """Gives a sweep that could not fetch its baseline the gate that it would have had."""

    project: Settings

    def _costs(self) -> CostTable | None:
        return self.project.chosen_costs().table

    def can_judge(self, sweep: Sweep) -> bool:
        root = self.project.root
        is_here = bool(vcs.resolve(root, sweep.commit)) if sweep.commit else vcs.describe(root) is None
        return is_here and not sweep.chose_baseline

    def judge(
        self, sweep: Sweep, earlier: list[Sweep], results: Callable[[], Iterable[Result]]
    ) -> tuple[list[Result], dict[str, str]]:
        lineage = vcs.lineage(self.project.root, self.project.default_branch, sweep.commit or "HEAD")
        grants = Grants(record_files.in_checkout(home(self.project)))
        catalogue = None if sweep.filtered else Catalogue({result.case for result in results()})
        gate = Gate(
            sweep, map(Repricer(self._costs()).repriced, earlier), lineage, self.project.gate, None, catalogue, grants
        )
        judged = list(judge_late(gate, results))
        return judged, run_files(Summary(judged, sweep=sweep, gate=gate))


def baselines_in_use(project: Settings, sweeps: Sequence[Sweep]) -> set[str]:
    """The runs that the next sweep of HEAD or of any branch would be held against, here or in another clone."""
    return _in_use(project, sweeps, vcs.remote_branches(project.root))


def needed_in_cache(project: Settings, sweeps: Sequence[Sweep]) -> set[str]:
    """The same without the remote branches that never used this store: a pull request is held against the newest."""
    names = {sweep.branch for sweep in sweeps}
    return _in_use(project, sweeps, {r: name for r, name in vcs.remote_branches(project.root).items() if name in names})


def _in_use(project: Settings, sweeps: Sequence[Sweep], remote: Mapping[str, str]) -> set[str]:
    figures = {
        (series, metric) for sweep in sweeps for series, point in sweep.points.items() for metric in point.values
    }
    needed: set[str] = set()
    for next_sweep, lineage in _next_sweeps(project, remote):
        gate = Gate(next_sweep, sweeps, lineage)
        needed.update(*(gate.runs_in_use(*figure) for figure in figures), _pending_acceptances(gate, sweeps))
    for line in _lines_elsewhere(project, sweeps):
        gate = Gate(Sweep(run_id="", time=0), line)
        needed.update(*(gate.runs_in_use(*figure) for figure in figures), _with_its_baseline(line[-1]))
    return needed


def _next_sweeps(project: Settings, remote: Mapping[str, str]) -> Iterator[tuple[Sweep, Lineage | None]]:
    checkout = vcs.describe(project.root)
    heads = {"HEAD": checkout.branch if checkout else "", **vcs.branches(project.root, project.default_branch)}
    for head, branch in {**heads, **remote}.items():
        dirty = head == "HEAD" and checkout is not None and checkout.edited
        yield (
            Sweep(run_id="", time=0, branch=branch, dirty=dirty),
            vcs.lineage(project.root, project.default_branch, head),
        )


def _pending_acceptances(gate: Gate, sweeps: Sequence[Sweep]) -> Iterator[str]:
    """An acceptance in the store follows its code, on any branch, until the baseline holds it."""
    for sweep in sweeps:
        for series in sweep.acceptances:
            for metric in sweep.points[series].flagged:
                if sweep.run_id not in (reading.accepted_in for reading in gate.best_serving(series, metric)):
                    yield sweep.run_id


def _lines_elsewhere(project: Settings, sweeps: Sequence[Sweep]) -> Iterable[list[Sweep]]:
    """The sweeps of commits that this clone does not know, by branch and in the order of their commits."""
    known, lines = vcs.known_commits(project.root), dict[tuple[str, bool], list[Sweep]]()
    for sweep in sorted(sweeps, key=lambda sweep: sweep.commit_time):
        if sweep.commit and sweep.commit not in known:
            lines.setdefault((sweep.branch, sweep.dirty), []).append(replace(sweep, time=sweep.commit_time))
    return lines.values()


def _with_its_baseline(sweep: Sweep) -> set[str]:
    """Where such a branch left the default branch, only its own verdicts tell."""
    results = filter(None, map(sweep.load, sweep.points))
    return {sweep.run_id}.union(*(verdict.compared_with for result in results for verdict in result.verdicts))
