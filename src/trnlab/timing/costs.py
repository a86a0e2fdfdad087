"""A cost table: every number of the timing model for one chip. `tables/trn2.toml` explains each, with its source."""

from __future__ import annotations

import json
import zlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from trnlab.trace.targets import PARTITIONS

REVISION = 2
"""Raise this when a change to the code moves any estimate. A change to a table is noticed by itself."""

_EARLIER_NAMES = dict.fromkeys(("4f591010", "efe0048d", "2d425783"), "7d5e8afe")
"""The checksums of the tables whose numbers trnlab 0.1.0 held in code, with the name that its stored runs give them."""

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
    dependent_cycles: float
    array_depth_cycles: float
    strided_bytes: int
    strided_slowdown: float
    table_load_us: float

    dma_engines: int
    dma_peak_bytes_per_us: float
    hbm_bytes_per_us: float
    descriptor_us: float
    hardware_issue_us: float
    dma_latency_us: float
    hbm_transpose_speed: float
    sbuf_transpose_speed: float
    accumulate_speed: float
    rendezvous_us: float

    launch_us: float
    scalar_access_cycles: float
    dma_efficiency: float
    software_issue_us: float
    least_issue_us: float
    full_issue_rows: int
    software_latency_us: float
    semaphore_us: float
    reorder_window: int
    stationary_cycles: float
    warm_up_us: float
    pause_us: float
    throttled_speed: float

    reload_window: int
    reload_issue_share: float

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
        return f"{REVISION}.{_EARLIER_NAMES.get(checksum, checksum)}"
