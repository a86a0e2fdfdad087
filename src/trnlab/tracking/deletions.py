"""Following what people delete in the UI. MLflow knows nothing of the tie between a sweep's run and its cases' runs."""

from __future__ import annotations

from collections.abc import Set

from trnlab.gate.regressions import State
from trnlab.tracking import layout, views
from trnlab.tracking.connection import Connection, tag_is

_ID_DIGITS = 9
_REMEMBERED = layout.VALUE_LENGTH // (_ID_DIGITS + 1)


def follow(connection: Connection, active: Set[str]) -> None:
    """Delete the cases of deleted sweeps, and restore those of restored ones. `active` are the sweeps' run ids."""
    client, experiment = connection.client, connection.experiments.sweeps
    done = set(client.get_experiment(experiment).tags.get(layout.CLEARED, "").split())
    deleted = [run.info.run_id for run in connection.sweeps(deleted=True)]
    listed = {run.data.tags[layout.SWEEP_ID] for run in connection.cases(tag_is(layout.REGRESSION, State.OPEN))}
    lost = (run_id for run_id in listed - active if not any(connection.sweeps(f"attributes.run_id = '{run_id}'")))
    for run_id in {*(each for each in deleted if each[:_ID_DIGITS] not in done), *lost}:
        for case in list(connection.cases(tag_is(layout.SWEEP_ID, run_id))):
            client.delete_run(case.info.run_id)
    for run_id in (each for each in active if each[:_ID_DIGITS] in done):
        finished = tag_is(layout.SWEEP_ID, run_id), "attributes.status != 'RUNNING'"
        for case in list(connection.cases(*finished, deleted=True)):
            client.restore_run(case.info.run_id)
    if (now := {each[:_ID_DIGITS] for each in deleted[:_REMEMBERED]}) != done:
        views.set_tag(connection, experiment, layout.CLEARED, " ".join(sorted(now)))


def next_number(connection: Connection) -> int:
    """Never that of an earlier sweep, also if that was deleted or removed for good."""
    experiment = connection.experiments.sweeps
    noted = int(connection.client.get_experiment(experiment).tags.get(layout.LAST_NUMBER, 0))
    latest = [*connection.sweeps(limit=5), *connection.sweeps(limit=5, deleted=True)]
    return 1 + max([noted, *(int(run.data.tags[layout.SWEEP_NUMBER]) for run in latest)])
