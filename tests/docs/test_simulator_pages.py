"""The simulator's pages say what it does."""

import re
import runpy
import textwrap

import numpy as np
import pytest

import trnlab
from tests.docs import coverage_table, rule_page
from tests.trace import kernels
from trnlab import sim

DOCS = coverage_table.PAGE.parent
FINDINGS = (DOCS / "findings.md").read_text(encoding="utf-8")
FRAME = re.search(r"```python\n(.*?)```", FINDINGS, re.S)[1]
SECTIONS = re.findall(r"^### `([a-z-]+)`\n(.*?)(?=^##)", FINDINGS, re.S | re.M)
EXAMPLES = [(kind, example) for kind, text in SECTIONS for example in re.findall(r"```diff\n(.*?)```", text, re.S)]


def findings(example, side, path):
    body = "".join(line[1:] for line in example.splitlines(keepends=True) if line[0] in (" ", side))
    source = FRAME.replace("    ...  # the example\n", textwrap.indent(body, "    "))
    path.write_text(f"import numpy as np, nki, nki.isa as nisa, nki.language as nl\n{source}")
    sim.install()
    x = np.linspace(0, 1, 128 * 64, dtype=np.float32).reshape(128, 64)
    return sim.run(runpy.run_path(str(path))["kernel"], (x,), lnc=2 if "program_id" in body else 1).findings


@pytest.mark.parametrize(("kind", "example"), EXAMPLES, ids=[kind for kind, _ in EXAMPLES])
def test_each_example_gives_its_finding_and_its_fix_none(kind, example, tmp_path):
    found = findings(example, "-", tmp_path / "faulty.py")
    errors = [finding for finding in found if finding.severity == "error"]
    assert {finding.kind for finding in errors or found} == {kind}
    fixed = findings(example, "+", tmp_path / "fixed.py")
    assert [finding for finding in fixed if finding.kind != "unread-result"] == []  # an example is only a fragment


@pytest.mark.parametrize("generator", [coverage_table, rule_page], ids=lambda module: module.__name__)
def test_a_generated_page_is_current(generator):
    assert generator.PAGE.read_text(encoding="utf-8") == generator.render()


def test_the_python_example_runs(capsys):
    exec(example_of("simulator.md", "python"), {})
    assert capsys.readouterr().out.startswith("estimated")


def example_of(page, language):
    return re.search(rf"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.S)[1]


def test_the_trace_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(example_of("trace.md", "python"), {"trnlab": trnlab, "kernel": kernels.add, "args": (kernels.X,)})
    assert capsys.readouterr().out.startswith("dma_copy dma")


def test_the_cost_table_example_loads(tmp_path):
    (tmp_path / "mine.toml").write_text(example_of("estimate.md", "toml"))
    costs = trnlab.timing.load_costs(tmp_path / "mine.toml")
    assert (costs.chip.launch_us, costs.row("vector", "reciprocal")["cycles_per_element"]) == (12, 7)
