"""The time of single instructions, worked out by hand from trn2's cost table with round constants."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from tests.timing.kernels import nisa, nl, tile
from trnlab import sim, timing

LAUNCH_US = 7.5
ENGINE_BYTES_PER_US = 27_200 * 0.95
HARDWARE, VECTOR = nisa.dge_mode.hwdge, nisa.engine.vector
BF16, U32 = nl.bfloat16, nl.uint32


TRN2 = timing.cost_table("trn2")
ROUND = replace(
    TRN2.chip,
    launch_us=LAUNCH_US,
    access_cycles=60,
    dependent_cycles=100,
    semaphore_us=0.15,
    software_issue_us=0.65,
    hardware_issue_us=0.6,
    least_issue_us=0.1,
    run_time_offset_us=0.5,
    index_us=0.65 / 128,
    dma_efficiency=0.95,
    descriptor_us=0.012,
    hbm_efficiency=1,
    hbm_run_bytes=0,
    dma_latency_us=0.9,
    software_latency_us=0.25,
)


def run(body, *arrays, **constants):
    launch = sim.run(body, arrays, arithmetic=False)
    assert launch.exception is None
    costs = replace(TRN2, chip=replace(ROUND, **constants))
    return SimpleNamespace(trace=launch.trace, estimate=timing.estimate(launch.trace, costs))


def hbm(shape, dtype=nl.float32):
    return tile(shape, dtype, nl.private_hbm)


def spans(body, engine, *arrays):
    return [span for span in run(body, *arrays).estimate.timeline if span.engine == engine]


GPSIMD = {
    "iota": (lambda: nisa.iota(tile((16, 100)), [[1, 100]], 0), 150 + 100),
    "gather": (lambda: nisa.nc_n_gather(tile((16, 1025)), tile((16, 300)), tile((16, 1025), U32)), 3 * 150 + 1325),
    "partition sum": (lambda: nisa.tensor_partition_reduce(tile((1, 100)), nl.add, tile((40, 100))), 150 + 3 * 100),
    "topk": (lambda: nisa.topk(tile((16, 8), BF16), tile((16, 8), U32), tile((16, 16), BF16), 200), 4 * 200 + 8),
    "rsqrt": (lambda: nisa.tensor_scalar(tile((16, 100)), tile((16, 100)), nl.rsqrt, 0.0), 150 + 4 * 100),
}


@pytest.mark.parametrize(("body", "cycles"), GPSIMD.values(), ids=GPSIMD.keys())
def test_a_gpsimd_instruction_takes_the_cycles_of_its_formula_and_moves_no_bytes(body, cycles):
    (line,) = run(body).estimate.lines
    assert (line.engine, line.busy_us, line.bytes, line.calls) == ("gpsimd", pytest.approx(cycles / 1200), 0, ())


def test_an_instruction_that_counts_no_operand_takes_its_start_up(tmp_path):
    (table := tmp_path / "mine.toml").write_text('chip = "trn2"\nvector.set_rng_seed.start_cycles = 900')
    estimate = timing.estimate(run(lambda: nisa.set_rng_seed(tile((1, 1), U32))).trace, table)
    assert estimate.lines[0].busy_us == pytest.approx((900 + 15) / 960)


def test_the_iterations_of_one_line_are_each_priced_by_their_own_operands():
    def body():
        for size, step in [(100, 1), (200, 1), (200, 4), (200, 5), (100, 1)]:
            nisa.memset(tile((8, size * step, 1))[:, ::step], 1.0, VECTOR)

    cycles = [100, 200, 200, 2 * 200, 100]  # a stride of over 16 bytes halves the rate
    assert [960 * span.duration_us - 60 for span in spans(body, "vector")] == pytest.approx(cycles)


def test_an_engine_waits_100_cycles_for_its_own_result_and_another_a_semaphore_more():
    def body():
        block = tile((8, 1140))
        nisa.memset(block, 1.0, VECTOR)
        nisa.memset(block, 2.0, VECTOR)
        nisa.activation(block, nl.exp, block)

    first, second, third = (span.start_us - LAUNCH_US for span in run(body).estimate.timeline)
    assert (first, second, third) == pytest.approx((0, 1300 / 960, 2600 / 960 + 0.15))


def matmul(dtype, rows=128, columns=512, **options):
    nisa.nc_matmul(
        tile((rows, columns), buffer=nl.psum), tile((128, rows), dtype), tile((128, columns), dtype), **options
    )


@pytest.mark.parametrize(
    ("dtype", "options", "cycles", "least_cycles"),
    [
        ("bfloat16", {}, 512, 512),
        ("float16", {}, 512, 512),
        ("float8_e5m2", {}, 512, 256),
        ("float32", {}, 4 * 512, 4 * 512),
        ("float32", {"is_moving_onezero": True}, 2 * 512, 2 * 512),
        ("float32", {"is_stationary_onezero": True}, 2 * 512, 2 * 512),
        ("float32", {"rows": 32}, 4 * 512, 512),
        ("bfloat16", {"columns": 8}, 64, 8),
        ("bfloat16", {"columns": 8, "rows": 16}, 16, 1),
    ],
)
def test_a_matmul_and_its_roofline_follow_its_type_and_size(dtype, options, cycles, least_cycles):
    estimate = run(lambda: matmul(dtype, **options)).estimate
    assert (estimate.lines[0].busy_us, estimate.roofline_us) == pytest.approx((cycles / 2400, least_cycles / 2400))
    (span,) = estimate.timeline
    assert span.duration_us == pytest.approx(2 * cycles / 2400)  # the engine starts at half speed
    assert estimate.latency_us == pytest.approx(LAUNCH_US + span.duration_us + 256 / 2400 + 0.15)


@pytest.mark.parametrize(("positions", "cycles"), [((0, 0), 2 * 512), ((0, 64), 512)])
def test_matmuls_in_different_parts_of_the_array_run_side_by_side(positions, cycles):
    def body():
        left, right, result = tile((128, 64), BF16), tile((128, 512), BF16), tile((128, 512), buffer=nl.psum)
        for column in positions:
            nisa.nc_matmul(result[column : column + 64], left, right, tile_position=(0, column), tile_size=(128, 64))

    assert run(body).estimate.lines[0].busy_us == pytest.approx(cycles / 2400)


@pytest.mark.parametrize(
    ("mode", "queue", "issue_us", "wait_us"), [("hwdge", "sync", 0.6, 0.9), ("swdge", "gpsimd", 0.65, 1.15)]
)
def test_a_dma_takes_its_descriptors_its_transfer_and_its_latency(mode, queue, issue_us, wait_us):
    estimate = run(lambda: nisa.dma_copy(tile((128, 1000)), hbm((128, 1000)), dge_mode=nisa.dge_mode[mode])).estimate
    move_us = 8 * 4000 / ENGINE_BYTES_PER_US
    assert [span.engine for span in estimate.timeline] == [queue, "dma"]
    assert [span.duration_us for span in estimate.timeline] == pytest.approx([issue_us, move_us])
    assert estimate.latency_us == pytest.approx(LAUNCH_US + issue_us + move_us + wait_us)
    assert estimate.busy["dma"] == pytest.approx((issue_us + move_us) / estimate.latency_us)


@pytest.mark.parametrize(("rows", "issue_us"), [(1, 0.1), (2, 0.1 + 0.55 / 31), (32, 0.65), (128, 0.65)])
def test_descriptors_for_a_known_address_cost_more_up_to_32_rows(rows, issue_us):
    (span,) = spans(lambda: nisa.dma_copy(tile((rows, 8)), hbm((rows, 8))), "gpsimd")
    assert span.duration_us == pytest.approx(issue_us)


def by_bytes(nbytes, speed=1):
    return nbytes / (speed * ENGINE_BYTES_PER_US)


def summed(count):
    return lambda: nisa.dma_compute(tile((128, 1000)), [hbm((128, 1000)) for _ in range(count)], nl.add)


def transposed(buffer):
    return lambda: nisa.dma_transpose(tile((128, 128)), tile((128, 128), buffer=buffer))


TRANSFERS = {
    "three rows": (lambda: nisa.dma_copy(tile((3, 1000)), hbm((3, 1000))), by_bytes(3 * 4000)),
    "nine rows": (lambda: nisa.dma_copy(tile((9, 1000)), hbm((9, 1000))), by_bytes(8 * 4000)),
    "within HBM": (lambda: nisa.dma_copy(hbm((16, 1000)), hbm((16, 1000))), 2 * 64_000 / 750_000),
    "runs within HBM": (lambda: nisa.dma_copy(hbm((160, 2)), hbm((160, 3))[:, :2]), 160 / 16 * 0.012),
    "short rows": (lambda: nisa.dma_copy(tile((128, 4)), hbm((128, 4))), 8 * 0.012),
    "runs of two": (lambda: nisa.dma_copy(tile((8, 5, 2)), hbm((8, 5, 3))[:, :, :2]), 8 * 5 * 0.012),
    "columns first": (lambda: nisa.dma_copy(tile((8, 5)), hbm((5, 8)).ap([[1, 8], [8, 5]])), 8 * 5 * 0.012),
    "sum of two": (summed(2), by_bytes(8 * 4000, 0.5)),
    "sum of four": (summed(4), by_bytes(8 * 4000, 0.25)),
    "transpose from HBM": (transposed(nl.private_hbm), by_bytes(8 * 512, 0.9)),
    "transpose in SBUF": (transposed(nl.sbuf), by_bytes(8 * 512, 0.5)),
}


@pytest.mark.parametrize(("body", "time_us"), TRANSFERS.values(), ids=TRANSFERS.keys())
def test_a_transfer_takes_as_long_as_its_busiest_engine_or_the_hbm_needs(body, time_us):
    (span,) = spans(body, "dma")
    assert span.duration_us == pytest.approx(time_us)


@pytest.mark.parametrize(
    ("first", "second", "overlap"),
    [
        ((0, 8), (8, 16), True),
        ((0, 9), (9, 16), False),
        ((120, 128), (112, 120), True),
        ((0, 8), None, False),
        ((120, 128), None, False),
    ],
)
def test_transfers_overlap_unless_they_share_an_engine_and_one_within_hbm_takes_all(first, second, overlap):
    def body():
        for rows in (first, second):
            dst = tile((128, 4000))[slice(*rows)] if rows else hbm((8, 4000))
            nisa.dma_copy(dst, hbm(dst.shape), dge_mode=HARDWARE)

    one, other = spans(body, "dma")
    assert other.start_us == pytest.approx(one.start_us + (0.6 if overlap else one.duration_us))


@pytest.mark.parametrize(
    ("options", "share"),
    [
        ({}, 0.25),
        ({"gap": 255}, 0.25),
        ({"gap": 256}, 1),
        ({"width": 9}, 1),
        ({"address": (0, 0)}, 1),
        ({"shift": 1}, 1),
    ],
    ids=str,
)
def test_only_a_load_that_soon_repeats_another_into_a_whole_fresh_tile_is_cheaper(options, share):
    def loads(x, gap=0, width=8, address=None, shift=0):
        spare = tile((1, 1))
        nisa.memset(spare, 0.0)
        nisa.dma_copy(tile((8, 8)), x[:, :8], dge_mode=HARDWARE)
        for _ in range(gap):
            nisa.memset(spare, 0.0)
        nisa.dma_copy(tile((8, width), address=address)[:, :8], x[:, shift : shift + 8], dge_mode=HARDWARE)

    issues = spans(lambda x: loads(x, **options), "sync", np.zeros((8, 16), np.float32))
    assert [span.duration_us for span in issues] == pytest.approx([0.6, 0.6 * share])


@pytest.mark.parametrize(
    ("op", "options", "queue"),
    [
        ("dma_copy", {}, "gpsimd"),
        ("dma_copy", {"dge_mode": nisa.dge_mode.none}, "sync"),
        ("dma_copy", {"dge_mode": HARDWARE, "engine": nisa.engine.scalar}, "scalar dge"),
        ("dma_transpose", {}, "sync"),
    ],
)
def test_the_mode_of_a_dma_chooses_the_queue_that_generates_its_descriptors(op, options, queue):
    assert len(spans(lambda: getattr(nisa, op)(tile((16, 16)), hbm((16, 16)), **options), queue)) == 1


@pytest.mark.parametrize(("size", "bottleneck"), [(1350, "dma"), (1450, "gpsimd")])
def test_gpsimd_is_the_bottleneck_only_if_it_computes_for_longer_than_it_generates_descriptors(size, bottleneck):
    def body():
        for _ in range(2):
            nisa.dma_copy(tile((128, 1)), hbm((128, 1)))  # 0.65 us, or 780 cycles
        nisa.iota(tile((1, size)), [[1, size]], 0)  # 150 cycles more than its size

    assert run(body).estimate.bottleneck == bottleneck


@pytest.mark.parametrize("blocked", [1, 100])
def test_an_engine_takes_ready_work_wherever_it_stands_in_the_source(blocked):
    def body():
        loaded = nl.load(hbm((8, 8)))
        for _ in range(blocked):
            nisa.reciprocal(tile((8, 8)), loaded)
        nisa.memset(tile((8, 8)), 0.0, VECTOR)

    assert spans(body, "vector")[-1].start_us == LAUNCH_US


def test_of_two_ready_instructions_the_one_with_more_work_behind_it_goes_first():
    def body():
        idle, needed = tile((8, 8)), tile((8, 8))
        nisa.memset(idle, 0.0, VECTOR)
        nisa.memset(needed, 0.0, VECTOR)
        nisa.activation(needed, nl.exp, needed)

    idle, needed = spans(body, "vector")
    assert needed.start_us == LAUNCH_US < idle.start_us


def test_a_copy_that_names_no_engine_stays_on_vector_however_busy_that_is():
    def body():
        nisa.reciprocal(tile((8, 4096)), tile((8, 4096)))
        nisa.tensor_copy(tile((8, 8)), tile((8, 8)))

    assert {line.engine for line in run(body).estimate.lines} == {"vector"}


@pytest.mark.parametrize(("columns", "runs"), [(1000, 1), (2000, 128)])
def test_each_run_in_hbm_takes_time_to_open(columns, runs):
    estimate = run(lambda: nisa.dma_copy(tile((128, 1000)), hbm((128, columns))[:, :1000]), hbm_run_bytes=256).estimate
    assert estimate.timeline[1].duration_us == pytest.approx(by_bytes((512_000 + 256 * runs) / 16))


@pytest.mark.parametrize(("mode", "queue", "issue_us"), [("unknown", "gpsimd", 1.15), ("hwdge", "sync", 1.1)])
def test_a_run_time_offset_adds_to_descriptor_generation(mode, queue, issue_us):
    def body():
        row = hbm((8, 100)).ap([[100, 1], [1, 100]], scalar_offset=nl.zeros((1, 1), nl.int32), indirect_dim=0)
        nisa.dma_copy(tile((1, 100)), row, dge_mode=nisa.dge_mode[mode])

    assert [span.duration_us for span in spans(body, queue)] == pytest.approx([issue_us])


@pytest.mark.parametrize(("rows", "issue_us"), [(8, 1.15), (128, 1.15), (512, 4 * 0.65)])
def test_software_descriptors_of_a_gather_cost_as_a_run_time_offset_or_by_their_number(rows, issue_us):
    def body():
        ids = nl.zeros((min(rows, 128), max(rows // 128, 1)), U32)
        nisa.dma_copy(hbm((rows, 8)), hbm((8, 8)).ap([[8, rows], [1, 8]], vector_offset=ids, indirect_dim=0))

    assert [span.duration_us for span in spans(body, "gpsimd") if span.issues] == pytest.approx([issue_us])


def test_a_dma_between_two_run_time_addresses_moves_its_source_and_not_their_tiles():
    def body():
        dst, src = (
            tensor.ap([[100, 1], [1, 100]], scalar_offset=nl.zeros((1, 1), nl.int32), indirect_dim=0)
            for tensor in (hbm((8, 100)), hbm((8, 100)))
        )
        nisa.dma_copy(dst, src)

    assert run(body).estimate.hbm_bytes == 2 * 400
