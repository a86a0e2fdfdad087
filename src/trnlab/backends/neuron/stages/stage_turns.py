"""Time a baseline's NEFFs and a case's own in turns, in one process and so on one core."""

from __future__ import annotations

import itertools
import statistics
from typing import Any

import stage_files
import stage_timing
from stage_run import Loaded

SIDES = ("baseline", "candidate")
TURNS = 4
"""Of each side, in one pair."""
RUNS = 5
"""In one turn, on each clock."""


def time_side_by_side(jobs: dict[str, dict[str, Any]]) -> dict[str, dict[str, float]]:
    """The lower quartile by side and clock. The NEFFs are loaded anew, since where they land in HBM may matter."""
    loaded = {side: Loaded(job) for side, job in jobs.items()}
    stage_files.begin("time", "model.benchmark(inputs, outputs, warmup_iter=0, benchmark_iter=1), in turns")
    samples: dict[str, dict[str, list[float]]] = {side: {"device": [], "host": []} for side in jobs}
    for each in loaded.values():
        each.run()
    for turn in range(TURNS):
        for side in list(jobs)[:: 1 if turn % 2 else -1]:
            samples[side]["device"] += [loaded[side].device_us() for _ in range(RUNS)]
            samples[side]["host"] += loaded[side].host_us(RUNS)
    return {side: {mode: statistics.quantiles(us)[0] for mode, us in samples[side].items()} for side in jobs}


def warm_up(job: dict[str, Any]) -> None:
    loaded = Loaded(job["candidate"][0])
    stage_files.begin("time", "model.benchmark(inputs, outputs, warmup_iter=0, benchmark_iter=1, mode='device')")
    loaded.run()
    stage_timing.warm_up(loaded.device_us, job["warmup"], job["warmup_s"])


def take_turns(job: dict[str, Any]) -> dict[str, Any]:
    """For each clock and side, one time for each pair: the sum over that side's launches."""
    warm_up(job)
    totals = {mode: {side: [0.0] * job["pairs"] for side in SIDES} for mode in ("device", "host")}
    for pair in range(job["pairs"]):
        sides = SIDES[:: 1 if pair % 2 else -1]
        for launches in itertools.zip_longest(*(job[side] for side in sides)):
            jobs = {side: launch for side, launch in zip(sides, launches, strict=True) if launch}
            for side, times in time_side_by_side(jobs).items():
                for mode, us in times.items():
                    totals[mode][side][pair] += jobs[side]["count"] * us
    return totals


if __name__ == "__main__":
    stage_files.serve(take_turns)
