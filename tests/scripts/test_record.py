import inspect
import re
import runpy
from types import SimpleNamespace

import numpy as np
import pytest

import trnlab
from tests.cli.test_run import run
from trnlab import sim
from trnlab.cases.sweep import Sweep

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
    assert "Not stored" not in outcome.output
    assert project.trnlab("reproduce", outcome["scale"]["run_id"]).status == 0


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


ODD = r"""
import enum, types
import nki
import numpy as np

Flags = enum.Flag("Flags", "a b")
Words = enum.Enum("Words", ["two words", "x\nraise SystemExit"])
VALUES = (Flags.a | Flags.b, *Words, 'a"\\\n\u2028\udcff nl.x', types.SimpleNamespace(**{"a-b": 1}))

def make(name):
    def kernel(x, values=None, mode="rng.x"):
        return x
    kernel.__name__ = name
    return nki.jit(kernel)

first, second = make("class"), make('2"\nraise SystemExit # \u00b2')
if __name__ == "__main__":
    first(np.array([[1000.25, 1000.75]], np.float32), VALUES)
    second(np.array([[0.0, 0.9996]], np.float32))
    for each in [make("looped")]:
        each(np.ones((1, 2), np.float32))
"""


def test_odd_names_and_text_stay_data_and_inputs_stay_in_their_range(project, monkeypatch):
    output, status = run(project, "--record", "recorded.py", project.write("odd.py", ODD))
    assert status == 0, output
    monkeypatch.syspath_prepend(project.folder)
    sim.install()
    names = runpy.run_path(str(project.folder / "recorded.py"))
    first, second, looped = (each.function for each in names.values() if isinstance(each, Sweep))
    bounds = SimpleNamespace(uniform=lambda low, high, shape: np.array([low, high]))
    case = first(bounds)
    flags, *words, text, space = case.args[1]
    assert (flags.value, [each.name for each in words]) == (3, ["two words", "x\nraise SystemExit"])
    assert (text, vars(space)) == ('a"\\\n\u2028\udcff nl.x', {"a-b": 1})
    assert case.args[0].tolist() == [1000.25, 1000.75]
    assert inspect.signature(case.reference).parameters["mode"].default == "rng.x"
    assert 0.99 < second(bounds).args[0][1] <= 0.9996
    with pytest.raises(NotImplementedError, match="fill in the kernel looped"):
        looped(bounds)


def test_load_script_takes_a_kernel_out_of_wrap_nki(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (path := tmp_path / "script.py").write_text(
        "import torch_neuronx\nfrom torch_neuronx import wrap_nki\n"
        "@wrap_nki\ndef one(): return 1\ndef two(): return 2\ntwo = torch_neuronx.wrap_nki(two)\n"
    )
    script = trnlab.load_script(path, "one", "two")
    assert (script.one(), script.two()) == (1, 2)
