"""A team's life on the oldest MLflow server that is supported. `nox -s deployments` installs it, and runs these."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import pytest
import requests

from tests.tracking.servers import free_port, running
from trnlab.tracking import Store, library

PROGRAMS = os.environ.get("TRNLAB_OLDEST_MLFLOW")
ARN = "arn:aws:sagemaker:sa-east-1:123456789012:mlflow-tracking-server/team"

pytestmark = pytest.mark.skipif(not PROGRAMS, reason="needs `nox -s deployments`")


@contextlib.contextmanager
def old_server(folder, *options):
    port = free_port()
    command = [Path(PROGRAMS, "mlflow"), "server", "--workers=1", "--host=127.0.0.1", f"--port={port}", *options]
    environment = {"PATH": PROGRAMS, "HOME": str(folder), "AWS_EC2_METADATA_DISABLED": "true", **library.ENVIRONMENT}
    with running(
        [*command, "--backend-store-uri=sqlite:///old.db"], port, cwd=folder, env=environment, stderr=subprocess.DEVNULL
    ):
        yield port


def live_through_a_regression(project, uri, prunes=True):
    """Each command that reads or writes the store."""

    def trnlab(*arguments, status=0):
        outcome = project.trnlab(*arguments, "--tracking-uri", uri)
        assert (outcome.status, "trnlab sync" in outcome.output) == (status, False), outcome.output
        return outcome

    project.suite()
    project.git("init", "--initial-branch=main")
    project.git("add", "mine.py", "kernels.py")
    project.git("commit", "--message=Start")
    sweep = "simulate", "--suite", "mine.py", "--lnc", 1, "--jobs", 1, "--results", "results.jsonl"
    trnlab(*sweep)
    project.edit("kernels.py", "WIDTH = 512", "WIDTH = 16")
    project.git("commit", "--all", "--message=Narrow the tiles")
    trnlab(*sweep, status=1)
    (run,) = {result["run_id"] for result in project.results() if result["status"] == "regressed"}
    trnlab("report", run, "--html", "report.html")
    trnlab("accept", run, "--reason", "It is worth it")
    trnlab(*sweep)
    assert "kernels.py" in Store(uri).provenance(run).sources
    assert ("Freed" if prunes else "Before MLflow 2.19") in trnlab(
        "prune", "--keep", 1, status=0 if prunes else 3
    ).output
    trnlab("sync")
    return project.results()[0]["run_id"]


def test_over_http(project, tmp_path):
    with old_server(tmp_path, "--artifacts-destination=artifacts") as port:
        live_through_a_regression(project, uri := f"http://127.0.0.1:{port}", prunes=False)
        assert f"sweeps: {uri}" in project.trnlab("ui", "--tracking-uri", uri).output


def test_through_sagemakers_plugin_with_artifacts_in_s3(project, tmp_path, aws, monkeypatch):
    """The plugin is AWS's own. The endpoint is the old server, and S3 is moto."""
    s3 = aws.client("s3")
    s3.create_bucket(Bucket="team", CreateBucketConfiguration={"LocationConstraint": "sa-east-1"})
    with old_server(tmp_path, "--default-artifact-root=s3://team/mlflow", "--no-serve-artifacts") as port:
        for name, value in (aws.environment | {"SAGEMAKER_MLFLOW_CUSTOM_ENDPOINT": f"http://127.0.0.1:{port}"}).items():
            monkeypatch.setenv(name, value)
        run, port = live_through_a_regression(project, ARN), free_port()
        with running([sys.executable, "-m", "trnlab", "ui", f"--port={port}", f"--tracking-uri={ARN}"], port):
            report = requests.get(f"http://127.0.0.1:{port}/get-artifact?path=report.html&run_uuid={run}")
        assert "<html" in report.text
    assert any(each["Key"].endswith("report.html") for each in s3.list_objects(Bucket="team")["Contents"])
