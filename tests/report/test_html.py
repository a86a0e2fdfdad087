"""The report in Chromium."""

import numpy as np
import pytest

import trnlab
from tests.gate.results import Lab, measured, result
from tests.report.samples import HOSTILE, budgeted, drawn, every_outcome, hostile, points, sized, summarise
from trnlab.backends.launches import Tally
from trnlab.report import html, markdown
from trnlab.report.summary import Summary
from trnlab.sim import nki
from trnlab.sim.nki import isa as nisa
from trnlab.sim.nki import language as nl
from trnlab.trace import Finding


def names(report):
    return report.locator("tr.case .name").all_text_contents()


def test_a_regression_comes_first_with_its_size_commit_and_line(show):
    report = show(every_outcome())
    card = report.locator(".card").first
    for part in ("suite/f[S=1]", "+50.0% estimated latency", "since c0ffee00", "attention.py:84 dma_copy"):
        assert part in card.inner_text()
    assert card.locator(".gained tr").inner_text().split("\n")[0] == "+25.0 µs"
    assert "nisa.dma_copy(a, b)" in card.locator(".gained").inner_text()
    assert points(card.locator(".chart"), "history") == list(enumerate([200, 200, 100, 100, 150]))
    assert "suite/gone[S=1]" in report.locator("#vanished").inner_text()
    assert "1.25×" in report.locator("tr.case", has_text="f[S=4]").inner_text()  # noqa: RUF001
    assert points(report.locator("#sizes .chart"), "LNC 1") == [(1, 150), (2, 50), (4, 100)]
    roofline = report.locator("#roofline .chart")
    assert points(roofline, "LNC 2") == [(400, 1.6e6 / 80 / 1e6)]
    assert roofline.locator(".legend li", has_text="peak of HBM").count() == 2


def test_a_narrow_dark_window_gets_plots_of_its_size_and_colours(show, page):
    page.emulate_media(color_scheme="dark")
    lab = Lab()
    lab.run(sized("f", 100, 1))
    report = show(summarise(lab, [sized("f", 150, 1), sized("f", 200, 2)]), width=360)
    for figure in report.locator(".chart").all():
        chart = drawn(figure)
        assert (240 < chart["width"] < 360, chart["text"]) == (True, "#9ba7b5")
        lines = figure.evaluate("({chart}) => chart.marks.filter(m => m.glyph == 'line').map(m => m.label)")
        assert set(lines) <= set(figure.locator(".legend li").all_text_contents())
    assert report.locator("#table").evaluate("table => table.getBoundingClientRect().right <= innerWidth")
    page.emulate_media(color_scheme="light")
    assert drawn(report.locator('.chart[data-drawn="#fff"]').first)["text"] == "#566171"


def test_columns_sort_and_figures_are_rounded_once(show):
    latencies = {"a9": 341.54999, "a10": 1000.25, "a11": None, "b": 9.5}
    report = show(Summary([result(value, case=f"s/{name}") for name, value in latencies.items()]))
    orders = []
    for head in ("estimated latency", "estimated latency", "Case"):
        report.locator("th", has_text=head).click()
        orders.append([name.removeprefix("s/") for name in names(report)])
    assert orders == [["a10", "a9", "b", "a11"], ["b", "a9", "a10", "a11"], ["a9", "a10", "a11", "b"]]
    assert report.locator("tr.case td:nth-child(3)").all_text_contents() == ["341.5", "1,000.2", "", "9.5"]
    assert report.locator("th[aria-sort=ascending]").inner_text() == "Case"


def test_back_restores_the_controls_and_the_table_together(page, tmp_path):
    results = [
        result(case=f"s/{name}", status="skipped" if name < "g" else "passed") for name in ("f1", "f2", "e", "gf")
    ]
    (tmp_path / "report.html").write_text(html.render(Summary(results)), encoding="utf-8")
    (tmp_path / "other.html").write_text("<p>Elsewhere")
    page.goto((tmp_path / "report.html").as_uri())
    page.locator("#search").fill("f")
    page.locator("#outcome").select_option("skipped")
    page.locator("th button").first.dblclick()
    page.goto((tmp_path / "other.html").as_uri())
    page.go_back()
    assert [page.locator(name).input_value() for name in ("#search", "#outcome")] == ["f", "skipped"]
    assert names(page) == ["s/f2", "s/f1"]
    assert page.locator("th[aria-sort=descending]").inner_text() == "Case"


def test_after_an_acceptance_the_step_stands_at_its_own_commit(show):
    lab = Lab()
    for commit, value in (("aaaaaaaa", 100), ("bbbbbbbb", 150), ("cccccccc", 150)):
        lab.run(value, commit=commit)
    lab.accept()
    report = show(summarise(lab, [result(150)]), width=360)
    report.locator("tr.case").click()
    assert report.locator(".steps").inner_text() == "Steps: +50.0% at bbbbbbbb, accepted by Ada"
    assert "bbbbbbbb" in drawn(report.locator("tr.detail .chart"))["x_names"]


