"""A cost table: every number of the timing model for one chip. `tables/trn2.toml` explains each, with its source."""

from __future__ import annotations

import json
import zlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from trnlab.trace.targets import PARTITIONS

REVISION = 4
"""Raise this when a change to the code moves any estimate. A change to a table is noticed by itself."""

Row = Mapping[str, Any]


class CostTableError(ValueError):
    """A cost table cannot be read, or cannot price the trace that it was given."""


@dataclass(frozen=True)
class Chip:
    """The constants of one physical NeuronCore. Times are in microseconds."""

    tensor_mhz: float
    vector_mhz: float
    scalar_mhz: float
    gpsimd_mhz: float
    sync_mhz: float
    eight_bit_speedup: float
    access_cycles: float
    scalar_access_cycles: float
    dependent_cycles: float
    activation_cycles: float
    semaphore_us: float
    strided_bytes: int
    strided_slowdown: float
    table_load_us: float

    array_depth_cycles: float
    stationary_cycles: float
    float32_stationary_cycles: float
    warm_up_us: float
    pause_us: float
    throttled_speed: float

    software_issue_us: float
    hardware_issue_us: float
    static_issue_us: float
    transpose_issue_us: float
    least_issue_us: float
    full_issue_rows: int
    run_time_offset_us: float
    index_us: float

    dma_engines: int
    adjacent_partitions: int
    dma_peak_bytes_per_us: float
    dma_efficiency: float
    descriptor_us: float
    hbm_bytes_per_us: float
    hbm_efficiency: float
    hbm_run_bytes: float
    hbm_transpose_speed: float
    sbuf_transpose_speed: float
    accumulate_speed: float
    dma_latency_us: float
    software_latency_us: float
    hbm_line_bytes: float
    shared_line_us: float

    exchange_issue_us: float
    exchange_latency_us: float
    gpsimd_dma_bytes_per_us: float
    gpsimd_dma_latency_us: float
    rendezvous_us: float
    branch_us: float

    collective_us: float
    collective_hop_us: float
    sbuf_collective_hop_us: float
    one_pass_share: float
    permute_us: float
    peer_bytes_per_us: float
    link_bytes_per_us: float
    link_efficiency: float

    launch_us: float
    profiler_us: float

    reload_window: int
    reload_issue_share: float
    crowded_sbuf_share: float
    spill_buffer_bytes: int

    def peak_rates(self, lnc: int) -> tuple[float, float]:
        """The roofs for `lnc` cores: HBM bytes and bfloat16 FLOPs per microsecond."""
        bandwidth = min(self.hbm_bytes_per_us, lnc * self.dma_engines * self.dma_peak_bytes_per_us)
        return bandwidth, lnc * 2 * PARTITIONS * PARTITIONS * self.tensor_mhz


@dataclass(frozen=True)
class CostTable:
    target: str
    chip: Chip
    rows: Mapping[str, Mapping[str, Row]]
    """By engine, then by instruction, with the engine's defaults filled in."""
    activation_tables: Mapping[str, str | None]
    """The table that the Scalar Engine needs for a function. None is any; one not listed has its own."""
    ranges: Mapping[str, Row]
    """How far a measurement may lie from the estimate. It moves no estimate, and so is no part of the version."""

    def row(self, engine: str, op: str) -> Row:
        try:
            return self.rows[engine][op]
        except KeyError:
            raise CostTableError(f"the cost table of {self.target} has no row {engine}.{op}") from None

    @cached_property
    def version(self) -> str:
        """The model's version: the revision of the scheduling code, and a checksum of this table's numbers."""
        text = json.dumps([asdict(self.chip), self.rows, self.activation_tables], sort_keys=True)
        checksum = f"{zlib.crc32(json.dumps(json.loads(text, parse_int=float)).encode()):08x}"  # 2 and 2.0 are alike
        return f"{REVISION}.{checksum}"
