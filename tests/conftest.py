"""Fixtures that the tests of several parts share."""

import shutil

import pytest


@pytest.fixture(scope="module")
def browser():
    """Headless Chromium, with its own network traffic switched off."""
    from playwright.sync_api import sync_playwright

    executable = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if executable is None:
        pytest.skip("needs chromium on the PATH")
    quiet = "--disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync"
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=executable, args=["--disable-gpu", *quiet.split()])
        yield chromium
        chromium.close()
