"""Links into the MLflow UI, and the saved views that choose its columns and charts."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlencode

from trnlab.cases.result import ESTIMATED_LATENCY, Result
from trnlab.gate import Point
from trnlab.gate.regressions import State
from trnlab.tracking import captions, layout
from trnlab.tracking.connection import Connection, Experiments, now_ms, tag_is

if TYPE_CHECKING:
    from mlflow.entities import Run

LOCAL_UI = "http://127.0.0.1:5000/"
"""Where `trnlab ui` serves an embedded store by default."""
SWEEP_VIEWS = 30
"""How many sweeps keep a view of their regressions. MLflow loads all views whenever it makes a run."""
_DROPPED_AT_ONCE = 100
_VIEW = "mlflow.sharedViewState."
_WORST_FIRST = {"orderByKey": f"metrics.`{layout.SEVERITY}`", "orderByAsc": False}
_FIGURES = [
    f"metrics.`{layout.SEVERITY}`",
    f"metrics.`{layout.DELTA}`",
    f"metrics.`{ESTIMATED_LATENCY}`",
    "metrics.`device_latency_p50_us`",
    "metrics.`max_abs_err`",
]
_CASE_COLUMNS = ["tags.`since_commit`", "tags.`cause`", *_FIGURES]
_LISTS = {
    State.OPEN: ("regressions", "Regressions", ["since_commit", "worse_at", "cause", "opened", layout.BRANCH]),
    State.ACCEPTED: ("accepted", "Accepted", ["accepted_by", "accepted_reason", "since_commit"]),
    State.FIXED: ("fixed", "Fixed", ["since_commit", "cause", "opened"]),
}
"""Each state's view: its key, its name, and the tags that it shows."""
_SWEEP_COLUMNS = [f"tags.`{name}`" for name in (layout.VERDICT, layout.STATE, "worst", layout.BRANCH, layout.COMMIT)]
_RUN_NAME = "attributes.`Run Name`"
_WIDTHS = {"cause": 420, "worst": 460, "accepted_reason": 420, "since_commit": 160}
_WIDTHS |= dict.fromkeys(["worse_at", "opened", layout.BRANCH], 105)


class Links:
    """Addresses within the UI. Each sets the workflow type, or a fresh browser would show an empty GenAI page."""

    def __init__(self, experiments: Experiments, base: str = "") -> None:
        self._experiments = experiments
        self._base = f"{base.rstrip('/')}/" if base else ""

    def of_sweep(self, run_id: str, *, regressed: bool) -> dict[str, str]:
        links = {"report": self.sweep(run_id, layout.REPORT)}
        if regressed:
            links["regressions"] = self.view(_regressions_key(run_id))
        return {**links, "cases": self.cases_of(run_id)}

    def in_sweep(self, run_id: str, report: bool) -> dict[str, str]:
        """For its description. None of these depends on a view, so they hold for as long as the run."""
        return {"cases": self.cases_of(run_id)} | ({"report": self.sweep(run_id, layout.REPORT)} if report else {})

    def in_case(self, run_id: str, sweep_id: str, result: Result, timeline: bool) -> dict[str, str]:
        links = {"history": self.history(result), "sweep": self.sweep(sweep_id)}
        return links | ({"timeline": self.case(run_id, layout.TIMELINE)} if timeline else {})

    def lists(self) -> dict[str, str]:
        states = {name: self.view(key) for key, name, _ in _LISTS.values()}
        return {**states, "Latest sweep's cases": self.view("latest"), "All sweeps": self.sweeps()}

    def artifact(self, run: Run, name: str) -> str:
        return self._link(run.info.experiment_id, f"runs/{run.info.run_id}/artifacts/{name}")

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

    def history(self, result: Result) -> str:
        condition = tag_is(layout.CASE, layout.case_key(result.series, result.formerly))
        return self._link(self._experiments.cases, "runs", searchFilter=condition, compareRunsMode="CHART")

    def _link(self, experiment_id: str, page: str, **query: str) -> str:
        parameters = urlencode({**query, "workflowType": "machine_learning"}, quote_via=quote)
        return f"{self._base}#/experiments/{experiment_id}/{page}?{parameters}"


def address(connection: Connection) -> str:
    """Where the store's UI is: on its server, or else where `trnlab ui` puts it."""
    return connection.label if connection.is_server else LOCAL_UI


def place_in_history(result: Result, number: int) -> tuple[dict[str, str], list[tuple[str, int, float]]]:
    """The tag that a case's history is searched by, and the points that its run adds to the charts.

    The UI draws a metric that has a step against that step, and gives a folder of metrics a section before the others.
    So the charts need no saved view, of which there would have to be one for every case.
    """
    points = [(f"{layout.HISTORY}{metric}", number, value) for metric, value in Point.of(result).values.items()]
    return {layout.CASE: layout.case_key(result.series, result.formerly)}, points


