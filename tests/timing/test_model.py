"""The estimate follows the documented rates, and moves the right way, on the right line."""

import zlib

import numpy as np
import pytest

from tests.timing import kernels
from tests.timing.kernels import estimate, nisa, nl
from trnlab import sim
from trnlab.timing import model_version
from trnlab.timing.results import ENGINES

WIDE = (128, 32768)


def gathered(count, rows, arithmetic=False):
    arrays = np.zeros((1024, 16), np.float32), np.arange(count, dtype=np.int32)[:, None]
    return sim.run(kernels.gather, arrays, {"rows": rows}, arithmetic=arithmetic).estimate


def grew_most(before, after):
    old = {(line.line, line.op): line.busy_us for line in before.lines}
    return max(after.lines, key=lambda line: line.busy_us - old.get((line.line, line.op), 0))


def work_us(result):
    return result.latency_us - result.launch_us


def test_a_large_copy_runs_near_the_documented_bandwidth():
    result = estimate(kernels.copy, WIDE)
    assert result.hbm_bytes == 2 * 128 * 32768 * 4
    assert result.roofline_us == pytest.approx(result.hbm_bytes / (16 * 27_200))
    assert 360_000 < result.hbm_bytes / work_us(result) < 16 * 27_200
    assert (result.bottleneck, result.flops, result.caveats) == ("dma", 0, ())
    assert tuple(result.busy) == ENGINES
    assert 0.8 < result.busy["dma"] < 1


@pytest.mark.parametrize(("dtype", "peak_tflops"), [("bfloat16", 78.64), ("float32", 19.66)])
def test_a_stream_of_matmuls_runs_near_the_peak_for_its_type(dtype, peak_tflops):
    result = estimate(kernels.matmuls, (128, 128), (128, 512), dtype=dtype)
    assert result.flops == 512 * 2 * 128 * 128 * 512
    assert result.roofline_us == pytest.approx(result.flops / peak_tflops / 1e6, rel=1e-3)
    assert result.roofline_us < work_us(result) < result.roofline_us + 10
    assert result.bottleneck == "tensor"
    assert max(result.lines, key=lambda line: line.busy_us).op == "nc_matmul"


@pytest.mark.parametrize("mode", list(nisa.dge_mode), ids=lambda mode: mode.name)
def test_more_and_smaller_transfers_never_cost_less(mode):
    narrower = [estimate(kernels.copy, (128, 8192), width=width, mode=mode) for width in (2048, 256, 128, 64)]
    flatter = [estimate(kernels.copy, (128, 256), width=64, rows=rows, mode=mode) for rows in (128, 32, 16, 8, 1)]
    for results in (narrower, flatter):
        latencies = [result.latency_us for result in results]
        assert latencies == sorted(set(latencies))
        assert results[-1].bottleneck == "dma"
    assert [line.count for line in narrower[-1].lines] == [128, 128]


@pytest.mark.parametrize("width", [32, 2048], ids=["issue-bound", "bandwidth-bound"])
def test_a_load_moved_into_a_loop_costs_time_on_its_line(width):
    before, after = (estimate(kernels.scale, (4096, width), (128, width), hoisted=value) for value in (True, False))
    assert after.latency_us > 1.08 * before.latency_us
    assert grew_most(before, after).text == "nisa.dma_copy(weights, factors)"


def test_fresh_tiles_overlap_where_one_buffer_cannot():
    fresh, single = (estimate(kernels.scale, (4096, 512), (128, 512), one_buffer=value) for value in (False, True))
    assert work_us(single) > 2 * work_us(fresh)


def test_two_cores_share_the_work_and_the_hbm():
    one, both, idle = (estimate(kernels.copy, WIDE, lnc=lnc, cores=n) for lnc, n in [(1, 1), (2, 2), (2, 1)])
    assert idle.latency_us == one.latency_us
    assert both.hbm_bytes / 750_000 < work_us(both) < 0.7 * work_us(one)
    assert [(line.cores, line.count) for line in (both.lines[0], idle.lines[0])] == [(2, 16), (1, 16)]
    assert idle.lines[0].busy_us == pytest.approx(2 * both.lines[0].busy_us)


def test_a_gather_costs_by_its_rows_and_by_its_instructions():
    few, many, split = gathered(256, 128), gathered(1024, 128), gathered(1024, 8)
    assert few.latency_us < many.latency_us < split.latency_us / 3
    assert "src=picked" in grew_most(many, split).text


def test_rows_that_are_skipped_are_not_moved_but_their_descriptors_are_generated():
    def line(index):
        table, ids = np.zeros((1024, 8), np.float32), np.full((128, 1), index, np.int32)
        return next(line for line in sim.run(kernels.gather, (table, ids)).estimate.lines if "src=picked" in line.text)

    assert (line(-1).bytes, line(0).bytes) == (0, 128 * 32)
    assert line(-1).busy_us == line(0).busy_us


def test_skipping_the_arithmetic_gives_the_same_estimate_and_says_what_depends_on_data():
    quick, full = gathered(256, 128), gathered(256, 128, arithmetic=True)
    assert (quick.latency_us, quick.lines, full.caveats) == (full.latency_us, full.lines, ())
    assert "address" in quick.caveats[0]


