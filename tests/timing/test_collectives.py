"""The price of collectives, and their place in the schedule."""

import numpy as np
import pytest

from tests.sim.collectives.staging import everyone, inputs, summed
from tests.timing.published_collectives import KB, MB, PUBLISHED, SET_FROM, Point, estimated_us
from trnlab import sim
from trnlab.sim.nki import language as nl
from trnlab.timing.tracks import lay_out


@pytest.mark.parametrize("point", PUBLISHED, ids=str)
def test_published_times_are_met(point):
    factor = 1.2 if point in SET_FROM else 2.2
    assert 1 / factor < estimated_us(point) / point.measured_us < factor


def test_nothing_crosses_the_links_faster_than_they_carry():
    nbytes, chips = 4 * MB, 16
    arriving = 4 * (chips - 1) * nbytes  # at each chip, once for its four ranks
    assert estimated_us(Point("trn2", "all_gather", "hbm", 4 * chips, nbytes, 0)) > arriving / 1_024_000


def estimate_of(ranks, lnc, space):
    return sim.run_ranks(summed, [(x, everyone(ranks), space) for x in inputs(ranks, (128, 32))], lnc=lnc)[0].estimate


def test_a_collective_has_a_track_a_line_and_a_share_of_its_own():
    estimate = estimate_of(4, 2, nl.shared_hbm)
    (line,) = (line for line in estimate.lines if line.engine == "collective")
    assert (line.op, line.bytes // line.count, estimate.bottleneck) == ("all_reduce", 16 * KB, "collective")
    assert [track.core for track in lay_out([estimate], 1000) if track.engine == "collective"] == [0, 1]


@pytest.mark.parametrize(("ranks", "lnc", "is_backed"), [(4, 2, True), (4, 1, False), (16, 2, False)])
def test_a_price_that_no_measurement_backs_has_a_caveat(ranks, lnc, is_backed):
    together, *unbacked = estimate_of(ranks, lnc, nl.shared_hbm).caveats
    assert "as if all ranks reached them together" in together
    assert unbacked == [f"no published measurement backs the price of all_reduce among {ranks} ranks at LNC {lnc}"] * (
        not is_backed
    )


def test_the_ring_s_matmuls_overlap_its_permutes():
    sim.install()
    from trnlab_kernels.tensor_parallel import ring_gather_matmul

    x = np.zeros((512, 512), "bfloat16")
    timeline = sim.run_ranks(ring_gather_matmul, [(x, x, 3)] * 3, arithmetic=False)[0].estimate.timeline
    permutes = [span for span in timeline if span.engine == "collective"]
    assert len(permutes) == 2
    for permute in permutes:
        assert any(s.engine == "tensor" and 0 < s.start_us - permute.start_us < permute.duration_us for s in timeline)
