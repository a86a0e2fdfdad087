"""Stores that cannot work as they are given are refused before any case runs."""

import sys

import pytest

from tests.tracking.stores import provenance
from trnlab.cases.errors import UnfitEnvironmentError, UsageError
from trnlab.tracking import Store

ARN = "arn:aws:sagemaker:sa-east-1:123456789012:mlflow-tracking-server/team"


@pytest.mark.parametrize(
    ("uri", "module", "advice"),
    [
        (ARN, "sagemaker_mlflow", "'trnlab[sagemaker]'"),
        ("postgresql://me:hush-hush@127.0.0.1:9/lab", "psycopg", "'trnlab[postgres]'"),
        ("postgresql+psycopg2://127.0.0.1:9/lab", "psycopg2", "psycopg2-binary"),
        ("mysql://127.0.0.1:9/lab", "MySQLdb", "mysqlclient"),
        ("mssql://127.0.0.1:9/lab", "pyodbc", "pyodbc"),
    ],
)
def test_a_missing_driver_is_named(monkeypatch, uri, module, advice):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(UnfitEnvironmentError) as refused:
        Store(uri)
    assert str(refused.value).endswith(f"pip install {advice}")
    assert "hush" not in str(refused.value)


@pytest.mark.parametrize(
    ("uri", "said"),
    [
        ("databricks", "/Shared/trnlab"),
        ("databricks://profile", "/Shared/trnlab"),
        ("arn:aws:s3:::bucket", "not the ARN of an MLflow server"),
        ("postgresql+nothing://127.0.0.1:9/lab", "give postgresql://"),
        ("postgresql://127.0.0.1:port/lab", "give postgresql://"),
        ("postgres://127.0.0.1:9/lab", "postgresql://HOST/DATABASE"),
    ],
)
def test_a_uri_that_cannot_work_is_wrong_usage(uri, said):
    with pytest.raises(UsageError, match=said):
        Store(uri)


def test_artifacts_in_s3_need_boto3_before_the_sweep_starts(store, monkeypatch):
    for name in "trnlab", "trnlab-cases":
        store.connection.client.create_experiment(name, "s3://team/mlflow")
    monkeypatch.setitem(sys.modules, "boto3", None)
    with pytest.raises(UnfitEnvironmentError, match=r"trnlab\[s3\]"):
        store.start_sweep(provenance())
