"""Annotations as GitHub keeps and shows them."""

import re

from tests.gate.results import Lab, line, result
from tests.vcs.repositories import Repository
from trnlab.report import github
from trnlab.report.summary import Summary
from trnlab.trace import Finding


def test_the_worst_come_first_and_the_rest_are_counted():
    def cases(slow):
        return [result(100 + slow * n, case=f"s/{n}", profile=[line(n, "f(x)", 1, 1 + slow * n)]) for n in (10, 30, 20)]

    lab = Lab()
    lab.sweep(cases(0))
    errors = [Finding("dtype", "error", "k.py", 100 + number, "wrong") for number in range(12)]
    judged = lab.sweep([result(status="failed", findings=errors), *cases(1)])
    *shown, last = github.annotate(Summary(judged))
    assert [int(re.search(r"line=(\d+)", each)[1]) for each in shown] == [30, *range(100, 108)]
    assert "6 more lines have errors" in last


def test_a_line_of_the_merge_is_shown_where_the_head_has_it(tmp_path, monkeypatch):
    repo, body = Repository.create(tmp_path / "repo"), "".join(f"line {number}\n" for number in range(1, 11))
    repo.commit({"k.py": body})
    repo.git("switch", "--create", "feature")
    repo.commit({"k.py": body + "the change\n"})
    repo.git("switch", "main")
    repo.commit({"k.py": "main's\nlines\n" + body})
    repo.git("merge", "--no-edit", "feature")
    monkeypatch.setenv("GITHUB_WORKSPACE", str(repo.root))
    finding = Finding("dtype", "error", str(repo.root / "k.py"), 13, "wrong")
    for event, expected in (("pull_request", 11), ("push", 13)):
        monkeypatch.setenv("GITHUB_EVENT_NAME", event)
        assert f"file=k.py,line={expected}," in github.annotation(finding)
