"""A call like an earlier one skips its rules. The same kernel with nothing remembered is the oracle."""

import random

import numpy as np
import pytest

from trnlab import sim
from trnlab.sim import nki
from trnlab.sim.tensor import known_views, places

nisa, nl = nki.isa, nki.language
SIDE = 32
NUMBERS = (0, 0.0, -0.0, 1, 1.0, True, 0.5, np.float32(2))
COMMANDS = nisa.reduce_cmd
CALLS = {
    "tensor_tensor": lambda t, pick: nisa.tensor_tensor(t(), t(), t(), pick(nl.add, nl.maximum, np.add)),
    "tensor_scalar": lambda t, pick: nisa.tensor_scalar(t(), t(), nl.subtract, pick(t(1), *NUMBERS), pick(False, True)),
    "two stages": lambda t, pick: nisa.tensor_scalar(t(), t(), nl.multiply, t(1), op1=nl.add, operand1=t(1)),
    "scalar_tensor_tensor": lambda t, pick: nisa.scalar_tensor_tensor(t(), t(), nl.multiply, t(1), nl.add, t()),
    "reciprocal": lambda t, pick: nisa.reciprocal(t(), t()),
    "tensor_copy": lambda t, pick: nisa.tensor_copy(t(), t(), pick(nisa.engine.unknown, nisa.engine.gpsimd)),
    "memset": lambda t, pick: nisa.memset(t(), pick(*NUMBERS)),
    "dma_copy": lambda t, pick: nisa.dma_copy(dst=t(), src=t(), dge_mode=pick(nisa.dge_mode.none, nisa.dge_mode.hwdge)),
    "dma_transpose": lambda t, pick: nisa.dma_transpose(t(), t()),
    "nc_transpose": lambda t, pick: nisa.nc_transpose(t(), t()),
    "nc_matmul": lambda t, pick: nisa.nc_matmul(t(psum=True), t(), t(), accumulate=pick(None, False, True, 0)),
    "transposing matmul": lambda t, pick: nisa.nc_matmul(t(psum=True), t(), t(), is_transpose=True),
    "activation": lambda t, pick: nisa.activation(
        t(), nl.tanh, t(), t(1), pick(1.0, t(1)), nl.add, t(1), pick(COMMANDS.reset_reduce, COMMANDS.reduce)
    ),
    "activation_reduce": lambda t, pick: nisa.activation_reduce(t(), nl.sqrt, t(), nl.add, t(1)),
    "activate2": lambda t, pick: nisa.activate2(t(), nl.prelu, t(), t(1), 1.0, nl.multiply, nl.add, t(1)),
    "tensor_reduce": lambda t, pick: nisa.tensor_reduce(t(1), nl.add, t(), pick(1, [1]), pick(False, True)),
    "tensor_scalar_reduce": lambda t, pick: nisa.tensor_scalar_reduce(
        t(), t(), nl.add, t(1), nl.maximum, t(1), reduce_cmd=COMMANDS.load_reduce, reduce_init=t(1)
    ),
    "select_reduce": lambda t, pick: nisa.select_reduce(
        t(), mask(t), t(), pick(0.0, t(1)), *pick((), (t(1), COMMANDS.reset_reduce), (t(1), COMMANDS.reduce))
    ),
    "tensor_copy_predicated": lambda t, pick: nisa.tensor_copy_predicated(
        t(), pick(t(), 2), mask(t), pick(False, True)
    ),
    "bn_stats": lambda t, pick: nisa.bn_stats(t(6), t()),
    "bn_aggr": lambda t, pick: nisa.bn_aggr(t(2), t(6)),
    "regrouped": lambda t, pick: nisa.tensor_copy(t(), t().reshape_dim(1, pick((4, 8), (-1, 2))).flatten_dims(1, 2)),
    "nl.subtract": lambda t, pick: nisa.tensor_copy(t(), nl.subtract(*pick((t(), t(1)), (2.0, t()), (t(), t())))),
    "nl.sum": lambda t, pick: nisa.tensor_copy(t(1), nl.sum(t(), axis=1, keepdims=pick(True, False))),
}
OTHER_TILES = ("bfloat16", "int32", "psum", "placed", "unwritten")


