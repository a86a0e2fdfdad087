"""A stored sweep's reports, with what has become of its regressions."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

from trnlab import vcs
from trnlab.cases.result import Series
from trnlab.gate import Gate
from trnlab.gate.overview import Overview
from trnlab.gate.regressions import Fate
from trnlab.privacy.secrets import scrub
from trnlab.report import html, later
from trnlab.report.summary import FAILING, Summary
from trnlab.settings import Settings
from trnlab.sweeps.edits import Editions
from trnlab.tracking import Store
from trnlab.tracking.store import StoredSweep


@dataclass(frozen=True)
class StoredReport:
    stored: StoredSweep
    overview: Overview
    store: Store
    project: Settings

    @cached_property
    def summary(self) -> Summary:
        stored, has_server = self.stored, self.store.connection.is_server
        return Summary(stored.results, stored.sweep, stored.problem, links=stored.links, has_server=has_server)

    @cached_property
    def fates(self) -> dict[Series, Fate]:
        """Of the results that failed the sweep, most pressing first."""
        run_id = self.stored.sweep.run_id
        own = next((own for sweep, own in self.overview.fates().items() if sweep.run_id == run_id), {})
        failing = (result.series for name in FAILING for result in self.summary.by_outcome.get(name, ()))
        return {series: own.get(series, Fate()) for series in failing}

    def html(self) -> str:
        """The stored page has what only the running sweep knew, such as the timelines of a `--baseline`."""
        page = self.stored.report() or ""
        return later.added_to(page if later.SLOT in page else self._drawn_anew(), self.fates)

    def _drawn_anew(self) -> str:
        """For a sweep that was pruned or interrupted, or whose page an earlier release wrote."""
        sweep, root = self.stored.sweep, self.project.root
        is_here = bool(sweep.commit and vcs.resolve(root, sweep.commit))
        lineage = vcs.lineage(root, self.project.default_branch, sweep.commit) if is_here else None
        before = (each for each in self.overview.sweeps if each.time < sweep.time)
        gate = Gate(sweep, [each for each in before if each.complete and each.backend == sweep.backend], lineage)
        return scrub(html.render(replace(self.summary, gate=gate, edits=Editions(self.store, self.project).between)))
