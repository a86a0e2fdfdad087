"""Writes docs/rules.md from the catalogue: `python -m tests.docs.rule_page`."""

from pathlib import Path

from trnlab.report.rule_list import facts, meaning
from trnlab.trace import KINDS, RULES

PAGE = Path(__file__).parents[2] / "docs" / "rules.md"
COLUMNS = ("Severity", "Releases", "Chips", "Source")
INTRODUCTION = """\
# Rules

These are the {rules} rules that a [finding](findings.md) can name, and {errors} of them are errors.
`trnlab rules` prints the same list, and `trnlab rules RULE` one rule, kind or error code in full. The page is generated
from `trnlab.trace.RULES`, and each rule has a faulty kernel and a valid twin in `tests/rules/examples/`.

A rule is an error if AWS documents it or two projects have reported it, and no shipped kernel is known to break it on
that release and chip. Otherwise it is a warning. This project has tried none of them on a real compiler.
"""


def row(rule):
    fields = facts(rule)
    cells = (f"`{fields['Rule'].strip('`')}`", meaning(rule), *(fields[column] for column in COLUMNS))
    return f"| {' | '.join(cells)} |"


def render():
    head = f"| Rule | Fault | {' | '.join(COLUMNS)} |\n" + "|---" * (len(COLUMNS) + 2) + "|"
    sections = [INTRODUCTION.format(rules=len(RULES), errors=sum(rule.severity == "error" for rule in RULES))]
    for kind in KINDS:
        if rows := [row(rule) for rule in RULES if rule.kind == kind]:
            sections.append("\n".join([f"## `{kind}`\n", head, *rows, ""]))
    return "\n".join(sections)


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
