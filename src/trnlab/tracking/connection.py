"""The MLflow calls that the rest of the package is built from."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

from trnlab.cases.errors import UnfitEnvironmentError, UsageError
from trnlab.cases.result import FORMAT
from trnlab.tracking import credentials, embedded, layout, library

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run
    from mlflow.store.artifact.artifact_repo import ArtifactRepository

_PAGE = 500
_REMOTE_SCHEMES = ("http", "https", "postgresql", "mysql", "mssql", "databricks", "arn")


@dataclass(frozen=True)
class Experiments:
    """The ids of the two experiments: one run per sweep, and one flat run per case."""

    sweeps: str
    cases: str


class Connection:
    """One project's runs in one store. Nothing is opened before it is needed."""

    def __init__(self, uri: str | None, experiment: str) -> None:
        uri = (uri or os.environ.get("MLFLOW_TRACKING_URI") or "").strip()
        self.experiment = experiment
        self.database = _database(uri)
        """The SQLite file, if the store is embedded."""
        if self.database:
            self.label, self.uri = str(self.database), embedded.uri_of(self.database)
        else:
            self.label, self.uri = credentials.split_uri(uri)
        self.is_server = self.uri.startswith(("http://", "https://"))
        self.folder = (self.database or embedded.DEFAULT.resolve()).parent
        """Where journals and cached histories are kept."""

    def explained(self) -> AbstractContextManager[None]:
        return library.explained(f"the {'store' if self.database else 'tracking server'} {self.label}")

    @cached_property
    def client(self) -> MlflowClient:
        if self.database:
            embedded.prepare(self.database)
        return library.connect(self.uri)

    @cached_property
    def experiments(self) -> Experiments:
        """Created on first use. Commands that only read call `require_sweeps` first."""
        return Experiments(self._experiment(self.experiment), self._experiment(f"{self.experiment}-cases"))

    def exists(self) -> bool:
        if self.database and not self.database.exists():
            return False
        return self.client.get_experiment_by_name(self.experiment) is not None

    def require_sweeps(self) -> None:
        if not self.exists():
            raise UsageError(f"{self.label} holds no sweep yet; run `trnlab simulate` first")

    def require_writable(self) -> None:
        if self.database:
            embedded.require_writable(self.database)

    def sweeps(self, *conditions: str, limit: int | None = None) -> Iterator[Run]:
        """The sweeps' runs that meet all conditions, newest first."""
        return self._search(self.experiments.sweeps, [f"tags.`{layout.JOURNAL_KEY}` != ''", *conditions], limit)

    def cases(self, *conditions: str, limit: int | None = None) -> Iterator[Run]:
        return self._search(self.experiments.cases, list(conditions), limit)

    def log(
        self,
        run_id: str,
        *,
        tags: Mapping[str, object] = {},
        params: Mapping[str, object] = {},
        metrics: Mapping[str, float] = {},
        timestamp: int | None = None,
    ) -> None:
        """Log in one batch. With the same timestamp, logging the same again changes nothing."""
        from mlflow.entities import Metric, Param, RunTag

        stamp = timestamp or now_ms()
        self.client.log_batch(
            run_id,
            metrics=[Metric(layout.key(name), value, stamp, 0) for name, value in metrics.items()],
            params=[Param(layout.key(name), layout.value(value)) for name, value in params.items()],
            tags=[RunTag(layout.key(name), layout.value(value)) for name, value in tags.items()],
            synchronous=True,
        )

    def artifacts(self, run: Run) -> ArtifactRepository:
        """The client's own artifact calls would fetch the run again, and cache a location that a move makes stale."""
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

        return get_artifact_repository(run.info.artifact_uri, tracking_uri=self.uri)

    def download(self, run: Run, name: str, folder: Path) -> Path | None:
        """Fetch a file or folder of the run into `folder`. None if the run has no such artifact."""
        artifacts = self.artifacts(run)
        parent = name.rpartition("/")[0] or None
        if name not in {entry.path for entry in artifacts.list_artifacts(parent)}:
            return None
        folder.mkdir(parents=True, exist_ok=True)
        return Path(artifacts.download_artifacts(name, str(folder)))

    def _search(self, experiment_id: str, conditions: list[str], limit: int | None) -> Iterator[Run]:
        token, left = None, limit or float("inf")
        while left > 0:
            size = int(min(left, _PAGE))
            page = self.client.search_runs(
                [experiment_id], " AND ".join(conditions), max_results=size, page_token=token
            )
            yield from page
            token, left = page.token, left - size
            if not token:
                return

    def _experiment(self, name: str) -> str:
        from mlflow.exceptions import MlflowException

        found = self.client.get_experiment_by_name(name)
        if found and found.lifecycle_stage == "active":
            return found.experiment_id
        if found:  # a deleted experiment keeps its name taken
            self.client.restore_experiment(found.experiment_id)
            self.client.rename_experiment(found.experiment_id, f"{name} (deleted {found.experiment_id})")
            self.client.delete_experiment(found.experiment_id)
        location = embedded.artifact_location(self.database, name) if self.database else None
        try:
            return self.client.create_experiment(name, location, {"mlflow.experimentKind": "custom_model_development"})
        except MlflowException:
            if rival := self.client.get_experiment_by_name(name):  # another sweep was quicker
                return rival.experiment_id
            raise


def tag_is(name: str, value: str) -> str:
    """A search condition. The value must hold no quote: search users' text by its digest."""
    return f"tags.`{name}` = '{value}'"


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def require_known_format(run: Run) -> None:
    found = int(run.data.tags[layout.FORMAT_TAG])
    if found > FORMAT:
        raise UnfitEnvironmentError(
            f"run {run.info.run_id} is in format {found}, and this trnlab reads up to format {FORMAT}; upgrade trnlab"
        )


def _database(uri: str) -> Path | None:
    """The SQLite file that the URI names. A folder, plain or as `file:`, stands for the store inside it."""
    if not uri:
        return embedded.DEFAULT.resolve()
    scheme, colon, rest = uri.partition(":")
    if scheme.split("+")[0] in _REMOTE_SCHEMES:
        return None
    if scheme == "sqlite" and rest.startswith("///") and rest[3:] not in ("", ":memory:"):
        return Path(unquote(rest[3:])).expanduser().resolve()
    if colon and scheme != "file" and "/" not in scheme:
        raise UsageError(
            f"cannot track to {credentials.split_uri(uri)[0]}: give http(s)://HOST:PORT, sqlite:///FILE or a folder"
        )
    path = Path(unquote(rest.removeprefix("//")) if scheme == "file" else uri).expanduser().resolve()
    return path if path.suffix == ".db" else path / embedded.DEFAULT.name
