import re

import pytest

import trnlab
from tests.cli.test_run import run

SCRIPT = """
import enum
import sys
from dataclasses import dataclass

import nki, torch, torch_xla
import nki.isa as nisa
import nki.language as nl
from kernels import scale

OFFSETS = {}
OFFSETS["shift"] = 1.0

class Sign(enum.Enum):
    plus = 1

@dataclass
class Step(nl.NKIObject):
    sign: Sign
    op: object

@nki.jit
def lookup(table, rows, copy, step, dtype=nl.float32, limit=None):
    out, tile = nl.ndarray((4, 8), dtype, buffer=nl.shared_hbm), nl.ndarray((4, 8), dtype)
    nisa.dma_copy(tile, table.ap([[8, 4], [1, 8]], vector_offset=nl.load(rows), indirect_dim=0))
    nisa.tensor_scalar(tile, tile, step.op, OFFSETS["shift"] * step.sign.value)
    nl.store(out, tile)
    nl.store(copy, tile)
    return out

print("host code ran")
device = torch_xla.device()
for rows in (4, 4, 256):
    scale[2](torch.ones(rows, 8, dtype=torch.bfloat16, device=device), factor=3.0)
table, rows = torch.randn(6, 8), torch.tensor([[5], [0], [2], [2]], dtype=torch.int32)
lookup(table, rows, torch.zeros(4, 8), Step(Sign.plus, nl.add), dtype=torch.float32, limit=float("inf"))
"""
REFERENCES = {"scale": "x * factor", "lookup": "table[rows[:, 0]] + 1"}


def test_a_recorded_suite_fails_until_its_references_are_written_and_then_gates_the_script(project):
    output, status = run(project, "--record", "suites/recorded.py", project.write("my-script.py", SCRIPT))
    assert (status, "wrote 3 cases" in output) == (0, True), output

    def simulate():
        return project.simulate(suite="suites/recorded.py")

    outcome = simulate()
    assert outcome.status == 1
    assert ["fill in" in each["message"] for each in outcome.results] == [True] * 3

    path = project.folder / "suites/recorded.py"
    for expected in ("kernels.scale[2]", '(256, 8)).astype("bfloat16")', '"factor": 3.0', "rng.integers(0, 6, (4, 1)"):
        assert expected in path.read_text()
    path.write_text(
        re.sub(r'return fill_in\("(\w+)_reference.*', lambda m: f"return {REFERENCES[m[1]]}", path.read_text())
    )
    project.edit("my-script.py", '["shift"] = 1.0', '["shift"] = 2.0')
    outcome = simulate()
    assert [outcome[name]["status"] for name in ("scale", "scale_2", "lookup")] == ["passed", "passed", "failed"]
    project.edit("my-script.py", '["shift"] = 2.0', '["shift"] = 1.0')
    outcome = simulate()
    assert (outcome.status, "host code ran" in outcome.output) == (0, False), outcome.output


@pytest.mark.parametrize(("name", "problem"), [("kernels.py", "would overwrite"), ("suite.json", "must end in .py")])
def test_a_file_that_cannot_be_the_suite_is_refused_before_the_script_runs(project, name, problem):
    outcome = project.trnlab("run", "--record", name, project.write("script.py", "raise SystemExit(7)"))
    assert (outcome.status, problem in outcome.output) == (2, True)


def test_no_launch_writes_no_suite(project):
    output, status = run(project, "--record", "recorded.py", project.write("script.py", ""))
    assert (status, (project.folder / "recorded.py").exists()) == (1, False)
    assert output.endswith("launched no kernel\n")


def test_load_script_runs_only_what_a_name_depends_on(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (path := tmp_path / "script.py").write_text(
        "from __future__ import annotations\n"
        "import no_such_package, math\n"
        "try:\n    import torch_xla\n    FOUND = True\nexcept ImportError:\n    FOUND = False\n"
        "SIZES = []\nfor n in (1, 2):\n    SIZES.append(n)\n"
        "def area(x: float):\n    return FOUND and [math.floor(x) * size * SCALE for size in SIZES]\n"
        "x = 1 / 0\n"
        "if __name__ == '__main__':\n    SCALE = 10\n    raise SystemExit(area(x))\n"
    )
    assert trnlab.load_script(path, "area").area(3.5) == [30, 60]
    with pytest.raises(trnlab.UsageError, match="does not define volume"):
        trnlab.load_script(path, "volume")
