"""The searches of `trnlab tune`. Their experiment is read by nothing that gates or lists sweeps."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from trnlab.cases.trials import Search, Trial
from trnlab.tracking import identity, layout
from trnlab.tracking.connection import Connection, now_ms, tag_is
from trnlab.tracking.provenance import current_user
from trnlab.vcs import Checkout

if TYPE_CHECKING:
    from mlflow.entities import Run

PLOTS = "tuning.html"
_PARENT = "mlflow.parentRunId"


class SearchLog:
    """A run for each search, with one for each trial under it."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self.name = connection, _experiment_of(connection)
        with connection.explained():
            connection.require_writable()
            self._experiment = connection.other_experiment(self.name)

    def add(self, search: Search, params: Mapping[str, object], checkout: Checkout | None, page: str) -> str:
        """Returns the id of the search's run, which has the best trial's settings and metrics."""
        connection, best = self._connection, search.best
        common = {"case": search.case, "lnc": search.lnc, layout.USER: current_user()}
        if checkout:
            common |= {layout.COMMIT: checkout.commit, layout.BRANCH: checkout.branch, "dirty": checkout.edited}
        with connection.explained(), tempfile.TemporaryDirectory(prefix="trnlab-") as folder:
            name = layout.value(f"{search.case} at LNC {search.lnc}", layout.NAME_LENGTH)
            run = connection.client.create_run(self._experiment, now_ms(), run_name=name)
            run_id, status = run.info.run_id, "KILLED"
            try:
                connection.log(
                    run_id,
                    tags={**common, layout.ORIGIN: connection.repository.origin.model_dump_json()},
                    params={**params, **(_settings(search, best) if best else {})},
                    metrics={
                        "trials": len(search.trials),
                        "settings": search.space.size,
                        **(best.metrics if best else {}),
                    },
                )
                for trial in search.trials.values():
                    self._add_trial(search, trial, {**common, _PARENT: run_id, "best": str(trial is best).lower()})
                (file := Path(folder, PLOTS)).write_text(page, encoding="utf-8")
                connection.artifacts(run).log_artifact(str(file))
                status = "FINISHED" if best else "FAILED"
            finally:
                connection.client.set_terminated(run_id, status)
        return run_id

    def _add_trial(self, search: Search, trial: Trial, tags: Mapping[str, object]) -> None:
        client, name = self._connection.client, layout.value(search.name(trial), layout.NAME_LENGTH)
        run_id = client.create_run(self._experiment, now_ms(), run_name=name).info.run_id
        tags = {**tags, "status": trial.status, **({"message": trial.message} if trial.message else {})}
        self._connection.log(run_id, tags=tags, params=_settings(search, trial), metrics=trial.metrics)
        client.set_terminated(run_id, "FAILED" if trial.is_out else "FINISHED")


def our_ended_searches(connection: Connection) -> list[Run]:
    """This repository's, newest first."""
    conditions = f"tags.`{layout.ORIGIN}` != ''", "attributes.status != 'RUNNING'"
    return identity.ours(connection, list(connection.other_runs(_experiment_of(connection), *conditions)))


def trials_of(connection: Connection, search: Run) -> list[Run]:
    return list(connection.other_runs(_experiment_of(connection), tag_is(_PARENT, search.info.run_id)))


def _experiment_of(connection: Connection) -> str:
    return f"{connection.experiment}-tuning"


def _settings(search: Search, trial: Trial) -> dict[str, object]:
    return {f"settings.{name}": value for name, value in search.space.values(trial.point).items()}
