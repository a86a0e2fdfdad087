"""Links into the MLflow UI, and the saved views that choose its columns and charts."""

from __future__ import annotations

import json
from typing import Any
from urllib.parse import quote, urlencode

from trnlab.cases.result import ESTIMATED_LATENCY
from trnlab.tracking import layout
from trnlab.tracking.connection import Connection, Experiments, now_ms, tag_is

LOCAL_UI = "http://127.0.0.1:5000/"
"""Where `trnlab ui` serves an embedded store by default."""
_WORST_FIRST = {"orderByKey": f"metrics.`{layout.DELTA}`", "orderByAsc": False}
_CASE_COLUMNS = [
    "tags.`since_commit`",
    "tags.`cause`",
    f"metrics.`{layout.DELTA}`",
    f"metrics.`{ESTIMATED_LATENCY}`",
    "metrics.`device_latency_p50_us`",
    "metrics.`max_abs_err`",
]
_SWEEP_COLUMNS = [f"tags.`{name}`" for name in (layout.VERDICT, "worst", layout.BRANCH, layout.COMMIT)]
_RUN_NAME = "attributes.`Run Name`"
_WIDTHS = {"tags.`cause`": 420, "tags.`worst`": 460, "tags.`since_commit`": 120}


class Links:
    """Addresses within the UI. Each sets the workflow type, or a fresh browser would show an empty GenAI page."""

    def __init__(self, experiments: Experiments, base: str = "") -> None:
        self._experiments = experiments
        self._base = f"{base.rstrip('/')}/" if base else ""

    def of_sweep(self, run_id: str, *, regressed: bool, report: bool = True) -> dict[str, str]:
        links = {"report": self.sweep(run_id, layout.REPORT)} if report else {}
        if regressed:
            links["regressions"] = self.view(_regressions_key(run_id))
        return {**links, "cases": self.cases_of(run_id)}

    def sweeps(self) -> str:
        return self._link(self._experiments.sweeps, "runs", viewStateShareKey="sweeps")

    def sweep(self, run_id: str, artifact: str = "") -> str:
        return self._link(self._experiments.sweeps, f"runs/{run_id}" + (artifact and f"/artifacts/{artifact}"))

    def case(self, run_id: str, artifact: str = "") -> str:
        return self._link(self._experiments.cases, f"runs/{run_id}" + (artifact and f"/artifacts/{artifact}"))

    def view(self, key: str) -> str:
        return self._link(self._experiments.cases, "runs", viewStateShareKey=key)

    def cases_of(self, run_id: str) -> str:
        order = {"orderByKey": str(_WORST_FIRST["orderByKey"]), "orderByAsc": "false"}
        return self._link(self._experiments.cases, "runs", searchFilter=tag_is(layout.SWEEP_ID, run_id), **order)

    def history(self, series: str) -> str:
        condition = tag_is(layout.SERIES, series)
        return self._link(self._experiments.cases, "runs", searchFilter=condition, compareRunsMode="CHART")

    def trend(self, series: str) -> str:
        key = f"trend-{series}"
        return self._link(self._experiments.cases, "runs", viewStateShareKey=key, compareRunsMode="CHART")

    def _link(self, experiment_id: str, page: str, **query: str) -> str:
        parameters = urlencode({**query, "workflowType": "machine_learning"}, quote_via=quote)
        return f"{self._base}#/experiments/{experiment_id}/{page}?{parameters}"


def address(connection: Connection) -> str:
    """Where the store's UI is: on its server, or else where `trnlab ui` puts it."""
    return connection.label if connection.is_server else LOCAL_UI