def mask(operand):
    return nl.greater(operand(), 0.5, dtype=nl.uint8)


def kernel(x, call, seed):
    """Calls on operands that are mostly alike, and now and then differ in one way."""
    rng = random.Random(seed)

    def pick(*options):
        return rng.choice(options)

    def make(kind):
        buffer, address = nl.psum if kind == "psum" else nl.sbuf, (0, 1024 * pick(0, 1)) if kind == "placed" else None
        tile = nl.ndarray(x.shape, kind if kind in ("bfloat16", "int32") else "float32", buffer=buffer, address=address)
        if kind != "unwritten":
            nisa.tensor_scalar(tile, nl.load(x), nl.add, rng.random())
        return tile

    def operand(width=SIDE, psum=False):
        tile = others["psum"] if psum else others[pick(*OTHER_TILES)] if rng.random() < 0.1 else pick(*tiles)
        row = pick(SIDE, 16) if rng.random() < 0.1 else 0
        column = pick(3, 500) if rng.random() < 0.1 else pick(0, SIDE)
        return tile[row : row + SIDE, nl.ds(column, width)]

    tiles, others = [make("float32") for _ in range(3)], {kind: make(kind) for kind in OTHER_TILES}
    results = []
    for _ in range(40):
        tiles[rng.randrange(3)] = make("float32")
        call(operand, pick)
        for tile in (*tiles, others["psum"], others["bfloat16"], others["int32"]):
            results.append(nl.ndarray((2 * SIDE, 2 * SIDE), tile.dtype, buffer=nl.shared_hbm))
            nl.store(results[-1], nl.copy(tile[:, : 2 * SIDE]))
    return results


@pytest.fixture
def forget(monkeypatch):
    def switch_off():
        monkeypatch.setattr("trnlab.sim.state.machine.Core.remember", lambda *_: None)
        monkeypatch.setattr(known_views, "_known", {})
        monkeypatch.setattr(known_views, "settle", lambda view: places.NOWHERE)
        monkeypatch.setattr("trnlab.sim.state.memory.Memory.direct", lambda *_: None)

    return switch_off


@pytest.mark.parametrize("name", CALLS)
def test_a_launch_is_the_same_with_nothing_remembered(name, forget):
    x = np.random.default_rng(0).standard_normal((2 * SIDE, 544), np.float32)
    target = "trn3" if name == "activate2" else "trn2"
    launches = []
    for _ in range(2):
        launches.append(sim.run(kernel, (x, CALLS[name], len(name)), target=target))
        forget()
    quick, plain = launches
    assert quick.exception is None
    assert quick.findings == plain.findings
    assert quick.trace.to_bytes() == plain.trace.to_bytes()
    assert quick.estimate == plain.estimate
    assert [output.tobytes() for output in quick.outputs] == [output.tobytes() for output in plain.outputs]


def rules_of(body, **options):
    return [finding.rule for finding in sim.run(body, (), **options).errors]


def test_a_float_is_refused_where_the_equal_integer_has_passed():
    def as_a_bound():
        tile = nl.zeros((4, 8), nl.float32)
        return [tile[:, :stop] for stop in (4, 4, 4.0)]

    def as_a_size():
        return [nl.ndarray((4, size), nl.float32) for size in (8, 8, 8.0)]

    assert (rules_of(as_a_bound), rules_of(as_a_size)) == (["slice-form"], ["shape-form"])


def test_a_view_that_steps_over_partitions_is_told_from_one_with_the_same_strides_in_a_wider_tile():
    def body():
        wide, tall = nl.zeros((32, 16), nl.float32)[:, :8], nl.zeros((64, 8), nl.float32)[::2]
        assert (wide.shape, wide.strides) == (tall.shape, tall.strides)
        for source in (wide, tall):
            nl.copy(source)

    assert rules_of(body) == ["partitions-not-adjacent"]


