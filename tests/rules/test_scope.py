"""A rule holds for its releases and chips, and a warning can be silenced on its line."""

import runpy

import pytest

from tests.rules.pairs import X
from trnlab import sim


@pytest.fixture
def findings(tmp_path):
    def of(body, **options):
        path = tmp_path / f"kernel_{len(list(tmp_path.iterdir()))}.py"
        path.write_text(f"from trnlab.sim.nki import isa as nisa, language as nl\ndef kernel(x):\n    {body}\n")
        return sim.run(runpy.run_path(str(path))["kernel"], (X,), **options).findings

    return of


@pytest.mark.parametrize(
    ("nki", "severities"), [("0.3", ["error"]), ("0.6", ["error"]), ("0.7", []), (None, ["warning"])]
)
def test_a_rule_of_some_releases_is_a_warning_that_names_them_if_none_is_chosen(findings, nki, severities):
    found = findings("def helper(*, size): pass", nki=nki)
    assert [f.severity for f in found if f.rule == "keyword-only-parameter"] == severities
    assert any("NKI 0.3 to 0.6" in finding.message for finding in found) == (nki is None)


def test_a_printed_finding_shows_its_kind_and_rule(findings):
    assert ":3: warning [out-of-bounds] slice-clamped: the slice ends" in str(findings("x[:99]")[0])


@pytest.mark.parametrize(
    "body",
    [
        "x[:99]  # trnlab: ignore[slice-clamped]",
        "x[:99]  #trnlab:ignore[ spill , slice-clamped ] the last tile is ragged",
        "x[:99]  # noqa: B018  # trnlab: ignore[out-of-bounds]",
        "x[:99]  # trnlab: ignore[out-of-bounds/slice-clamped]\r",
        "print(\n        x[:99].shape,\n    )  # trnlab: ignore[slice-clamped]",
        "if x[:99].shape:  # trnlab: ignore[slice-clamped]\n        pass",
        "x is None  # trnlab: ignore[`is`]",
        "x is None  # trnlab: ignore[is]",
        "x[:99]  # ragged; trnlab: ignore['Slice_Clamped']",
    ],
)
def test_a_comment_silences_the_warning_that_it_names(findings, body):
    assert findings(body.replace("trnlab:", "note:"))
    assert findings(body) == []


@pytest.mark.parametrize(
    "body",
    [
        "x[:99]  # trnlab: ignore[spill]",
        "x[:99]  # trnlab: ignore[]",
        "x[:99], '# trnlab: ignore[slice-clamped]'",
        "# trnlab: ignore[slice-clamped]\n    x[:99]",
        "x[:99]  # trnlab: ignore[slice-clamped]\n    x[:98]",
        "if x.shape:  # trnlab: ignore[slice-clamped]\n        x[:99]",
        "x[99]  # trnlab: ignore[static-index, out-of-bounds]",
    ],
)
def test_it_silences_no_error_no_other_rule_and_no_other_line(findings, body):
    assert len(findings(body)) == 1
