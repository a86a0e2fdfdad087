"""A comparison as Markdown and in Chromium."""

from markdown_it import MarkdownIt

from tests.gate.results import kernel, line, measured, result
from tests.report.samples import HOSTILE
from trnlab.gate.comparison import compare_results
from trnlab.report.comparison import Comparison, Heading
from trnlab.report.comparison_formats import as_html, as_markdown


def comparison(*pairs, titles=("old", "new"), only_b=()):
    changes = [compare_results(a, b, same_case=True, one_model=True) for a, b in pairs]
    return Comparison(*(Heading(title, ()) for title in titles), changes, [], only_b, [], lambda _: None, list)


def test_the_page_shows_gains_and_losses_by_case_and_by_line(show):
    pairs = [(kernel(10, 30, case="s/f"), kernel(30, 20, case="s/f")), (kernel(80, 20), kernel(5, 20))]
    page = show(as_html(comparison(*pairs, (result(1, case="s/h"), result(1, case="s/h")))))
    assert page.locator("h1").inner_text().startswith("B against A: 1 slower, 1 faster, 1 the same")
    slower, faster = page.locator(".card").all()
    assert (slower.locator(".amount").inner_text(), faster.locator(".amount").inner_text()) == ("+25.0%", "-75.0%")
    assert [text.strip() for text in slower.locator(".shift").all_inner_texts()] == ["+20.0 µs", "-10.0 µs"]
    assert "80 → 5 transfers" in faster.inner_text()
    page.locator("#kind").select_option("same")
    page.locator("tr.case").click()
    assert "No line's time or work differs" in page.locator("tr.detail").inner_text()


def test_each_clock_has_its_own_mean_and_name():
    text = as_markdown(comparison((result(100), result(50)), (measured(10, case="s/g"), measured(20, case="s/g"))))
    assert "device latency +100.0%; estimated latency -50.0%" in text
    assert "| 10.0 | 20.0 | +100.0% | device latency |" in text


def test_many_slowdowns_do_not_hide_an_improvement():
    slower = [(kernel(1, 1, case=f"s/f{n}"), kernel(9, 1, case=f"s/f{n}")) for n in range(150)]
    text = as_markdown(comparison(*slower, (kernel(2, 9, case="s/gain"), kernel(1, 9, case="s/gain"))))
    assert ("| faster | `s/gain`" in text, "#### `s/gain`" in text, "51 more" in text) == (True, True, True)


def test_users_text_stays_text(show):
    def side(text, us):
        return result(us, case=f"s/{text}", profile=[line(5, f"nisa.dma_copy({text})", 1, us, file=text)])

    pairs = [(side(text, 1), side(text, 2)) for text in HOSTILE]
    shown = comparison(*pairs, titles=HOSTILE[:2], only_b=[side(HOSTILE[1], 1)])
    page = show(as_html(shown))
    assert (page.locator("img").count(), page.locator("tr.case").count()) == (0, len(HOSTILE))
    rendered = MarkdownIt().enable("table").render(as_markdown(shown))
    assert not any(tag in rendered for tag in ("<img", "<script", "<a ", "<b>"))
