import pytest

from trnlab.report import html


@pytest.fixture(scope="module")
def tab(browser):
    """One page for a module, since a new one costs more than most tests, and what went wrong in it."""
    page, trouble = browser.new_page(viewport={"width": 1280, "height": 800}), []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda message: trouble.append(message.text))
    page.on("request", lambda request: request.url.startswith("file:") or trouble.append(request.url))
    yield page, trouble
    page.close()


@pytest.fixture
def page(tab):
    """It fails the test if the page logs or throws anything, or loads anything but a file of the test's."""
    page, trouble = tab
    trouble.clear()
    yield page
    page.goto("about:blank")
    page.emulate_media(color_scheme="light")
    assert trouble == []


@pytest.fixture
def show(page):
    """Opens a sweep's summary, or a page's text, inside a sandboxed frame like MLflow's."""

    def show(shown, width=1200):
        text = shown if isinstance(shown, str) else html.render(shown)
        page.set_content(f'<iframe sandbox="allow-scripts" width="{width}" height="700"></iframe>')
        page.locator("iframe").evaluate("(frame, text) => frame.srcdoc = text", text.encode().decode())
        frame = page.frame_locator("iframe")
        frame.locator("nav button").first.wait_for()
        return frame

    return show
