"""A device sweep with a regression and a failed timing, on the stand-in SDK, followed through the UI and the report."""

import re

from tests.report.samples import points
from tests.tracking.browsing import shows

SUITE = """
@trnlab.sweep(rows=[4, 8])
def double(rng, rows):
    return doubling(rng, rows, 512)
"""


def follow_a_device_regression(page, project, sdk, uri, address):
    """`address` is that of the store's UI."""

    def sweep(*arguments):
        options = "--suite", "mine.py", "--lnc", 1, "--jobs", 1, "--tracking-uri", uri
        return project.trnlab("device", *options, *arguments)

    project.suite(SUITE)
    project.write("pyproject.toml", '[tool.trnlab]\nexperiment = "device"\n')
    sdk.set(lines=True)
    assert sweep("-k", "rows=4").status == 0
    project.edit("kernels.py", "WIDTH = 512", "WIDTH = 128")
    sdk.set(neff_factor=1.5)
    sdk.plan("benchmark-device", "", "No nc_exec_running events captured during benchmark.")
    slower = sweep()
    assert slower.status == 1, slower.output
    links = {label: address + link for label, link in re.findall(r"(\w+): \S+?(#/\S+)", slower.output)}
    line = project.site("kernels.py", "dma_copy(dst=tile")

    page.goto(links["cases"])
    shows(page, "ERROR mine/double[rows=8]")
    page.get_by_role("link", name=re.compile(r"REGRESSED \+50\.\d% mine.double\[rows=4")).click()
    shows(page, f"{line} dma_copy: 1 -> 4 transfers", "device_latency_p50_us", "standin.trn2")
    page.goto(re.sub(r"(/runs/\w+).*", r"\1/artifacts/1-scale/summary.json", page.url))
    shows(page, "kernel.neff", "profile.ntff", "ntff.pftrace", "total_exec_time")

    page.goto(links["report"])
    report = page.frame_locator("iframe")
    shows(report, re.compile(r"\+50\.\d% device latency"), line, "while timing")
    assert [round(measured) for measured, _ in points(report.locator("#against .chart"), "LNC 1")] == [30]
    report.locator("tr.case", has_text="rows=4").click()
    shows(report, "Busiest lines, measured on the device")
