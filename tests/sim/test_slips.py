"""A slip in a call gets a finding with the line and the fix, never a raw error from inside the simulator."""

import pickle
import random

import numpy as np
import pytest

from tests.sim import slips
from trnlab import sim
from trnlab.sim.nki import language as nl


def test_the_calls_that_get_spoilt_are_valid():
    valid = set(slips.functions()) - slips.NEVER_VALID - slips.UNPAIRED
    errors = {name: slips.launch(slips.call(name, slips.valid_arguments(name))).errors for name in valid}
    assert {name: found for name, found in errors.items() if found} == {}


def test_no_spoilt_call_gives_a_raw_error():
    rng, calls = random.Random(0), []
    for function in slips.functions():
        spoilt = list(slips.spoilt_calls(function))
        calls += rng.sample(spoilt, min(len(spoilt), 5))
    assert {call: fault for call in calls if (fault := slips.fault(call))} == {}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("nl.load(hbm(), dtpye=nl.float32)", "nl.load has no parameter 'dtpye'. Fix: write dtype;"),
        ("nl.ndarray((4, 4))", "missing a required argument: 'dtype'"),
        ("nisa.dma_copy(dest=tile(), src=hbm())", "has no parameter 'dest'. Fix: write dst;"),
        ("nisa.tensor_scalar(tile(), tile(), op=nl.add, operand0=1.0)", "has no parameter 'op'. Fix: write op0;"),
        ("nisa.tensor_scalar(tile(), tile(), nl.add, 1.0, op=nl.add)", "has no parameter 'op'. Fix: write op1;"),
        ("nl.num_programs(1.5)", "cannot take 1.5 as axes"),
        ("nl.num_programs((0, 1.0))", "cannot take (0, 1.0) as axes"),
        ("nl.program_id(0.0)", "cannot take 0.0 as axis. Fix: pass an integer"),
        ("nl.broadcast_to(tile(), (32, 32.0))", "cannot take (32, 32.0) as shape. Fix: pass a tuple of integers"),
        ("nl.sum(tile(), dim=1)", "has no parameter 'dim'. Fix: its parameters are x, axis, dtype, keepdims"),
        ("tile().reshape(32, 32)", ".reshape: too many positional arguments. Fix: its parameters are shape"),
        ("nl.zeros_like([1.0, 2.0])", "cannot take [1.0, 2.0] as x. Fix: pass a tensor"),
        ("nl.expand_dims(np.ones(3), 1)", "cannot take a NumPy array of shape (3,) as x"),
        ("nl.affine_range(64 / 32)", "nl.affine_range cannot take 2.0 as start. Fix: pass an integer; divide with //"),
        ("nl.ds(0, 16.0)", "cannot take 16.0 as size"),
        ("tile().reshape((32, 4, 8.0))", "cannot take (32, 4, 8.0) as shape. Fix: pass a tuple of integers; divide"),
        ("nl.sum(tile(), axis=None)", "cannot take None as axis"),
        ("nisa.iota(words(), [1, 32])", "as pattern. Fix: pass a list of [step, count] pairs"),
        ("nl.fori_loop(0, 2, lambda: None)", "as body_fun. Fix: pass a function of one argument"),
        ("nl.tiles(tile(), (32,))", "needs at least 2 axes"),
    ],
)
def test_the_finding_names_the_argument_and_the_fix(call, message):
    (error,) = slips.launch(call).errors
    assert (error.kind, error.file, error.line) == ("invalid-argument", "kernel.py", 2)
    assert message in error.message


@pytest.mark.parametrize(("call", "name"), [("nl.lod(hbm())", "load"), ("tile().reshap((32, 32))", "reshape")])
def test_a_misspelt_name_gets_the_nearest(call, name):
    assert slips.launch(call).errors[0].message.endswith(f"Fix: the nearest name is {name}.")


@pytest.mark.parametrize("method", ["T", "astype(nl.bfloat16)", "clone()", "sum()", "var()", "rsqrt()"])
def test_a_method_of_arrays_gets_a_call_that_works(method):
    (error,) = slips.launch(f"tile().{method}").errors
    fix = error.message.partition("Fix: write ")[2].removesuffix(".")
    call = fix.replace("tile", "tile()").replace("dtype=...", "dtype=nl.bfloat16").replace("axis=...", "axis=1")
    assert (error.line, call.startswith("nl."), slips.launch(call).errors) == (2, True, [])


@pytest.mark.parametrize(("call", "fix"), [("tile() ** 2", "nl.square"), ("1 & words()", "nl.bitwise_and")])
def test_an_operator_that_tensors_lack_gets_its_function(call, fix):
    (error,) = slips.launch(call).errors
    assert (error.kind, error.line, fix in error.message) == ("unsupported-python", 2, True)


def test_a_plain_call_raises_the_finding_but_the_kernels_own_exception_as_it_was():
    def kernel(size):
        nl.fori_loop(0, 1, lambda _: nl.ds(0, 1 / size))

    with pytest.raises(sim.KernelError, match=r"nl\.ds cannot take 0\.5 as size"):
        sim.Kernel(kernel)(2)
    with pytest.raises(ZeroDivisionError):
        sim.Kernel(kernel)(0)


def test_a_tile_in_the_wrong_place_is_not_quoted():
    for call in ("nl.ndarray((2, 2), {})", "nl.program_id({})", "nl.broadcast_to(tile(), [{}])"):
        (error,) = slips.launch(call.format("nl.full((2, 2), 7.25, nl.float32)")).errors
        assert "7.25" not in error.message


def test_outside_a_kernel_the_functions_are_plain_python():
    assert pickle.loads(pickle.dumps(nl.add)) is nl.add
    assert list(nl.affine_range(np.int64(2))) == [0, 1]
    with pytest.raises(TypeError):
        nl.affine_range(2.0)
