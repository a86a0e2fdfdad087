"""The estimated timeline as a Chrome trace, which https://ui.perfetto.dev opens."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from functools import cache
from os import PathLike
from pathlib import Path, PurePath
from typing import Any

from trnlab.timing.results import Estimate
from trnlab.timing.tracks import Bar, Track, lay_out

MAX_EVENTS = 20_000
"""A longer timeline is thinned to about this many, by merging neighbours."""


def write_perfetto(estimates: Sequence[Estimate], path: str | PathLike[str]) -> None:
    """Write the launches end to end, with a process for each core and a thread for each engine."""
    trace = {
        "traceEvents": list(_events(lay_out(estimates, MAX_EVENTS))),
        "displayTimeUnit": "ns",
        "otherData": {
            "clock": "estimated by trnlab's timing model, not measured",
            "model_version": ", ".join(sorted({estimate.model_version for estimate in estimates})),
        },
    }
    Path(path).write_text(json.dumps(trace, separators=(",", ":"), check_circular=False), encoding="utf-8")


def _events(tracks: dict[Track, list[Bar]]) -> Iterator[dict[str, Any]]:
    file_name = cache(lambda file: PurePath(file).name)
    for core in sorted({track.core for track in tracks}):
        yield {"ph": "M", "name": "process_name", "pid": core + 1, "args": {"name": f"Core {core} (estimated)"}}
    for thread, (track, bars) in enumerate(tracks.items(), start=10):
        process = track.core + 1
        yield {"ph": "M", "name": "thread_name", "pid": process, "tid": thread, "args": {"name": track.engine}}
        reached = 0
        for bar in bars:
            # Perfetto drops slices that overlap, so they are cut to whole nanoseconds that cannot.
            start = max(reached, round(1000 * bar.start_us))
            reached = max(start, round(1000 * bar.end_us))
            details: dict[str, Any] = {"source": f"{file_name(bar.file)}:{bar.line}"} if bar.file else {}
            if bar.instructions > 1:
                details["instructions"] = bar.instructions
            ts, dur = start / 1000, (reached - start) / 1000
            yield {"ph": "X", "name": bar.op, "pid": process, "tid": thread, "ts": ts, "dur": dur, "args": details}
