"""Import MLflow quietly, and turn its failures into one sentence that names the cause."""

from __future__ import annotations

import errno
import importlib
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from trnlab.cases.errors import UnfitEnvironmentError, UsageError
from trnlab.privacy.secrets import scrub

if TYPE_CHECKING:
    from mlflow import MlflowClient

# `retrying` tries calls again. MLflow's own defaults take about 20 minutes to report a hung server.
ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "10",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
}

_CAUSES = {
    "disk is full": "the disk is full",
    os.strerror(errno.ENOSPC): "the disk is full",
    os.strerror(errno.EDQUOT): "the disk quota is used up",
    os.strerror(errno.EFBIG): "the disk is full or files may not grow (file too large)",
    "disk I/O error": "the disk is full or failing (disk I/O error)",
    "readonly database": "it is read-only",
    os.strerror(errno.EROFS): "it is on a read-only file system",
    "not a database": "it is damaged (not a database); restore it, or move it away to start afresh",
    "malformed": "it is damaged (the database is malformed); restore it, or move it away to start afresh",
    "database is locked": "another process has kept it locked for too long",
    "out-of-date database schema": "it was written by another version of MLflow; see `mlflow db upgrade`",
    "error code 401": "authentication failed (401); set MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD",
    "error code 403": "permission denied (403); check this user's rights and the server's allowed hosts",
    "Unable to locate credentials": "no AWS credentials were found; set AWS_PROFILE, or the variables of a key",
    "Connection refused": "the server is unreachable (connection refused)",
    "timed out": "the server is unreachable (no answer in time)",
}


def load() -> None:
    """Import MLflow, which takes seconds. Call this before any other import of it."""
    for name, value in ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    importlib.import_module("mlflow")
    if "MLFLOW_LOGGING_LEVEL" not in os.environ:  # failures are reported by `explained`, once and without secrets
        for logger in ("mlflow", "alembic", "urllib3"):
            logging.getLogger(logger).setLevel(logging.CRITICAL)


def connect(uri: str) -> MlflowClient:
    load()
    from mlflow import MlflowClient, set_tracking_uri

    if uri.startswith("arn:"):  # SageMaker's plugin signs for the process's URI, whichever the client has
        set_tracking_uri(uri)
    client = MlflowClient(uri)
    if uri.startswith("sqlite:"):  # MLflow's pool outlives a client, and may hold a file that has since been replaced
        client._tracking_client.store.engine.dispose()
    return client


@contextmanager
def explained(subject: str) -> Iterator[None]:
    """Report whatever a store, a driver or the file system raises as an unfit environment."""
    try:
        yield
    except (UnfitEnvironmentError, UsageError):
        raise
    except Exception as error:  # MLflow lets through the exceptions of requests, SQLAlchemy, boto3 and the drivers
        # The chain is dropped because drivers quote the whole URI, password included.
        raise UnfitEnvironmentError(scrub(f"cannot use {subject}: {_cause(error)}")) from None


def _cause(error: Exception) -> str:
    text = str(error).strip() or type(error).__name__
    if isinstance(error, PermissionError):
        return f"it is read-only for this user ({text})"
    if "/mlflow-artifacts/" in text and "500 error" in text:
        return (
            "it failed on an artifact (500); see its log. Before MLflow 2.19, a server cannot delete a file on its "
            "own disk, so `trnlab prune` needs a newer one"
        )
    return next((cause for sign, cause in _CAUSES.items() if sign in text), text.splitlines()[0][:500])
