"""What NKI 0.8 adds: branches, scalars, `nki.lnc`, `CompileConfig` and the order of instructions."""

import dataclasses
import itertools
import math

import numpy as np
import pytest

from tests.rules.pairs import X, full, output, psum, stored, tile
from trnlab import sim
from trnlab.sim import nki
from trnlab.sim.nki.compiler import Allocation, AllocationMode, CompileConfig

nisa, nl = nki.isa, nki.language


def launched(kernel, *args, **options):
    launch = sim.run(kernel, args, nki="0.8", **options)
    assert launch.findings == []
    return launch


def rules(kernel, *args, **options):
    return [finding.rule for finding in sim.run(kernel, args, **{"nki": "0.8"} | options).findings]


def scalar(value, dtype="int32", **options):
    return nisa.scalar_load(nl.load(nl.shared_constant(np.array([[value]], dtype))), **options)


def returned(value):
    nisa.scalar_store(cell := nl.ndarray((1, 1), value.dtype), value, engine=nisa.engine.sync)
    return stored(cell)


def add(total, amount):
    nisa.tensor_scalar(total, total, nl.add, amount)


@pytest.mark.parametrize("make", [int, scalar])
@pytest.mark.parametrize(("flag", "gain"), [(1, 10), (-3, 10), (0, 20)])
def test_a_branch_runs_one_side_and_reads_both_if_the_device_decides(make, flag, gain):
    read = []

    def kernel(x):
        total = nl.load(x)
        nl.if_else(make(flag), lambda: add(total, 10.0) or read.append(10), lambda: add(total, 20.0) or read.append(20))
        return stored(total)

    launch = launched(kernel, X)
    np.testing.assert_array_equal(launch.outputs, X + gain)
    assert read == ([gain] if make is int else [10, 20])
    assert [step.op for step in launch.trace.instructions].count("tensor_scalar") == 1


def test_the_side_that_is_not_taken_is_checked_but_touches_nothing():
    def kernel(x, rows):
        def never():
            nl.load(x.select(0, scalar(999)).expand_dim(0))
            nki.lnc.sendrecv(tile((rows, 8)), tile(), 1 - nl.program_id(0), 1 - nl.program_id(0))

        nl.if_else(scalar(0), never)

    assert rules(kernel, X, 32, lnc=2) == []
    assert rules(kernel, X, 129, lnc=2) == ["partition-count"]


def test_a_tile_does_not_leave_a_branch():
    def kernel():
        made = []
        nl.if_else(scalar(1), lambda: made.append(tile()))
        nl.copy(made[0])

    assert rules(kernel) == ["tile-escapes-loop"]


@pytest.mark.parametrize(
    ("start", "advance", "trips"),
    [(3, lambda r: r - 1, 3), (0, lambda r: r - 1, 0), (5, lambda r: 0, 1), (5, lambda r: r > 1, 2)],
)
@pytest.mark.parametrize("make", [int, scalar])
def test_a_while_loop_tests_its_condition_before_each_iteration(make, start, advance, trips):
    def kernel():
        total, init = tile(), make(start)
        nl.while_loop(init, lambda r: add(total, 1.0) or advance(r))
        return stored(total), returned(init + scalar(0))

    total, init = launched(kernel).outputs
    assert (total[0, 0], init.item()) == (trips, start)


@pytest.mark.parametrize("init", [lambda: True, lambda: scalar(1, "uint32"), lambda: 1.0, lambda: tile((1, 1))])
def test_conditions_that_a_while_loop_refuses(init):
    assert rules(lambda: nl.while_loop(init(), lambda r: 0)) == ["condition"]


