"""Each file in faults/ holds a faulty kernel, with its line marked, and a valid twin."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from trnlab import sim

FILES = sorted((Path(__file__).parent / "faults").glob("*.py"))


@pytest.fixture(params=FILES, ids=lambda path: path.stem)
def pair(request):
    sim.install()
    return request.param, runpy.run_path(str(request.param))


def options(module):
    return {"lnc": module["LNC"], "target": module["TARGET"], "nki": module.get("NKI")}


def test_the_fault_is_the_only_error_and_is_on_its_line(pair):
    path, module = pair
    (marked,) = [number for number, line in enumerate(path.read_text().splitlines(), 1) if line.endswith("# fault")]
    launch = sim.run(module["faulty"], module["inputs"](), **options(module))
    assert [(error.kind, error.file, error.line) for error in launch.errors] == [(module["KIND"], str(path), marked)]
    assert "Fix: " in launch.errors[0].message


def test_the_twin_is_right_with_no_finding(pair):
    _, module = pair
    launch = sim.run(module["fixed"], module["inputs"](), **options(module))
    assert launch.findings == []
    np.testing.assert_array_equal(launch.outputs, module["expected"](*module["inputs"]()), strict=True)
