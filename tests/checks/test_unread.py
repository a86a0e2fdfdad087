"""Work whose result nothing reads."""

import numpy as np
import pytest

from tests.timing.kernels import nisa, nl, tile
from trnlab import sim, trace


def run(extra, lnc=1, buffer=nl.shared_hbm):
    """`extra(block)` runs between a load and its store."""

    def kernel(x):
        out, block = tile(x.shape, buffer=buffer), nl.load(x)
        extra(block)
        nl.store(out, block)
        return out

    launch = sim.run(kernel, (np.ones((32, 64), np.float32),), lnc=lnc)
    assert launch.errors == []
    return launch


def chain(block):
    nl.reciprocal(nl.exp(block))


def overwritten(block):
    spare = nl.exp(block)
    nisa.reciprocal(spare, block)
    nisa.tensor_copy(block, spare)


def half_read(block):
    spare = tile(block.shape)
    nisa.reciprocal(spare[:, :32], block[:, :32])
    nisa.activation(spare[:, 32:], nl.exp, block[:, 32:])
    nisa.tensor_copy(block[:, :32], spare[:, :32])


def scratch(block):
    nl.store(tile(block.shape, buffer=nl.private_hbm), block)


def only_the_sum(block):
    nisa.activation_reduce(tile(block.shape), nl.exp, block, nl.add, block[:, :1])


def through_the_accumulator(block):
    for command, total in [(nisa.reduce_cmd.reset_reduce, None), (nisa.reduce_cmd.reduce, block[:, :1])]:
        nisa.activation(tile(block.shape), nl.exp, block, reduce_op=nl.add, reduce_res=total, reduce_cmd=command)


def through_an_alias(block):
    nisa.reciprocal(tile(block.shape, address=(0, 0)), block)
    nisa.tensor_copy(block, tile(block.shape, address=(0, 0)))


def under_a_gather(block):
    """A row that is skipped keeps what it held."""
    table, rows = nl.shared_constant(np.ones((32, 64), np.float32)), nl.exp(block)
    picked = table.ap([[64, 32], [1, 64]], vector_offset=nl.zeros((32, 1), nl.int32), indirect_dim=0)
    nisa.dma_copy(rows, picked, oob_mode=nisa.oob_mode.skip)
    nisa.tensor_copy(block, rows)


def carried_in_a_loop(block):
    carried = nl.copy(block)

    def iteration(_):
        nisa.tensor_copy(block, carried)
        nisa.reciprocal(carried, block)

    nl.fori_loop(0, 2, iteration)


def for_a_loop_that_is_not_entered(block):
    inverse, trips = nl.reciprocal(block), nisa.register_alloc()
    nisa.register_load(trips, nl.zeros((1, 1), nl.int32))

    def iteration(_):
        nisa.tensor_copy(block, inverse)

    nl.fori_loop(0, trips, iteration)


@pytest.mark.parametrize(
    ("extra", "dropped"),
    [
        (chain, ["activation", "reciprocal"]),
        (overwritten, ["activation"]),
        (half_read, ["activation"]),
        (scratch, ["dma_copy"]),
        (only_the_sum, []),
        (through_the_accumulator, []),
        (through_an_alias, []),
        (under_a_gather, []),
        (carried_in_a_loop, []),
        (for_a_loop_that_is_not_entered, []),
    ],
)
def test_unread_work_is_dropped_with_one_warning_where_it_ends(extra, dropped):
    launch = run(extra)
    assert [launch.trace.instructions[position].op for position in launch.trace.unread] == dropped
    assert trace.from_bytes(launch.trace.to_bytes()).unread == launch.trace.unread
    found = [(each.severity, each.stack[-1].function) for each in launch.findings if each.rule == "unread-result"]
    assert found == [("warning", extra.__name__)] * bool(dropped)


def test_a_needless_memset_is_dropped_without_a_warning():
    launch = run(lambda block: nisa.memset(tile(block.shape), 0.0))
    assert "unread-result" not in {finding.rule for finding in launch.findings}
    assert launch.trace.unread == [1]


def test_each_cores_copy_of_a_private_output_is_a_result():
    assert run(lambda _: None, lnc=2, buffer=nl.private_hbm).trace.unread == []


def test_a_written_argument_is_a_result_and_a_launch_with_none_is_priced_whole():
    def kernel(x, stores):
        result = nl.exp(nl.load(x))
        nl.reciprocal(result)
        if stores:
            nl.store(x, result)

    assert [sim.run(kernel, (np.ones((8, 8), np.float32), n)).trace.unread for n in (1, 0)] == [[2], []]
