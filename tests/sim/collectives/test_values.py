"""What each collective delivers, against its definition in NumPy."""

import ml_dtypes
import numpy as np
import pytest

from tests.sim.collectives.staging import assert_equal, buffer, everyone, inputs, outputs, returned, staged, summed
from trnlab import sim
from trnlab.sim.nki import collectives as ncc
from trnlab.sim.nki import isa as nisa
from trnlab.sim.nki import language as nl

LISTS = [[2, 0], [1, 3]]
"""Neither sorted nor adjacent, so that a position differs from a rank."""
GROUP = ncc.ReplicaGroup(LISTS)
PLACES = pytest.mark.parametrize(
    ("space", "lnc"), [(nl.private_hbm, 1), (nl.sbuf, 1), (nl.shared_hbm, 2), (nl.private_hbm, 2), (nl.sbuf, 2)]
)
OPERATORS = pytest.mark.parametrize("op", ["add", "maximum", "minimum"])


def by_list(xs, result):
    """`result` gets the arrays of a rank's list, and its position there."""
    members = {rank: each for each in LISTS for rank in each}
    return [result([xs[other] for other in members[rank]], members[rank].index(rank)) for rank in range(4)]


@PLACES
@OPERATORS
def test_all_reduce(space, lnc, op):
    def kernel(x):
        dst = buffer(x.shape, space=space)
        ncc.all_reduce([staged(x, space)], [dst], GROUP, getattr(nl, op))
        return returned(dst)

    xs = inputs(4)
    assert_equal(outputs(kernel, xs, lnc=lnc), by_list(xs, lambda parts, _: getattr(np, op)(*parts)))


def test_a_reduction_is_rounded_once():
    xs = [np.full((1, 4), value, ml_dtypes.bfloat16) for value in (256, 1, 1)]  # 257 rounds to 256
    assert_equal(outputs(summed, xs, everyone(3)), [np.full((1, 4), 258, ml_dtypes.bfloat16)] * 3)


@pytest.mark.parametrize(("space", "axis"), [(nl.private_hbm, 0), (nl.shared_hbm, 0), (nl.sbuf, 0), (nl.sbuf, 1)])
@pytest.mark.parametrize("lnc", [1, 2])
def test_all_gather(space, axis, lnc):
    def kernel(x):
        dst = buffer((8, 32) if axis else (16, 16), x.dtype, space)
        ncc.all_gather([staged(x, space)], [dst], GROUP, axis)
        return returned(dst)

    xs = [x + 2**30 for x in inputs(4, dtype=np.int32)]  # float32 would lose these
    assert_equal(outputs(kernel, xs, lnc=lnc), by_list(xs, lambda parts, _: np.concatenate(parts, axis)))


@PLACES
def test_reduce_scatter(space, lnc):
    def kernel(x):
        dst = buffer((4, 16), space=space)
        ncc.reduce_scatter([staged(x, space)], [dst], GROUP, 0, nl.add)
        return returned(dst)

    xs = inputs(4)
    assert_equal(outputs(kernel, xs, lnc=lnc), by_list(xs, lambda parts, at: sum(parts)[4 * at : 4 * at + 4]))


def test_all_to_all_of_two_tensors():
    def kernel(x):
        dsts = [buffer(x.shape), buffer((2, 3, 5))]
        ncc.all_to_all([staged(x), staged(x[:2])], dsts, GROUP, 0)
        return returned(dsts[0]), returned(dsts[1])

    xs = inputs(4, (6, 3, 5))
    whole, start = zip(*outputs(kernel, xs), strict=True)
    assert_equal(whole, by_list(xs, lambda parts, at: np.concatenate([x[3 * at : 3 * at + 3] for x in parts])))
    assert_equal(start, by_list(xs, lambda parts, at: np.stack([x[at] for x in parts])))


