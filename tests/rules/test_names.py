"""Looking rules up by name."""

from pathlib import Path

import pytest
from click.testing import CliRunner

from trnlab.cli import main
from trnlab.settings import Settings
from trnlab.trace import KINDS, RULES


def test_the_manual_describes_every_kind():
    page = (Path(__file__).parents[2] / "docs" / "findings.md").read_text(encoding="utf-8")
    assert [kind for kind in KINDS if f"### `{kind}`" not in page and f"| `{kind}` |" not in page] == []


@pytest.mark.parametrize(
    ("name", "nearest"),
    [("duplicate-work", "duplicated-work"), ("slice_clamped", "slice-clamped"), ("DTYPE", "dtype"), ("is", "`is`")],
)
def test_an_unknown_name_among_the_ignored_warnings_is_named_with_the_nearest(name, nearest):
    (remark,) = Settings(ignore_warnings=["spill", name]).unknown_warnings()
    assert f"has {name!r}" in remark
    assert remark.endswith(f"the nearest is {nearest!r}")


def test_known_names_get_no_remark():
    names = ["device", "weak-gate", "no-program-id", "64-bit-argument-ids", "a *args or **kwargs parameter"]
    assert list(Settings(ignore_warnings=names).unknown_warnings()) == []


def rules(*arguments):
    return CliRunner().invoke(main, ["rules", *arguments])


def test_the_command_lists_each_rule_on_a_line():
    head, *lines = rules().output.splitlines()
    assert head.split() == ["Rule", "Kind", "Severity", "Releases", "Chips", "Source"]
    assert len(lines) == len(RULES)
    (line,) = (line for line in lines if line.startswith("keyword-only-parameter "))
    assert " ".join(line.split()[1:]) == "unsupported-python error 0.3 to 0.6 all NKI migration guide"


@pytest.mark.parametrize(
    "name", ["no-division", "No-Division:", "unsupported-on-target/no-division", "[NCC_IINAR001]", "iinar001"]
)
def test_a_rule_is_found_by_its_name_or_the_compilers_code(name):
    output = rules(name).output
    assert output.startswith("no-division\n")
    assert "NCC_IINAR001" in output
    assert "\n\n" not in output


def test_a_kind_gives_its_rules_and_a_shared_name_both():
    assert rules("duplicated-work").output.count("Kind:") == rules("spill").output.count("Kind:") == 2


def test_an_unknown_rule_is_refused_with_the_nearest():
    result = rules("slice-clamp")
    assert (result.exit_code, "the nearest is 'slice-clamped'" in result.output) == (2, True)
