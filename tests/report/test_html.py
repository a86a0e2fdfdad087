"""The report in Chromium, inside a sandboxed frame like MLflow's."""

import numpy as np
import pytest
from matplotlib.image import imsave

from tests.gate.results import Lab, measured
from tests.report.samples import HOSTILE, every_outcome, hostile, sized, summarise
from trnlab.report import html


@pytest.fixture
def show(browser):
    page = browser.new_page()
    trouble = []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda message: trouble.append(message.text))
    page.on("request", lambda request: trouble.append(request.url))

    def show(summary):
        page.set_content('<iframe sandbox="allow-scripts" width="1200" height="700"></iframe>')
        page.locator("iframe").evaluate("(frame, text) => frame.srcdoc = text", html.render(summary).encode().decode())
        frame = page.frame_locator("iframe")
        frame.locator("tr.case").first.wait_for()
        return frame

    yield show
    page.close()
    assert trouble == []


def test_a_regression_comes_first_with_its_size_commit_line_and_pictures(show, tmp_path):
    png = tmp_path / "timeline.png"
    imsave(png, np.zeros((2, 2)))
    summary = every_outcome(png.read_bytes())
    summary.results[-1].artifacts["timeline.png"] = png
    report = show(summary)
    card = report.locator(".card").first
    for part in ("suite/f[S=1]", "+50.0% estimated latency", "c0ffee00", "attention.py:84 dma_copy"):
        assert part in card.inner_text()
    assert card.locator("circle").count() == 5
    assert card.locator("img").evaluate_all("images => images.map(image => image.naturalWidth)") == [2, 2]
    assert "suite/gone[S=1]" in report.locator("#vanished").inner_text()
    assert "1.25×" in report.locator("tr.case", has_text="f[S=4]").inner_text()  # noqa: RUF001
    assert report.locator("#sizes circle").count() == 4
    assert (report.locator("#roofline circle").count(), report.locator("#roofline .roof").count()) == (5, 2)


def test_a_measured_history_shows_its_noise(show):
    lab = Lab()
    for value in np.random.default_rng(0).normal(100, 1, 12):
        lab.run(measured(value))
    report = show(summarise(lab, [measured(100)]))
    report.locator("tr.case").click()
    assert report.locator("tr.detail .band").count() == 1
    assert "could see" in report.locator("tr.detail").inner_text()


def test_any_text_stays_text(show):
    report = show(hostile())
    names = report.locator("tr.case .name").all_text_contents()
    assert len(set(names)) == len(HOSTILE)
    assert set(HOSTILE[:4]) <= set(names)
    for row in report.locator("tr.case").all():
        row.dispatch_event("click")
    assert (report.locator("script").count(), report.locator("img, b").count()) == (2, 0)
    assert report.locator("body").evaluate("body => body.scrollWidth <= window.innerWidth")


def test_five_thousand_cases_are_paged_and_can_be_searched(show):
    lab = Lab()
    lab.sweep([sized("f", 100, size) for size in range(1, 5001)])
    report = show(summarise(lab, [sized("f", 150 if size % 100 == 0 else 100, size) for size in range(1, 5001)]))
    assert (report.locator(".card").count(), report.locator("tr.case").count()) == (20, 100)
    report.get_by_text("Show all 50 in the table").click()
    assert report.locator("tr.case").count() == 50
    report.locator("#outcome").select_option("")
    report.locator("#search").fill("S=4321]")
    report.locator("tr.case").click()
    assert report.locator("tr.detail circle").count() == 2
