"""`trnlab ui` in Chromium, as someone who has never seen the project uses it."""

import re
import socket
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.tracking.browsing import PATIENCE_MS, fresh_page, go, lists, live_through_a_regression, shows
from tests.tracking.device_sweeps import follow_a_device_regression
from tests.tracking.servers import free_port, running
from tests.tracking.stores import new_store, record, result
from tests.tracking.teams import Team
from trnlab.cases.errors import UnfitEnvironmentError
from trnlab.cases.result import Status
from trnlab.report.summary import Summary
from trnlab.sweeps.stored import run_files
from trnlab.tracking import Store, server

SLOWER = "attention/forward[S=4096]"
HOSTILE = "s/f[a='\"<script>alert(1)</script> `x` 100% 函数 **b**]"


def reports(results, sweep, gate):
    return run_files(Summary(results, sweep=sweep, gate=gate))


@pytest.fixture(scope="module")
def ui(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ui") / "my kérnels 100%20"
    store = Store(new_store(folder), root=folder)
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
        yield SimpleNamespace(links=links, store=store, port=port, process=process)


@pytest.fixture(scope="module")
def page(browser, ui):
    with fresh_page(browser) as page:
        yield page


def test_one_click_from_the_bare_address_gives_the_case_the_size_the_commit_and_the_line(ui, page):
    page.goto(ui.links["UI"])
    shows(page, "#3 passed sim 22222222 main")
    page.get_by_role("link", name="#4 FAILED sim badc0de0 main").click()
    shows(page, SLOWER, "+50.0%", "badc0de000", "kernel.py:84 dma_copy: 64 -> 512 transfers", HOSTILE)
    shows(page, "Show more")
    go(page, "2nd")
    shows(page, f"REGRESSED +50.0% {SLOWER} lnc1 #4 badc0de0")


def test_the_life_of_a_regression(ui, page, tmp_path):
    team = Team(tmp_path, ui.store.connection.uri, "life")
    live_through_a_regression(page, team, lambda: server.entry_links(team.store.connection, ui.links["UI"])["sweeps"])


def test_two_sweeps_cases_stand_side_by_side_and_a_deleted_sweep_takes_its_cases_along(ui, page):
    extra, _ = record(ui.store, [result(SLOWER, 123)], commit="5" * 40, branch="main")
    page.goto(server.entry_links(ui.store.connection, ui.links["UI"])["sweeps"])
    shows(page, "#5 passed")
    boxes = page.locator(".ag-row .ag-selection-checkbox input:visible")
    boxes.nth(0).click()
    boxes.nth(1).click()
    page.get_by_role("button", name="Compare").click()
    cells = page.get_by_role("row", name="cases.attention.forward").get_by_role("cell")
    expect(cells).to_contain_text(["123.0 µs lnc1 [S=4096]", "297.0 µs REGRESSED lnc1 [S=4096]"], timeout=PATIENCE_MS)
    page.go_back()
    boxes.nth(0).click()
    page.get_by_role("button", name="Delete").click()
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    deadline = time.monotonic() + PATIENCE_MS / 1000
    while any(ui.store.connection.cases(f"tags.sweep_id = '{extra}'")):
        assert time.monotonic() < deadline
        page.wait_for_timeout(200)


def test_the_console_links_lead_to_the_report_and_to_hostile_names_as_text(ui, page):
    page.goto(ui.links["report"])
    shows(page.frame_locator("iframe"), SLOWER, "64 -> 512 transfers")
    page.goto(ui.links["regressions"])
    shows(page, "badc0de000", "kernel.py:84 dma_copy")
    page.goto(ui.links["cases"])
    lists(page, "FAILED s/f", f"REGRESSED +50.0% {SLOWER}", "attention/forward[S=128]")
    page.get_by_role("link", name=f"FAILED {HOSTILE}").click()
    shows(page, "<img src=x onerror=alert(2)> ``` [x](javascript:alert(3))")


def test_a_device_sweep_shows_its_regression_its_files_and_its_profile(ui, page, project, sdk, monkeypatch):
    monkeypatch.setenv("TRNLAB_WHEEL", __file__)  # saves packing a real one
    follow_a_device_regression(page, project, sdk, ui.store.connection.uri, f"http://127.0.0.1:{ui.port}/")


def test_it_is_one_process_on_loopback(ui):
    assert ui.process.children() == []
    assert {c.laddr for c in ui.process.net_connections() if c.status == "LISTEN"} == {("127.0.0.1", ui.port)}


def test_a_busy_port_is_named(store):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(UnfitEnvironmentError, match="in use"):
        server.serve(store.connection, taken.getsockname()[1], print, print)