def test_in_place_forms():
    def kernel(x, position):
        whole = staged(x)
        own = whole[4 * position : 4 * position + 4]
        ncc.all_reduce([whole], [whole], GROUP, nl.add)
        ncc.reduce_scatter([whole], [own], GROUP, 0, nl.add)
        ncc.all_gather([own], [whole], GROUP, 0)
        return returned(whole)

    xs = inputs(4)
    launches = sim.run_ranks(kernel, list(zip(xs, [1, 0, 0, 1], strict=True)))
    assert [launch.findings for launch in launches] == [[]] * 4
    assert_equal([launch.outputs for launch in launches], by_list(xs, lambda parts, _: 2 * sum(parts)))


@pytest.mark.parametrize(
    ("pairs", "senders"),
    [
        (((0, 2), (3, 0), (2, 3)), [3, None, 0, 2]),
        (((0, 1), (1, 0), (2, 2), (3, 3)), [1, 0, 2, 3]),
        (((1, 0), (3, 1)), [1, 3, None, None]),
    ],
)
def test_collective_permute(pairs, senders):
    def kernel(x):
        dst = staged(nl.zeros(x.shape, x.dtype))
        ncc.collective_permute([staged(x)], [dst], pairs)
        return returned(dst)

    xs = inputs(4)
    assert_equal(outputs(kernel, xs), [0 * xs[0] if sender is None else xs[sender] for sender in senders])


@PLACES
def test_a_ring_brings_each_rank_the_data_that_its_rank_id_names(space, lnc):
    def kernel(x, group):
        out = nl.ndarray((3, *x.shape), dtype=x.dtype, buffer=nl.shared_hbm)
        here, there = staged(x, space), buffer(x.shape, space=space)
        for step in range(3):
            owner = ncc.collective_permute_implicit_current_processing_rank_id(step, group)
            nisa.dma_copy(dst=out.ap([[16, 8], [1, 16]], scalar_offset=owner, indirect_dim=0), src=here)
            halves = [[here[:, :8]], [here[:, 8:]]], [[there[:, :8]], [there[:, 8:]]]
            ncc.collective_permute_implicit(*halves, group, channel_ids=[0, 1])
            here, there = there, here
        return out

    xs = inputs(3)
    assert_equal(outputs(kernel, xs, ncc.ReplicaGroup([[1, 0, 2]]), lnc=lnc), [np.stack(xs)] * 3)


def test_a_reducing_ring_adds_before_it_sends():
    def kernel(x):
        dst = buffer((4, 16))
        ncc.collective_permute_implicit_reduce([[staged(x[:4])]], [[staged(x[4:])]], [[dst]], everyone(3), nl.add)
        return returned(dst)

    xs = inputs(3)
    assert_equal(outputs(kernel, xs), [xs[rank - 1][:4] + xs[rank - 1][4:] for rank in range(3)])


def test_rank_ids_are_run_time_values():
    def kernel(table):
        picks = ncc.rank_id(), ncc.self_index_in_replica_group(GROUP)
        rows = [staged(table.ap([[16, 1], [1, 16]], scalar_offset=pick, indirect_dim=0)) for pick in picks]
        return returned(rows[0]), returned(rows[1])

    (table,) = inputs(1)
    ranks, positions = zip(*outputs(kernel, [table] * 4), strict=True)
    assert_equal(ranks, table[[0, 1, 2, 3], None])
    assert_equal(positions, table[[1, 0, 0, 1], None])


def test_each_core_meets_the_same_core_of_the_other_ranks():
    def kernel(x):
        half = slice(4 * nl.program_id(0), 4 * nl.program_id(0) + 4)
        out, dst = nl.ndarray(x.shape, dtype=x.dtype, buffer=nl.shared_hbm), buffer((4, 16), space=nl.sbuf)
        ncc.all_reduce([staged(x[half], nl.sbuf)], [dst], everyone(2), nl.add)
        nisa.dma_copy(dst=out[half], src=dst)
        return out

    xs = inputs(2)
    assert_equal(outputs(kernel, xs, lnc=2), [sum(xs)] * 2)


