"""Property sweeps, run in this process."""

import importlib
import math
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import assume
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import trnlab
from tests.backends.simulating import X, load, scaling
from tests.cli.project import KERNELS
from trnlab.backends.base import Examples
from trnlab.backends.simulator import Simulator
from trnlab.execution.examples import explore


@dataclass(frozen=True)
class Costly(Simulator):
    timeline: bool = False
    examples = Examples.FEW


BACKENDS = pytest.mark.parametrize("backend", [None, Costly()], ids=["all", "few"])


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
    assert result.message.startswith(f"with rows=3: {scaling.__code__.co_filename}:")
    with np.load(result.artifacts["mismatch.npz"]) as saved:
        assert set(saved) == {"args[0]", "expected"}


def test_a_property_with_no_example_is_no_pass(run):
    assert run(lambda rng, n: assume(False), n=st.integers(0, 3)).status == "error"


@pytest.mark.parametrize(("most", "replayed"), [(256, [7, 14, 20]), (3, [1, 2])])
def test_a_device_replays_a_few_of_the_simulated_examples_untimed(run, scale, most, replayed):
    seen = {Examples.ALL: [], Examples.FEW: []}

    @dataclass(frozen=True)
    class Watching(Simulator):
        examples: Examples = Examples.ALL

        def run(self, case, task, workdir):
            seen[self.examples].append((case.args[0].shape, task.timed))
            return super().run(case, task, workdir)

    def function(rng, rows):
        assume(rows % 3)
        return scaling(scale, x=X[:rows, :4])

    for examples in seen:
        assert run(function, Watching(examples=examples), rows=st.integers(1, most)).status == "passed"
    assert seen[Examples.FEW] == [(seen[Examples.ALL][number - 1][0], False) for number in replayed]


def raise_skip(reason):
    raise trnlab.Skip(reason)


@BACKENDS
@pytest.mark.parametrize("skip", [raise_skip, pytest.skip])
@pytest.mark.parametrize("place", ["strategy", "function", "kernel", "reference"])
def test_a_skip_drops_one_example(run, scale, backend, skip, place):
    def outcome(factor, supported):
        def at(here, rows, value):
            if here == place and not supported(rows):
                skip("not supported")
            return value

        def function(rng, rows):
            return trnlab.Case(
                kernel=lambda x: at("kernel", rows, scale)(x),
                args=(at("function", rows, X[:rows, :2]),),
                reference=lambda x: at("reference", rows, x * factor),
            )

        return run(function, backend, rows=st.integers(1, 8).map(lambda rows: at("strategy", rows, rows)))

    wrong, right = (outcome(factor, lambda rows: rows == 5) for factor in (3, 2))
    assert (wrong.status, wrong.details["example"]) == ("failed", "rows=5")
    assert (right.status, right.metrics["examples"], right.details["skip_reason"]) == ("passed", 1, "not supported")
    nothing = outcome(3, lambda rows: False)
    assert (nothing.status, nothing.message) == ("skipped", "not supported")


def test_a_run_that_checks_nothing_skips_a_property_sweep_unbuilt(run):
    assert run(lambda rng, n: 1 / 0, Simulator(arithmetic=False), n=st.integers()).status == "skipped"


@BACKENDS
def test_a_weak_gate_fails_a_property_only_if_no_example_bites(run, scale, backend):
    def outcome(most, **fields):
        def function(rng, rows):
            x = X[:rows, :4] * (rows != 2)  # one row gives no output, and two give zeros
            return trnlab.Case(kernel=lambda x: scale(x)[1:], args=(x,), reference=lambda x: 2 * x[1:], **fields)

        return run(function, backend, rows=st.integers(1, most))

    assert outcome(9).status == "passed"
    assert "nothing was compared" in outcome(1).message
    loose = outcome(9, atol=100)
    assert (loose.status, [finding.severity for finding in loose.findings]) == ("failed", ["error"])
    assert outcome(9, atol=100, allow_weak_gate=True).status == "passed"


def offered(tmp_path, strategy, most=60):
    seen = []
    explore({"value": strategy}, 0, most, tmp_path, lambda drawn: seen.append(drawn["value"]))
    return seen


def test_examples_do_not_depend_on_what_else_was_imported(tmp_path, monkeypatch):
    before = offered(tmp_path, st.integers(1, 5000), 200)
    (tmp_path / "literals.py").write_text(f"SIZES = {list(range(1000, 5000, 7))}")
    monkeypatch.syspath_prepend(tmp_path)
    importlib.import_module("literals")
    assert offered(tmp_path, st.integers(1, 5000), 200) == before
    assert {1, 127, 128, 129, 5000} < set(before)


@pytest.mark.parametrize(
    ("strategy", "fits"),
    [
        (st.integers(max_value=-5), lambda n: n <= -5),
        (st.integers(10**30), lambda n: n >= 10**30),
        (st.floats(0, 1, exclude_min=True), lambda x: 0 < x <= 1),
        (st.floats(min_value=0.0), lambda x: math.copysign(1, x) > 0),
        (st.floats(allow_nan=False, allow_infinity=False, width=32), math.isfinite),
        (st.floats(-1e-300, 1e-300, allow_subnormal=False), lambda x: x == 0 or 2e-308 < abs(x) <= 1e-300),
        (st.text("abc", min_size=2, max_size=5), lambda text: 2 <= len(text) <= 5 and set(text) <= set("abc")),
        (st.binary(max_size=3), lambda data: len(data) <= 3),
        (st.lists(st.booleans(), min_size=3), lambda items: len(items) >= 3),
        (
            hnp.arrays("float16", (2, 3), elements={"min_value": 1, "max_value": 2}),
            lambda x: (abs(x - 1.5) <= 0.5).all(),
        ),
    ],
    ids=range(10),
)
def test_examples_vary_within_their_strategy(tmp_path, strategy, fits):
    values = offered(tmp_path, strategy)
    assert all(map(fits, values))
    assert len(set(map(repr, values))) > 20


def test_examples_that_draw_as_they_run_are_not_taken_for_repeats(run, scale):
    result = run(lambda rng, data: scaling(scale, x=X[: data.draw(st.integers(1, 99)), :2]), data=st.data())
    assert (result.status, result.metrics["examples"]) == ("passed", 20)
