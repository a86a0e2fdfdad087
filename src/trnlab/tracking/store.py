"""The store, as the commands use it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from trnlab.cases.errors import UsageError
from trnlab.cases.result import Result
from trnlab.gate import Sweep
from trnlab.gate.overview import Overview
from trnlab.privacy.redaction import Redactor
from trnlab.settings import DEFAULT_EXPERIMENT
from trnlab.tracking import deletions, front_page, history, identity, layout, lookup, states, views
from trnlab.tracking.connection import Connection
from trnlab.tracking.journal import Journal
from trnlab.tracking.provenance import Provenance
from trnlab.tracking.recorder import Recorder

if TYPE_CHECKING:
    from mlflow.entities import Run

_SHORTEST_ID = 4


@dataclass(frozen=True)
class StoredSweep:
    """A sweep as a report needs it."""

    sweep: Sweep
    results: list[Result]
    problem: str
    """Why it is no pass whatever its results say; empty for a complete sweep."""
    links: dict[str, str]
    report: Callable[[], str | None]
    """Fetches the HTML report that was stored with it."""


class Store:
    """An MLflow store: the given URI, else `MLFLOW_TRACKING_URI`, else `mlruns/mlflow.db` in the project's `root`.

    A `run` is the id of a sweep's or a case's run, a unique start of one, or `#NUMBER`; None is the latest sweep.
    """

    def __init__(self, uri: str | None = None, experiment: str = DEFAULT_EXPERIMENT, root: Path | None = None) -> None:
        self.connection = Connection(uri, experiment, root)
        self.label = self.connection.label
        """The store's address without credentials."""

    def start_sweep(
        self, provenance: Provenance, say: Callable[[str], None] = print, redactor: Redactor | None = None
    ) -> Recorder:
        """Begin to record a sweep. `say` is called once, from any thread, if the store stops answering."""
        return Recorder(self.connection, provenance, say, redactor)

    def has_run(self, text: str) -> bool:
        """Whether the text names a run here. A store that does not exist yet is not created."""
        with self.connection.explained():
            return (
                lookup.may_name_a_run(text) and self.connection.exists() and bool(lookup.matches(self.connection, text))
            )

    def find(self, run: str | None) -> tuple[str, str | None]:
        """The id of the sweep's run and, if a case's run was named, its id."""
        with self.connection.explained():
            sweep, case = lookup.find(self.connection, run)
        return sweep.info.run_id, case.info.run_id if case else None

    def history(self, backend: str) -> list[Sweep]:
        """The complete sweeps of a backend, oldest first."""
        with self.connection.explained():
            return history.earlier_sweeps(self.connection, backend)

    def judged_sweeps(self) -> list[Sweep]:
        """This repository's sweeps of all backends, oldest first, also interrupted ones."""
        with self.connection.explained():
            return history.judged_sweeps(self.connection, self.connection.sweeps()) if self.connection.exists() else []

    def publish(self, survey: Callable[[list[Sweep]], Overview], page: Callable[[Overview], str]) -> Overview | None:
        """Have the UI show the present states, and link to a new front page. None if no sweep is this repository's."""
        connection = self.connection
        with connection.explained():
            if not connection.exists():
                return None
            connection.require_writable()
            with FileLock(connection.folder / ".states.lock") if connection.database else nullcontext():
                runs = {run.info.run_id: run for run in connection.sweeps()}
                deletions.follow(connection, runs.keys())
                sweeps = history.judged_sweeps(connection, runs.values())
                if not sweeps and (runs or not front_page.address(connection, "")):
                    return None
                overview = survey(sweeps)
                states.show(connection, overview, runs)
                views.save_views(connection, latest := next(iter(runs), "none"))  # also if the page cannot be stored
                views.save_views(connection, latest, front_page.save(connection, page(overview)))
        return overview

    def front_page_address(self) -> str:
        """Empty if there is no page yet."""
        with self.connection.explained():
            return front_page.address(self.connection, views.address(self.connection))

    def address_of(self, sweep: Sweep) -> str:
        return views.Links(self.connection.experiments, views.address(self.connection)).sweep(sweep.run_id)

    def sweep(self, run: str | None) -> Sweep:
        """One sweep as a baseline."""
        with self.connection.explained():
            sweep = lookup.find(self.connection, run).sweep
            if sweep.data.tags[layout.COMPLETE] != "true":
                raise UsageError(f"sweep {sweep.info.run_id} is partial or was never gated, so it cannot be a baseline")
            return history.one_sweep(self.connection, sweep)

    def read(self, run: str | None) -> StoredSweep:
        """One sweep, complete or not."""
        connection = self.connection
        with connection.explained():
            sweep = lookup.find(connection, run).sweep
            run_id, tags = sweep.info.run_id, sweep.data.tags
            problem = f"This sweep is {tags[layout.VERDICT]} and not complete, so it is no pass and no baseline."
            links = views.Links(connection.experiments, views.address(connection))
            return StoredSweep(
                sweep=identity.of_run(sweep),
                results=list(lookup.results(connection, sweep)),
                problem="" if tags[layout.COMPLETE] == "true" else problem,
                links=links.of_sweep(run_id, regressed=views.has_regressions(connection, run_id)),
                report=lambda: self._text(sweep, layout.REPORT),
            )

    def provenance(self, run: str | None) -> Provenance:
        with self.connection.explained():
            if journal := self._journal(run):
                return journal.provenance
            if record := self._text(lookup.find(self.connection, run).sweep, layout.PROVENANCE):
                return Provenance.model_validate_json(record)
        raise UsageError(f"run {run} has no {layout.PROVENANCE}; run `trnlab sync` where it ran")

    def source(self, run: str, name: str) -> str | None:
        """One of the user's files as a sweep stored it."""
        with self.connection.explained():
            data = lookup.file(self.connection, lookup.find(self.connection, run).sweep, layout.source_artifact(name))
        return None if data is None else data.decode(errors="replace")

    def results(self, run: str | None, folder: Path | None = None) -> list[Result]:
        """A sweep's finished results, also if it was interrupted. With a folder, their artifacts are fetched too."""
        with self.connection.explained():
            if journal := self._journal(run):
                return list(journal.results())
            sweep = lookup.find(self.connection, run).sweep
            if folder:
                return list(lookup.results_with_files(self.connection, sweep, folder))
            return list(lookup.results(self.connection, sweep))

    def _text(self, run: Run, name: str) -> str | None:
        with self.connection.explained():
            data = lookup.file(self.connection, run, name)
        return data.decode() if data else None

    def _journal(self, run: str | None) -> Journal | None:
        """A journal that is still here holds at least what the store does."""
        if not run or len(run) < _SHORTEST_ID:
            return None
        journals = Journal.all(self.connection.folder)
        return next((each for each in journals if each.key.startswith(run) or each.state.run_id.startswith(run)), None)
