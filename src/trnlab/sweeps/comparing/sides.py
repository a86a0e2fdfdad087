"""The results of one side of a comparison: from the store where it has them, and else from running the code."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from os.path import normpath, relpath
from pathlib import Path

from trnlab import vcs
from trnlab.backends.simulator import Simulator
from trnlab.cases import sources
from trnlab.cases.errors import UnfitEnvironmentError, UsageError
from trnlab.cases.labels import matches
from trnlab.cases.reads import LAB, is_installed
from trnlab.cases.result import Result, Series, Status
from trnlab.gate import Sweep
from trnlab.report.console import SweepConsole
from trnlab.sweeps.comparing.names import Named
from trnlab.sweeps.comparing.runs import Runs, locate_suites
from trnlab.sweeps.options import Request, SweepOptions
from trnlab.tracking import Store, history, layout
from trnlab.tracking.connection import format_of

SIMULATED = Simulator.name


class CompareRequest(Request):
    estimate_only: bool = False
    backend: str | None = None
    within: str | None = None


@dataclass
class Side:
    title: str
    results: dict[Series, Result] = field(default_factory=dict)
    sweeps: dict[Series, Sweep] = field(default_factory=dict)
    """Where each result came from."""
    problem: str = ""

    def add(self, sweep: Sweep, results: Iterable[Result]) -> None:
        """They take the place of earlier ones of their cases, however those were timed."""
        found = {result.series: result for result in results}
        sweep, taken = replace(sweep, load=found.get), {(result.key, result.machine) for result in found.values()}
        self.results = {s: r for s, r in self.results.items() if (r.key, r.machine) not in taken} | found
        self.sweeps = {series: sweep if series in found else self.sweeps[series] for series in self.results}

    @property
    def origins(self) -> list[Sweep]:
        return list(dict.fromkeys(self.sweeps.values()))


class Sides:
    def __init__(self, request: CompareRequest, options: SweepOptions, store: Store, console: SweepConsole) -> None:
        self._request, self._options, self._store, self._console = request, options, store, console
        backend = Simulator(not request.estimate_only, timeline=False, traces=True, costs=options.costs.table)
        self._runs = Runs(options, backend, store, console)

    def get(self, names: Sequence[Named]) -> list[Side]:
        """Named runs come first, and say on which backend, and with which cases, a commit is wanted."""
        runs = {name: self._run(name) for name in names if name.kind == "run"}
        example = next((result for side in runs.values() for result in side.results.values()), None)
        backend = self._request.backend or (example.backend if example else SIMULATED)
        target = self._request.target or (example.machine if example else self._options.target)
        sides = [runs.get(name) or self._stored(name, backend, target) for name in names]
        stored = [replace(side) for side in sides]
        for name, side in zip(names, sides, strict=True):
            if backend == SIMULATED and name.kind != "run" and not self._covers(side, stored):
                side.results = {}
                options = self._like(stored)
                side.add(*(self._runs.of_commit(options, name.commit) if name.commit else self._runs.of_disk(options)))
            elif not side.results and name.kind != "run":
                raise UsageError(
                    f"the store has no {backend} sweep of {side.title}, and only the simulator is run for a comparison"
                )
        return sides

    def renew(self, side: Side, outdated: Sequence[Series]) -> None:
        """Estimate again, from their commit or their stored source, results that have no trace to be priced."""
        for sweep in dict.fromkeys(side.sweeps[series] for series in outdated):
            like = Side(side.title)
            like.add(replace(sweep, filtered=True), (side.results[s] for s in outdated if side.sweeps[s] is sweep))
            self._console.note(f"{side.title} has estimates of another timing model, so its code runs again.")
            try:
                if sweep.commit and not sweep.ran_edits and vcs.resolve(Path.cwd(), sweep.commit):
                    again, results = self._runs.of_commit(self._like([like]), sweep.commit)
                else:
                    again, results = self._runs.of_stored_source(sweep, list(like.results.values()))
            except (UsageError, UnfitEnvironmentError) as error:
                self._console.note(f"That cannot be done: {error}")
                continue
            before = {result.key: result for result in like.results.values()}
            side.add(again, (each for each in results if each.key in before and _repeats(before[each.key], each)))

    def _is_chosen(self, result: Result) -> bool:
        request, options = self._request, self._options
        in_suites = options.all_suites or result.suite in map(sources.suite_name, options.suites)
        return in_suites and (not request.lnc or result.lnc in request.lnc) and matches(result.case, options.keywords)

    def _run(self, name: Named) -> Side:
        store = self._store
        stored, (run_id, case_run) = store.read(name.text), store.find(name.text)
        side = Side(f"sweep #{stored.sweep.number}" if stored.sweep.number else f"run {run_id[:8]}")
        sweep, results = stored.sweep if stored.problem else store.sweep(run_id), stored.results
        if stored.problem:
            side.problem = f"{side.title} is not complete, so it may lack cases."
        if case_run:
            with store.connection.explained():
                run = store.connection.client.get_run(case_run)
            results = [
                each for each in results if layout.stored_key(each, format_of(run)) == run.data.tags[layout.SERIES]
            ]
            sweep = replace(sweep, filtered=True)
        side.add(sweep, filter(self._is_chosen, results))
        return side

    def _stored(self, name: Named, backend: str, target: str) -> Side:
        """The latest result of each case among the sweeps that ran just what the commit holds."""
        if not name.commit:
            return Side("the working tree")
        side = Side(f"commit {name.commit[:8]}" if name.commit.startswith(name.text) else name.text)

        def of_commit(sweeps: list[Sweep]) -> list[Sweep]:
            return [sweep for sweep in sweeps if sweep.commit == name.commit and not sweep.ran_edits]

        connection = self._store.connection
        with connection.explained():
            sweeps = of_commit(history.earlier_sweeps(connection, backend, of_commit)) if connection.exists() else []
        for sweep in sweeps:
            results = filter(self._is_chosen, self._store.results(sweep.run_id))
            side.add(sweep, (result for result in results if backend != SIMULATED or result.machine == target))
        return side

    def _covers(self, side: Side, stored: Sequence[Side]) -> bool:
        """Whether the stored sweeps would have had each case that the options or the other side ask for."""
        request, keys = self._request, {result.key for result in side.results.values()}
        whole = {(series.suite, series.lnc): sweep for series, sweep in side.sweeps.items() if not sweep.filtered}
        if not keys or request.nki or (request.full and not all(sweep.full for sweep in side.origins)):
            return False
        asked = {*request.lnc, *(map(sources.suite_name, self._options.suites) if request.suites else ())}
        return asked <= {each for series in side.results for each in (series.suite, series.lnc)} and all(
            result.key in keys
            or ((own := whole.get((series.suite, series.lnc))) and own.full >= other.sweeps[series].full)
            for other in stored
            for series, result in other.results.items()
        )

    def _like(self, stored: Sequence[Side]) -> SweepOptions:
        """The options that choose the cases which stored sweeps have, where none were given."""
        options, given = self._options, self._request.model_fields_set
        sweeps = [sweep for side in stored for sweep in side.origins]
        if not (series := [each for side in stored for each in side.results]):
            return options
        suites = {sources.suite_name(source): source for source in options.suites}
        if options.all_suites:
            suites |= {sources.suite_name(source): source for sweep in sweeps for source in self._suites_of(sweep)}
            suites = {name: source for name, source in suites.items() if name in {each.suite for each in series}}
        is_narrow = options.all_suites and not options.keywords and all(sweep.filtered for sweep in sweeps)
        return replace(
            options,
            suites=tuple(suites.values()),
            all_suites=False,
            keywords=tuple({f"{each.case}$" for each in series}) if is_narrow else options.keywords,
            lncs=options.lncs if "lnc" in given else tuple(sorted({each.lnc for each in series})),
            target=options.target if "target" in given else series[0].machine,
            seed=options.seed if "seed" in given else sweeps[0].seed,
            full=options.full or any(sweep.full for sweep in sweeps),
        )

    def _suites_of(self, sweep: Sweep) -> list[str]:
        """A sweep of format 1 names them only in its provenance."""
        folder, names = vcs.Tree(self._options.settings.root).top, list(sweep.suites.values())
        if not names:
            provenance = self._store.provenance(sweep.run_id)
            folder, names = Path(normpath(Path.cwd() / relpath(".", provenance.workdir))), provenance.suites
        return locate_suites(names, folder)


def _repeats(stored: Result, again: Result) -> bool:
    """An installed kernel is today's, and stands for the stored one only if it does the same work."""
    files = {Path(line.file) for line in again.profile}
    is_installed_today = any(is_installed(file) or file.is_relative_to(LAB.parent) for file in files)
    work = [sorted((line.op, line.text, line.count, line.bytes) for line in each.profile) for each in (stored, again)]
    return again.status is Status.PASSED and (not is_installed_today or work[0] == work[1])
