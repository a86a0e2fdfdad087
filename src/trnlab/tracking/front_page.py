"""The place of the lab's front page: one run in an experiment of its own, so that its address never changes."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from trnlab.tracking import captions, embedded, experiments, layout, views
from trnlab.tracking.connection import Connection, now_ms

if TYPE_CHECKING:
    from mlflow.entities import Run


def save(connection: Connection, page: str) -> str:
    """Replace the stored page. Returns its route in the UI."""
    run = _run(connection)
    with tempfile.TemporaryDirectory(prefix="trnlab-") as folder:
        (path := Path(folder, layout.FRONT_PAGE)).write_text(page, encoding="utf-8")
        connection.artifacts(run).log_artifact(str(path))
    return views.Links(connection.experiments).artifact(run, layout.FRONT_PAGE)


def address(connection: Connection, base: str) -> str:
    """Empty if there is no page yet."""
    experiment = experiments.find(connection.client, _name(connection))
    run = _first_run(connection, experiment.experiment_id) if experiment else None
    return views.Links(connection.experiments, base).artifact(run, layout.FRONT_PAGE) if run else ""


def _name(connection: Connection) -> str:
    return f"{connection.experiment}-front-page"


def _first_run(connection: Connection, experiment_id: str) -> Run | None:
    """If two commands have each made one, all take the first."""
    runs = connection.client.search_runs([experiment_id], max_results=1, order_by=["attributes.start_time ASC"])
    return next(iter(runs), None)


def _run(connection: Connection) -> Run:
    client, name = connection.client, _name(connection)
    location = embedded.artifact_location(connection.database, name) if connection.database else None
    experiment = experiments.find_or_create(client, name, location).experiment_id
    if found := _first_run(connection, experiment):
        return found
    menu = captions.menu(views.Links(connection.experiments).lists())
    run = client.create_run(experiment, now_ms(), {layout.DESCRIPTION: menu}, "Front page")
    client.set_terminated(run.info.run_id)
    return run
