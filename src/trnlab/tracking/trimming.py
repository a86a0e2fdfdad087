"""Deleting whole runs from an embedded store, so that one which a CI cache carries from job to job stays small."""

from __future__ import annotations

import contextlib
import io
import os
from collections.abc import Set
from typing import TYPE_CHECKING

from trnlab.tracking import embedded, history, layout, searches, views
from trnlab.tracking.connection import Connection, tag_is
from trnlab.tracking.pruning import InUse, has_users_files, our_ended_sweeps

if TYPE_CHECKING:
    from mlflow.entities import Run


def trim(connection: Connection, in_use: InUse, *, keep: Set[str]) -> None:
    """Leave this repository only the sweeps `keep`, running ones, those in use, and those with a user's files."""
    with connection.explained():
        ours = our_ended_sweeps(connection)
        backends = {run.data.tags[layout.BACKEND] for run in ours}
        needed = set(keep).union(*(in_use(history.earlier_sweeps(connection, backend)) for backend in backends))
        for sweep in (run for run in ours if run.info.run_id not in needed):
            cases = list(connection.cases(tag_is(layout.SWEEP_ID, sweep.info.run_id)))
            if not has_users_files(connection, sweep, cases):
                views.forget_regressions(connection, sweep.info.run_id)
                _remove(connection, [sweep, *cases])
        _trim_searches(connection)


def _trim_searches(connection: Connection) -> None:
    """Leave the newest of each case and LNC, and those with a user's files."""
    newest: dict[tuple[str, str], Run] = {}
    for search in searches.our_ended_searches(connection):
        if newest.setdefault((search.data.tags["case"], search.data.tags["lnc"]), search) is not search:
            runs = [search, *searches.trials_of(connection, search)]
            if all(file.path == searches.PLOTS for run in runs for file in connection.artifacts(run).list_artifacts()):
                _remove(connection, runs)


def _remove(connection: Connection, runs: list[Run]) -> None:
    """`mlflow gc` is the only public way to remove a run for good."""
    from unittest.mock import patch

    from mlflow.cli import gc
    from mlflow.tracking._tracking_service.utils import _use_tracking_uri

    run_ids = [run.info.run_id for run in runs]
    for run_id in run_ids:
        connection.client.delete_run(run_id)
    arguments = [
        "--backend-store-uri",
        connection.uri,
        "--tracking-uri",
        connection.uri,
        "--run-ids",
        ",".join(run_ids),
    ]
    # `gc` would leave this store as the process's default.
    with contextlib.redirect_stdout(io.StringIO()), patch.dict(os.environ), _use_tracking_uri(connection.uri):
        gc.main(arguments, standalone_mode=False)
    for folder in filter(None, (embedded.local_folder(run.info.artifact_uri) for run in runs)):
        with contextlib.suppress(OSError):
            folder.parent.rmdir()