def test_an_unrolled_loop_has_no_branch_and_fixed_addresses():
    def kernel(x):
        weights, total = nl.load(x), psum((16, 64))

        def body(i):
            nisa.nc_matmul(total, weights[:, nl.ds(i * 16, 16)], weights)

        nl.fori_loop(0, 4, body, unroll=True)
        return stored(total)

    launch = launched(kernel, X)
    np.testing.assert_array_equal(launch.outputs, (X.T @ X).reshape(4, 16, 64).sum(axis=0))
    assert "branch" not in [step.op for step in launch.trace.instructions]
    assert rules(lambda: nl.fori_loop(0, 2, lambda i: [1, 2][i], unroll=True)) == ["register-as-number"]


ORACLES = {
    "add": lambda a, b: a + b,
    "multiply": lambda a, b: a * b,
    "divide": lambda a, b: math.trunc(a / b),
    "fmod": lambda a, b: int(math.fmod(a, b)),
    "maximum": max,
    "less_equal": lambda a, b: a <= b,
    "not_equal": lambda a, b: a != b,
}


@pytest.mark.parametrize("op", ORACLES)
def test_the_scalar_alu(op):
    pairs = list(itertools.product((7, -7, 2), (2, -2)))

    def kernel():
        in_python = [nisa.scalar_alu(a, b, getattr(nl, op)) for a, b in pairs]
        return in_python, [returned(nisa.scalar_alu(scalar(a), b, getattr(nl, op))) for a, b in pairs]

    in_python, on_device = launched(kernel).outputs
    expected = [ORACLES[op](*pair) for pair in pairs]
    assert in_python == [value.item() for value in on_device] == expected
    assert type(in_python[0]) is type(expected[0])


def test_unsigned_scalars_compare_unsigned_and_wrap():
    def kernel():
        large = scalar(2**32 - 1, "uint32")
        return returned(large + 2), returned((large > 5) * 3)

    assert [(value.item(), value.dtype) for value in launched(kernel).outputs] == [(1, "uint32"), (3, "int32")]


@pytest.mark.parametrize(
    ("misuse", "rule"),
    [
        (lambda x: scalar(1) + scalar(1, "uint32"), "scalar-width"),
        (lambda x: nisa.scalar_load(nl.shared_constant(np.array([[1]]))) < 2, "scalar-width"),
        (lambda x: nisa.scalar_load(x[1:2, 3:4].view(nl.int32)), "scalar-in-argument"),
        (lambda x: nl.if_else(scalar(1, engine=nisa.engine.vector) > 0, lambda: None), "scalar-engine"),
        (lambda x: returned(scalar(1, engine=nisa.engine.vector) + 1), "scalar-engine"),
        (lambda x: nl.if_else(1, lambda _: None), "argument-type"),
        (lambda x: nki.lnc.sendrecv(tile(), tile(), 0, 0, priority=1), "generation"),
    ],
)
def test_misuse(misuse, rule):
    assert rules(lambda x: misuse(x) is None, X)[0] == rule


def test_exchanges_pair_by_program_order():
    def kernel():
        me, out = nl.program_id(0), output((2, 32, 8))
        first, second = tile(), tile()
        nki.lnc.sendrecv(full(1.0 + me), first, 1 - me, 1 - me, priority=0)
        nki.lnc.sendrecv_compute(first, second, 1 - me, 1 - me, nl.add)
        nisa.tensor_tensor(second, second, first, nl.multiply)
        nisa.dma_copy(out[me], second)
        nki.lnc.core_barrier(out, (0, 1))
        return out

    assert launched(kernel, lnc=2, target="trn3").outputs[:, 0, 0].tolist() == [6, 3]

    def with_pipes():
        nisa.sendrecv(tile(), tile(), 1 - nl.program_id(0), 1 - nl.program_id(0), nl.program_id(0))

    assert rules(with_pipes, lnc=2) == ["deprecated-form"]


