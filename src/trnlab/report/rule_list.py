"""The rules as text, for `trnlab rules` and the manual."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable

from trnlab.trace import TARGETS, Rule
from trnlab.trace.releases import RELEASES, describe_releases

_WIDTH = 100


def facts(rule: Rule) -> dict[str, str]:
    """The short ones, by the heading of their column."""
    return {
        "Rule": rule.name.replace("-*", "-NAME"),
        "Kind": rule.kind,
        "Severity": "error or warning" if rule.warning_if else rule.severity,
        "Releases": "all" if rule.releases == RELEASES else describe_releases(rule.releases),
        "Chips": "all" if len(rule.chips) == len(TARGETS) else ", ".join(rule.chips),
        "Source": rule.source,
    }


def meaning(rule: Rule) -> str:
    softer = f" It is a warning if {rule.warning_if}." if rule.warning_if else ""
    return rule.summary + softer + (f" The compiler reports it as {rule.code}." if rule.code else "")


def table(rules: Iterable[Rule]) -> str:
    """One line for each, however narrow the terminal, so that it can be searched."""
    found = [facts(rule) for rule in rules]
    rows = [list(found[0]), *(list(row.values()) for row in found)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def in_full(rule: Rule) -> str:
    fields = facts(rule)
    if rule.severity == "warning" or rule.warning_if:
        fields["Silence"] = f"# trnlab: ignore[{fields['Rule']}]"
    name = fields.pop("Rule")
    lines = [*textwrap.wrap(meaning(rule), _WIDTH), *(f"{label + ':':10}{text}" for label, text in fields.items())]
    return "\n  ".join([name, *lines])
