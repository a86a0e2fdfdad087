"""The critical path, and the range that follows from it."""

from dataclasses import replace

import numpy as np
import pytest

from tests.timing import kernels
from tests.timing.kernels import estimate, nl
from trnlab import sim, timing
from trnlab.timing.critical import critical_path
from trnlab.timing.graph import build_graph
from trnlab.timing.pricing import Kinds, price_kinds
from trnlab.timing.schedule import run_schedule

TRN2 = timing.cost_table("trn2")
BOUND = {
    "launch": (kernels.copy, [(128, 64)], {"width": 64}),
    "dma": (kernels.copy, [(128, 16384)], {}),
    "tensor": (kernels.matmuls, [(128, 128), (128, 512)], {"count": 64}),
    "compute": (kernels.activations, [(128, 4096)], {"functions": (nl.exp,) * 16}),
    "waits": (kernels.activations, [(128, 64)], {"functions": (nl.exp,) * 64}),
    "spills": (kernels.hold, [(16, 128, 4096)], {"count": 16}),
}


@pytest.mark.parametrize("bound", BOUND)
def test_the_range_is_that_of_kernels_with_the_same_bound(bound):
    kernel, shapes, switches = BOUND[bound]
    found = estimate(kernel, *shapes, **switches)
    ends = [found.latency_us * TRN2.ranges[bound][end] for end in ("low", "high")]
    assert (found.path_mostly, [found.low_us, found.high_us]) == (bound, pytest.approx(ends))


@pytest.mark.parametrize("lnc", [1, 2])
@pytest.mark.parametrize("bound", BOUND)
def test_the_critical_path_adds_up_to_the_end(bound, lnc):
    kernel, shapes, switches = BOUND[bound]
    arrays = [np.zeros(shape, np.float32) for shape in shapes]
    kinds = Kinds(build_graph(sim.run(kernel, arrays, switches, lnc, arithmetic=False).trace, TRN2.chip), TRN2)
    prices = price_kinds(kinds, TRN2)
    schedule = run_schedule(kinds.graph, prices, TRN2.chip)
    times = [link.us for link in critical_path(prices.of_tasks(), schedule)]
    assert (sum(times), min(times) > -1e-9) == (pytest.approx(schedule.end_us), True)


def width(found):
    return found.high_us / found.low_us


def test_the_range_is_wider_on_unchecked_chips_and_instructions():
    trn1, trn2, trn3 = (estimate(kernels.copy, (128, 16384), target=target) for target in ("trn1", "trn2", "trn3"))
    gather = sim.run(kernels.gather, (np.zeros((64, 8), np.float32), np.zeros((8192, 1), np.int32))).estimate
    assert {found.path_mostly for found in (trn1, trn2, trn3, gather)} == {"dma"}
    assert width(trn1) == pytest.approx(width(trn2) * 1.5**2)
    assert width(trn2) < min(width(trn3), width(gather)) < width(trn1)


def test_a_range_is_no_part_of_the_version():
    assert replace(TRN2, ranges={}).version == TRN2.version
