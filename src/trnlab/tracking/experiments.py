"""Finding a project's two experiments, also after someone has renamed or deleted them in the UI."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from trnlab.tracking import layout

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Experiment


def cases_name(name: str) -> str:
    return f"{name}-cases"


def find(client: MlflowClient, name: str) -> Experiment | None:
    """The one that trnlab made under this name comes before another that has since taken the name."""
    named = client.get_experiment_by_name(name)
    named = named if named and named.lifecycle_stage == "active" else None
    if named and named.tags.get(layout.EXPERIMENT) == layout.digest(name):
        return named
    condition = f"tags.`{layout.EXPERIMENT}` = '{layout.digest(name)}'"
    return next(iter(client.search_experiments(filter_string=condition)), None) or named or _by_its_cases(client, name)


def find_or_create(client: MlflowClient, name: str, location: str | None) -> Experiment:
    from mlflow.exceptions import MlflowException

    if found := find(client, name):
        return found
    if (deleted := client.get_experiment_by_name(name)) and deleted.lifecycle_stage != "active":  # it keeps its name
        client.restore_experiment(deleted.experiment_id)
        client.rename_experiment(deleted.experiment_id, f"{name} (deleted {deleted.experiment_id})")
        client.delete_experiment(deleted.experiment_id)
    tags = {"mlflow.experimentKind": "custom_model_development", layout.EXPERIMENT: layout.digest(name)}
    try:
        return client.get_experiment(client.create_experiment(name, location, tags))
    except MlflowException:
        if rival := client.get_experiment_by_name(name):  # another sweep was quicker
            return rival
        raise


def _by_its_cases(client: MlflowClient, name: str) -> Experiment | None:
    """Format 1 did not tag its experiments, but each case's run names its sweep's."""
    from mlflow.exceptions import MlflowException

    if cases := client.get_experiment_by_name(cases_name(name)):
        for case in client.search_runs([cases.experiment_id], f"tags.`{layout.SWEEP_ID}` != ''", max_results=1):
            with suppress(MlflowException):  # the sweep's run was removed for good
                sweeps = client.get_experiment(client.get_run(case.data.tags[layout.SWEEP_ID]).info.experiment_id)
                return sweeps if sweeps.lifecycle_stage == "active" else None
    return None
