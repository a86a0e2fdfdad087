from tests.tuning.test_choosing import space_of
from trnlab.cases.result import Result
from trnlab.cases.trials import Search, Trial
from trnlab.report.tuning import print_searches, render_html, why_no_winner

MARKUP = "<img src=x onerror=document.title=1>[red]"


def result(status="passed", **fields):
    return Result(suite="s", case="s/f", params={}, lnc=1, backend="sim", status=status, **fields)


def search_of(*estimates, measured=()):
    """None stands for a setting that fails."""
    search = Search(f"s/f[{MARKUP}]", 1, space_of(len(estimates)), on_device=bool(measured))
    for at, us in enumerate(estimates):
        metrics = {f"estimated_latency{end}_us": us for end in ("", "_low", "_high")}
        simulated = result(metrics=metrics) if us else result("failed", message=MARKUP)
        search.trials[at,] = Trial(point=(at,), simulated=simulated)
    for at, us in enumerate(measured):
        search.trials[at,].measured = result(samples={"device_latency": [us, us, 9 * us]}) if us else result("error")
    return search


def test_runners_up_are_those_within_five_percent(capsys):
    print_searches([search_of(106, 104, 100, None)])
    assert "(within 5%) differ in: a0=1. --device 2 would measure them." in capsys.readouterr().out


def test_a_tie_keeps_the_present_setting():
    search = search_of(100, 100)
    search.space.axes[0].current = 1
    assert search.best.point == (1,)


def test_a_measurement_overrules_the_estimate_and_nothing_else_stands_in_for_it():
    assert search_of(100, 110, 120, measured=(90, 80)).best.point == (1,)
    lost = search_of(100, 110, 120, measured=(None, None))
    assert lost.best is None
    assert "none of its best 2 settings passed on the device" in why_no_winner(lost)


def test_the_page_draws_its_plots_and_keeps_text_as_text(browser, tmp_path):
    searches = [search_of(100, 103, 200, None, measured=(90, 80)), search_of(None)]
    (path := tmp_path / "page.html").write_text(render_html(searches), encoding="utf-8")
    page, errors = browser.new_page(), []
    page.on("pageerror", errors.append)
    page.goto(path.as_uri())
    page.wait_for_function("() => document.querySelectorAll('.chart[data-drawn]').length === 2")
    assert page.locator("#search-0 .command").inner_text() == 'kwargs={"a0": 1}'
    assert MARKUP in page.locator("#search-1 tr.case").inner_text()
    assert (errors, page.locator("img").count()) == ([], 0)
    assert page.title() == "trnlab tune: 1 of 2 searches found no winner"
