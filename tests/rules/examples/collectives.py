"""Examples for the rules of collectives. Each kernel runs on several ranks, and the findings are the last rank's."""

import inspect
import os
from unittest import mock

import numpy as np

from tests.rules.pairs import EXAMPLES, Example, faulty_line, find
from tests.sim.collectives.staging import buffer, everyone, inputs, ncc, nisa, nl, returned, staged
from trnlab import sim

PAIR, FOUR = everyone(2), everyone(4)


def example(rule, ranks=2, lenient=False, shares_hbm=False, **options):
    """Decorates `kernel(x, bad)`, or `kernel(x, bad, odd)` if only the last rank is to be odd."""

    def add(kernel):
        def findings(bad, folder):
            count = len(inspect.signature(kernel).parameters)
            calls = [(x, bad, bad and rank == ranks - 1)[:count] for rank, x in enumerate(inputs(ranks))]
            with mock.patch.dict(os.environ, NKI_LNC1_SHARED_HBM=str(int(shares_hbm))):
                return sim.run_ranks(kernel, calls, **{"nki": "0.7"} | options)[-1].findings

        EXAMPLES.append(Example(find(rule), findings, faulty_line(kernel), lenient))

    return add


def plan(ranks=2, count=4, rows=3):
    values = np.zeros((rows, ranks), np.uint32)
    values[0] = count
    return staged(nl.shared_constant(values))


@example("collective-overlap")
def permute_in_place(x, bad):
    both = buffer((16, 16))
    nisa.dma_copy(dst=both[:8], src=x)
    ncc.collective_permute([both[:8]], [both[7:15] if bad else both[8:]], ((0, 1), (1, 0)))  # fault


@example("metadata-in-use")
def counts_after_prepare(x, bad):
    metadata, src = plan(), buffer(x.shape)
    prepared = ncc.all_to_all_v_prepare([src], [buffer(x.shape)], PAIR, metadata)
    nisa.dma_copy(dst=metadata if bad else src, src=plan(count=2) if bad else x)  # fault
    ncc.all_to_all_v_trigger(prepared)


@example("read-before-trigger")
def early_read(x, bad):
    src, dst = staged(x), staged(x)
    prepared = ncc.all_to_all_v_prepare([src], [dst], PAIR, plan())
    nl.load(dst if bad else src)  # fault
    ncc.all_to_all_v_trigger(prepared)


@example("collective-on-both-cores", lnc=2)
def two_results_in_one_place(x, bad):
    core, dst = nl.program_id(0), buffer((2, 1, 16), space=nl.shared_hbm)
    ncc.all_reduce([staged(x[core : core + 1])], [dst[0 if bad else core]], PAIR, nl.add)  # fault


@example("barrier-between-ranks", nki="0.6")
def barrier_at_lnc_1(x, bad):
    if bad:
        nisa.core_barrier(buffer(x.shape, space=nl.shared_hbm), (0, 1))  # fault


@example("collective-order")
def swapped_buffers(x, bad, odd):
    first = staged(x)
    second = staged(x)
    for each in (second, first) if odd else (first, second):
        ncc.all_reduce([each], [each], PAIR, nl.add)  # fault


@example("collective-order", lenient=True)
def swapped_permutes(x, bad, odd):
    dsts = buffer((2, *x.shape))
    for index in (1, 0) if odd else (0, 1):
        ncc.collective_permute([staged(x)], [dsts[index]], ((0, 1), (1, 0)))  # fault


@example("groups-differ", ranks=4)
def other_group(x, bad, odd):
    group = ncc.ReplicaGroup([[0, 1], [2, 3]]) if odd else FOUR
    ncc.all_reduce([staged(x)], [buffer(x.shape)], group, nl.add)  # fault


@example("unmatched-collective")
def skipped(x, bad, odd):
    if not odd:
        ncc.all_reduce([staged(x)], [buffer(x.shape)], PAIR, nl.add)  # fault


