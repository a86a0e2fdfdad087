"""JUnit XML, for the test views of CI systems."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from xml.etree.ElementTree import Element, SubElement, tostring
from xml.sax.saxutils import quoteattr

from trnlab.cases.result import Result, Status
from trnlab.gate import Headline
from trnlab.report.summary import Summary, printable

ELEMENTS = {Status.FAILED: "failure", Status.REGRESSED: "failure", Status.ERROR: "error", Status.SKIPPED: "skipped"}
COUNTS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
MAX_TEXT = 100_000
"""Common parsers refuse a whole file over one huge text node."""


def render(summary: Summary) -> str:
    """Each case becomes text at once: a tree of thousands would take far more memory."""
    suites: dict[str, list[Result]] = {}
    for result in summary.results:
        suites.setdefault(result.suite, []).append(result)
    blocks = []
    totals: Counter[str] = Counter()
    for name, results in suites.items():
        blocks.append(_suite(name, map(_case, results), totals, Headline(results)))
    if summary.fault:
        sweep = Element("testcase", classname="trnlab", name="sweep")
        SubElement(sweep, "error", message=printable(summary.fault, MAX_TEXT))
        blocks.append(_suite("trnlab", [sweep], totals, summary.headline))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{_group("testsuites", "trnlab", totals, blocks)}\n'


def _suite(name: str, cases: Iterable[Element], totals: Counter[str], headline: Headline) -> str:
    tags: Counter[str] = Counter()
    lines = [f'<properties><property name="headline" value={quoteattr(str(headline))}/></properties>']
    for case in cases:
        tags.update(element.tag for element in (case, *case))
        lines.append(tostring(case, encoding="unicode"))
    totals.update(tags)
    return _group("testsuite", name, tags, lines)


def _group(tag: str, name: str, tags: Counter[str], children: Iterable[str]) -> str:
    counts = " ".join(f'{attribute}="{tags[counted]}"' for attribute, counted in COUNTS.items())
    return "\n".join([f"<{tag} name={quoteattr(printable(name))} {counts}>", *children, f"</{tag}>"])


def _case(result: Result) -> Element:
    case = Element("testcase", classname=printable(result.suite), name=printable(f"{result.case} (LNC {result.lnc})"))
    if result.metrics:
        properties = SubElement(case, "properties")
        for name, value in result.metrics.items():
            SubElement(properties, "property", name=printable(name), value=repr(value))
    if tag := ELEMENTS.get(result.status, None if result.checked else "skipped"):
        first_line = printable(result.message.partition("\n")[0], 1000)
        SubElement(case, tag, type=result.status.value, message=first_line).text = printable(result.message, MAX_TEXT)
    if notes := [*(verdict.message for verdict in result.verdicts), *map(str, result.findings)]:
        SubElement(case, "system-out").text = printable("\n".join(notes), MAX_TEXT)
    return case
