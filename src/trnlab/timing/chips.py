"""Every constant of the timing model, with its source. Times are in microseconds.

The sources are pages of the Neuron SDK 2.32 documentation:

- ARCH: the NKI architecture guides for Trainium, Trainium2 and Trainium3
- DMA: "Introduction to DMA with NKI" and the DMA bandwidth guide
- DGE: the guide to descriptor generation

FITTED values come from published trn2 latencies (`tests/benchmarks/bench_estimate.py --fit`), and trn1 and trn3 borrow
them. ASSUMED values have no source. The cycle count of each instruction stands with the instruction, in `sim/isa`.
"""

from __future__ import annotations

import zlib
from dataclasses import dataclass, replace

from trnlab.trace.targets import PARTITIONS

REVISION = 2
"""Raise this when a change to the code moves any estimate. A change to the table below is noticed by itself."""


@dataclass(frozen=True)
class Chip:
    """One physical NeuronCore. The defaults are trn2's."""

    tensor_mhz: float = 2400  # ARCH
    vector_mhz: float = 960  # ARCH
    scalar_mhz: float = 1200  # ARCH
    gpsimd_mhz: float = 1200  # ARCH
    sync_mhz: float = 1200  # ASSUMED: as the Scalar Engine
    eight_bit_speedup: int = 2  # ARCH: the Tensor Engine's peak with 8-bit inputs, over that with 16-bit ones
    access_cycles: float = 60  # ARCH: opening SBUF or PSUM, for each of the two that a Vector instruction uses
    dependent_cycles: float = 100  # ARCH: before an engine can use its own result
    array_depth_cycles: float = 256  # ASSUMED: across and down the 128 x 128 array
    strided_bytes: int = 16  # ARCH: a wider innermost stride halves a port's speed
    table_load_us: float = 1.3  # DMA: the Scalar Engine's work before its first activation, in the profile shown

    dma_engines: int = 16  # DMA: each serves 8 partitions
    dma_peak_bytes_per_us: float = 27_200  # DMA: per engine
    hbm_bytes_per_us: float = 750_000  # ARCH: one stack, which the cores of an LNC 2 pair share
    descriptor_us: float = 0.012  # DMA: an engine moves 8 short rows in 97 ns
    hardware_issue_us: float = 0.6  # DGE
    dma_latency_us: float = 0.9  # DMA: a small load's consumer starts 1.5 us after the trigger, less the issue time
    hbm_transpose_speed: float = 0.9  # ARCH: of a copy's
    sbuf_transpose_speed: float = 0.5  # ARCH
    accumulate_speed: float = 0.5  # ARCH
    rendezvous_us: float = 1.3  # ASSUMED, for barriers and loop trips: as from a semaphore to its transfer in DMA

    launch_us: float = 7.5  # FITTED
    scalar_access_cycles: float = 180  # FITTED: what each Scalar instruction costs beyond its elements
    dma_efficiency: float = 0.95  # FITTED: the share of the peak that an engine sustains
    software_issue_us: float = 0.65  # FITTED: GpSimd's time to describe a transfer of 128 rows
    least_issue_us: float = 0.1  # FITTED: the same for one row at a known address
    full_issue_rows: int = 32  # ASSUMED: from where a transfer costs the former; 64 rows are seen to
    software_latency_us: float = 0.25  # FITTED: how much later than others a transfer described by GpSimd arrives
    semaphore_us: float = 0.15  # FITTED: from a result on one engine to its use on another
    reorder_window: int = 32  # ASSUMED: how far down an engine's queue the compiler looks for work that is ready
    stationary_cycles: float = 1.0  # FITTED: per column, to load a stationary tile that has only just been written
    warm_up_us: float = 6.0  # FITTED: the work that lifts the Tensor Engine's throttle, and the rest that sets it
    pause_us: float = 0.1  # ASSUMED: the longest gap in steady work
    throttled_speed: float = 0.5  # ASSUMED

    reload_window: int = 256  # FITTED: within this many instructions, the compiler may drop a repeated load
    reload_issue_share: float = 0.25  # ASSUMED: above 0, since a kernel cannot count on that

    def peak_rates(self, lnc: int) -> tuple[float, float]:
        """The roofs for `lnc` cores: HBM bytes and bfloat16 FLOPs per microsecond."""
        bandwidth = min(self.hbm_bytes_per_us, lnc * self.dma_engines * self.dma_peak_bytes_per_us)
        return bandwidth, lnc * 2 * PARTITIONS * PARTITIONS * self.tensor_mhz


CHIPS = {
    "trn1": replace(
        Chip(),
        tensor_mhz=2800,  # ARCH, as are the next five
        vector_mhz=1120,
        scalar_mhz=1400,
        gpsimd_mhz=1400,
        eight_bit_speedup=1,
        hbm_bytes_per_us=410_000,
        sync_mhz=1400,  # ASSUMED
        dma_efficiency=17 / 27.2,  # DMA: the planning figure
    ),
    "trn2": Chip(),
    "trn3": replace(
        Chip(),
        vector_mhz=1200,  # ARCH, as are the next three
        eight_bit_speedup=4,
        hbm_bytes_per_us=1_175_000,
        accumulate_speed=1.0,
        dma_peak_bytes_per_us=38_400,  # DMA
    ),
}

ACTIVATION_TABLES: dict[str, str | None] = {
    **dict.fromkeys(("copy", "square", "relu", "prelu", "sign", "abs", "tanh")),
    **dict.fromkeys(("exp", "log"), "exp"),
    **dict.fromkeys(("sigmoid", "erf", "arctan"), "sigmoid"),
    **dict.fromkeys(("gelu", "gelu_dx"), "gelu"),
}
"""ASSUMED: the table that the Scalar Engine needs for a function. None is any; one not listed has its own."""

MODEL_VERSION = f"{REVISION}.{zlib.crc32(repr((CHIPS, ACTIVATION_TABLES)).encode()):08x}"
