"""Upload the journals that outages and interruptions left behind."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

from trnlab.cases.errors import UnfitEnvironmentError
from trnlab.cases.result import Result
from trnlab.gate import Sweep
from trnlab.tracking import embedded, history, identity, layout, old_journals
from trnlab.tracking.connection import Connection
from trnlab.tracking.journal import Journal
from trnlab.tracking.upload import Upload


class LateGate(Protocol):
    """Judges a sweep that ran without its baseline."""

    def can_judge(self, sweep: Sweep) -> bool: ...

    def judge(
        self, sweep: Sweep, earlier: list[Sweep], results: Callable[[], Iterable[Result]]
    ) -> tuple[list[Result], dict[str, str]]:
        """The results with their verdicts, and the reports by name."""


@dataclass(frozen=True)
class Synced:
    run_id: str
    store: str
    verdict: str
    headline: str

    def __str__(self) -> str:
        return f"Uploaded sweep {self.run_id} to {self.store}: {self.verdict} ({self.headline})"


def sync(given: Connection, redirect: bool, gate: LateGate, on_problem: Callable[[str], None]) -> Iterator[Synced]:
    """Upload each journal to the store that it was meant for or, with `redirect`, to the given one."""
    for folder in dict.fromkeys([given.folder, given.default.parent]):
        for journal in _claimed(Journal.all(folder, on_problem)):
            state = journal.state
            meant = state.store or embedded.uri_of(folder / state.database)
            connection = Connection(given.uri if redirect else meant, state.experiment, given.root)
            yield from _try_upload(connection, journal, gate, on_problem)


def catch_up(connection: Connection, gate: LateGate, on_problem: Callable[[str], None]) -> Iterator[Synced]:
    """Upload the journals that wait for this very store, so that the next sweep is held against them too.

    One that only another checkout can gate is left for that checkout.
    """
    where = ("", connection.database.name) if connection.database else (connection.label, "")
    for journal in _claimed(Journal.all(connection.folder, on_problem)):
        state = journal.state
        if (state.store, state.database, state.experiment) == (*where, connection.experiment):
            yield from _try_upload(connection, journal, gate, on_problem, only_gated=True)


def _claimed(journals: Iterable[Journal]) -> Iterator[Journal]:
    for journal in journals:
        with journal.explained():
            claimed = journal.claim()
        if claimed:
            try:
                yield journal
            finally:
                journal.release()


def _try_upload(
    connection: Connection,
    journal: Journal,
    gate: LateGate,
    on_problem: Callable[[str], None],
    only_gated: bool = False,
) -> Iterator[Synced]:
    """One journal's trouble does not hold up the others."""
    try:
        with journal.explained():
            state, tags = journal.state, identity.tags_of(journal.provenance)
            for _ in journal.read():  # so that damage is not blamed on the store
                pass
            if state.format < layout.FORMAT:
                old_journals.upgrade(journal, connection.root)
        needs_gate = state.finished and not state.gated
        can_gate = needs_gate and gate.can_judge(identity.as_sweep(tags, journal.key, state.started_ms))
        if only_gated and needs_gate and not can_gate:
            return
        with connection.explained():
            synced = _upload(connection, journal, gate if can_gate else None)
    except UnfitEnvironmentError as error:
        on_problem(f"{error}; sweep {journal.key} stays in {journal.folder.parent}")
    else:
        journal.remove()
        yield synced


def _upload(connection: Connection, journal: Journal, gate: LateGate | None) -> Synced:
    connection.require_writable()
    upload = Upload(connection, journal)
    journal.rewrite(result.model_copy(update={"run_id": upload.run_id}) for result, _ in journal.read())
    if gate:
        provenance = journal.provenance
        current = identity.as_sweep(identity.tags_of(provenance), upload.run_id, journal.state.started_ms)
        cases = {result.case for result, _ in journal.read()}
        earlier = history.earlier_sweeps(
            connection, provenance.backend, lambda sweeps: (s for s in sweeps if s.time < current.time), cases
        )
        judged, reports = gate.judge(current, earlier, journal.results)
        for name, text in reports.items():
            journal.write_artifact(name, text)
        journal.rewrite(judged)
        journal.update(gated=True)
    return Synced(upload.run_id, connection.label, *upload.send_everything())
