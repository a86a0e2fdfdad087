"""Small probes, against what others measured of single instructions. docs/estimate.md names the sources."""

import numpy as np
import pytest

from tests.timing.kernels import nisa, nl, tile
from trnlab import sim

BF16 = nl.bfloat16
DGE, ENGINE = nisa.dge_mode, nisa.engine


def added_us(probe, target, lnc=1, counts=(8, 16)):
    """The time for each further instruction. `probe()` sets up, and gives the function that issues the i-th."""

    def body(count):
        issue = probe()
        for index in range(count):
            issue(index)

    few, many = (sim.run(body, (n,), lnc=lnc, target=target, arithmetic=False).estimate.latency_us for n in counts)
    return (many - few) / (counts[1] - counts[0])


def stream(issue, size, buffer=nl.sbuf, dtype=nl.float32, rows=128):
    """Independent instructions."""
    return lambda: lambda _: issue(tile((rows, size), dtype), tile((rows, size), buffer=buffer))


def chain(issue, size):
    """Each works on the result of the one before."""

    def probe():
        block = tile((128, size))
        return lambda _: issue(block, block)

    return probe


def loads(size, mode, rows=128):
    return lambda: lambda _: nisa.dma_copy(tile((rows, size), BF16), hbm((rows, size)), dge_mode=mode)


def hbm(shape, dtype=BF16):
    return tile(shape, dtype, nl.private_hbm)


def exchanges(size, engine, add=False):
    def probe():
        tiles, other = [tile((128, size)), tile((128, size))], 1 - nl.program_id(0)

        def issue(index):
            src, dst = tiles[:: 1 if index % 2 else -1]
            nisa.sendrecv(src, dst, other, other, 0, dma_engine=engine)
            if add:
                nisa.tensor_tensor(dst, dst, src, nl.add)

        return issue

    return probe


def matmuls(rows, columns, dtype):
    def probe():
        left, right, total = (
            tile((rows, 128), dtype),
            tile((rows, columns), dtype),
            tile((128, columns), buffer=nl.psum),
        )
        return lambda _: nisa.nc_matmul(total, left, right)

    return probe


def gathers():
    table, ids = hbm((1024, 512)), nl.shared_constant(np.zeros((16, 128, 5), np.uint32))

    def issue(index):
        rows = table.ap([[512, 640], [1, 512]], vector_offset=nl.load(ids[index]), indirect_dim=0)
        nisa.dma_copy(hbm((640, 512)), rows)

    return issue


def silu(dst, src):
    nisa.activation(dst, nl.silu, src)


def copy_on(engine):
    return lambda dst, src: nisa.tensor_copy(dst, src, engine)


def at_gbps(rate, size, rows=128):
    return rows * size * 2 / rate / 1000


MEASURED_US = {
    "silu of 8": ("trn3", stream(silu, 8), 0.025),
    "silu of 128": ("trn3", stream(silu, 128), 0.125),
    "silu of 2048": ("trn3", stream(silu, 2048), 1.725),
    "Scalar copy from PSUM": ("trn3", stream(copy_on(ENGINE.scalar), 64, nl.psum), 0.060),
    "Vector copy from PSUM": ("trn3", stream(copy_on(ENGINE.vector), 64, nl.psum), 0.066),
    "long Vector copy from PSUM": ("trn3", stream(copy_on(ENGINE.vector), 512, nl.psum), 0.439),
    "exponential": ("trn3", stream(nisa.exponential, 2048, dtype=BF16), 0.874),
    "short static loads": ("trn3", loads(256, DGE.none), at_gbps(492, 256)),
    "static loads": ("trn3", loads(1024, DGE.none), at_gbps(585, 1024)),
    "short hwdge loads": ("trn3", loads(256, DGE.hwdge), at_gbps(398, 256)),
    "hwdge loads": ("trn3", loads(1024, DGE.hwdge), at_gbps(576, 1024)),
    "short swdge loads": ("trn3", loads(256, DGE.swdge), at_gbps(95, 256)),
    "long swdge loads": ("trn3", loads(8192, DGE.swdge), at_gbps(606, 8192)),
    "loads into 32 partitions": ("trn3", loads(8192, DGE.none, rows=32), at_gbps(301, 8192, 32)),
    "loads into 64 partitions": ("trn3", loads(8192, DGE.none, rows=64), at_gbps(303, 8192, 64)),
    "gathers of 640 rows": ("trn3", gathers, 224 / 64),
    "add": ("trn2", chain(lambda dst, src: nisa.tensor_tensor(dst, src, src, nl.add), 2048), 2.29),
    "reciprocal": ("trn2", chain(nisa.reciprocal, 2048), 12.95),
    "exp": ("trn2", chain(lambda dst, src: nisa.activation(dst, nl.exp, src), 64), 0.347),
    "copy": ("trn2", chain(copy_on(ENGINE.vector), 512), 0.427),
    "Vector transpose": (
        "trn2",
        stream(lambda dst, src: nisa.nc_transpose(dst, src, ENGINE.vector), 32, rows=32),
        0.093,
    ),
    "software descriptors": ("trn2", loads(64, DGE.swdge), 0.65),
}


@pytest.mark.parametrize("name", MEASURED_US)
def test_an_instruction_takes_what_was_measured(name):
    target, probe, measured = MEASURED_US[name]
    assert added_us(probe, target) == pytest.approx(measured, rel=0.1)


@pytest.mark.parametrize(
    ("rows", "columns", "dtype", "measured"),
    [(128, 512, "float32", 0.86), (64, 512, "float32", 1.707), (128, 1, BF16, 0.03)],
)
def test_a_matmul_in_a_long_stream_takes_what_was_measured(rows, columns, dtype, measured):
    assert added_us(matmuls(rows, columns, dtype), "trn2", counts=(400, 500)) == pytest.approx(measured, rel=0.12)


@pytest.mark.parametrize(
    ("target", "size", "engine", "add", "measured"),
    [
        ("trn2", 8, "gpsimd_dma", True, 0.85),
        ("trn2", 8, "dma", True, 2.0),
        ("trn3", 1, "gpsimd_dma", False, 0.72),
        ("trn3", 256, "gpsimd_dma", False, 3.12),
        ("trn3", 1, "dma", False, 1.88),
        ("trn3", 4096, "dma", False, 5.18),
    ],
)
def test_an_exchange_takes_what_was_measured(target, size, engine, add, measured):
    assert added_us(exchanges(size, nisa.dma_engine[engine], add), target, lnc=2) == pytest.approx(measured, rel=0.15)


def test_two_cores_stream_from_hbm_as_fast_as_was_measured():
    assert 589 < 2 * 128 * 8192 * 2 / added_us(loads(8192, DGE.hwdge), "trn2", lnc=2) / 1000 < 674


def test_a_trip_of_a_device_loop_takes_what_was_measured():
    def body(trips):
        total = nl.zeros((128, 8), nl.float32)
        nl.fori_loop(0, trips, lambda _: nisa.tensor_scalar(total, total, nl.add, 1.0))

    few, many = (sim.run(body, (trips,), target="trn3").estimate.latency_us for trips in (1, 11))
    assert (many - few) / 10 == pytest.approx(2.4, rel=0.1)


@pytest.mark.parametrize(("columns", "least", "most"), [(1, 17, 22), (128, 1, 3)])
def test_a_store_of_two_bytes_from_each_partition_is_slow_to_report_done(columns, least, most):
    estimate = sim.run(
        lambda x: nisa.dma_copy(x, tile(x.shape, x.dtype)), (np.zeros((128, columns), "float16"),)
    ).estimate
    assert least < estimate.latency_us - estimate.launch_us < most
