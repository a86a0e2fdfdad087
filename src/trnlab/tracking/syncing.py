"""Upload the journals that outages and interruptions left behind."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from trnlab.cases.result import Result
from trnlab.gate import Gate, Sweep
from trnlab.tracking import embedded, history
from trnlab.tracking.connection import Connection
from trnlab.tracking.journal import Journal
from trnlab.tracking.upload import Upload

MakeGate = Callable[[Sweep, list[Sweep]], Gate | None]
"""The gate for a sweep and those before it, or None if it cannot be gated here and now."""
Render = Callable[[list[Result], Sweep, Gate], dict[str, str]]


@dataclass(frozen=True)
class Synced:
    run_id: str
    store: str
    verdict: str
    counts: str


def sync(given: Connection, redirect: bool, make_gate: MakeGate, render: Render) -> Iterator[Synced]:
    """Upload each journal to the store that it was meant for or, with `redirect`, to the given one."""
    for folder in dict.fromkeys([given.folder, embedded.DEFAULT.resolve().parent]):
        with given.explained():
            journals = Journal.all(folder)
        for journal in journals:
            with journal.explained():
                if not journal.claim():
                    continue
            try:
                state = journal.state
                meant = state.store or embedded.uri_of(folder / state.database)
                connection = Connection(given.uri if redirect else meant, state.experiment)
                with connection.explained():
                    synced = _upload(connection, journal, make_gate, render)
                journal.remove()
            finally:
                journal.release()
            yield synced


def _upload(connection: Connection, journal: Journal, make_gate: MakeGate, render: Render) -> Synced:
    connection.require_writable()
    upload = Upload(connection, journal)
    state, provenance = journal.state, journal.provenance
    current = history.as_sweep(history.identity(provenance), upload.run_id, state.started_ms)
    gate = None
    if state.finished and not state.gated:
        earlier = history.earlier_sweeps(connection, provenance.backend)
        gate = make_gate(current, [sweep for sweep in earlier if sweep.time < current.time])
    results = (result.model_copy(update={"run_id": upload.run_id}) for result, _ in journal.read())
    journal.rewrite(map(gate.judge, map(_without_ungated_note, results)) if gate else results)
    if gate:
        for name, text in render(list(journal.results()), current, gate).items():
            journal.write_artifact(name, text)
        journal.update(gated=True)
    upload.send_provenance()
    upload.send_results()
    verdict, counts = upload.close()
    return Synced(upload.run_id, connection.label, verdict, counts)


def _without_ungated_note(result: Result) -> Result:
    lines = [line for line in result.message.split("\n") if not line.startswith("NOT GATED")]
    return result.model_copy(update={"message": "\n".join(lines)})
