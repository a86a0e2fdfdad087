"""Cases whose arguments and references are given by rank."""

import numpy as np
import pytest

import trnlab
from tests.sim.collectives.staging import everyone, inputs, nisa, nl, returned, staged, summed
from trnlab import ByRank, trace
from trnlab.backends.launches import price_traces, trace_artifact
from trnlab.backends.simulator import Simulator
from trnlab.sim import nki

XS = inputs(3)
TOTAL = sum(XS)


@nki.jit
def sum_and_own(x, group, copies=1):
    own = x
    for _ in range(copies):
        own = staged(own)
    return summed(own, group), returned(own)


def case(reference, kernel=sum_and_own, **fields):
    return lambda: trnlab.Case(kernel=kernel, args=(ByRank(XS), everyone(3)), reference=reference, **fields)


def by_rank(xs, group):
    return [(sum(xs), x) for x in xs]


def test_every_rank_is_held_to_its_own_reference(run):
    result = run(case(by_rank, atol=(0.1, 0), output_dtype=("float32", "float32")))
    assert (result.status, result.metrics["ranks"], result.metrics["launches"]) == ("passed", 3, 1)
    wrong = run(case(lambda xs, group: [(sum(xs), x) for x in (xs[0], xs[1], xs[0])]))
    assert (wrong.status, wrong.message[:12]) == ("failed", "output[2][1]")


def test_one_array_stands_for_every_rank(run):
    assert run(case(lambda xs, group: sum(xs), nki.jit(summed))).status == "passed"
    assert run(case(lambda xs, group: [sum(xs)], nki.jit(summed))).status == "failed"


@pytest.mark.parametrize("ranks", [2, 3])
def test_one_tuple_stands_for_every_rank_s_outputs(run, ranks):
    @nki.jit
    def kernel(x, y):
        return summed(x, everyone(ranks)), returned(y)

    def with_reference(reference):
        return run(lambda: trnlab.Case(kernel=kernel, args=(ByRank(XS[:ranks]), TOTAL), reference=reference))

    assert with_reference(lambda xs, y: (sum(xs), y)).status == "passed"
    assert with_reference(lambda xs, y: (sum(xs), -y)).message.startswith("output[0][1] is wrong")


def test_a_tolerance_by_rank(run):
    def off_on_rank_1(xs, group):
        return [TOTAL, TOTAL + 0.25, TOTAL]

    assert run(case(off_on_rank_1, nki.jit(summed), atol=ByRank([0, 0.5, 0]))).status == "passed"
    assert run(case(off_on_rank_1, nki.jit(summed), atol=ByRank([0.5, 0, 0.5]))).status == "failed"


def test_the_slowest_rank_gives_the_estimate_the_profile_and_the_trace(run):
    even = run(case(by_rank))
    uneven = run(case(by_rank, kwargs={"copies": ByRank([1, 40, 1])}), Simulator())
    assert uneven.metrics["estimated_latency_us"] > even.metrics["estimated_latency_us"]
    assert max(line.count for line in uneven.profile) >= 40
    (stored,) = (trace.load(uneven.artifacts[trace_artifact(digest)]) for digest in uneven.traces)
    assert stored.rank == 1
    assert price_traces([stored]).metrics["estimated_latency_us"] == uneven.metrics["estimated_latency_us"]


def test_launches_of_a_function_add_up_and_its_ranks_do_not(run):
    def twice(xs, group):
        once = nki.jit(summed)(xs, group)
        return nki.multi_rank_simulate(summed, world_size=3, per_rank_inputs=[((x, group), {}) for x in once])

    one, two = run(case(lambda *_: TOTAL, nki.jit(summed))), run(case(lambda *_: [3 * TOTAL] * 3, twice))
    assert (two.status, two.metrics["launches"]) == ("passed", 2)
    assert two.metrics["estimated_latency_us"] == pytest.approx(2 * one.metrics["estimated_latency_us"])


def test_a_finding_on_one_rank_fails_the_case_and_names_the_rank(run):
    @nki.jit
    def kernel(x, group, rows):
        out = nl.ndarray(x.shape, dtype=x.dtype, buffer=nl.shared_hbm)
        nisa.dma_copy(dst=out[:rows], src=x[:rows])
        return out

    result = run(case(lambda xs, group: xs, kernel, kwargs={"rows": ByRank([8, 8, 7])}))
    assert result.status == "failed"
    assert [finding.message[:13] for finding in result.findings] == ["rank 2: 16 of"]


def test_a_rank_that_overwrites_a_common_input_fails(run):
    @nki.jit
    def kernel(x, group, common):
        nisa.dma_copy(dst=common, src=x)
        return summed(x, group)

    result = run(case(lambda *_: TOTAL, kernel, kwargs={"common": np.zeros_like(TOTAL)}))
    assert [finding.kind for finding in result.findings] == ["overwritten-input"]
