"""Launching several ranks: the three ways in, their limits, and what reaches a rank from the others."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

from tests.kernels.edits import run_case
from tests.sim.collectives.staging import assert_equal, buffer, everyone, inputs, outputs, returned, staged, summed
from tests.sim.variants.pairs import marked
from trnlab import ByRank, sim, timing, trace
from trnlab.sim import nki
from trnlab.sim.nki import collectives as ncc
from trnlab.sim.nki import isa as nisa
from trnlab.sim.nki import language as nl


def test_a_run_repeats_exactly_and_its_traces_stand_alone():
    xs = [x / 7 for x in inputs(8)]
    first, second = (sim.run_ranks(summed, [(x, everyone(8), nl.shared_hbm) for x in xs], lnc=2) for _ in range(2))
    assert [launch.rank for launch in first] == list(range(8))
    assert_equal([launch.outputs for launch in first], [launch.outputs for launch in second])
    assert [launch.trace.to_bytes() for launch in first] == [launch.trace.to_bytes() for launch in second]
    loaded = trace.from_bytes(first[5].trace.to_bytes())
    assert (loaded.rank, timing.estimate(loaded).latency_us) == (5, first[5].estimate.latency_us)


def test_skipped_arithmetic_gives_the_same_estimate():
    full, quick = (sim.run_ranks(summed, [(x, everyone(2)) for x in inputs(2)], arithmetic=on) for on in (True, False))
    assert quick[1].findings == []
    assert quick[1].estimate.latency_us == full[1].estimate.latency_us


def test_a_plain_launch_is_a_world_of_one_rank():
    (x,) = inputs(1)
    np.testing.assert_array_equal(nki.jit(summed)(x, everyone(1)), x)
    (error,) = sim.run(summed, (x, everyone(2))).errors
    assert "names rank 1, but the launch has only rank 0" in error.message
    assert "run_ranks" in error.message


def test_a_call_with_arguments_by_rank_returns_results_by_rank():
    xs = inputs(3)
    results = nki.jit(summed)(ByRank(xs), group=everyone(3))
    assert isinstance(results, ByRank)
    assert_equal(results, [sum(xs)] * 3)


def test_equal_groups_are_one_key():
    assert len({ncc.ReplicaGroup([[0, 1]]), ncc.ReplicaGroup(((0, 1),)), ncc.ReplicaGroup([[1, 0]])}) == 2


def test_keywords_by_rank():
    xs = inputs(2)
    alone = [{"group": ncc.ReplicaGroup([[rank]])} for rank in range(2)]
    assert_equal(outputs(summed, xs, kwargs=alone), xs)


@pytest.mark.parametrize("form", [list, lambda calls: dict(reversed(list(enumerate(calls))))])
def test_multi_rank_simulate(form):
    xs = inputs(2)
    calls = [((xs[0], everyone(2)), {}), ((), {"x": xs[1], "group": everyone(2)})]
    assert_equal(nki.multi_rank_simulate(summed, world_size=2, per_rank_inputs=form(calls)), [sum(xs)] * 2)


def test_multi_rank_simulate_of_a_kernel_with_no_arguments():
    def own_rank():
        cell = buffer((1, 1), nl.int32, nl.sbuf)
        nisa.register_store(cell, ncc.rank_id())
        return returned(cell)

    results = nki.multi_rank_simulate(own_rank, world_size=3, per_rank_inputs=[((), {})] * 3)
    assert [result.item() for result in results] == [0, 1, 2]


def test_multi_rank_simulate_names_the_ranks_that_fail():
    def pick(x, index):
        return returned(x.ap([[16, 1], [1, 16]], scalar_offset=staged(index, nl.sbuf), indirect_dim=0))

    calls = [((x, np.array([[index]], np.int32)), {}) for x, index in zip(inputs(3), (0, 99, 7), strict=True)]
    with pytest.raises(nki.MultiRankExecutionError, match="rank 1: the run-time index 99") as raised:
        nki.multi_rank_simulate(pick, world_size=3, per_rank_inputs=calls)
    assert {rank: type(error) for rank, error in raised.value.rank_failures.items()} == {1: sim.KernelError}


X, Y = inputs(2)


@pytest.mark.parametrize(
    ("calls", "message"),
    [
        (None, "a list or a dict of each rank's"),
        ([((X, 1), {}), ((Y,), {})], r"per_rank_inputs\[1\] does not fit the kernel: .* 'group'"),
        ([((X, 1), {})], "has 1 entries, but world_size is 2"),
        ({0: ((X, 1), {}), 2: ((X, 1), {})}, "one key for each rank from 0 to 1"),
        ([(X, 1), (Y, 1)], r"per_rank_inputs\[0\] must be a pair"),
        ([((X, 1), {}), ((Y[:4], 1), {})], r"x is float32 \(4, 16\) on rank 1 and float32 \(8, 16\) on rank 0"),
        ([((X, 1), {}), ((Y, 2), {})], "group is 2 on rank 1 and 1 on rank 0"),
    ],
)
def test_multi_rank_simulate_takes_only_one_program(calls, message):
    with pytest.raises((ValueError, TypeError), match=message):
        nki.multi_rank_simulate(summed, world_size=2, per_rank_inputs=calls)


@pytest.mark.parametrize(
    ("launch", "message"),
    [
        (lambda: sim.run_ranks(summed, [(X,)] * (sim.MAX_RANKS + 1)), "1 to 512 ranks, not 513"),
        (lambda: sim.run_ranks(summed, []), "1 to 512 ranks, not 0"),
        (lambda: nki.multi_rank_simulate(summed, world_size=10**9, per_rank_inputs=[]), "1 to 512 ranks"),
        (lambda: sim.run_ranks(summed, [X, Y]), r"args_by_rank\[0\] is a tuple of the kernel's arguments"),
        (lambda: sim.run_ranks(summed, [(X,), (Y,)], [{}]), "a dict for each of the 2 ranks"),
        (lambda: sim.run_ranks(summed, [(X,), (Y,)], 3), "a dict for each of the 2 ranks"),
        (lambda: nki.multi_rank_simulate(summed, world_size=2.0, per_rank_inputs=[]), "world_size is the number"),
        (lambda: ncc.ReplicaGroup.from_partition_op(4, "div", 2), "a member of rg_partition_op"),
        (lambda: sim.run(summed, (ByRank([X, Y]), 1)), "use run_ranks"),
        (lambda: nki.jit(summed)(ByRank([X, Y]), ByRank([1])), "disagree on the number of ranks: 1, 2"),
    ],
)
def test_bad_launches_are_refused(launch, message):
    with pytest.raises((ValueError, TypeError), match=message):
        launch()


def test_an_array_that_all_ranks_are_given_is_each_rank_s_own():
    def add_into(x, common):
        nisa.dma_copy(dst=common, src=nl.add(nl.load(common), nl.load(x)))
        return common

    common = np.ones_like(X)
    assert_equal(outputs(add_into, [X, Y], common), [X + 1, Y + 1])
    assert (common == 1).all()


@pytest.mark.parametrize("lnc", [1, 2])
@pytest.mark.parametrize("raises", [False, True])
def test_ranks_that_wait_for_a_stopped_rank_get_its_fault(lnc, raises):
    def kernel(x, is_faulty):
        if is_faulty:
            x = 1 / 0 if raises else x[9]  # fault
        return summed(x, everyone(3))

    launches = sim.run_ranks(kernel, [(x, rank == 1) for rank, x in enumerate(inputs(3))], lnc=lnc)
    for launch in launches:
        (error,) = launch.errors
        assert (error.kind, error.file, error.line) == (launches[1].errors[0].kind, *marked(kernel, "# fault"))
        assert error.message.startswith("rank 1 stops here") == (launch.rank != 1)
        assert launch.outputs is None


def test_unwritten_data_is_followed_round_a_ring_to_the_rank_that_uses_it():
    def kernel(x, rows):
        here, there = buffer(x.shape), buffer(x.shape)
        nisa.dma_copy(dst=here[:rows], src=x[:rows])
        ncc.collective_permute_implicit([[here]], [[there]], everyone(4))  # fault
        ncc.collective_permute_implicit([[there]], [[here]], everyone(4))
        return returned(here)

    launches = sim.run_ranks(kernel, list(zip(inputs(4), [8, 7, 8, 8], strict=True)))
    assert [len(launch.findings) for launch in launches] == [0, 0, 0, 1]
    (error,) = launches[3].errors
    assert (error.kind, error.file, error.line) == ("uninitialized-read", *marked(kernel, "# fault"))
    assert error.message.startswith("on rank 1, collective_permute_implicit reads 16 of 128 elements")


@pytest.mark.parametrize(("used", "faulty"), [(7, False), (8, True)])
def test_unwritten_padding_may_be_reduced_and_discarded(used, faulty):
    def kernel(x, rows):
        src, dst = buffer(x.shape), buffer(x.shape)
        nisa.dma_copy(dst=src[:rows], src=x[:rows])
        ncc.all_reduce([src], [dst], everyone(2), nl.add)
        return returned(dst[:used])

    for launch in sim.run_ranks(kernel, [(X, 8), (Y, 7)]):
        assert [error.message[:10] for error in launch.errors] == ["on rank 1,"] * faulty


def swap_halves(x, half, waits):
    both = buffer((2, *x.shape), space=nl.shared_hbm)
    nisa.dma_copy(dst=both[half], src=x)
    if waits:
        nisa.core_barrier(both, (0, 1))
    return returned(both[1 - half])


def on_stacks(waits=(True,) * 4, **options):
    calls = [(x, rank % 2, each) for rank, (x, each) in enumerate(zip(inputs(len(waits)), waits, strict=True))]
    return sim.run_ranks(swap_halves, calls, **{"nki": "0.7"} | options)


def rules_of(launches):
    return [{error.rule for error in launch.errors} for launch in launches]


def test_at_lnc_1_a_barrier_joins_the_two_ranks_of_an_hbm_stack(monkeypatch):
    assert rules_of(on_stacks()) == [{"unwritten-value-used"}] * 4  # each has scratch of its own
    monkeypatch.setenv("NKI_LNC1_SHARED_HBM", "1")
    launches = on_stacks()
    assert rules_of(launches) == [set()] * 4
    assert_equal([launch.outputs for launch in launches], [inputs(4)[rank ^ 1] for rank in range(4)])
    assert rules_of(on_stacks([True, True, True, False])) == [set(), set(), *[{"unmatched-collective"}] * 2]
    assert all("unordered-read" in rules for rules in rules_of(on_stacks([False] * 2)))
    assert rules_of(on_stacks([True] * 3))[2] == {"unmatched-wait"}
    assert rules_of(on_stacks(nki="0.6")) == [{"barrier-between-ranks"}] * 4


def test_the_manual_s_examples_run(tmp_path):
    page = (Path(__file__).parents[3] / "docs" / "collectives.md").read_text(encoding="utf-8")
    (script := tmp_path / "page.py").write_text("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)))
    sweep = runpy.run_path(str(script))["all_reduce"]
    assert run_case(tmp_path, lambda rng: sweep.function(rng, 4)).status == "passed"
