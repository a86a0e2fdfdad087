"""The lab's front page in Chromium."""

import time
from dataclasses import replace

import pytest

from tests.gate.results import Lab, result
from tests.report.samples import HOSTILE, drawn, points, sized
from trnlab.gate.overview import Overview
from trnlab.report import front_page
from trnlab.report.edits import Edit

DAY = 86_400


def history(*sweeps):
    """A sweep a day until yesterday, each of a commit of its own."""
    lab = Lab()
    for index, results in enumerate(sweeps):
        lab.sweep(results, commit=f"{index}" * 8, branch="main", commit_time=time.time() - DAY * (len(sweeps) - index))
        lab.sweeps[-1] = replace(lab.sweeps[-1], time=lab.sweeps[-1].commit_time, number=index + 1)
    return Overview(lab.sweeps)


def test_it_lists_the_open_regressions_with_their_age_and_draws_the_trend(show):
    times = [(100, 100, 100), (150, 100, 200), (300, 100, 100), (300, 120, 100)]
    overview = history(*([sized(name, time, 1) for name, time in zip("abc", each, strict=True)] for each in times))
    asked = []

    def edits(before, after):
        asked.append((before.commit[0], after.commit[0]))
        return [Edit("attention.py", "TILE = 512\n", f"TILE = {after.commit}\n")]

    front = show(front_page.render(overview, edits, lambda sweep: "http://127.0.0.1:9/"))
    assert front.locator("h1").inner_text() == "trnlab: 2 open regressions"
    front.locator("th", has_text="Age").click()
    rows = [row.locator("td").all_text_contents() for row in front.locator("tr.case").all()]
    assert rows == [
        [
            "suite/a[S=1] LNC\xa01",
            "+200.0% estimated latency",
            "3 days",
            "11111111 worse at 22222222",
            "sim trn2",
            "3 sweeps",
        ],
        ["suite/b[S=1] LNC\xa01", "+20.0% estimated latency", "1 day", "33333333", "sim trn2", "1 sweep"],
    ]
    card = front.locator(".card", has_text="suite/a").inner_text()
    for part in ("open for 3 days", "+50.0%", "+200.0% by now", "+25.0 µs", "TILE = 11111111"):
        assert part in card
    assert sorted(asked) == [("0", "1"), ("2", "3")]
    assert front.locator("#closed li").inner_text().startswith("fixed suite/c[S=1]")
    assert front.locator("a").count() == 0  # they would be dead in a frame

    trend = front.locator("#trends .chart")
    changes = [100 * ((a * b * c / 1e6) ** (1 / 3) - 1) for a, b, c in times]
    assert [change for _, change in points(trend, "LNC 1")] == pytest.approx(changes, abs=1e-3)
    assert drawn(trend)["x_names"][-1] == "33333333"


def test_a_failure_is_listed_and_any_text_stays_text(show):
    def sweep(**rest):
        return [result(1).model_copy(update={"case": f"{text}/a", "suite": text, **rest}) for text in HOSTILE[:6]]

    front = show(front_page.render(history(sweep(), sweep(status=result(status="failed").status, message=HOSTILE[1]))))
    assert front.locator("tr.case .badge").all_text_contents() == ["failed"] * 6
    front.locator("tr.case").first.click()
    assert front.locator("tr.detail pre").inner_text() == HOSTILE[1]
    assert (front.locator("script").count(), front.locator("img, b").count()) == (3, 0)


def test_a_commits_failure_does_not_hide_the_lines_of_its_slowdown():
    page = front_page.render(history([sized("a", 100, 1), result(1)], [sized("a", 150, 1), result(status="error")]))
    cards = page.partition("<template")[0].split("<article")[1:]
    assert sorted(("1 failure" in card, "nisa.dma_copy(a, b)" in card) for card in cards) == [
        (False, True),
        (True, False),
    ]


def test_an_empty_store_is_not_shown_as_clean():
    assert "<h1>trnlab: no sweeps yet</h1>" in front_page.render(Overview([]))
