"""The rules of device loops hold for every form of loop, and a body acts as if it were read once."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest

from tests.rules.pairs import X, full, hbm, nisa, nl, output, psum, stored, tile
from trnlab import sim

SEEN = []


def register(count):
    nisa.register_load(loaded := nisa.register_alloc(), full(count, (1, 1), "int32"))
    return loaded


def counted(count, body):
    nl.fori_loop(0, register(count), body)


def in_line(count, body):
    for index in nl.dynamic_range(register(count)):
        body(index)


def conditional(count, body):
    left = full(count, (1, 1), "int32")

    def once(condition):
        body(condition)
        nisa.tensor_scalar(left, left, nl.subtract, 1)
        nisa.register_load(condition, left)
        return condition

    nl.while_loop(register(count), once)


def statement(count, body):
    left, goes_on = full(count, (1, 1), "int32"), register(count)
    while goes_on:
        body(goes_on)
        nisa.tensor_scalar(left, left, nl.subtract, 1)
        nisa.register_load(goes_on, left)


each_loop = pytest.mark.parametrize("loop", [counted, in_line, conditional, statement])
each_loop_that_reads_a_skipped_body = pytest.mark.parametrize("loop", [counted, in_line, conditional])


def errors(kernel, *args, **options):
    return [finding.rule for finding in sim.run(kernel, args, **options).errors]


def multiply(dst):
    nisa.nc_matmul(dst, tile(), tile())
    return dst


@pytest.mark.parametrize(
    ("loop", "count"), [*itertools.product([counted, in_line, conditional], [0, 2]), (statement, 2)]
)
def test_psum_belongs_to_one_run_of_the_body(loop, count):
    def kernel(use):
        outer = psum()
        loop(count, lambda _: use(outer) and None)

    def across():
        result = multiply(psum())
        loop(count, lambda _: None)
        nl.copy(result)

    assert errors(kernel, multiply) == ["psum-outside-loop"]
    assert errors(kernel, lambda outer: nisa.nc_transpose(outer, tile((8, 8)))) == ["psum-outside-loop"]
    assert errors(across) == ["psum-across-loop"]
    assert errors(kernel, lambda outer: nisa.activation(outer, nl.copy, tile((8, 8)))) == []
    assert errors(kernel, lambda _: nl.copy(multiply(psum()))) == []


@each_loop
def test_loops_nest_only_after_trn1(loop):
    def kernel():
        loop(2, lambda _: loop(2, lambda _: None))

    assert (errors(kernel, target="trn1"), errors(kernel)) == (["nested-device-loops"], [])


@each_loop
@pytest.mark.parametrize(
    ("outer", "inner", "expected"),
    [
        ((2, 3), (), ["trip-counts-differ"]),
        ((0, 1), (), ["trip-counts-differ"]),
        ((2, 2), (1, 2), ["trip-counts-differ"]),
        ((2, 2), (), []),
    ],
)
def test_the_cores_go_round_equally_often(loop, outer, inner, expected):
    def kernel():
        turns = itertools.cycle(inner[:: 1 - 2 * nl.program_id(0)])
        loop(outer[nl.program_id(0)], lambda _: None)
        for _ in inner:  # equal in total, and yet not loop by loop
            loop(next(turns), lambda _: None)

    assert errors(kernel, lnc=2) == expected


@each_loop
def test_each_core_may_have_its_own_code_for_a_loop_but_must_have_one(loop):
    def kernel(second):
        if nl.program_id(0) == 0:
            loop(2, lambda _: None)
        else:
            second()

    assert errors(kernel, lambda: counted(2, lambda _: tile() and None), lnc=2) == []
    assert errors(kernel, lambda: nl.fori_loop(0, 1, lambda _: None), lnc=2) == ["loops-differ"]


def test_constant_loops_of_one_iteration_or_none_are_no_device_loops():
    def kernel():
        outer = psum()
        nl.fori_loop(0, nl.program_id(0), lambda _: multiply(outer) and None)

    assert errors(kernel, lnc=2) == []


@each_loop_that_reads_a_skipped_body
def test_a_skipped_loop_excuses_only_its_own_stores(loop):
    def kernel(x, stores_the_rest, at_index):
        out = output((2, 64, 64))

        def body(index):
            row = out[0].select(0, index) if at_index else out[0]
            nisa.dma_copy(row, x[0] if at_index else x)

        loop(0, body)
        if stores_the_rest:
            nisa.dma_copy(out[1], x)
        return out

    for at_index in (False, True):
        assert errors(kernel, X, False, at_index) == ["output-not-covered"]
        assert errors(kernel, X, True, at_index) == []


@each_loop_that_reads_a_skipped_body
def test_what_only_a_skipped_body_reads_is_still_needed(loop):
    def kernel(x):
        total, gain = nl.load(x), nl.exp(nl.load(x))
        loop(0, lambda _: nisa.tensor_tensor(total, total, gain, nl.add) and None)
        return stored(total)

    assert "unread-result" not in [finding.rule for finding in sim.run(kernel, (X,)).findings]


def counting_attribute():
    state = SimpleNamespace(count=0)

    def advance():
        state.count += 1
        return state.count

    return advance


CHANGES = {
    "list": lambda: [1, 2, 3].pop,
    "iterator": lambda: iter([1, 2, 3]).__next__,
    "attribute": counting_attribute,
    "late": lambda: [2, 1, 1].pop,
}
USES = {
    "operand": lambda value, tiles: nisa.tensor_scalar(tiles[0], tiles[0], nl.add, float(value)),
    "offset": lambda value, tiles: nisa.memset(tiles[0][:, value : value + 1], 1.0),
    "tile": lambda value, tiles: nisa.memset(tiles[value], 1.0),
    "instructions": lambda value, tiles: value > 1 and nisa.memset(tiles[0], 1.0),
    "inner count": lambda value, tiles: nl.fori_loop(0, value + 1, lambda _: None),
    "constant": lambda value, tiles: nl.load(nl.shared_constant(np.full((1, 1), value, np.float32))),
}


@each_loop
@pytest.mark.parametrize(
    ("change", "use"), [*((name, "operand") for name in CHANGES), *(("attribute", name) for name in USES)]
)
def test_iterations_that_python_state_makes_differ_are_an_error(loop, change, use):
    def kernel(take):
        tiles = [tile() for _ in range(4)]

        def body(_):
            USES[use](take(), tiles)

        loop(3, body)

    assert errors(kernel, CHANGES[change]()) == ["body-traced-once"]
    assert errors(kernel, lambda: 2) == []


@pytest.mark.parametrize("loop", [counted, conditional])
@pytest.mark.parametrize("count", [0, 1, 4])
def test_what_a_body_changes_in_python_happens_once(loop, count):
    def kernel():
        total, calls, names, only = tile(), 0, {}, [3.0]

        def body(_):
            nonlocal calls
            calls += 1
            names[f"step{calls}"] = SEEN.append(calls)
            part = nl.ndarray((32, 8), nl.float32, name=f"part{calls}", address=(0, 64 * calls))
            nisa.dma_copy(part, hbm())
            nisa.scalar_tensor_tensor(total, part, nl.add, only.pop(), nl.add, total)

        loop(count, body)
        return stored(total), calls, list(names)

    SEEN.clear()
    launch = sim.run(kernel, nki="0.7")
    total, *state = launch.outputs
    assert (launch.findings, total[0, 0], state, SEEN) == ([], 3 * count, [1, ["step1"]], [1])


@each_loop
def test_an_inner_loop_may_go_round_otherwise_in_each_iteration(loop):
    def kernel():
        total = tile()

        def outer(index):
            nl.fori_loop(0, index, lambda _: nisa.tensor_scalar(total, total, nl.add, 1.0) and None)

        loop(4, outer)
        return stored(total)

    launch = sim.run(kernel)
    assert (launch.errors, launch.outputs[0, 0]) == ([], 10 if loop in (conditional, statement) else 6)


def test_a_while_loop_that_python_would_end_stops_with_an_error():
    def kernel():
        conditions = [0, 1, 1]
        nl.while_loop(1, lambda _: conditions.pop())

    assert errors(kernel, nki="0.8") == ["body-traced-once"]


def test_a_shared_tensor_that_each_iteration_makes_is_no_difference():
    def kernel():
        nl.fori_loop(0, 3, lambda _: nisa.dma_copy(output((2, 32, 8))[nl.program_id(0)], tile()) and None)

    assert errors(kernel, lnc=2) == []


def test_a_while_statement_that_python_leaves_is_over():
    def kernel():
        goes_on = register(1)
        while goes_on:
            break
        counted(2, lambda _: None)

    assert errors(kernel, target="trn1") == []


@pytest.mark.parametrize("make", [lambda _: full(0, (1, 1), "int32"), lambda index: index, lambda index: index * 0])
def test_an_index_that_was_made_in_a_body_stays_there(make):
    def kernel(is_used_after):
        made = []

        def body(index):
            made.append(make(index))
            nl.load(hbm()[nl.ds(made[0], 4)])

        counted(2, body)
        if is_used_after:
            nl.load(hbm()[nl.ds(made[0], 4)])

    assert (errors(kernel, True, nki="0.7"), errors(kernel, False, nki="0.7")) == (["tile-escapes-loop"], [])