def test_warnings_caveats_and_ranges_are_in_view_on_a_pass(show):
    warning = Finding("over-budget", "warning", "k.py", 3, "too slow", rule="over-budget")
    doubted = [result(9, case=f"s/{n}", findings=[warning], details={"caveats": "tiles spill"}) for n in "ab"]
    summary = Summary([*doubted, budgeted(95)])
    report = show(summary)
    assert summary.word == "PASSED"
    for section, text in (("#warnings", str(warning)), ("#caveats", "tiles spill")):
        assert report.locator(f"{section} li").inner_text().split() == f"{text} in s/a and 1 more".split()
        assert report.locator(section).evaluate("section => section.getBoundingClientRect().bottom < innerHeight")
    assert "| `s/a and 1 more` | `tiles spill` |" in markdown.render(summary)
    assert "100.0 80.0 to 130.0 95.0 may be over" in " ".join(report.locator("tr.case").last.inner_text().split())
    report.locator("#outcome").select_option("warnings")
    assert names(report) == ["s/a", "s/b"]


def copied(folder, columns):
    """The result of a kernel that copies in tiles of this width, with its trace."""

    @nki.jit
    def copy(x):
        out = nl.ndarray(x.shape, dtype=x.dtype, buffer=nl.shared_hbm)
        for left in range(0, x.shape[1], columns):
            tile = nl.ndarray((128, columns), dtype=x.dtype, buffer=nl.sbuf)
            nisa.dma_copy(dst=tile, src=x[:, left : left + columns])
            nisa.dma_copy(dst=out[:, left : left + columns], src=tile)
        return out

    tally, outcome = Tally(1, timed=True), result()
    tally.add(trnlab.sim.run(copy, (np.zeros((128, 512), np.float32),)))
    tally.fill(outcome)
    tally.traces.write(outcome, folder)
    return outcome


def test_the_timelines_share_a_scale_and_agree_with_the_metrics(show, tmp_path):
    lab, before, after = Lab(), copied(tmp_path, 512), copied(tmp_path, 16)
    lab.sweep([before], file=lambda series, name: before.artifacts[name].read_bytes())
    figures = show(summarise(lab, [after])).locator("[data-timelines] .chart").all()
    for figure, metrics in zip(figures, (before.metrics, after.metrics), strict=True):
        chart, total = drawn(figure), metrics["estimated_latency_us"]
        assert chart["x"] == [0, after.metrics["estimated_latency_us"]]
        assert chart["y_names"][:2] == ["Launch", f"DMA {metrics['busy_dma']:.0%}"]
        dma = {name: np.array(column) for name, column in chart["marks"][1][1].items()}
        filled = (dma["right"] - dma["left"]) @ dma["fill_alpha"]
        assert filled / total == pytest.approx(metrics["busy_dma"], abs=0.03)


def test_a_measured_history_shows_its_noise(show):
    lab = Lab()
    for value in [*np.random.default_rng(0).normal(100, 1, 12), 102.5, 97]:
        lab.run(measured(value))
    report = show(summarise(lab, [measured(100)]))
    report.locator("tr.case").click()
    (label, band), *_ = drawn(report.locator("tr.detail .chart"))["marks"]
    assert label.startswith("noise ±")
    assert 95 < band["bottom"][0] < 99.9 < 100.1 < band["top"][0] < 105
    assert report.locator(".steps").count() == 0
    assert "could see" in report.locator("tr.detail").inner_text()


def test_an_estimate_is_plotted_against_the_devices_clock_alone(show):
    def timed(name, clock, **metrics):
        return measured(100, clock=clock, case=f"s/{name}", metrics={f"{clock}_p50_us": 100, **metrics})

    formula = timed("formula", "device_latency", model_estimate_us=5).model_copy(update={"times_formula": True})
    results = [
        timed("<b>a</b> @x $y", "device_latency", model_estimate_us=80, host_latency_p50_us=900),
        timed("b", "device_latency", estimated_latency_us=105),
        timed("host", "host_latency", model_estimate_us=7),
        timed("no estimate", "device_latency"),
        formula,
    ]
    report = show(Summary(results))
    figure = report.locator("#against .chart")
    assert points(figure, "LNC 1") == [(100, 80), (100, 105)]
    for part in ("estimated latency, µs", "measured: device latency p50, µs", "1 of 2", "-20.0%"):
        assert part in figure.inner_text()
    dot = "({chart: {view: {frame}}}) => ({x: frame.x_scale.compute(100), y: frame.y_scale.compute(80)})"
    figure.locator(".canvas").hover(position=figure.evaluate(dot))
    assert report.locator(".bk-tooltip-content").inner_text().startswith("s/<b>a</b> @x $y, LNC 1\nestimated 80.0 µs")


def test_any_text_stays_text(show):
    report = show(hostile())
    assert len(set(names(report))) == len(HOSTILE)
    assert set(HOSTILE[:4]) <= set(names(report))
    assert any(name.endswith(r"del\x7f \\x7f") for name in names(report))
    for row in report.locator("tr.case").all():
        row.dispatch_event("click")
    assert (report.locator("script").count(), report.locator("img, b").count()) == (3, 0)
    assert report.locator("body").evaluate("body => body.scrollWidth <= window.innerWidth")


def test_a_large_sweep_is_paged_and_can_be_searched(show):
    lab = Lab()
    lab.sweep([sized("f", 100, size) for size in range(1, 151)])
    report = show(summarise(lab, [sized("f", 150 if size % 6 == 0 else 100, size) for size in range(1, 151)]))
    assert (report.locator(".card").count(), report.locator("tr.case").count()) == (20, 100)
    report.get_by_text("Show all 25 in the table").dispatch_event("click")
    assert report.locator("tr.case").count() == 25
    report.locator("#outcome").select_option("")
    report.locator("#search").fill("S=121]")
    assert names(report) == ["suite/f[S=121]"]
