"""The matmuls that span several ranks: their suite passes them, and fails planted bugs."""

import dataclasses

import pytest

from tests.kernels.edits import edited, run_case
from trnlab import sim

sim.install()
from trnlab.suites import tensor_parallel as suite  # noqa: E402

RAGGED = (130, 200, 77)
CASES = {
    "row_parallel_matmul": lambda rng: suite.row_parallel.function(rng, 4, 2, RAGGED, "bfloat16"),
    "ring_gather_matmul": lambda rng: suite.ring.function(rng, 3, RAGGED, "float32"),
}


@pytest.mark.parametrize("lnc", [1, 2])
@pytest.mark.parametrize("name", CASES)
def test_it_passes_with_no_finding(tmp_path, name, lnc):
    result = run_case(tmp_path, CASES[name], lnc)
    assert (result.status, result.findings) == ("passed", []), result.message


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("row_parallel_matmul", "op=nl.add", "op=nl.maximum"),
        ("row_parallel_matmul", "w_tiles, nl.float32)", "w_tiles, x_t.dtype)"),
        ("ring_gather_matmul", "iteration_id=step", "iteration_id=-step"),
        ("ring_gather_matmul", "here_hbm, next_hbm = next_hbm, here_hbm", "pass"),
    ],
)
def test_a_planted_bug_fails(tmp_path, name, old, new):
    kernel = getattr(edited(tmp_path, "tensor_parallel", (old, new)), name)
    assert run_case(tmp_path, lambda rng: dataclasses.replace(CASES[name](rng), kernel=kernel)).status == "failed"
