"""The tables of published device times."""

import csv
import json
from typing import NamedTuple

TABLES = "hardware-latencies*.csv"
SHORT_US = 40
"""Below this, the launch overhead flatters any estimate."""


class Row(NamedTuple):
    id: str
    family: str
    chain: str
    """Rows of one chain do one task, on one chip and under one timer."""
    chip: str
    latency_us: float
    profiled: bool
    """Whether the time is the profiler's `total_time`, and not a benchmark's."""
    counters: dict
    repo: str = ""
    commit: str = ""
    path: str = ""
    function: str = ""
    lnc: int = 1
    inputs: str = "{}"

    @property
    def spills(self):
        """Whether the device moved more bytes than the kernel's source does."""
        return self.counters.get("dma_bytes", 0) > self.counters.get("source_bytes", float("inf"))


def read_rows(folder):
    """The rows of grade A and B that the simulator can run: those not written for `neuronxcc.nki`."""
    rows = []
    for table in sorted(folder.glob(TABLES), key=lambda path: path.stem):
        with table.open(newline="", encoding="utf-8-sig") as file:
            rows += [_row(r) for r in csv.DictReader(file) if r["grade"] in ("A", "B") and r["api"] != "legacy"]
    return rows


def _row(cells):
    texts = {name: cells[name] for name in ("id", "family", "chain", "chip", "repo", "commit", "path", "function")}
    return Row(
        **texts,
        latency_us=float(cells["latency_us"]),
        profiled="profiler total_time" in cells["what_was_measured"],
        counters=json.loads(cells["counters"] or "{}"),
        lnc=int(cells["lnc"]),
        inputs=cells["inputs"],
    )