def test_a_compile_config_is_checked_and_changes_no_value():
    config = CompileConfig(
        allocation=Allocation.LINEAR, scheduling=True, experimental_allocation_mode=AllocationMode.FAST
    )
    kernel = nki.jit(compile_config=config)(lambda x: stored(nl.load(x)))
    np.testing.assert_array_equal(launched(kernel[1], X).outputs, X)
    assert set(rules(kernel[1], X, nki="0.7")) == {"not-in-release"}
    with pytest.raises(dataclasses.FrozenInstanceError):
        config.scheduling = False
    with pytest.raises(ValueError, match="LINEAR"):
        CompileConfig(scheduling=True)
    for wrong in (
        lambda: CompileConfig(allocation="linear"),
        lambda: CompileConfig(True),
        lambda: nki.jit(compile_config={}),
    ):
        with pytest.raises(TypeError):
            wrong()


def two_engines(kind=None):
    first = nisa.memset(nl.ndarray((128, 8192), nl.float32), 1.0, engine=nisa.engine.vector, name="first")
    second = nisa.memset(nl.ndarray((128, 8192), nl.float32), 1.0, engine=nisa.engine.gpsimd, name="second")
    if kind:
        assert nisa.NkiInstruction(second).depends_on(first, kind=kind) is not None


def test_only_a_runtime_dependency_keeps_two_engines_from_overlapping():
    def waits(kernel, *args):
        return [len(step.after) for step in launched(kernel, *args).trace.instructions]

    edges = [(nisa.instruction("second"), "first")]
    for kind, count in ((nisa.dependency.runtime, 1), (nisa.dependency.schedule, 0)):
        assert waits(two_engines, kind) == waits(nki.jit(two_engines).with_schedule(edges, kind=kind)) == [0, count]


def test_instructions_move_with_what_they_need():
    def kernel(x, carry):
        def body(i):
            nisa.memset(tile(), 1.0, name="fill")

        nl.fori_loop(0, 2, body, unroll=True)
        nisa.dma_copy(loaded := nl.ndarray(x.shape, x.dtype, name="loaded"), x)
        nisa.reciprocal(loaded, loaded, name="inverse")
        moved = nisa.instruction("inverse") if carry else nisa.instruction(output_name="loaded", input_name="x")
        moved.schedule_before(nisa.instruction("fill", iterations=[1]), carry_cone=carry)

    def last(carry):
        return [step.op for step in launched(kernel, X, carry).trace.instructions][-3:]

    assert last(False) == ["dma_copy", "memset", "reciprocal"]
    assert last(True) == ["dma_copy", "reciprocal", "memset"]


def test_execute_runs_a_plain_function():
    def doubled(x, kernel):
        return stored(nl.multiply(nl.load(x), kernel))

    np.testing.assert_array_equal(nki.execute(doubled, X, kernel=2.0), 2 * X)


def test_a_scalar_does_not_leave_its_branch():
    def kernel():
        made = []
        nl.if_else(scalar(1), lambda: made.append(scalar(3)))
        return returned(made[0])

    assert rules(kernel) == ["tile-escapes-loop"]


def test_a_scalar_steers_python_under_no_release():
    for release in ("0.7", "0.8", None):
        errors = sim.run(lambda: bool(scalar(1)), nki=release).errors
        assert [error.rule for error in errors] == ["scalar-as-condition"]


def test_an_instruction_s_name_may_be_given_by_position():
    def kernel():
        other = 1 - nl.program_id(0)
        nisa.tensor_copy(mine := tile(), full(nl.program_id(0)), nisa.engine.vector, "copy")
        nki.lnc.sendrecv(mine, theirs := tile(), other, other, nisa.dma_engine.dma, "exchange", 2)
        nisa.instruction("exchange").depends_on(nisa.instruction("copy"), kind=nisa.dependency.runtime)
        nisa.dma_copy((out := output((2, 32, 8)))[nl.program_id(0)], theirs)
        return out

    launch = sim.run(kernel, nki="0.8", lnc=2, target="trn3")
    assert (launch.errors, launch.outputs[:, 0, 0].tolist()) == ([], [1, 0])
    assert [step.form.arguments["priority"] for step in launch.trace.instructions if step.op == "sendrecv"] == [2, 2]
