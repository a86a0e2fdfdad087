"""Dependencies, against a byte-by-byte account of random programs."""

from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pytest

from tests.timing.kernels import nisa, nki, nl, tile
from trnlab import sim
from trnlab.timing import cost_table
from trnlab.timing import graph as graphs
from trnlab.timing.pricing import Kinds, price_kinds
from trnlab.timing.regions import Region
from trnlab.timing.schedule import run_schedule

TRN2 = cost_table("trn2")


def build_graph(trace):
    return graphs.build_graph(trace, replace(TRN2.chip, crowded_sbuf_share=0.75, spill_buffer_bytes=0))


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
    kinds = Kinds(graph, TRN2)
    schedule = run_schedule(graph, price_kinds(kinds, TRN2), TRN2.chip)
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


@pytest.mark.parametrize("buffer", [nl.sbuf, nl.private_hbm], ids=["sbuf", "hbm"])
@pytest.mark.parametrize("order", [1, -1], ids=["forwards", "backwards"])
def test_two_blocks_of_a_matrix_overlap_only_if_they_share_bytes(buffer, order):
    def body():
        matrix = tile((2 if buffer is nl.sbuf else 1, 3, 4), buffer=buffer)
        for block in product(*([slice(*ends) for ends in combinations(range(n + 1), 2)] for n in matrix.shape)):
            nisa.dma_copy(matrix[block], matrix[block])

    blocks = [(Region(step.writes[0]), bytes_of(step.writes[0])) for step in trace_of(body).instructions]
    for (one, its), (other, theirs) in combinations(blocks[::order], 2):
        assert one.overlaps(other) == bool(its & theirs)


@pytest.mark.parametrize("placed", [False, True], ids=["allocated", "placed"])
def test_a_run_time_address_may_fall_anywhere_in_its_tile_but_in_no_other(placed):
    def body():
        before, whole, after = (tile((2, 8), address=(0, 32 * n) if placed else None) for n in range(3))
        for part in (before, whole[:1, :1], whole[1:, 7:], after):
            nisa.dma_copy(part, tile(part.shape, buffer=nl.private_hbm))
        index = nl.zeros((1, 1), nl.int32)
        nisa.tensor_copy(tile((2, 1)), whole.ap([[8, 2], [1, 1]], offset=3, scalar_offset=index, indirect_dim=1))

    assert sorted(build_graph(trace_of(body)).needs[5]) == [1, 2, 4]


@pytest.mark.parametrize("columns", [False, True], ids=["rows", "columns"])
def test_a_new_region_is_compared_with_few_others(columns, monkeypatch):
    def body():
        whole = tile((1, 300, 300), nl.uint8)
        for index in range(300):
            nisa.memset(whole[:, :, index] if columns else whole[:, index], 0)

    trace, compared = trace_of(body), []
    monkeypatch.setattr(Region, "overlaps", lambda *pair: compared.append(pair))
    build_graph(trace)
    assert 0 < len(compared) < 3 * 300


def test_each_part_of_a_new_tile_waits_for_the_tile_that_had_its_bytes():
    def body():
        for _ in range(8):
            nisa.rng(tile((128, 512), buffer=nl.psum))
        wide = tile((128, 2048), buffer=nl.psum)
        for start, stop in [(512, 1024), (0, 512), (1024, 1537)]:
            nisa.memset(wide[:, start:stop], 0.0)

    assert build_graph(trace_of(body)).needs[8:] == [[1], [0], [2, 3]]


def spills(body):
    return [size / 1024 for size in build_graph(trace_of(body)).spills.values()]


def crowd(kib, *parts):
    """Two tiles that are live together. Of the first, only these KiB are needed again."""
    first, second = tile((128, 256 * kib)), tile((128, 256 * kib))
    for part in (first, second, *(first[:, 256 * start : 256 * stop] for start, stop in parts)):
        nisa.rng(part)