def save_views(connection: Connection, latest_sweep: str) -> None:
    """Describe both experiments, and point the `latest` view at this sweep."""
    experiments = connection.experiments
    links = Links(experiments)
    columns = _case_columns()
    regressed = {"searchFilter": tag_is(layout.VERDICT, "regressed"), **columns}
    latest = {"searchFilter": tag_is(layout.SWEEP_ID, latest_sweep), **columns, **_WORST_FIRST}
    _save(connection, experiments.sweeps, "sweeps", "Sweeps", _sweep_columns())
    _save(connection, experiments.cases, "regressions", "Regressions, newest first", regressed)
    _save(connection, experiments.cases, "latest", "Latest sweep, worst first", latest)
    menu = (
        f"[Regressions]({links.view('regressions')}) · [Latest sweep's cases]({links.view('latest')}) · "
        f"[All sweeps]({links.sweeps()})"
    )
    for experiment_id in (experiments.sweeps, experiments.cases):
        _set_tag(connection, experiment_id, layout.DESCRIPTION, menu)


def save_regressions(connection: Connection, run_id: str, number: int) -> None:
    """One sweep's regressions. A link with a plain filter cannot choose columns, and would cut every name short."""
    conditions = tag_is(layout.SWEEP_ID, run_id), tag_is(layout.VERDICT, "regressed")
    state = {"searchFilter": " AND ".join(conditions), **_case_columns(), **_WORST_FIRST}
    _save(connection, connection.experiments.cases, _regressions_key(run_id), f"Regressions of #{number}", state)


def forget_regressions(connection: Connection, run_id: str) -> None:
    name = _view_tag(_regressions_key(run_id))
    if name in connection.client.get_experiment(connection.experiments.cases).tags:
        connection.client.delete_experiment_tag(connection.experiments.cases, name)


def default_states(experiments: Experiments) -> dict[str, dict[str, Any]]:
    """The columns for a page that opens without a view, by experiment."""
    return {experiments.sweeps: _sweep_columns(), experiments.cases: _case_columns()}


def save_trend(connection: Connection, series: str, title: str, metric: str) -> None:
    """A chart of one series' metric over all its sweeps."""
    chart = {
        "uuid": "chart",
        "type": "SCATTER",
        "metricSectionId": "history",
        "runsCountToCompare": 100,
        "xaxis": {"key": layout.SWEEP_NUMBER, "type": "METRIC"},
        "yaxis": {"key": metric, "type": "METRIC"},
    }
    state = {
        "searchFilter": tag_is(layout.SERIES, series),
        "runsHiddenMode": "SHOW_ALL",
        "compareRunSections": [{"uuid": "history", "name": "History", "display": True, "columns": 1}],
        "compareRunCharts": [chart],
    }
    _save(connection, connection.experiments.cases, f"trend-{series}", layout.value(f"History: {title}", 100), state)


def _sweep_columns() -> dict[str, Any]:
    return _columns(_SWEEP_COLUMNS, name_width=340)


def _case_columns() -> dict[str, Any]:
    return _columns(_CASE_COLUMNS, name_width=540)


def _columns(names: list[str], name_width: int) -> dict[str, Any]:
    """The UI applies a width only to a column that the order lists."""
    widths = {_RUN_NAME: name_width, **_WIDTHS}
    return {"selectedColumns": names, "columnOrder": [_RUN_NAME, *names], "columnWidths": widths}


def _regressions_key(run_id: str) -> str:
    return f"regressions-{run_id}"


def _view_tag(key: str) -> str:
    return f"mlflow.sharedViewState.{key}"


def _save(connection: Connection, experiment_id: str, key: str, name: str, state: dict[str, Any]) -> None:
    """The format is internal to MLflow's UI, so a browser test covers it."""
    view = {"name": name, "createdAt": now_ms(), "state": json.dumps(state)}
    _set_tag(connection, experiment_id, _view_tag(key), json.dumps(view))


def _set_tag(connection: Connection, experiment_id: str, name: str, value: str) -> None:
    from mlflow.exceptions import MlflowException

    try:
        connection.client.set_experiment_tag(experiment_id, name, value)
    except MlflowException as error:
        if error.error_code != "BAD_REQUEST":  # what the loser gets when two sweeps add the same tag at once
            raise
        connection.client.set_experiment_tag(experiment_id, name, value)
