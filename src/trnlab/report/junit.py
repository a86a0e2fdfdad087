"""JUnit XML, for the test views of CI systems."""

from __future__ import annotations

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from trnlab.cases.result import Result, Status
from trnlab.report.summary import Summary, printable

ELEMENTS = {Status.FAILED: "failure", Status.REGRESSED: "failure", Status.ERROR: "error", Status.SKIPPED: "skipped"}
COUNTS = {"tests": ".//testcase", "failures": ".//failure", "errors": ".//error", "skipped": ".//skipped"}
MAX_TEXT = 100_000
"""Common parsers refuse a whole file over one huge text node."""


def render(summary: Summary) -> str:
    root = Element("testsuites", name="trnlab")
    suites: dict[str, list[Result]] = {}
    for result in summary.results:
        suites.setdefault(result.suite, []).append(result)
    root.extend(_suite(name, results) for name, results in suites.items())
    if summary.fault:
        sweep = SubElement(SubElement(root, "testsuite", name="trnlab"), "testcase", classname="trnlab", name="sweep")
        SubElement(sweep, "error", message=printable(summary.fault, MAX_TEXT))
    for element in (root, *root):
        element.attrib |= {name: str(len(element.findall(path))) for name, path in COUNTS.items()}
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _suite(name: str, results: Sequence[Result]) -> Element:
    suite = Element("testsuite", name=printable(name))
    suite.extend(map(_case, results))
    return suite


def _case(result: Result) -> Element:
    case = Element("testcase", classname=printable(result.suite), name=printable(f"{result.case} (LNC {result.lnc})"))
    if result.metrics:
        properties = SubElement(case, "properties")
        for name, value in result.metrics.items():
            SubElement(properties, "property", name=printable(name), value=repr(value))
    if tag := ELEMENTS.get(result.status):
        first_line = printable(result.message.partition("\n")[0], 1000)
        SubElement(case, tag, type=result.status.value, message=first_line).text = printable(result.message, MAX_TEXT)
    if notes := [*(verdict.message for verdict in result.verdicts), *map(str, result.findings)]:
        SubElement(case, "system-out").text = printable("\n".join(notes), MAX_TEXT)
    return case
