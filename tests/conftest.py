"""Fixtures that the tests of several parts share."""

import gc
import shutil
import sys

import pytest

from tests.standins.sdk import sdk  # noqa: F401

CHROMIUM_ARGUMENTS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
]


def pytest_collection_finish():
    gc.freeze()  # the libraries that are imported by now stay, so the collector need not walk them again and again


@pytest.fixture(autouse=True)
def _no_patience(monkeypatch):
    """A server that is down is given up at once, except in the tests of short outages."""
    monkeypatch.setattr("trnlab.tracking.retrying.PATIENCE_S", 0)


@pytest.fixture(autouse=True)
def _own_state_folder(monkeypatch, tmp_path_factory):
    """Arrays that may not be stored are set aside there."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / "state"))


@pytest.fixture(scope="module")
def browser():
    """Headless Chromium, with its own network traffic switched off."""
    from playwright.sync_api import sync_playwright

    executable = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if executable is None:
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=executable, args=CHROMIUM_ARGUMENTS)
        yield chromium
        chromium.close()


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A user's folder with an empty store, as the current folder. Its name has a space and an accent."""
    from tests.cli.project import Project

    for name in ("MLFLOW_TRACKING_URI", "GITHUB_ACTIONS", "GITHUB_STEP_SUMMARY", "FORCE_COLOR", "TRNLAB_WHEEL"):
        monkeypatch.delenv(name, raising=False)
    # The project's module of this name is not another test's, nor the package that transformers imports.
    monkeypatch.setitem(sys.modules, "kernels", None)
    del sys.modules["kernels"]
    project = Project(tmp_path / "mon café")
    monkeypatch.chdir(project.folder)
    return project
