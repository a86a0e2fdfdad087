"""The tests that need packages which the other tests must not have."""

from pathlib import Path

import nox

from sessions.common import PINNED, ROOT

# Later releases of the other two lack what this MLflow imports.
OLDEST_MLFLOW = ("mlflow==2.13.2", "setuptools<80", "sqlalchemy<2.1")


@nox.session(default=False)
def deployments(session: nox.Session) -> None:
    """Test the oldest supported MLflow server, also through SageMaker's plugin."""
    session.install(*PINNED, "-e", f"{ROOT}[sagemaker]", "moto[cloudformation]", "pytest", "pytest-timeout")
    old = Path(session.create_tmp(), "oldest-mlflow").resolve()
    session.run_install("python", "-m", "venv", "--without-pip", str(old))
    session.run_install("python", "-m", "pip", "--python", str(old), "install", "--quiet", *OLDEST_MLFLOW, "boto3")
    session.env["TRNLAB_OLDEST_MLFLOW"] = str(old / "bin")
    session.run("pytest", str(ROOT / "tests/infra/test_oldest_server.py"), *session.posargs)
