"""The simulator backend and property sweeps, run in this process."""

import importlib.util
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import assume
from hypothesis import strategies as st

import trnlab
from tests.cli.project import KERNELS
from trnlab.backends.simulator import Simulator
from trnlab.backends.source_digest import code_hash
from trnlab.cases.task import Task
from trnlab.execution.jobs import run_row

X = np.random.default_rng(0).standard_normal((256, 512)).astype(np.float32)


def load(path, text):
    trnlab.sim.install()
    path.write_text(text)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.scale


@pytest.fixture(scope="module")
def scale(tmp_path_factory):
    return load(tmp_path_factory.mktemp("kernels") / "kernels.py", KERNELS)


@pytest.fixture
def run(tmp_path):
    def run_sweep(function, backend=None, task=None, **grid):
        sweep = trnlab.sweep(**grid)(function)
        fields = {"source": "s", "suite": "s", "case": "s/f", "params": {}, "lnc": 1, "target": "trn2", "seed": 0}
        backend = backend or Simulator(timeline=False)
        return run_row(backend, Task(**fields | (task or {})), sweep, sweep.rows[0], tmp_path)

    return run_sweep


def scaling(kernel, factor=2, x=X, **fields):
    return trnlab.Case(kernel=kernel, args=(x,), reference=lambda x: x * factor, **fields)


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


def test_a_property_sweep_is_one_seeded_case(run, scale):
    def drawn(**task):
        seen = []

        def function(rng, rows):
            assume(rows != 1)
            seen.append(rows)
            return scaling(scale, x=X[:rows, :4])

        result = run(function, task=task, rows=st.integers(1, 256))
        assert (result.status, result.metrics["examples"], result.findings) == ("passed", len(seen), [])
        assert "estimated_latency_us" not in result.metrics
        return seen

    assert drawn() == drawn() != drawn(seed=1)
    assert (len(drawn()), len(drawn(full=True))) == (20, 200)


def test_a_failing_property_is_shrunk_and_its_arrays_are_kept(run, scale):
    def function(rng, rows, columns):
        return scaling(lambda x: scale(x, 3.0 if len(x) > 37 else 2.0), x=X[:rows, :columns])

    result = run(function, rows=st.integers(1, 200), columns=st.integers(2, 9))
    assert result.status == "failed"
    assert result.message.startswith("with columns=2, rows=38: output is wrong")
    with np.load(result.artifacts["mismatch.npz"]) as saved:
        np.testing.assert_array_equal(saved["args[0]"], X[:38, :2])
        np.testing.assert_allclose(saved["difference"], abs(X[:38, :2]), rtol=1e-5)


def test_a_property_that_fails_by_a_finding_keeps_its_arrays_too(run, tmp_path):
    no_tail = load(tmp_path / "no_tail.py", KERNELS.replace("* 128, rows,", "* 128, min(rows, 128),"))
    result = run(lambda rng, rows: scaling(no_tail, x=X[:rows, :2]), rows=st.integers(1, 256))
    assert (result.details["example"], result.findings[0].kind) == ("rows=129", "unwritten-output")
    with np.load(result.artifacts["mismatch.npz"]) as saved:
        np.testing.assert_array_equal(saved["expected"], 2 * saved["args[0]"])
        assert list(np.flatnonzero((saved["difference"] != 0).any(axis=1))) == [128]


def test_a_property_that_raises_keeps_its_inputs_and_names_the_case(run):
    result = run(lambda rng, rows: scaling(lambda: None, x=X[:rows]), rows=st.integers(3, 9))
    assert result.message.startswith(f"with rows=3: {__file__}:")
    with np.load(result.artifacts["mismatch.npz"]) as saved:
        assert set(saved) == {"args[0]", "expected"}


def test_brackets_that_overrule_the_lnc_are_pointed_out(run, scale):
    assert "caveats" not in run(lambda rng: scaling(scale[1])).details
    assert "not at LNC 2" in run(lambda rng: scaling(scale[1]), task={"lnc": 2}).details["caveats"]


def test_a_property_with_no_example_is_no_pass(run):
    assert run(lambda rng, n: assume(False), n=st.integers(0, 3)).status == "error"


@pytest.mark.parametrize(("most", "replayed"), [(256, [7, 14, 20]), (3, [1, 2])])
def test_a_device_replays_a_few_of_the_simulated_examples_untimed(run, scale, most, replayed):
    seen = {"sim": [], "neuron": []}

    @dataclass(frozen=True)
    class Watching(Simulator):
        def run(self, case, task, workdir):
            seen[self.name].append((case.args[0].shape, task.timed))
            return super().run(case, task, workdir)

    def function(rng, rows):
        assume(rows % 3)
        return scaling(scale, x=X[:rows, :4])

    for name in seen:
        assert run(function, Watching(name=name), rows=st.integers(1, most)).status == "passed"
    assert seen["neuron"] == [(seen["sim"][number - 1][0], False) for number in replayed]