@example("unmatched-collective")
def other_order(x, bad, odd):
    if odd:
        ncc.all_gather([staged(x)], [buffer((16, 16))], PAIR, 0)  # fault
    ncc.all_reduce([staged(x)], [buffer(x.shape)], PAIR, nl.add)
    if not odd:
        ncc.all_gather([staged(x)], [buffer((16, 16))], PAIR, 0)


@example("unmatched-collective")
def two_reductions_in_another_order(x, bad, odd):
    if odd:
        ncc.all_reduce([staged(x[:1])], [buffer((1, 16))], PAIR, nl.add)  # fault
    ncc.all_reduce([staged(x)], [buffer(x.shape)], PAIR, nl.add)
    if not odd:
        ncc.all_reduce([staged(x[:1])], [buffer((1, 16))], PAIR, nl.add)


@example("unmatched-collective")
def one_line_in_another_order(x, bad, odd):
    small = staged(x[:1])
    large = staged(x)
    for each in (small, large) if odd else (large, small):
        ncc.all_reduce([each], [each], PAIR, nl.add)  # fault


@example("unmatched-collective")
def more_trips_on_one_rank(x, bad, odd):
    both = staged(x)

    def body(_):
        ncc.all_reduce([both], [both], PAIR, nl.add)  # fault

    nl.fori_loop(0, ncc.rank_id() + 1 if bad else 2, body)


@example("unmatched-collective", lnc=2)
def cores_call_different_collectives(x, bad):
    src, dst = buffer(x.shape, space=nl.shared_hbm, name="src"), buffer(x.shape, space=nl.shared_hbm, name="dst")
    group = ncc.ReplicaGroup([[0], [1]]) if nl.program_id(0) and bad else PAIR
    ncc.all_reduce([src], [dst], group, nl.add)  # fault


@example("integer-reduction")
def integers(x, bad):
    both = staged(nl.zeros(x.shape, nl.int32 if bad else nl.int16))
    ncc.all_reduce([both], [both], PAIR, nl.add)  # fault


@example("types-differ-by-rank")
def other_type(x, bad, odd):
    both = staged(nl.zeros(x.shape, nl.bfloat16 if odd else nl.float16))
    ncc.all_reduce([both], [both], PAIR, nl.add)  # fault


@example("same-dtype")
def converting(x, bad):
    ncc.all_gather([staged(x)], [buffer((16, 16), nl.bfloat16 if bad else nl.float32)], PAIR, 0)  # fault


@example("arguments-differ-by-rank")
def other_operator(x, bad, odd):
    ncc.all_reduce([staged(x)], [buffer(x.shape)], PAIR, nl.maximum if odd else nl.add)  # fault


@example("channel-ids")
def channel_one(x, bad):
    ncc.collective_permute_implicit([[staged(x)]], [[buffer(x.shape)]], PAIR, [1 if bad else 0])  # fault


@example("collective-axis")
def columns_in_hbm(x, bad):
    space = nl.private_hbm if bad else nl.sbuf
    ncc.all_gather([staged(x, space)], [buffer((8, 32), space=space)], PAIR, 1)  # fault


@example("collective-metadata")
def a_row_short(x, bad):
    ncc.all_to_all_v([staged(x)], [buffer(x.shape)], PAIR, plan(rows=2 if bad else 3))  # fault


@example("collective-operands")
def no_list(x, bad):
    ncc.all_reduce(staged(x) if bad else [staged(x)], [buffer(x.shape)], PAIR, nl.add)  # fault


@example("missing-rank")
def too_few_ranks(x, bad):
    ncc.all_reduce([staged(x)], [buffer(x.shape)], FOUR if bad else PAIR, nl.add)  # fault


@example("open-permute")
def one_way(x, bad):
    ncc.collective_permute([staged(x)], [buffer(x.shape)], [(0, 1)] if bad else [(0, 1), (1, 0)])  # fault


@example("rank-outside-group", ranks=3)
def left_out(x, bad):
    ncc.all_reduce([staged(x)], [buffer(x.shape)], PAIR if bad else everyone(3), nl.add)  # fault