def test_tiles_that_do_not_fit_go_to_hbm_and_back():
    fits, spills = (estimate(kernels.hold, (count, 128, 4096), count=count) for count in (13, 16))
    assert (fits.hbm_bytes, fits.caveats) == (2 * 13 * 2**21, ())
    assert spills.hbm_bytes == 2 * (16 + 6) * 2**21  # 80% of 208 KiB hold 10 of them
    assert work_us(spills) > 1.1 * work_us(fits) * 16 / 13
    assert sum(line.count for line in spills.lines if line.op == "spill") == 12
    assert "spilling" in spills.caveats[0]


def test_a_tile_that_was_only_loaded_is_loaded_again_and_never_written_out():
    result = estimate(kernels.hold, (16, 128, 4096), count=16, changed=False)
    assert result.hbm_bytes == (2 * 16 + 6) * 2**21


@pytest.mark.parametrize(
    ("names", "switches"),
    [("exp exp log exp", 0), ("square exp relu exp", 0), ("exp exp rsqrt rsqrt", 1), ("exp rsqrt exp rsqrt", 3)],
)
def test_each_change_of_activation_table_costs_a_load(names, switches):
    plain, mixed = (
        estimate(kernels.activations, (128, 512), functions=tuple(getattr(nl, name) for name in text.split()))
        for text in ("copy copy copy copy", names)
    )
    assert mixed.latency_us - plain.latency_us == pytest.approx(1.3 * switches)


def test_the_tensor_engine_starts_slow_gains_speed_steadily_and_slows_again_after_a_rest():
    timeline = estimate(kernels.bursts, (128, 128), (128, 512), dtype="bfloat16", rest=8).timeline
    times = [span.duration_us for span in timeline if span.op == "nc_matmul"]
    for burst in (times[1:128], times[129:]):
        assert burst == sorted(burst, reverse=True)
        assert burst[0] > 1.8 * burst[-1] == pytest.approx(1.8 * 512 / 2400)


@pytest.mark.parametrize(("on_chip", "op", "factor"), [(True, "tensor_copy", 1.5), (False, "dma_copy", 20)])
def test_strided_access_is_slower(on_chip, op, factor):
    dense, strided = (estimate(kernels.every_nth, (128, 4096), step=step, on_chip=on_chip) for step in (1, 8))
    line = grew_most(dense, strided)
    assert strided.latency_us > dense.latency_us
    assert line.op == op
    assert line.busy_us > factor * next(old.busy_us for old in dense.lines if (old.line, old.op) == (line.line, op))


def test_a_barrier_makes_a_core_wait_for_the_other():
    free, ordered = (estimate(kernels.relay, (128, 4096), lnc=2, barrier=value) for value in (False, True))
    assert ordered.latency_us - free.latency_us > 0.9 * 16 * 4096 / 1200


def test_the_iterations_of_a_device_loop_do_not_overlap():
    unrolled, looped = (estimate(kernels.loop, (128, 512), on_device=value) for value in (False, True))
    assert work_us(looped) > 2 * work_us(unrolled)


def test_other_chips_follow_their_bandwidth_and_are_marked_unchecked():
    trn1, trn2, trn3 = (estimate(kernels.copy, WIDE, target=target) for target in ("trn1", "trn2", "trn3"))
    assert trn1.latency_us > trn2.latency_us > trn3.latency_us
    assert "trn1" in trn1.caveats[0]
    assert "trn3" in trn3.caveats[0]


def test_a_kernel_with_no_instruction_costs_its_launch_and_one_that_stops_has_no_estimate():
    empty = estimate(kernels.nki.jit(lambda x: x), (1, 1))
    assert (empty.latency_us, empty.lines, set(empty.busy.values())) == (empty.launch_us, (), {0})
    assert sim.run(kernels.copy, (np.zeros((128, 8), np.float32),), {"width": 0}).estimate is None


def test_a_line_keeps_its_text_whatever_its_layout():
    (line, _) = estimate(kernels.copy, WIDE).lines
    assert (line.function, line.file, line.bytes) == ("copy", kernels.__file__, 128 * 32768 * 4)
    assert line.text == "nisa.dma_copy(dst=block, src=x[row:row + rows, start:start + width], dge_mode=mode)"


PINNED = ("4.5e7f654a", "4.49346fdc", "4.e76618e7", 1042491203)
"""Each chip's version, and a checksum of the estimates below. If only that moves, raise `costs.REVISION`."""


def test_the_version_changes_whenever_the_numbers_do():
    results = [gathered(512, 32), estimate(kernels.relay, (128, 512), lnc=2, barrier=True)]
    for target in sim.TARGETS:
        results += [
            estimate(kernels.copy, (128, 1024), width=256, rows=16, target=target),
            estimate(kernels.scale, (1024, 512), (128, 512), hoisted=False, target=target),
            estimate(kernels.matmuls, (128, 128), (128, 512), count=32, target=target),
            estimate(kernels.hold, (17, 128, 4096), count=17, target=target),
            estimate(kernels.every_nth, (128, 4096), step=8, on_chip=True, target=target),
            estimate(kernels.loop, (128, 512), on_device=True, target=target),
            *(estimate(kernels.assortment, (128, 512), dtype=t, target=target) for t in ("float32", "bfloat16")),
        ]
    numbers = [(result.latency_us, [line.busy_us for line in result.lines]) for result in results]
    found = (*map(model_version, ("trn1", "trn2", "trn3")), zlib.crc32(repr(numbers).encode()))
    assert found == PINNED, f"pin {found}"
