import pytest

from trnlab import settings
from trnlab.cases.errors import UsageError
from trnlab.trace import Finding

TABLE = """\
[tool.trnlab]
suites = ["my suites/café.py"]
default-branch = "trunk"
ignore_warnings = ["duplicated-work"]

[[tool.trnlab.gate.cases]]
match = "attention/*"
estimate-pct = 5
"""


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")], ids=["unix", "windows"])
def test_the_table_is_found_from_a_subfolder(tmp_path, encoding, newline):
    (tmp_path / "pyproject.toml").write_text(TABLE, encoding=encoding, newline=newline)
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep/pyproject.toml").write_text("[project]\nname = 'a-package-without-the-table'")
    loaded = settings.load(tmp_path / "deep")
    assert (loaded.root, loaded.suites, loaded.default_branch) == (tmp_path, ["my suites/café.py"], "trunk")
    assert [loaded.gate.for_case(case).estimate_pct for case in ("attention/f[n=1]", "other/f")] == [5, 2]


def test_the_search_ends_at_the_top_of_a_checkout(tmp_path):
    (tmp_path / "pyproject.toml").write_text(TABLE)
    (tmp_path / "checkout/.git").mkdir(parents=True)
    assert settings.load(tmp_path / "checkout").suites == []


def test_only_warnings_can_be_ignored():
    warning, error = (Finding("sbuf-overflow", severity, "k.py", 1, "") for severity in ("warning", "error"))
    assert settings.Settings(ignore_warnings=["sbuf-overflow"]).without_ignored([warning, error]) == [error]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("suits = []", "unknown key tool.trnlab.suits; the nearest valid key is suites"),
        ("estimate_pct = 3", "the nearest valid key is gate.estimate_pct"),
        (
            "gate.cases = [{match = 'a', estimat = 1}]",
            r"gate.cases\[0\].estimat; the nearest valid key is estimate_pct",
        ),
        ("gate.cases = [{estimate_pct = 1}]", r"gate.cases\[0\].match is missing"),
        ("suites = 'a.py'", "tool.trnlab.suites must be a list, not 'a.py'"),
        ("gate.estimate_pct = '2%'", "estimate_pct must be a number, not '2%'"),
        ("encoder.trust_remote_code = 'yes'", "must be true or false, not 'yes'"),
        ("encoder.attn_lengths = ['128']", r"attn_lengths\[0\] must be a whole number"),
        ("target = 'trn9'", "target must be 'trn1', 'trn2', 'trn3' or 'trn3pre', not 'trn9'"),
        ('suites = ["my\\suite.py"]', "line 2.*Write paths with /"),
    ],
)
def test_a_mistake_is_named(tmp_path, line, message):
    (tmp_path / "pyproject.toml").write_text(f"[tool.trnlab]\n{line}\n")
    with pytest.raises(UsageError, match=message):
        settings.load(tmp_path)
