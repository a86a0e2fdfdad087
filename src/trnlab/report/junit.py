"""JUnit XML, for the test views of CI systems."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from xml.etree.ElementTree import Element, SubElement, tostring
from xml.sax.saxutils import quoteattr

from trnlab.cases.result import Result, Status
from trnlab.report.budgets import against_budget
from trnlab.report.summary import Summary, printable

ELEMENTS = {Status.FAILED: "failure", Status.REGRESSED: "failure", Status.ERROR: "error", Status.SKIPPED: "skipped"}
COUNTS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
MAX_TEXT = 100_000
"""Common parsers refuse a whole file over one huge text node."""


def render(summary: Summary) -> str:
    """It is valid under `junit-10.xsd`. Each case becomes text at once: a tree of thousands takes far more memory."""
    suites: dict[str, list[Result]] = {}
    for result in summary.results:
        suites.setdefault(result.suite, []).append(result)
    blocks = []
    totals: Counter[str] = Counter()
    for name, results in suites.items():
        metrics = {f"{_name(each)} {metric}": repr(value) for each in results for metric, value in each.metrics.items()}
        blocks.append(_suite(name, map(_case, results), totals, {"headline": str(summary.headline), **metrics}))
    if summary.fault:
        sweep = Element("testcase", classname="trnlab", name="sweep")
        SubElement(sweep, "error", message=printable(summary.fault, MAX_TEXT))
        blocks.append(_suite("trnlab", [sweep], totals, {"headline": str(summary.headline)}))
    root = _group(
        "testsuites", "trnlab", {name: totals[tag] for name, tag in COUNTS.items() if name != "skipped"}, blocks
    )
    return f'<?xml version="1.0" encoding="utf-8"?>\n{root}\n'


def _suite(name: str, cases: Iterable[Element], totals: Counter[str], properties: Mapping[str, str]) -> str:
    tags: Counter[str] = Counter()
    listed = (
        f"<property name={quoteattr(printable(key))} value={quoteattr(text)}/>" for key, text in properties.items()
    )
    lines = ["<properties>", *listed, "</properties>"]
    for case in cases:
        tags.update(element.tag for element in (case, *case))
        lines.append(tostring(case, encoding="unicode"))
    totals.update(tags)
    return _group("testsuite", name, {attribute: tags[tag] for attribute, tag in COUNTS.items()}, lines)


def _group(tag: str, name: str, counts: Mapping[str, int], children: Iterable[str]) -> str:
    attributes = " ".join(f'{attribute}="{count}"' for attribute, count in counts.items())
    return "\n".join([f"<{tag} name={quoteattr(printable(name))} {attributes}>", *children, f"</{tag}>"])


def _name(result: Result) -> str:
    return f"{result.case} (LNC {result.lnc})"


def _case(result: Result) -> Element:
    case = Element("testcase", classname=printable(result.suite), name=printable(_name(result)))
    if tag := ELEMENTS.get(result.status, None if result.checked else "skipped"):
        first_line = printable(result.message.partition("\n")[0], 1000)
        SubElement(case, tag, type=result.status.value, message=first_line).text = printable(result.message, MAX_TEXT)
    remarks = filter(None, [against_budget(result), *result.findings])
    if notes := [*(verdict.message for verdict in result.verdicts), *map(str, remarks)]:
        SubElement(case, "system-out").text = printable("\n".join(notes), MAX_TEXT)
    return case
