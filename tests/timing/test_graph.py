"""Dependencies, against a byte-by-byte account of random programs."""

import numpy as np
import pytest

from tests.timing.kernels import nisa, nki, nl, tile
from trnlab import sim
from trnlab.timing import cost_table
from trnlab.timing.graph import build_graph
from trnlab.timing.pricing import price_graph
from trnlab.timing.schedule import run_schedule


def trace_of(body, *args):
    launch = sim.run(nki.jit(body), args, arithmetic=False)
    assert launch.exception is None
    return launch.trace


def ancestors(graph):
    found = {}

    def visit(task):
        if task not in found:
            found[task] = set(graph.needs[task]).union(*map(visit, graph.needs[task]))
        return found[task]

    return [visit(task) for task in range(len(graph.trace.instructions))]


def bytes_of(access):
    places = access.offset + np.tensordot(access.strides, np.indices(access.shape), 1).ravel()
    owner = None if access.allocation.address else access.allocation
    return {(owner, place) for place in np.add.outer(places, np.arange(access.dtype.itemsize)).ravel().tolist()}


def random_program(seed, placed):
    rng = np.random.default_rng(seed)
    tiles = [tile((4, 6, 12), **({"address": (0, 96 * index)} if placed else {})) for index in range(3)]
    scratch = tile((4, 6, 12), buffer=nl.private_hbm)

    def view(tensor, shape):
        steps = [1, *(int(rng.integers(1, full // size + 1)) for size, full in zip(shape[1:], (6, 12), strict=True))]
        spans = [(size - 1) * step + 1 for size, step in zip(shape, steps, strict=True)]
        starts = [int(rng.integers(full - span + 1)) for full, span in zip(tensor.shape, spans, strict=True)]
        return tensor[tuple(slice(a, a + span, step) for a, span, step in zip(starts, spans, steps, strict=True))]

    for step in range(120):
        shapes = [(4, 6, 12), (4, 6, 1), (1, 1, 12), (2, 2, 3), (4, 1, 2), (4, 3, 2)]
        shape = shapes[1 if seed % 2 and step < 60 else rng.integers(len(shapes))]  # columns first, in odd seeds
        shape = (1, *shape[1:]) if seed % 2 and step < 60 else shape
        dst, src = (view([*tiles, scratch][index], shape) for index in rng.integers(4, size=2))
        nisa.dma_copy(dst=dst, src=src)


@pytest.mark.parametrize("placed", [False, True], ids=["allocated", "placed"])
@pytest.mark.parametrize("seed", range(6))
def test_instructions_that_share_bytes_run_in_order(seed, placed):
    trace = trace_of(lambda: random_program(seed, placed))
    graph = build_graph(trace)
    schedule = run_schedule(graph, price_graph(graph, cost_table("trn2")), cost_table("trn2").chip)
    touched = [(bytes_of(step.reads[0]), bytes_of(step.writes[0])) for step in trace.instructions]
    conflicts = [
        (first, second)
        for second, (reads, writes) in enumerate(touched)
        for first, (read, written) in enumerate(touched[:second])
        if written & reads or written & writes or read & writes
    ]
    earlier = ancestors(graph)
    assert len(conflicts) > 100
    for first, second in conflicts:
        assert first in earlier[second]
        assert schedule.moves[first][1] < schedule.starts[second]


@pytest.mark.parametrize("buffer", [nl.sbuf, nl.private_hbm], ids=["sbuf", "hbm"])
def test_interleaved_blocks_do_not_wait_for_each_other(buffer):
    def body(x):
        whole = tile((8, 4, 64), buffer=buffer)
        for column in range(0, 64, 2):
            nisa.dma_copy(dst=whole[:, :, column : column + 2], src=x)
        nisa.dma_copy(dst=tile((8, 4)), src=whole[:, :, 41])

    assert build_graph(trace_of(body, np.zeros((8, 4, 2), np.float32))).needs == [[]] * 32 + [[20]]


def test_the_ninth_psum_tile_waits_for_the_bank_of_the_first():
    def body():
        for _ in range(9):
            nisa.memset(dst=tile((128, 16), buffer=nl.psum), value=0.0)

    assert build_graph(trace_of(body)).needs == [[]] * 8 + [[0]]


def test_an_order_that_the_kernel_asks_for_is_kept():
    def body():
        first = nisa.memset(dst=tile((1, 1)), value=0.0)
        nisa.memset(dst=tile((1, 1)), value=0.0).depends_on(first)

    assert build_graph(trace_of(body)).needs == [[], [0]]


@pytest.mark.parametrize("placed", [False, True], ids=["allocated", "placed"])
def test_edges_grow_in_step_with_instructions(placed):
    def body(count):
        whole = tile((1, count))
        for index in range(count):
            nisa.memset(dst=whole[:, index : index + 1], value=0.0)
        for _ in range(count):
            nisa.tensor_reduce(tile((1, 1), **({"address": (0, 0)} if placed else {})), nl.add, whole, axis=1)
        for index in range(count):
            nisa.memset(dst=whole[:, index : index + 1], value=1.0)

    small, large = (sum(map(len, build_graph(trace_of(body, count)).needs)) for count in (50, 500))
    assert large < 11 * small
