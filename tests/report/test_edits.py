"""The source that a regression quotes, and the source that it must not."""

from pathlib import Path

from tests.gate.results import line, result
from tests.sweeps.checkout import KERN, Checkout
from trnlab.gate import Sweep, steps
from trnlab.report import edits
from trnlab.tracking import Store


def test_a_listing_keeps_the_hunk_that_gained_time_and_sets_other_files_apart():
    old = [f"    x{n} = {n}" for n in range(1, 401)]
    new = [f"{text} + 1" if n % 10 == 0 else text for n, text in enumerate(old, 1)]
    changed = [edits.Edit(name, "\n".join(old), "\r\n".join(new)) for name in ("config.py", "src/attention.py")]
    changed.append(edits.Edit("endings.py", "a\n", "a\r\n"))
    before, after = ([line(390, "nisa.dma_copy(a, b)", count, count)] for count in (2, 9))
    shown = edits.listings(changed, result(profile=after), Sweep("run", 0), steps.growth(before, after))
    ((name, rows, left_out),) = shown.own
    assert (name, [other.name for other in shown.others], shown.more_files) == ("src/attention.py", ["config.py"], 0)
    assert [row for row in rows if row.gained_us] == [("added", 390, "x390 = 390 + 1", 7)]
    assert sum(row.kind in ("added", "removed") for row in rows) + left_out == 80
    assert sum(row.kind != "gap" for row in rows) == edits.MAX_ROWS


def test_only_what_both_sweeps_could_store_is_quoted(project, tmp_path, monkeypatch):
    repo = Checkout(tmp_path / "repo")
    monkeypatch.chdir(repo.folder)
    monkeypatch.setenv("HUB_TOKEN", "first-token-value")
    kernel = KERN.replace("import nki\n", "import local_tuning\nimport login\nimport nki\n")
    repo.add(
        {"kern.py": kernel, "local_tuning.py": "WIDTH = 'unshared-1'\n", "login.py": "KEY = 'first-token-value'\n"}
    )
    repo.commit()
    repo.sim()
    monkeypatch.delenv("HUB_TOKEN")  # from here on, only the baseline's record knows that login.py held a secret
    repo.add({"local_tuning.py": "WIDTH = 'unshared-2'\n", "login.py": "KEY = None\n"})
    repo.edit("kern.py", "2048", "32")
    assert repo.sim().status == 1
    repo.edit("kern.py", "32", "16")  # so the front page must take the sweep's form from the store
    repo.trnlab("report", "--front-page", "local.html")
    for page in (Store().read(None).report(), Path("local.html").read_text(encoding="utf-8")):
        assert [text in page for text in (">STEP = 2048<", ">STEP = 32<", "STEP = 16")] == [True, True, False]
        assert not any(text in page for text in ("first-token-value", "unshared-"))