def save_views(connection: Connection, latest_sweep: str, front_page: str = "") -> None:
    """Describe both experiments, and point the `latest` view at this sweep. Only what differs is written."""
    experiments, links = connection.experiments, Links(connection.experiments)
    latest = {"searchFilter": tag_is(layout.SWEEP_ID, latest_sweep), **_case_columns(), **_WORST_FIRST}
    wanted = {
        experiments.sweeps: {"sweeps": ("Sweeps", _sweep_columns())},
        experiments.cases: {"latest": ("Latest sweep, worst first", latest)},
    }
    for state, (key, name, tags) in _LISTS.items():
        columns = _columns([*(f"tags.`{tag}`" for tag in tags), *_FIGURES], name_width=540)
        order = _WORST_FIRST if state is State.OPEN else {}
        wanted[experiments.cases][key] = name, {"searchFilter": tag_is(layout.REGRESSION, state), **columns, **order}
    menu = captions.menu(({"Front page": front_page} if front_page else {}) | links.lists())
    for experiment_id, views in wanted.items():
        old = connection.client.get_experiment(experiment_id).tags
        for key, (name, view) in views.items():
            if _envelope(old.get(_VIEW + key)).get("state") != json.dumps(view):
                _save(connection, experiment_id, key, name, view)
        first, *others = old.get(layout.DESCRIPTION, "").split("\n")
        if first != menu and (front_page or links.view("accepted") not in first):
            kept = others if links.sweeps() in first or not first else ["", first, *others]
            set_tag(connection, experiment_id, layout.DESCRIPTION, "\n".join([menu, *kept]))


def save_regressions(connection: Connection, run_id: str, number: int) -> None:
    """One sweep's regressions. A link with a plain filter cannot choose columns, and would cut every name short."""
    conditions, cases = (
        [tag_is(layout.SWEEP_ID, run_id), tag_is(layout.VERDICT, "regressed")],
        connection.experiments.cases,
    )
    state = {"searchFilter": " AND ".join(conditions), **_case_columns(), **_WORST_FIRST}
    _save(connection, cases, _regressions_key(run_id), f"Regressions of #{number}", state)
    tags = connection.client.get_experiment(cases).tags
    passing = (name for name in tags if name.startswith((_VIEW + _regressions_key(""), f"{_VIEW}trend-")))
    newest_first = sorted(passing, key=lambda name: -_envelope(tags[name]).get("createdAt", 0))
    for name in newest_first[SWEEP_VIEWS:][:_DROPPED_AT_ONCE]:
        _drop(connection, name)


def has_regressions(connection: Connection, run_id: str) -> bool:
    return _VIEW + _regressions_key(run_id) in connection.client.get_experiment(connection.experiments.cases).tags


def forget_regressions(connection: Connection, run_id: str) -> None:
    _drop(connection, _VIEW + _regressions_key(run_id))


def default_states(experiments: Experiments) -> dict[str, dict[str, Any]]:
    """For a page that opens without a view, by experiment. Charts would otherwise draw ten runs."""
    return {experiments.sweeps: _sweep_columns(), experiments.cases: {**_case_columns(), "runsHiddenMode": "SHOW_ALL"}}


def _sweep_columns() -> dict[str, Any]:
    return _columns(_SWEEP_COLUMNS, name_width=340)


def _case_columns() -> dict[str, Any]:
    return _columns(_CASE_COLUMNS, name_width=540)


def _columns(names: list[str], name_width: int) -> dict[str, Any]:
    """The UI applies a width only to a column that the order lists."""
    widths = {_RUN_NAME: name_width, **{f"tags.`{name}`": width for name, width in _WIDTHS.items()}}
    return {"selectedColumns": names, "columnOrder": [_RUN_NAME, *names], "columnWidths": widths}


def _regressions_key(run_id: str) -> str:
    return f"regressions-{run_id}"


def _envelope(tag: str | None) -> dict[str, Any]:
    return json.loads(tag) if tag and tag.startswith("{") else {}


def _save(connection: Connection, experiment_id: str, key: str, name: str, state: dict[str, Any]) -> None:
    """The format is internal to MLflow's UI, so a browser test covers it."""
    view = {"name": name, "createdAt": now_ms(), "state": json.dumps(state)}
    set_tag(connection, experiment_id, _VIEW + key, json.dumps(view))


def _drop(connection: Connection, name: str) -> None:
    from mlflow.exceptions import MlflowException

    try:
        connection.client.delete_experiment_tag(connection.experiments.cases, name)
    except MlflowException as error:
        if error.error_code not in ("RESOURCE_DOES_NOT_EXIST", "PERMISSION_DENIED"):
            raise


def set_tag(connection: Connection, experiment_id: str, name: str, value: str) -> None:
    from mlflow.exceptions import MlflowException

    try:
        connection.client.set_experiment_tag(experiment_id, name, value)
    except MlflowException as error:
        if error.error_code != "BAD_REQUEST":  # what the loser gets when two sweeps add the same tag at once
            raise
        connection.client.set_experiment_tag(experiment_id, name, value)
