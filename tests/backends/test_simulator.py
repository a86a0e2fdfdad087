"""The simulator backend, run in this process."""

import pytest

import trnlab
from tests.backends.simulating import load, scaling
from tests.cli.project import KERNELS
from trnlab.backends.simulator import Simulator
from trnlab.backends.source_digest import code_hash


def test_a_case_is_the_sum_of_its_launches(run, scale):
    once = run(lambda rng: scaling(scale))
    twice = run(lambda rng: scaling(lambda x: scale(scale(x)), 4, min_launches={"scale": 2}))
    assert (once.status, twice.status, twice.metrics["traced_ops"]) == ("passed", "passed", 2)
    for name in ("estimated_latency_us", "hbm_bytes", "launches", "instructions"):
        assert twice.metrics[name] == pytest.approx(2 * once.metrics[name])
    shares = [name for name in once.metrics if name.startswith("busy_")]
    assert shares
    for name in ("peak_sbuf_bytes", *shares):
        assert twice.metrics[name] == pytest.approx(once.metrics[name])
    assert [line.count for line in twice.profile] == [2 * line.count for line in once.profile]


def test_the_task_sets_the_lnc_and_the_target_of_a_nested_launch(run, scale):
    with trnlab.sim.record() as launches:
        run(lambda rng: scaling(lambda x: scale(x)), task={"lnc": 2, "target": "trn3"})
    assert [(launch.lnc, launch.target) for launch in launches] == [(2, "trn3")]


def test_without_arithmetic_the_estimate_is_the_same_but_the_series_is_not(run, scale):
    whole, quick = (run(lambda rng: scaling(scale), Simulator(each, timeline=False)) for each in (True, False))
    assert quick.metrics["estimated_latency_us"] == whole.metrics["estimated_latency_us"]
    assert "max_abs_err" not in quick.metrics
    assert "not checked" in quick.message
    assert quick.series != whole.series


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        ("    rows, columns", "    # a comment\n\n    rows, columns", True),
        ("factor=2.0):", 'factor=2.0):\n    """A docstring."""', True),
        ("WIDTH = 512", "WIDTH = 512\nUNUSED = 1", True),
        ("WIDTH = 512", "WIDTH = 256", False),
        ("return 128", "return 64", False),
        ("OP = nl.multiply", "OP = nl.add", False),
        ("ENGINE = nisa.engine.vector", "ENGINE = nisa.engine.scalar", False),
        ("operand0=factor", "operand0=-factor", False),
    ],
)
def test_the_code_hash_follows_what_runs(tmp_path, old, new, same):
    source = KERNELS.replace("top + 128", "top + height()") + "\ndef height():\n    return 128\n"
    source = source.replace("op0=nl.multiply", "op0=OP, engine=ENGINE")
    source += "OP = nl.multiply\nENGINE = nisa.engine.vector\n"
    before, after = load(tmp_path / "before.py", source), load(tmp_path / "after.py", source.replace(old, new))
    assert (code_hash([before]) == code_hash([after])) is same


def test_a_launch_grid_that_overrules_the_lnc_is_pointed_out(run, scale):
    assert "caveats" not in run(lambda rng: scaling(scale[1])).details
    assert "not at LNC 2" in run(lambda rng: scaling(scale[1]), task={"lnc": 2}).details["caveats"]
