import os

import pytest

from tests.tracking.stores import new_store
from trnlab.tracking import Store


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    """Each test works in an empty folder, unaffected by the developer's tracking settings."""
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.startswith("MLFLOW_TRACKING_") or name in ("TRNLAB_WHEEL", "GITHUB_STEP_SUMMARY"):
            monkeypatch.delenv(name)


@pytest.fixture
def store(tmp_path):
    return Store(new_store(tmp_path))
