"""The SQLite store on the local disk: created atomically, checked before use, and repaired after a move."""

from __future__ import annotations

import os
import sqlite3
import tempfile
from contextlib import closing, suppress
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote, unquote

from filelock import FileLock

from trnlab.cases.errors import UnfitEnvironmentError
from trnlab.tracking import library

DEFAULT = Path("mlruns", "mlflow.db")
ARTIFACTS = "mlartifacts"
_BUSY_SECONDS = 20


def default_database(root: Path) -> Path:
    """One store serves a project from any of its folders. A store that is in the current folder already wins."""
    return (DEFAULT if DEFAULT.exists() else root / DEFAULT).resolve()


def uri_of(database: Path) -> str:
    """SQLAlchemy decodes `%20` and cuts at `?`, so the path is quoted."""
    return f"sqlite:///{quote(database.as_posix())}"


def artifact_location(database: Path, experiment: str) -> str:
    return (database.parent / ARTIFACTS / experiment).as_uri()


def local_folder(artifact_uri: str) -> Path | None:
    """The folder behind a run's artifact URI, if it is on this machine."""
    return Path(unquote(artifact_uri.removeprefix("file://"))) if artifact_uri.startswith("file:///") else None


def make_folder(folder: Path) -> None:
    """A folder that we create is hidden from git. One that is there may hold the user's own files."""
    with suppress(FileExistsError):
        folder.mkdir(parents=True)
        (folder / ".gitignore").write_text("*\n")


def prepare(database: Path) -> None:
    """Make sure that a sound store of our MLflow version is there, with its artifacts where it says they are."""
    if not database.exists():
        _create(database)
    with closing(sqlite3.connect(database, timeout=_BUSY_SECONDS)) as connection, connection:
        _check_schema(connection, database)
        _relocate(connection, database)


def require_writable(database: Path) -> None:
    for path in (database.parent, database, database.parent / ARTIFACTS):
        # The mode is looked at too, so that root does not write to a store that someone has protected.
        if path.exists() and not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222):
            raise UnfitEnvironmentError(f"cannot write to the store {database}: {path} is read-only")


def _create(database: Path) -> None:
    """MLflow's migrations survive neither a rival nor a kill, so they run under a lock and another name."""
    require_writable(database)
    make_folder(database.parent)
    with FileLock(database.with_name(f".{database.name}.lock")):
        if database.exists():
            return
        with tempfile.TemporaryDirectory(prefix=".new-", dir=database.parent) as folder:
            draft = Path(folder, "mlflow.db")
            library.connect(uri_of(draft)).search_experiments(max_results=1)
            with closing(sqlite3.connect(draft)) as connection, connection:
                location = artifact_location(database, "Default")
                connection.execute("UPDATE experiments SET artifact_location = ?", (location,))
            draft.replace(database)


def _check_schema(connection: sqlite3.Connection, database: Path) -> None:
    """Refuse before MLflow looks, since it migrates an older store without asking and locks its other users out."""
    tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
    found = "alembic_version" in tables and connection.execute("SELECT version_num FROM alembic_version").fetchone()
    if not found or not {"experiments", "runs"} <= tables:
        raise UnfitEnvironmentError(
            f"cannot use the store {database}: it is damaged or not an MLflow database (its tables are missing); "
            "restore it, or move it away to start afresh"
        )
    head, *older = _schema_revisions()
    if found[0] == head:
        return
    if found[0] in older:
        age, remedy = "an older", f"back it up, then run `mlflow db upgrade {uri_of(database)}`"
    else:
        age, remedy = "a newer or unknown", "use the trnlab that wrote it, or move it away to start afresh"
    raise UnfitEnvironmentError(
        f"cannot use the store {database}: it was written by {age} version of MLflow (schema {found[0]}; "
        f"MLflow {version('mlflow')} needs {head}); {remedy}"
    )


def _schema_revisions() -> list[str]:
    """The installed MLflow's schema revisions, newest first."""
    library.load()
    from alembic.script import ScriptDirectory
    from mlflow.store import db_migrations

    return [script.revision for script in ScriptDirectory(db_migrations.__path__[0]).walk_revisions()]


def _relocate(connection: sqlite3.Connection, database: Path) -> None:
    """MLflow stores absolute artifact paths. Point them at this folder, if it was moved, copied or restored."""
    rows = connection.execute("SELECT experiment_id, artifact_location FROM experiments").fetchall()
    for experiment_id, old in rows:
        _, ours, first_name = old.rpartition(f"/{ARTIFACTS}/")
        new = artifact_location(database, unquote(first_name))
        if old != new and old.startswith("file:") and ours:
            connection.execute(
                "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?", (new, experiment_id)
            )
            connection.execute(
                "UPDATE runs SET artifact_uri = :new || substr(artifact_uri, length(:old) + 1) "
                "WHERE substr(artifact_uri, 1, length(:old) + 1) = :old || '/'",
                {"old": old, "new": new},
            )
