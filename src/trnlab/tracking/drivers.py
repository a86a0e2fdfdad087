"""What a store and its artifacts need beyond trnlab's own dependencies, checked before any case runs."""

from __future__ import annotations

import re
from importlib.util import find_spec
from urllib.parse import urlsplit

from trnlab.cases.errors import UnfitEnvironmentError, UsageError

DATABASES = ("postgresql", "mysql", "mssql")
SERVICES = ("arn", "databricks")
ARTIFACTS_VARIABLE = "TRNLAB_ARTIFACTS_URI"
# By the scheme of an artifact location: the module that MLflow imports for it.
OBJECT_STORES = {
    "s3": "boto3",
    "r2": "boto3",
    "b2": "boto3",
    "gs": "google.cloud.storage",
    "wasbs": "azure.storage.blob",
    "abfss": "azure.storage.filedatalake",
    "sftp": "pysftp",
}
_REQUIREMENTS = {
    "boto3": "'trnlab[s3]'",
    "psycopg": "'trnlab[postgres]'",
    "sagemaker_mlflow": "'trnlab[sagemaker]'",
    "psycopg2": "psycopg2-binary",
    "MySQLdb": "mysqlclient",
    "google.cloud.storage": "google-cloud-storage",
    "azure.storage.blob": "azure-storage-blob azure-identity",
    "azure.storage.filedatalake": "azure-storage-file-datalake",
}
_SAGEMAKER_ARN = re.compile(r"arn:[\w-]+:sagemaker:[\w-]+:\d+:(mlflow-tracking-server|mlflow-app)/[^/:\s]+")


class MisconfiguredError(UnfitEnvironmentError):
    """Unlike an outage, this will not pass by itself, so no sweep starts."""


def scheme_of(uri: str) -> str:
    """Without a database's driver, as in `postgresql+psycopg2:`."""
    return uri.partition(":")[0].partition("+")[0]


def require_for_store(uri: str, label: str, experiment: str) -> None:
    scheme = scheme_of(uri)
    if scheme in DATABASES:
        _require_database_driver(uri, label)
    elif scheme == "arn":
        if not _SAGEMAKER_ARN.fullmatch(uri):
            raise UsageError(f"cannot track to {label}: it is not the ARN of an MLflow server or app in SageMaker")
        _require("sagemaker_mlflow", f"tracking to {label}")
    elif scheme == "databricks" and not experiment.startswith("/"):
        raise UsageError(
            f"Databricks takes only an absolute path as an experiment's name, not {experiment!r}: "
            'set `experiment = "/Shared/trnlab"`, or another path of the workspace, in [tool.trnlab]'
        )


def require_for_artifacts(location: str) -> None:
    if module := OBJECT_STORES.get(urlsplit(location).scheme):
        _require(module, f"keeping artifacts in {location}")


def _require_database_driver(uri: str, label: str) -> None:
    from sqlalchemy import exc, make_url

    try:
        make_url(uri).get_dialect().import_dbapi()
    except ImportError as error:
        raise _missing((error.name or "its driver").partition(".")[0], f"tracking to {label}") from None
    except (exc.ArgumentError, ValueError):
        raise UsageError(f"cannot track to {label}: give {scheme_of(uri)}://USER:PASSWORD@HOST:PORT/DATABASE") from None


def _require(module: str, purpose: str) -> None:
    try:
        found = find_spec(module)
    except ModuleNotFoundError:  # of the package above it
        found = None
    if found is None:
        raise _missing(module, purpose)


def _missing(module: str, purpose: str) -> MisconfiguredError:
    name = "sagemaker-mlflow" if module == "sagemaker_mlflow" else module
    return MisconfiguredError(
        f"{purpose} needs {name}, which is not installed: pip install {_REQUIREMENTS.get(module, module)}"
    )
