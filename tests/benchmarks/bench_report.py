"""How large the report of a 1,000-case sweep is, and how long Chromium takes to open, sort and draw it."""

import shutil
import statistics
import tempfile
import time
from pathlib import Path

import psutil
from playwright.sync_api import sync_playwright

from tests.conftest import CHROMIUM_ARGUMENTS
from tests.gate.results import Lab
from tests.report.samples import sized, summarise
from trnlab.gate.overview import Overview
from trnlab.report import front_page, html
from trnlab.report.summary import Summary

CASES, EARLIER, ROUNDS = 1000, 30, 3
BUDGET_S = 1.0
"""For the table to stand, which is when the page can be read and used."""

STAGES = {
    "the table stands": "document.querySelector('tr.case')",
    "the first plot is drawn": "document.querySelector('[data-drawn]')",
    "all plots are drawn": "!painter.busy",
}


def sweep(slowed=0):
    """Each case at both LNCs. With `slowed`, every so-many-th takes half as long again."""
    sizes = range(1, CASES + 1)
    return [sized("f", n * (1.5 if slowed and n % slowed == 0 else 1) / lnc, n, lnc) for n in sizes for lnc in (1, 2)]


def opened(browser, path):
    """By stage: the seconds since the navigation began, and the CPU seconds of the page's main thread."""
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})

    def clocks():
        metrics = {each["name"]: each["value"] for each in session.send("Performance.getMetrics")["metrics"]}
        return page.evaluate("performance.now()") / 1000, metrics["TaskDuration"]

    page.goto(path.as_uri())
    times = {}
    for stage, condition in STAGES.items():
        page.wait_for_function(f"() => Boolean({condition})", polling=10, timeout=120_000)
        times[stage] = clocks()
    before = clocks()
    page.evaluate("() => { document.querySelector('#table th').click(); return document.body.offsetHeight; }")
    times["a click sorts"] = tuple(after - start for start, after in zip(before, clocks(), strict=True))
    page.close()
    return times


def measure(browser, title, render, path):
    start = time.process_time()
    path.write_text(render(), encoding="utf-8")
    print(f"{title}: {path.stat().st_size / 1e6:.2f} MB, written in {time.process_time() - start:.1f} CPU s")
    rounds = [opened(browser, path) for _ in range(ROUNDS)]
    medians = {
        name: [statistics.median(each[name][clock] for each in rounds) for clock in (0, 1)] for name in rounds[0]
    }
    for name, (wall, cpu) in medians.items():
        print(f"  {name:26}{wall:6.2f} s, {cpu:5.2f} CPU s")
    return medians["the table stands"][1] <= BUDGET_S


def main():
    lab, steady = Lab(), sweep()
    for index in range(EARLIER):
        lab.sweep(steady, commit=f"{index:08x}", branch="main")
    summary = summarise(lab, sweep(slowed=20))
    empty, load = len(html.render(Summary([]))) / 1e6, psutil.getloadavg()[0]
    print(f"An empty report takes {empty:.2f} MB. The machine's load average is {load:.1f}.")
    pages = {
        f"{CASES:,} cases at 2 LNCs, 50 regressed, after {EARLIER} sweeps": lambda: html.render(summary),
        "Their front page": lambda: front_page.render(Overview(lab.sweeps)),
    }
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM_ARGUMENTS)
        met = [measure(browser, title, render, Path(folder, "page.html")) for title, render in pages.items()]
    if not all(met):
        raise SystemExit(f"a page took more than {BUDGET_S} CPU s to open")


if __name__ == "__main__":
    main()