@pytest.mark.parametrize(
    ("kib", "parts", "moved"),
    [
        (104, [(0, 1)], []),
        (105, [(0, 1)], [105, 1]),
        (105, [(0, 2), (4, 6), (0, 1), (1, 5), (2, 4)], [105, 2, 2, 2]),
    ],
)
def test_past_208_kib_a_tile_goes_out_whole_and_each_part_that_is_used_comes_back_once(kib, parts, moved):
    assert spills(lambda: crowd(kib, *parts)) == moved


def test_once_tiles_are_spilled_they_get_less_of_sbuf():
    assert spills(lambda: crowd(80, (0, 1))) == []
    assert spills(lambda: (crowd(105, (0, 1)), crowd(80, (0, 1)))) == [105, 1, 80, 1]


@pytest.mark.parametrize(("top", "left"), [(140, 208 - 140), (200, 208 // 4)])
@pytest.mark.parametrize("over", [0, 1])
def test_tiles_placed_by_hand_leave_what_lies_above_them_and_at_least_a_quarter(top, left, over):
    def body():
        nisa.memset(tile((128, 256), address=(0, 1024 * (top - 1))), 0.0)
        crowd(left // 2 + over, (0, 1))

    assert bool(spills(body)) == over


def test_a_tile_that_holds_a_constant_takes_no_room_until_it_is_used():
    def body():
        for block in [nl.zeros((128, 256 * 105), nl.float32) for _ in range(3)]:
            nisa.reciprocal(block, block)

    assert spills(body) == []


def test_blocks_that_are_read_columns_first_wait_only_for_their_own_bytes():
    def body():
        matrix = tile((4, 8), buffer=nl.private_hbm)
        for start in (0, 2):
            nisa.dma_copy(matrix[:, start : start + 2], tile((4, 2)))
        nisa.dma_copy(tile((2, 4)), matrix.ap([[1, 2], [8, 4]], offset=2))

    assert build_graph(trace_of(body)).needs == [[], [], [1]]


def test_a_pattern_whose_strides_do_not_divide_each_other_overlaps_each_of_its_elements():
    def body():
        row = tile((1, 64), buffer=nl.private_hbm)
        nisa.dma_copy(row.ap([[40, 2], [16, 2], [2, 2], [1, 2]]), tile((2, 2, 2, 2)))
        for start in (0, 16, 40, 56):
            nisa.dma_copy(tile((1, 1)), row[:, start : start + 1])

    assert build_graph(trace_of(body)).needs[1:] == [[0]] * 4


@pytest.mark.parametrize("seed", range(8))
def test_tiles_that_fit_wait_for_the_same_memory_as_when_each_is_followed_in_turn(seed, monkeypatch):
    """`Residence`, which is for crowded memories, is the oracle."""

    def body():
        rng, live = np.random.default_rng(seed), []
        for _ in range(150):
            live = [*live[-2:], tile((128, int(rng.integers(2, 1024))), buffer=nl.psum)]
            for used in (live[-1], live[rng.integers(len(live))]):
                start, stop = sorted(rng.choice(used.shape[1] + 1, 2, replace=False).tolist())
                nisa.rng(used if rng.random() < 0.5 else used[:, start:stop])

    trace = trace_of(body)
    at_once = build_graph(trace)
    monkeypatch.setattr(graphs, "levels", lambda *_: np.array([np.inf]))
    in_turn = build_graph(trace)
    assert not in_turn.spills
    assert list(map(sorted, at_once.needs)) == list(map(sorted, in_turn.needs))


def test_an_estimate_follows_a_change_to_the_list_of_instructions():
    def body():
        first = tile((128, 512))
        for block in (first, first, tile((128, 512))):
            nisa.rng(block)

    trace = trace_of(body)
    assert build_graph(trace).needs == [[], [0], []]
    trace.instructions.reverse()
    assert build_graph(trace).needs == [[], [], [1]]
