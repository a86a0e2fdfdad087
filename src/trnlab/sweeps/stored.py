"""What the commands that work on stored sweeps share with a running sweep."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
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
        gate = Gate(sweep, map(Repricer().repriced, earlier), lineage, self.project.gate, None, catalogue, grants)
        judged = list(judge_late(gate, results))
        return judged, run_files(Summary(judged, sweep=sweep, gate=gate))


def baselines_in_use(project: Settings, sweeps: Sequence[Sweep]) -> set[str]:
    """The runs that the next sweep of HEAD, of a local branch or of the default branch would be held against."""
    figures = {
        (series, metric) for sweep in sweeps for series, point in sweep.points.items() for metric in point.values
    }
    gates = [Gate(next_sweep, sweeps, lineage) for next_sweep, lineage in _next_sweeps(project)]
    return {run_id for figure in figures for gate in gates for run_id in gate.runs_in_use(*figure)}


def _next_sweeps(project: Settings) -> Iterator[tuple[Sweep, Lineage | None]]:
    checkout = vcs.describe(project.root)
    heads = {"HEAD": checkout.branch if checkout else "", **vcs.branches(project.root, project.default_branch)}
    for head, branch in heads.items():
        dirty = head == "HEAD" and checkout is not None and checkout.edited
        yield (
            Sweep(run_id="", time=0, branch=branch, dirty=dirty),
            vcs.lineage(project.root, project.default_branch, head),
        )
