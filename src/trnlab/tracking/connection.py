"""The MLflow calls that the rest of the package is built from."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import quote, unquote, urlsplit

from trnlab.cases.errors import UnfitEnvironmentError, UsageError
from trnlab.privacy import secrets
from trnlab.settings import DEFAULT_EXPERIMENT
from trnlab.tracking import drivers, embedded, experiments, layout, library, retrying
from trnlab.vcs import Repository, Tree

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Experiment, Run
    from mlflow.store.artifact.artifact_repo import ArtifactRepository

T = TypeVar("T")

_PAGE = 500
_REMOTE_SCHEMES = ("http", "https", *drivers.DATABASES, *drivers.SERVICES)


@dataclass(frozen=True)
class Experiments:
    """The ids of the two experiments: one run per sweep, and one flat run per case."""

    sweeps: str
    cases: str


class Connection:
    """One project's runs in one store. Nothing is opened before it is needed."""

    def __init__(self, uri: str | None, experiment: str, root: Path | None = None) -> None:
        uri = (uri or os.environ.get("MLFLOW_TRACKING_URI") or "").strip()
        self.experiment = experiment
        self.root = root or Path.cwd()
        self.default = embedded.default_database(self.root)
        self.database = _database(uri) if uri else self.default
        """The SQLite file, if the store is embedded."""
        if self.database:
            self.label, self.uri = str(self.database), embedded.uri_of(self.database)
        else:
            self.label, self.uri = secrets.split_uri(uri)
            drivers.require_for_store(self.uri, self.label, experiment)
        self.is_server = self.uri.startswith(("http://", "https://"))
        self.folder = (self.database or self.default).parent
        """Where journals and cached histories are kept."""

    @cached_property
    def repository(self) -> Repository:
        top = Tree(self.root).top
        inside = self.database is not None and self.database.is_relative_to(top)
        return Repository(top, owns_store=inside or self.experiment != DEFAULT_EXPERIMENT)

    def explained(self) -> AbstractContextManager[None]:
        return library.explained(f"the {'store' if self.database else 'tracking server'} {self.label}")

    @cached_property
    def client(self) -> MlflowClient:
        if self.database:
            embedded.prepare(self.database)
        return self._patient(library.connect(self.uri))

    @cached_property
    def experiments(self) -> Experiments:
        """Created on first use. Commands that only read call `require_sweeps` first."""
        return Experiments(*(experiment.experiment_id for experiment in self._experiments.values()))

    @cached_property
    def _experiments(self) -> dict[str, Experiment]:
        names = self.experiment, experiments.cases_name(self.experiment)
        return {name: experiments.find_or_create(self.client, name, self._artifact_location(name)) for name in names}

    def _artifact_location(self, name: str) -> str | None:
        """For an experiment that is yet to be made. None leaves it to the server."""
        if self.database:
            return embedded.artifact_location(self.database, name)
        if not (root := os.environ.get(drivers.ARTIFACTS_VARIABLE, "").strip().rstrip("/")):
            return None
        if (parts := urlsplit(root)).scheme not in drivers.OBJECT_STORES or not parts.netloc or parts.password:
            raise UsageError(f"{drivers.ARTIFACTS_VARIABLE} must name an object store, as s3://BUCKET/FOLDER does")
        return f"{root}/{quote(name.strip('/'), safe='')}"

    def exists(self) -> bool:
        if self.database and not self.database.exists():
            return False
        return experiments.find(self.client, self.experiment) is not None

    def prepare_to_log(self) -> None:
        """Make sure that the experiments keep artifacts where every client finds them, and carry their names."""
        local = [each for each in self._experiments.values() if urlsplit(each.artifact_location).scheme in ("", "file")]
        if local and not self.database:
            self._refuse(local)
        for name, experiment in self._experiments.items():
            drivers.require_for_artifacts(experiment.artifact_location)
            if experiment.tags.get(layout.EXPERIMENT) != layout.digest(name):
                self.client.set_experiment_tag(experiment.experiment_id, layout.EXPERIMENT, layout.digest(name))

    def other_experiment(self, name: str) -> str:
        """The id of an experiment that holds no sweeps. It is created if need be, and checked as theirs are."""
        experiment = experiments.find_or_create(self.client, name, self._artifact_location(name))
        if urlsplit(experiment.artifact_location).scheme in ("", "file") and not self.database:
            self._refuse([experiment])
        drivers.require_for_artifacts(experiment.artifact_location)
        return str(experiment.experiment_id)

    def _refuse(self, local: list[Experiment]) -> None:
        """An experiment keeps its first location for ever, so an empty one is removed, to be made anew."""
        used = [each for each in local if self.client.search_runs([each.experiment_id], max_results=1)]
        for experiment in local:
            if experiment not in used:
                self.client.delete_experiment(experiment.experiment_id)
        rename = ". An experiment keeps its location, so then set another `experiment` in [tool.trnlab]" * bool(used)
        remedy = (
            "Start the server with --serve-artifacts and --artifacts-destination, and without --default-artifact-root"
        )
        if not self.is_server:
            remedy = f"Name an object store for them, as in {drivers.ARTIFACTS_VARIABLE}=s3://BUCKET/FOLDER"
        raise drivers.MisconfiguredError(
            f"{self.label} has clients write artifacts to {local[0].artifact_location} on their own disks, where no "
            f"other machine finds them. {remedy}{rename}"
        )

    def require_sweeps(self) -> None:
        if not self.exists():
            raise UsageError(f"{self.label} holds no sweep yet; run `trnlab simulate` first")

    def require_writable(self) -> None:
        if self.database:
            embedded.require_writable(self.database)

    def sweeps(self, *conditions: str, limit: int | None = None, deleted: bool = False) -> Iterator[Run]:
        """The sweeps' runs that meet all conditions, newest first."""
        ours = f"tags.`{layout.JOURNAL_KEY}` != ''"
        return self._search(self.experiments.sweeps, [ours, *conditions], limit, deleted)

    def cases(self, *conditions: str, limit: int | None = None, deleted: bool = False) -> Iterator[Run]:
        return self._search(self.experiments.cases, list(conditions), limit, deleted)

    def other_runs(self, name: str, *conditions: str) -> Iterator[Run]:
        """Those of an experiment that holds no sweeps, newest first. Nothing is created."""
        if (not self.database or self.database.exists()) and (found := experiments.find(self.client, name)):
            yield from self._search(found.experiment_id, list(conditions), None, False)

    def log(
        self,
        run_id: str,
        *,
        tags: Mapping[str, object] = {},
        params: Mapping[str, object] = {},
        metrics: Mapping[str, float] = {},
        timestamp: int | None = None,
        points: Sequence[tuple[str, int, float]] = (),
    ) -> None:
        """Log in one batch. With the same timestamp, logging the same again changes nothing.

        `points` are metrics with a step, under names that MLflow takes as they are.
        """
        from mlflow.entities import Metric, Param, RunTag

        stamp = timestamp or now_ms()
        self.client.log_batch(
            run_id,
            metrics=[Metric(layout.key(name), value, stamp, 0) for name, value in metrics.items()]
            + [Metric(name, value, stamp, step) for name, step, value in points],
            params=[Param(layout.key(name), layout.value(value)) for name, value in params.items()],
            tags=[RunTag(layout.key(name), layout.value(value)) for name, value in tags.items()],
            synchronous=True,
        )

    def artifacts(self, run: Run) -> ArtifactRepository:
        """The client's own artifact calls would fetch the run again, and cache a location that a move makes stale."""
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

        return self._patient(get_artifact_repository(run.info.artifact_uri, tracking_uri=self.uri))

    def download(self, run: Run, name: str, folder: Path) -> Path | None:
        """Fetch a file or folder of the run into `folder`. None if the run has no such artifact."""
        artifacts = self.artifacts(run)
        parent = name.rpartition("/")[0] or None
        if name not in {entry.path for entry in artifacts.list_artifacts(parent)}:
            return None
        folder.mkdir(parents=True, exist_ok=True)
        return Path(artifacts.download_artifacts(name, str(folder)))

    def _patient(self, client: T) -> T:
        return client if self.database else retrying.patient(client)

    def _search(self, experiment_id: str, conditions: list[str], limit: int | None, deleted: bool) -> Iterator[Run]:
        client = self.client
        from mlflow.entities import ViewType

        view = ViewType.DELETED_ONLY if deleted else ViewType.ACTIVE_ONLY
        token, left = None, limit or float("inf")
        while left > 0:
            size = int(min(left, _PAGE))
            page = client.search_runs(
                [experiment_id], " AND ".join(conditions), view, max_results=size, page_token=token
            )
            yield from page
            token, left = page.token, left - size
            if not token:
                return


