"""The list of rules, against the calls in the source that make findings."""

import ast
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

import trnlab
from trnlab.settings import Settings
from trnlab.trace import KINDS, RULES

SOURCE = Path(trnlab.__file__).parent
POSITIONS = {
    **dict.fromkeys(("fail", "warn", "error", "doubt"), (0, 1)),
    **dict.fromkeys(("require", "describe", "_find"), (1, 2)),
    "Finding": (0, 5),
}
"""Of the kind and the rule, among each function's arguments."""
NOT_REPORTING = {"trace/decoding.py", "report/github.py"}


def texts(node, module):
    """The strings that an expression can be, with * for what is formatted in. A parameter gives none."""
    if isinstance(node, ast.Constant):
        return {node.value}
    if isinstance(node, ast.JoinedStr):
        return {"".join(getattr(part, "value", "*") if isinstance(part, ast.Constant) else "*" for part in node.values)}
    if isinstance(node, ast.IfExp):
        return texts(node.body, module) | texts(node.orelse, module)
    if node.id == "construct":
        pairs = [n.value for n in ast.walk(module) if isinstance(n, ast.Yield) and isinstance(n.value, ast.Tuple)]
        pairs += [value for n in ast.walk(module) if isinstance(n, ast.Dict) for value in n.values]
        return {pair.elts[0].value for pair in pairs}
    found = set()
    for assignment in (n for n in ast.walk(module) if isinstance(n, ast.Assign)):
        targets, values = (getattr(side, "elts", [side]) for side in (assignment.targets[0], assignment.value))
        for target, value in zip(targets, values, strict=False):
            if getattr(target, "id", None) == node.id:
                found |= texts(value, module)
    return found


def reports():
    """The kinds and the rules that each call can report."""
    for path in SOURCE.rglob("*.py"):
        module = ast.parse("" if path.relative_to(SOURCE).as_posix() in NOT_REPORTING else path.read_text("utf-8"))
        for call in (node for node in ast.walk(module) if isinstance(node, ast.Call)):
            function = call.func.body if isinstance(call.func, ast.IfExp) else call.func
            name = getattr(function, "id", None) or getattr(function, "attr", None)
            named = [
                texts(keyword.value, module)
                for keyword in call.keywords
                if keyword.arg == "rule" and name in ("Finding", "replace")
            ]
            if name == "replace" and named:
                yield {"*"}, named[0]
            elif name in POSITIONS and len(call.args) >= 4:
                kind, rule = (call.args[i : i + 1] for i in POSITIONS[name])
                if name == "Finding" and len(call.args) == 5:  # a starred site stands for two arguments
                    rule = call.args[4:]
                yield texts(kind[0], module), named[0] if named else texts(rule[0], module) if rule else set()


def test_the_list_has_every_rule_that_can_be_reported_and_no_other():
    reported, kinds_seen = set(), set()
    for patterns, names in reports():
        kinds = {kind for kind in KINDS if any(fnmatchcase(kind, pattern) for pattern in patterns)}
        assert all(any(fnmatchcase(kind, pattern) for kind in kinds) for pattern in patterns), patterns
        kinds_seen |= kinds if patterns != {"*"} else set()
        for name in names:
            listed = {rule for rule in RULES if rule.name == name and rule.kind in kinds}
            assert listed, f"{name} of {patterns} is not listed"
            reported |= listed
    assert (reported, kinds_seen) == (set(RULES), set(KINDS))
    assert len(set(RULES)) == len(RULES)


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
