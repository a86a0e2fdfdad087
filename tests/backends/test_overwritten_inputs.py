"""A kernel that overwrites its input fails, unless it returns that input or its case says so."""

import sys
import types

import numpy as np
import pytest

import trnlab
from tests.backends.simulating import X, load
from trnlab.backends.simulator import Simulator
from trnlab.backends.vendor_simulator import VendorSimulator

SOURCE = """\
import nki, nki.isa as nisa, nki.language as nl

def spill(dst, tile):
    nisa.dma_copy(dst=dst, src=tile)

@nki.jit
def scale(x, scratch=None, give=None):
    out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
    tile = nl.load(x)
    nisa.tensor_scalar(dst=tile, data=tile, op0=nl.multiply, operand0=2.0)
    nisa.dma_copy(dst=out, src=tile)
    spill(x if scratch == None else scratch[0], tile)
    return {None: out, "x": x, "view": x.reshape((4, 8))}[give]
"""
SMALL = X[:8, :4]


@pytest.fixture(scope="module")
def spilling(tmp_path_factory):
    return load(tmp_path_factory.mktemp("kernels") / "spilling.py", SOURCE)


@pytest.fixture
def outcome(run):
    def run_case(kernel, *args, backend=None, **fields):
        fields = {"reference": lambda x, *rest: x * 2} | fields
        return run(lambda rng: trnlab.Case(kernel=kernel, args=args or (SMALL,), **fields), backend)

    return run_case


@pytest.mark.parametrize("backend", [None, Simulator(arithmetic=False, timeline=False)], ids=["values", "estimate"])
@pytest.mark.parametrize("x", [SMALL, SMALL * 0, SMALL.astype(np.float64)], ids=["changed", "the same", "narrowed"])
def test_the_argument_and_the_line_are_named(outcome, spilling, backend, x):
    result = outcome(spilling, x, backend=backend)
    (error,) = (finding for finding in result.findings if finding.severity == "error")
    assert (result.status, error.kind, [frame.line for frame in error.stack]) == (
        "failed",
        "overwritten-input",
        [12, 4],
    )
    assert "argument 'x'" in result.message
    assert "mutates=('x',)" in result.message


def test_it_is_seen_through_containers_keywords_views_and_objects(outcome, spilling):
    class Holder:
        def __init__(self, data):
            self.data = data

    assert "'scratch[0]'" in outcome(spilling, kwargs={"scratch": (SMALL + 1,)}).message
    assert "'y'" in outcome(lambda y: spilling(y.T).T).message
    held = outcome(lambda box: spilling(box.data), Holder(SMALL), reference=lambda box: box.data * 2)
    assert "'box.data'" in held.message


def test_it_is_seen_in_a_torch_tensor(outcome, spilling):
    torch = pytest.importorskip("torch")
    x = torch.tensor(SMALL).bfloat16()
    assert "argument 'x'" in outcome(spilling, x).message
    assert outcome(spilling, x, kwargs={"give": "x"}).status == "passed"


def test_the_code_around_a_kernel_counts_too(outcome, scale):
    def wrapper(x):
        x *= 2
        return scale(x, 1.0)

    (error,) = outcome(wrapper).findings
    assert (error.kind, error.file, error.line) == ("overwritten-input", __file__, wrapper.__code__.co_firstlineno)


def test_what_is_returned_or_is_not_the_cases_may_change(outcome, spilling):
    def fills_its_own(x):
        spilling(x, (result := np.empty_like(x),))
        return result

    def returns_it_itself(x):
        spilling(x)
        return x

    results = [
        outcome(spilling, kwargs={"give": "x"}),
        outcome(spilling, kwargs={"give": "view"}, reference=lambda x: 2 * x.reshape(4, 8)),
        outcome(lambda x: spilling(x, give="x").copy()),
        outcome(lambda x: spilling(x.copy())),
        outcome(fills_its_own),
        outcome(returns_it_itself),
    ]
    assert [(result.status, result.findings) for result in results] == [("passed", [])] * 6


def test_a_barrier_on_an_input_is_no_write(outcome, tmp_path):
    waits = load(
        tmp_path / "waits.py",
        SOURCE.replace("spill(x if scratch == None else scratch[0], tile)", "nisa.core_barrier(x, (0, 1))"),
    )
    assert outcome(waits[2], backend=Simulator(arithmetic=False, timeline=False)).status == "passed"


def test_an_input_with_nan_is_not_taken_for_changed(outcome, scale):
    assert outcome(lambda x, unused: scale(x), SMALL, SMALL * np.nan).status == "passed"


@pytest.mark.parametrize(("mutates", "status"), [("scratch", "passed"), ((1,), "passed"), (["x"], "failed")])
def test_a_case_says_which_arguments_change(outcome, spilling, mutates, status):
    assert outcome(spilling, SMALL, (SMALL + 1,), mutates=mutates).status == status


@pytest.mark.parametrize("mutates", [("y",), (1,), True])
def test_mutates_must_name_an_argument(spilling, mutates):
    with pytest.raises((TypeError, ValueError), match="mutates"):
        trnlab.Case(kernel=spilling, args=(SMALL,), check=bool, mutates=mutates)


def test_the_vendors_simulator_is_judged_by_values(outcome, monkeypatch):
    monkeypatch.setitem(sys.modules, "nki", types.ModuleType("nki"))

    def leaving(factor):
        def kernel(x):
            output = x * 2
            x *= factor
            return output

        result = outcome(kernel, backend=VendorSimulator("0.6"))
        return result.status, [finding.severity for finding in result.findings]

    assert [leaving(1), leaving(0), leaving(2)] == [("passed", []), ("failed", ["error"]), ("passed", ["warning"])]
