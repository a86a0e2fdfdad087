"""`trnlab ui` in Chromium, as someone who has never seen the project uses it."""

import re
import socket
import subprocess
import sys
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.tracking.servers import free_port, running
from tests.tracking.stores import new_store, record, result
from trnlab.cases.errors import UnfitEnvironmentError
from trnlab.cases.result import Status
from trnlab.report.summary import Summary
from trnlab.sweeps.stored import run_files
from trnlab.tracking import Store, server

SLOWER = "attention/forward[S=4096]"
HOSTILE = "s/f[a='\"<script>alert(1)</script> `x` 100% 函数 **b**]"
PATIENCE_MS = 90_000


def reports(results, sweep, gate):
    return run_files(Summary(results, sweep=sweep, gate=gate))


@pytest.fixture(scope="module")
def ui(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ui") / "my kérnels 100%20"
    store = Store(new_store(folder))
    for number in range(3):
        steady = [result(SLOWER, 200 - number), result("attention/forward[S=128]"), result(HOSTILE)]
        record(store, steady, commit=str(number) * 40, branch="main")
    broken = result(HOSTILE, status=Status.FAILED, message="<img src=x onerror=alert(2)> ``` [x](javascript:alert(3))")
    changed = [result(SLOWER, 297, transfers=512), steady[1], broken]
    run_id, _ = record(store, changed, render=reports, commit="badc0de" + "0" * 33, branch="main")
    port = free_port()
    command = [sys.executable, "-m", "trnlab", "ui", "--port", str(port)]
    with running(command, port, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        links = store.read(run_id).links | dict(re.findall(r"(\w+): (\S+)", process.stdout.readline()))
        links = {label: link.replace(":5000", f":{port}") for label, link in links.items()}
        yield SimpleNamespace(links=links, port=port, process=process)


@pytest.fixture
def page(browser, ui, tmp_path):
    """A fresh browser. No script of a user's may run in it."""
    context = browser.new_context(viewport={"width": 1700, "height": 900})
    context.set_default_timeout(PATIENCE_MS)
    dialogs = []
    context.on("dialog", lambda dialog: (dialogs.append(dialog.message), dialog.dismiss()))
    yield context.new_page()
    context.pages[-1].screenshot(path=tmp_path / "page.png")
    context.close()
    assert dialogs == []


def shows(place, *texts):
    for text in texts:
        expect(place.get_by_text(text).first).to_be_visible(timeout=PATIENCE_MS)


def follow(page, name):
    """Links in descriptions open a new tab."""
    with page.context.expect_page() as opened:
        page.get_by_role("link", name=name, exact=True).first.click()
    return opened.value


def test_one_click_from_the_bare_address_gives_the_case_the_size_the_commit_and_the_line(ui, page):
    page.goto(ui.links["UI"])
    shows(page, "#3 passed sim 22222222 main")
    page.get_by_role("link", name="#4 FAILED sim badc0de0 main").click()
    shows(page, SLOWER, "+50.0%", "badc0de000", "kernel.py:84 dma_copy: 64 -> 512 transfers", HOSTILE)


def test_the_regressions_view_has_the_columns_and_leads_to_the_history_chart(ui, page):
    page.goto(ui.links["UI"])
    page = follow(page, "Regressions")
    shows(page, "since_commit", "badc0de000", "kernel.py:84 dma_copy")
    expect(page.get_by_role("link", name="attention/forward")).to_have_count(1)
    page.get_by_role("link", name=f"REGRESSED +50.0% {SLOWER}").click()
    page = follow(page, "history")
    expect(page.locator(".scatterlayer .point")).to_have_count(4, timeout=PATIENCE_MS)


def test_the_console_links_lead_to_the_report_and_to_hostile_names_as_text(ui, page):
    page.goto(ui.links["report"])
    shows(page.frame_locator("iframe"), SLOWER, "64 -> 512 transfers")
    page.goto(ui.links["regressions"])
    shows(page, "badc0de000", "kernel.py:84 dma_copy")
    page = page.context.new_page()
    page.goto(ui.links["cases"])
    shows(page, "badc0de000")
    page.get_by_role("link", name=f"FAILED {HOSTILE}").click()
    shows(page, "<img src=x onerror=alert(2)> ``` [x](javascript:alert(3))")


def test_it_is_one_process_on_loopback(ui):
    assert ui.process.children() == []
    assert {c.laddr for c in ui.process.net_connections() if c.status == "LISTEN"} == {("127.0.0.1", ui.port)}


def test_a_busy_port_is_named(store):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(UnfitEnvironmentError, match="in use"):
        server.serve(store.connection, taken.getsockname()[1], print)
