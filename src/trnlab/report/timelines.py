"""Estimated timelines as data for a page, on one time scale."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from trnlab.backends.launches import Pricing, price_stored
from trnlab.cases.result import Result
from trnlab.gate.blame import ENGINE_NAMES
from trnlab.gate.history import Reading
from trnlab.report.summary import microseconds
from trnlab.timing import CostTable
from trnlab.timing.tracks import LAUNCH, occupancy

COLUMNS = 500
_ROWS = {LAUNCH: "Launch", **ENGINE_NAMES}


def before_and_after(baseline: Reading, result: Result, costs: CostTable | None = None) -> dict[str, Any] | None:
    """Both are priced from their traces, so they have one timing model whenever the baseline ran."""

    def own_file(name: str) -> bytes | None:
        return path.read_bytes() if (path := result.artifacts.get(name)) and path.is_file() else None

    if not (after := price_stored(result, own_file, costs)):
        return None
    before = price_stored(earlier, baseline.file, costs) if (earlier := baseline.load()) else None
    return timelines({"Before": before, "After": after} if before else {"After": after})


def timelines(pricings: Mapping[str, Pricing]) -> dict[str, Any]:
    """By title: a row per engine with its `busy_` metric, and in it a lane per core, as a digit for each column."""
    totals = {title: sum(each.latency_us for each in pricing.estimates) for title, pricing in pricings.items()}
    span = max(totals.values())
    tracks = {title: occupancy(pricing.estimates, span, COLUMNS) for title, pricing in pricings.items()}
    used = {track.engine for lanes in tracks.values() for track in lanes}
    cores = 1 + max(track.core for lanes in tracks.values() for track in lanes)

    def row(title: str, engine: str) -> dict[str, Any]:
        share = pricings[title].metrics.get(f"busy_{engine}")
        lanes = [tracks[title].get((core, engine)) for core in range(1 if engine == LAUNCH else cores)]  # type: ignore[call-overload]
        return {
            "engine": engine,
            "label": _ROWS[engine] + ("" if share is None else f" {share:.0%}"),
            "lanes": ["" if lane is None else _digits(lane) for lane in lanes],
        }

    panels = [
        {
            "title": f"{title}: {microseconds(total)} µs",
            "end": total,
            "rows": [row(title, engine) for engine in _ROWS if engine in used],
        }
        for title, total in totals.items()
    ]
    return {"span": span, "columns": COLUMNS, "cores": cores, "panels": panels}


def _digits(shares: np.ndarray) -> str:
    """Rounded up, so that a short instruction still shows."""
    return "".join(map(str, np.ceil(9 * shares - 1e-6).astype(int).clip(0, 9))).rstrip("0")