@example("replica-group")
def in_two_lists(x, bad):
    ncc.all_reduce([staged(x)], [buffer(x.shape)], ncc.ReplicaGroup([[0, 1], [1]]) if bad else PAIR, nl.add)  # fault


@example("unpaired-prepare")
def never_triggered(x, bad):
    prepared = ncc.all_to_all_v_prepare([staged(x)], [buffer(x.shape)], PAIR, plan())  # fault
    if not bad:
        ncc.all_to_all_v_trigger(prepared)


@example("collective-counts")
def past_the_source(x, bad):
    ncc.all_to_all_v([staged(x[:1])], [buffer(x.shape)], PAIR, plan(count=17 if bad else 16))  # fault


@example("collective-counts")
def past_its_slot(x, bad):
    ncc.all_to_all_v([staged(x)], [buffer(x.shape)], PAIR, plan(count=65 if bad else 64))  # fault


@example("collective-shape")
def gathered_sideways(x, bad):
    ncc.all_gather([staged(x)], [buffer((8, 32) if bad else (2, 8, 16))], PAIR, 0)  # fault


@example("collective-shape")
def indivisible(x, bad):
    ncc.reduce_scatter([staged(x[: 7 if bad else 6])], [buffer((3, 16))], PAIR, 0, nl.add)  # fault


@example("shapes-differ-by-rank")
def other_shape(x, bad, odd):
    both = staged(x[:4] if odd else x)
    ncc.all_reduce([both], [both], PAIR, nl.add)  # fault


@example("collective-tile-axes")
def three_axes(x, bad):
    both = nl.zeros((8, 4, 4) if bad else (8, 16), nl.float32)
    ncc.all_reduce([both], [both], PAIR, nl.add)  # fault


@example("collective-tile-width")
def one_column(x, bad):
    both = nl.zeros((8, 1 if bad else 2), nl.float32)
    ncc.all_reduce([both], [both], PAIR, nl.add)  # fault


@example("collective-topology", ranks=8)
def half_a_chip(x, bad):
    group = ncc.ReplicaGroup.from_partition_op(8, ncc.rg_partition_op.div, 4 if bad else 8)
    ncc.all_to_all([staged(x)], [buffer(x.shape)], group, 0)  # fault


@example("collective-on-argument")
def from_the_argument(x, bad):
    ncc.collective_permute([x if bad else staged(x)], [buffer(x.shape)], ((0, 1), (1, 0)))  # fault


@example("collective-on-result")
def into_the_result(x, bad):
    dst = buffer(x.shape, space=nl.shared_hbm)
    ncc.all_reduce([staged(x)], [dst], PAIR, nl.add)  # fault
    return dst if bad else returned(dst)


@example("collective-space")
def from_psum(x, bad):
    src = nl.zeros(x.shape, nl.float32, nl.psum if bad else nl.sbuf)
    ncc.all_reduce([src], [buffer(x.shape, space=nl.sbuf)], PAIR, nl.add)  # fault


@example("collective-space")
def from_sbuf_to_hbm(x, bad):
    ncc.all_reduce([staged(x, nl.sbuf if bad else nl.private_hbm)], [buffer(x.shape)], PAIR, nl.add)  # fault


@example("collective-space")
def permute_in_sbuf(x, bad):
    space = nl.sbuf if bad else nl.private_hbm
    ncc.collective_permute([staged(x, space)], [buffer(x.shape, space=space)], ((0, 1), (1, 0)))  # fault


@example("mixed-hbm")
def two_kinds_of_destination(x, bad):
    dsts = [buffer(x.shape), buffer(x.shape, space=nl.shared_hbm if bad else nl.private_hbm)]
    ncc.all_reduce([staged(x), staged(x)], dsts, PAIR, nl.add)  # fault


def shared_source(x, bad):
    src = buffer(x.shape, space=nl.shared_hbm if bad else nl.private_hbm)
    ncc.all_reduce([src], [buffer(x.shape)], PAIR, nl.add)  # fault


example("shared-source", lenient=True)(shared_source)
example("shared-source", shares_hbm=True)(shared_source)
