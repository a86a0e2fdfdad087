from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from rich.console import Console

from tests.gate.results import Lab, result
from tests.report.samples import HOSTILE, budgeted, every_outcome, hostile
from trnlab.report import junit, markdown
from trnlab.report.console import SweepConsole
from trnlab.report.console_table import tables
from trnlab.report.summary import Summary


def parsed(summary):
    return ElementTree.fromstring(junit.render(summary).encode())


def tokens(summary, **options):
    blocks = MarkdownIt("commonmark").enable("table").parse(markdown.render(summary, **options).encode().decode())
    return blocks, [token for block in blocks for token in block.children or ()]


def test_junit_counts_each_status():
    root = parsed(every_outcome())
    assert root.attrib == {"name": "trnlab", "tests": "9", "failures": "2", "errors": "1"}
    assert root[0].get("skipped") == "1"
    assert root.find(".//testcase/properties") is None, "junit-10.xsd has them only in a suite"
    assert "+50.0%" in root.find(".//failure[@type='regressed']").get("message")


def test_junit_keeps_any_text_and_keeps_names_apart():
    cases = parsed(hostile()).findall(".//testcase")
    assert len({case.get("name") for case in cases}) == len(HOSTILE)
    assert cases[0].find("failure").text == HOSTILE[0]


@pytest.mark.parametrize("summary", [Summary([]), Summary([result(1)], problem="the store is down")])
def test_a_sweep_with_no_cases_or_no_gate_is_no_pass(summary):
    assert parsed(summary).get("errors") == "1"
    assert "Not a pass" in markdown.render(summary)


def test_markdown_leads_with_regressions_and_tells_outcomes_apart():
    text = markdown.render(every_outcome())
    titles = [line[4:].partition(" (")[0] for line in text.splitlines() if line.startswith("### ")]
    assert titles == [
        *("Regressed", "Failed", "Could not run", "Improved", "New cases", "Not compared", "Passed", "Skipped"),
        "Vanished since the baseline",
    ]
    assert "**+50.0%** estimated latency" in text
    assert "attention.py:84 dma_copy: 64 -> 512 transfers" in text


def test_markdown_keeps_any_text_as_text():
    blocks, inline = tokens(hostile())
    assert {token.type for token in inline} <= {"text", "code_inline"}
    assert sum(block.type == "tr_open" for block in blocks) == 1 + len(HOSTILE)
    assert set(HOSTILE[:3]) <= {"".join(token.content for token in block.children or ()) for block in blocks}


@pytest.mark.parametrize(
    ("address", "inside_ui", "expected"),
    [
        pytest.param("https://mlflow.example", False, ["https://mlflow.example/#/runs?q=%28a%29%20b"], id="server"),
        pytest.param("http://127.0.0.1:8080", False, ["http://127.0.0.1:8080/#/runs?q=%28a%29%20b"], id="on-loopback"),
        pytest.param("http://127.0.0.1:5000", False, [], id="embedded-on-a-runner"),
        pytest.param("http://127.0.0.1:5000", True, ["#/runs?q=%28a%29%20b"], id="inside-the-ui"),
    ],
)
def test_markdown_has_only_links_that_lead_somewhere(address, inside_ui, expected):
    links, has_server = {"report": f"{address}/#/runs?q=(a)%20b"}, not address.endswith(":5000")
    _, inline = tokens(Summary([result(1)], links=links, has_server=has_server), inside_ui=inside_ui)
    assert [token.attrs["href"] for token in inline if token.type == "link_open"] == expected


def test_markdown_of_a_huge_sweep_fits_a_job_summary():
    results = [
        result(1, case=f"suite/{'名' * 500}{n}", status=status, message="名" * 5000)
        for status in ("passed", "failed", "error", "skipped", "regressed")
        for n in range(200)
    ]
    text = markdown.render(Summary(Lab().sweep(results)))
    assert len(text.encode()) < 2**20
    assert "more are in the HTML report" in text


@pytest.mark.parametrize(
    ("budget", "standing"), [(70, "over"), (95, "may be over"), (110, "may be over"), (130, "within")]
)
def test_an_estimate_stands_against_a_budget_with_its_range(budget, standing, capsys):
    summary = Summary([budgeted(budget), budgeted(None)])
    assert f"| 100.0 | 80.0 to 130.0 | {budget}.0 | {standing} |" in markdown.render(summary)
    (output,) = parsed(summary).findall(".//system-out")
    assert output.text == f"estimated 100.0 µs (range 80.0 to 130.0) against a budget of {budget}.0 µs: {standing}"
    SweepConsole().conclude(summary)
    assert f"100.0 80.0 to 130.0 {budget}.0" in " ".join(capsys.readouterr().out.split())
    Console(width=70).print(*tables(summary.results, 70))
    narrow = capsys.readouterr().out
    assert ("range 80.0 to 130.0 µs" in narrow, f"budget {budget}.0 µs" in narrow) == (True, True)