def test_a_call_that_passed_outside_a_device_loop_is_checked_inside_one():
    def body():
        source, tile, trips = nl.zeros((4, 8), nl.float32), nl.zeros((4, 8), nl.float32), nisa.register_alloc()
        nisa.register_load(trips, nl.ones((1, 1), nl.int32))
        nisa.dma_copy(tile, source, dge_mode=nisa.dge_mode.none)

        def move(_):
            nisa.dma_copy(tile, source, dge_mode=nisa.dge_mode.none)

        nl.fori_loop(0, trips, move)

    assert "static-dma-in-loop" in [finding.rule for finding in sim.run(body, ()).findings]


def test_a_tile_that_has_left_its_loop_is_found_in_a_repeated_call():
    def body():
        tile, made = nl.zeros((4, 8), nl.float32), []
        nl.fori_loop(0, nisa.register_alloc(2), lambda _: made.append(nl.zeros((4, 8), nl.float32)))
        for source in (tile, tile, made[0]):
            nisa.tensor_copy(tile, source)

    assert "tile-escapes-loop" in [finding.rule for finding in sim.run(body, ()).findings]


def test_a_generator_s_lines_have_the_stack_of_whoever_resumes_it():
    def steps(tile):
        while True:
            yield nisa.memset(tile, 0)

    def body():
        stream = steps(nl.ndarray((4, 8), nl.float32))
        next(stream)
        next(stream)

    first, second = (step.stack.frames[0].line for step in sim.run(body, ()).trace.instructions)
    assert second == first + 1


def test_a_later_launch_has_the_lines_of_its_own_calls():
    def clear(tile):
        nisa.memset(tile, 0)

    @nki.jit
    def body(is_first):
        tile = nl.ndarray((4, 8), nl.float32)
        if is_first:
            clear(tile)
        else:
            clear(tile)

    lines = [sim.run(body, (flag,)).trace.instructions[0].stack.frames[0].line for flag in (True, False, True)]
    assert lines == [lines[0], lines[0] + 2, lines[0]]


def test_a_rule_of_another_chip_is_still_found_there():
    @nki.jit
    def body():
        source = nl.zeros((16, 16), nl.float32)
        for _ in range(3):
            nisa.dma_transpose(nl.ndarray((16, 16), nl.float32), source)

    counts = [[f.count for f in sim.run(body, (), target=chip).errors] for chip in ("trn2", "trn1", "trn2")]
    assert counts == [[], [3], []]


def test_a_view_of_an_argument_shows_what_the_kernel_has_since_written():
    def body(x):
        out, row = nl.ndarray((3, 4), x.dtype, buffer=nl.shared_hbm), x[:1]
        for step in range(3):
            nl.store(out[step : step + 1], loaded := nl.load(row))
            nl.store(row, nl.add(loaded, 1.0))
        return out

    assert sim.run(body, (np.zeros((1, 4), np.float32),)).outputs[:, 0].tolist() == [0, 1, 2]


@pytest.mark.parametrize("reverse", [False, True])
def test_of_two_unwritten_operands_the_same_is_blamed_on_either_side(reverse):
    def body():
        data, column, result = (nl.ndarray((4, width), nl.float32) for width in (8, 1, 8))
        nisa.tensor_scalar(result, data, nl.subtract, column, reverse0=reverse)
        nl.store(out := nl.ndarray((4, 8), nl.float32, buffer=nl.shared_hbm), result)
        return out

    (error,) = sim.run(body, ()).errors
    assert "32 of 32 elements" in error.message


def test_a_finding_s_count_does_not_depend_on_earlier_launches():
    def body():
        out = nl.ndarray((6, 14), nl.float32, buffer=nl.shared_hbm)
        return out.reshape((12, 7)), out.reshape((12, 7)), out[1:5], out[1:5]

    assert [[error.count for error in sim.run(body, ()).errors] for _ in range(2)] == [[2], [2]]