def test_a_collective_on_shared_hbm_joins_the_cores_and_runs_once():
    def kernel(x):
        own, other = (slice(4 * core, 4 * core + 4) for core in (nl.program_id(0), 1 - nl.program_id(0)))
        out, both = buffer(x.shape, space=nl.shared_hbm, name="out"), buffer(x.shape, space=nl.shared_hbm)
        nisa.dma_copy(dst=both[own], src=x[own])
        ncc.all_reduce([both], [both], everyone(2), nl.add)
        nisa.dma_copy(dst=out[other], src=both[other])
        return out

    xs = inputs(2)
    assert_equal(outputs(kernel, xs, lnc=2), [sum(xs)] * 2)


def test_a_collective_in_a_device_loop():
    def kernel(x):
        both = staged(x)

        def body(_):
            ncc.all_reduce([both], [both], everyone(2), nl.add)

        nl.fori_loop(0, 3, body)
        return returned(both)

    xs = inputs(2)
    assert_equal(outputs(kernel, xs), [4 * sum(xs)] * 2)


def variable(x, plan, op, split, space, options):
    dst, src = staged(nl.zeros((1, 12), x.dtype)), buffer(x.shape)
    metadata = staged(plan.reshape((1, *plan.shape)), space) if space is nl.sbuf else staged(plan, space)
    arguments = [src], [dst], everyone(3), metadata
    prepared = getattr(ncc, f"{op}_prepare")(*arguments, **options) if split else None
    nisa.dma_copy(dst=src, src=x)
    getattr(ncc, f"{op}_trigger")(prepared) if split else getattr(ncc, op)(*arguments, **options)
    return returned(dst), returned(metadata.reshape((1, plan.size)))


@pytest.mark.parametrize(("split", "space", "lnc"), [(False, nl.private_hbm, 1), (True, nl.sbuf, 2)])
@pytest.mark.parametrize(
    ("op", "options"),
    [
        ("all_to_all_v", {}),
        ("all_to_all_v", {"has_rdispls": True}),
        ("all_to_all_v", {"recv_counts_known": True}),
        ("all_gather_v", {}),
    ],
)
def test_variable_sizes(op, options, split, space, lnc):
    xs = [np.arange(1, 13, dtype=np.float32).reshape(2, 6) + 100 * rank for rank in range(3)]
    counts, starts, places = [[1, 0, 4], [3, 2, 0], [2, 4, 1]], [[5, 0, 8], [0, 7, 3], [10, 1, 0]], [8, 0, 4]
    plans = [np.array([counts[rank], starts[rank], [77] * 3, places], np.uint32) for rank in range(3)]
    launches = sim.run_ranks(
        variable, [(*each, op, split, space, options) for each in zip(xs, plans, strict=True)], lnc=lnc
    )
    for rank, launch in enumerate(launches):
        column, expected = rank if op == "all_to_all_v" else 0, np.zeros(12, np.float32)
        for sender in range(3):
            piece = xs[sender].ravel()[starts[sender][column] :][: counts[sender][column]]
            expected[places[sender] if "has_rdispls" in options else 4 * sender :][: piece.size] = piece
        received = [77] * 3 if "recv_counts_known" in options else [each[column] for each in counts]
        assert launch.errors == []
        assert launch.outputs[0].ravel().tolist() == expected.tolist()
        assert launch.outputs[1].reshape(4, 3).tolist() == [counts[rank], starts[rank], received, places]


@pytest.mark.parametrize("lnc", [1, 2])
def test_collectives_on_a_branch_that_only_some_ranks_take(lnc):
    def kernel(x):
        both = staged(x)
        metadata = staged(nl.zeros((3, 2), nl.uint32))

        def pair_up():
            ncc.all_reduce([both], [both], ncc.ReplicaGroup([[0, 1], [2]]), nl.add)

        def never():
            ncc.all_to_all_v_trigger(ncc.all_to_all_v_prepare([both], [buffer(x.shape)], halves, metadata))

        nl.if_else(ncc.rank_id() < 2, pair_up)
        nl.if_else(ncc.rank_id() > 3, never)
        return returned(both)

    xs, halves = inputs(4), ncc.ReplicaGroup([[0, 1], [2, 3]])
    assert_equal(outputs(kernel, xs, lnc=lnc, nki="0.8"), [xs[0] + xs[1]] * 2 + xs[2:])
