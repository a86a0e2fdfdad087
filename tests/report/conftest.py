import pytest

from trnlab.report import html


@pytest.fixture(scope="module")
def context(browser):
    context = browser.new_context(viewport={"width": 1280, "height": 800})
    yield context
    context.close()


@pytest.fixture
def page(context):
    """It fails the test if the page logs or throws anything, or loads anything but a file of the test's."""
    page, trouble = context.new_page(), []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda message: trouble.append(message.text))
    page.on("request", lambda request: request.url.startswith("file:") or trouble.append(request.url))
    yield page
    page.close()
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
