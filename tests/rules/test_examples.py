"""Every rule fires on a faulty example, as its entry says, and not on the example's valid twin."""

import importlib
from pathlib import Path

import pytest

from tests.rules import pairs
from tests.rules.pairs import EXAMPLES
from trnlab.trace import RULES

for path in sorted(Path(__file__).with_name("examples").glob("*.py")):
    importlib.import_module(f"tests.rules.examples.{path.stem}")
each_example = pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.rule.title)


def test_every_rule_has_an_example_of_each_severity():
    needed = {(rule.title, lenient) for rule in RULES for lenient in {False, bool(rule.warning_if)}}
    assert needed ^ {(example.rule.title, example.lenient) for example in EXAMPLES} == set()


@each_example
def test_the_fault_breaks_its_rule_and_causes_no_other_error(example, tmp_path):
    findings = example.findings(True, tmp_path)
    own = [finding for finding in findings if finding.entry is example.rule]
    assert [finding.severity for finding in own] == ["warning" if example.lenient else example.rule.severity], findings
    *_, innermost = (frame for frame in own[0].stack if frame.file != pairs.__file__ or example.line is None)
    assert example.line in (None, innermost.line)
    assert example.rule.code in own[0].message
    assert [finding for finding in findings if finding.severity == "error" and finding not in own] == []


@each_example
def test_the_twin_has_no_finding(example, tmp_path):
    tolerated = {"unread-result"} - {example.rule.name}  # an example need not use all that it computes
    assert [finding for finding in example.findings(False, tmp_path) if finding.rule not in tolerated] == []