def tag_is(name: str, value: str) -> str:
    """A search condition. The value must hold no quote: search users' text by its digest."""
    return f"tags.`{name}` = '{value}'"


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def format_of(run: Run) -> int:
    """A newer format than ours is refused."""
    found = int(run.data.tags[layout.FORMAT_TAG])
    if found > layout.FORMAT:
        raise UnfitEnvironmentError(
            f"run {run.info.run_id} is in format {found}, and this trnlab reads up to format {layout.FORMAT}; "
            "upgrade trnlab"
        )
    return found


def _database(uri: str) -> Path | None:
    """The SQLite file that the URI names. A folder, plain or as `file:`, stands for the store inside it."""
    scheme, colon, rest = uri.partition(":")
    if drivers.scheme_of(uri) in _REMOTE_SCHEMES:
        return None
    if scheme == "sqlite" and rest.startswith("///") and rest[3:] not in ("", ":memory:"):
        return Path(unquote(rest[3:])).expanduser().resolve()
    if colon and scheme != "file" and "/" not in scheme:
        raise UsageError(
            f"cannot track to {secrets.split_uri(uri)[0]}: give a folder, sqlite:///FILE, http(s)://HOST:PORT, "
            "postgresql://HOST/DATABASE or the ARN of SageMaker's MLflow"
        )
    path = Path(unquote(rest.removeprefix("//")) if scheme == "file" else uri).expanduser().resolve()
    return path if path.suffix == ".db" else path / embedded.DEFAULT.name
