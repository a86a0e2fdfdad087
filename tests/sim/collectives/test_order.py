"""Calls of one form in another order on one rank, and the working kernels that resemble them."""

import numpy as np
import pytest

from tests.sim.collectives.staging import buffer, everyone, inputs, ncc, nisa, nl, returned, staged, summed
from trnlab import sim

GROUP = everyone(3)
XS, YS = inputs(3), inputs(4)[:3]


def buffers_of_one_line(x, y, order):
    buffers = [staged(x[index : index + 1]) for index in range(3)]
    for index in order:
        ncc.all_reduce([buffers[index]], [buffers[index]], GROUP, nl.add)


def rows_of_one_buffer(x, y, order):
    src, dst = staged(x), buffer((3, 3, 16))
    for index in order:
        ncc.all_gather([src[index : index + 1]], [dst[index]], GROUP, 0)


def through_a_helper(x, y, order):
    for index in order:
        summed((x, y, nl.add(nl.load(x), nl.load(y)))[index], GROUP, nl.sbuf)


def through_one_buffer(x, y, order):
    both = buffer(x.shape)
    for index in order:
        nisa.dma_copy(dst=both, src=(x, y, x)[index])
        ncc.all_reduce([both], [both], GROUP, nl.add)


def in_a_device_branch(x, y, order):
    src, dst = staged(x), buffer((3, *x.shape))

    def reduce_all(order):
        for index in order:
            ncc.all_reduce([src], [dst[index]], GROUP, nl.add)

    nl.if_else(ncc.rank_id(), lambda: reduce_all(order), lambda: reduce_all((0, 1, 2)))


@pytest.mark.parametrize("lnc", [1, 2])
@pytest.mark.parametrize("order", [(0, 1, 2), (1, 0, 2), (1, 2, 0)])
@pytest.mark.parametrize(
    "kernel", [buffers_of_one_line, rows_of_one_buffer, through_a_helper, through_one_buffer, in_a_device_branch]
)
def test_another_order_is_an_error_on_every_rank(kernel, order, lnc):
    launches = sim.run_ranks(kernel, list(zip(XS, YS, [(0, 1, 2), (0, 1, 2), order], strict=True)), lnc=lnc)
    expected = [("deadlock", "collective-order")] * (order != (0, 1, 2))
    for launch in launches:
        assert [(error.kind, error.rule) for error in launch.errors] == expected
        assert all("meets rank 2's call at line" in error.message for error in launch.errors)


def test_each_rank_may_broadcast_in_turn_while_the_others_bring_zeros():
    def kernel(x, rank):
        data, zeros, dst = staged(x), staged(nl.zeros(x.shape, x.dtype)), buffer(x.shape)
        out = buffer((3, *x.shape))
        for root in range(3):
            ncc.all_reduce([data if root == rank else zeros], [dst], GROUP, nl.add)
            nisa.dma_copy(dst=out[root], src=dst)
        return returned(out)

    for launch in sim.run_ranks(kernel, list(zip(XS, range(3), strict=True)), nki="0.7"):
        assert launch.findings == []
        np.testing.assert_array_equal(launch.outputs, XS)


def test_ranks_may_make_the_same_calls_on_lines_of_their_own():
    def kernel(x, y, is_first):
        if is_first:
            return summed(x, GROUP), summed(y, GROUP)
        return summed(x, GROUP), summed(y, GROUP)

    for launch in sim.run_ranks(kernel, list(zip(XS, YS, (True, False, False), strict=True)), nki="0.7"):
        assert launch.findings == []
        np.testing.assert_array_equal(launch.outputs, (sum(XS), sum(YS)))
