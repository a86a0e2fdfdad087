"""What the tests of the UI do in a browser, and the life of a regression that they run on each kind of store."""

import contextlib

from playwright.sync_api import expect

from tests.tracking.stores import result
from trnlab.cases.result import Status

PATIENCE_MS = 90_000


@contextlib.contextmanager
def fresh_page(browser, **options):
    """One serves a module, since loading the UI costs more than most tests. No script of a user's may run in it."""
    context = browser.new_context(viewport={"width": 1700, "height": 900}, **options)
    context.set_default_timeout(PATIENCE_MS)
    dialogs = []
    context.on("dialog", lambda dialog: (dialogs.append(dialog.message), dialog.dismiss()))
    with context:
        yield context.new_page()
    assert dialogs == []


def shows(place, *texts):
    for text in texts:
        expect(place.get_by_text(text).first).to_be_visible(timeout=PATIENCE_MS)


def go(page, name):
    """Where a link in a description leads, if it takes a click. A new tab, which it would open, loads the UI again."""
    link = page.get_by_role("link", name=name, exact=True).first
    link.click(trial=True)
    page.goto(page.url.partition("#")[0] + link.get_attribute("href"))


def lists(page, *names):
    for index, name in enumerate(names):  # the table reuses its rows, so their order in the document says nothing
        row = page.locator(f'.ag-pinned-left-cols-container [row-index="{index}"]').get_by_role("link")
        expect(row).to_contain_text([name], timeout=PATIENCE_MS)
    shows(page, f"{len(names)} matching run")


def live_through_a_regression(page, team, start):
    """`start` gives the address of the list of sweeps, once there is one."""

    def cases(slow, other):
        return [result("s/slow", slow, transfers=slow), result("s/other", other, transfers=other)]

    team.commit(cases(100, 100))
    brought = team.commit(cases(150, 120))
    team.sweep(cases(150, 120))
    team.sweep([cases(150, 120)[0], result("s/other", status=Status.ERROR, metrics={})])
    page.goto(start())
    go(page, "Regressions")
    lists(page, "ERROR s/other lnc1 #4", "REGRESSED +50.0% s/slow lnc1 #4", "REGRESSED +20.0% s/other lnc1 #3")
    shows(page, brought[:10])

    team.accept("#4", "Ada", "wider mask")
    team.accept("#2", "Bob", "still <b>needed</b>", "s/slow")
    team.commit(cases(150, 100))
    team.repo.write({"kernel.py": "# slower"})
    team.sweep(cases(150, 130))
    go(page, "All sweeps")
    shows(page, "#3 ACCEPTED")
    go(page, "Regressions")
    lists(page, "REGRESSED +30.0% s/other lnc1 #6")
    shows(page, "uncommitted changes")

    go(page, "Accepted")
    page.get_by_role("link", name="ACCEPTED +50.0% s/slow lnc1 #4").click()
    for words in ("Accepted by Bob: still <b>needed</b>", "Accepted by Ada: wider mask"):
        expect(page.get_by_text(words).first).to_be_in_viewport(timeout=PATIENCE_MS)

    go(page, "history")
    points = page.locator(".scatterlayer").first.locator(".point")
    expect(points).to_have_count(2 * 6, timeout=PATIENCE_MS)  # the UI draws each point twice
    box = min((point.bounding_box() for point in points.all()), key=lambda box: box["x"])
    page.mouse.move(box["x"] + 8, box["y"] - 8)
    page.mouse.move(box["x"] + 3, box["y"] + 3, steps=5)
    name = page.get_by_test_id("tooltip-container").get_by_text(f"s/slow lnc1 #1 {team.commits[0][:8]}")
    expect(name).to_be_in_viewport(timeout=PATIENCE_MS)

    go(page, "Front page")
    shows(page.frame_locator("iframe"), "1 open regression", "uncommitted")
