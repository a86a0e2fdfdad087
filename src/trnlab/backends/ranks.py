"""A launch on several ranks counts as one launch of its case."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from trnlab import sim
from trnlab.sim.launch.by_rank import split
from trnlab.sim.launch.rank_findings import merged_findings


def simulate_request(request: sim.Request, timed: bool = True, **options: Any) -> sim.Launch:
    """One launch, whose outputs are `ByRank` if the request is for several ranks. The options are `sim.run`'s."""
    if request.ranks is None:
        return sim.run(request.kernel, request.args, request.kwargs, request.lnc, request.target, **options)
    args, kwargs = zip(*split(request.args, request.kwargs, request.ranks), strict=True)
    ranks = sim.run_ranks(request.kernel, args, kwargs, request.lnc, request.target, **options)
    exception = next((launch.exception for launch in ranks if launch.exception), None)
    outputs = None if exception else sim.ByRank(launch.outputs for launch in ranks)
    return replace(as_one(ranks, timed), outputs=outputs, exception=exception)


def take_ranks(recorded: list[sim.Launch]) -> list[sim.Launch]:
    """Remove the first launch from a record, with the further ranks that follow it."""
    count = next((index for index, launch in enumerate(recorded) if index and not launch.rank), len(recorded))
    ranks, recorded[:] = recorded[:count], recorded[count:]
    return ranks


def as_one(ranks: Sequence[sim.Launch], timed: bool = True) -> sim.Launch:
    """The slowest rank's launch, with the findings, stores into arguments and peaks of all."""
    if len(ranks) == 1:
        return ranks[0]
    slowest, longest = ranks[0], 0.0
    for launch in ranks if timed and not any(launch.errors for launch in ranks) else ():
        if launch.estimate is not None and launch.estimate.latency_us > longest:
            slowest, longest = launch, launch.estimate.latency_us
    return replace(
        slowest,
        findings=merged_findings([launch.trace for launch in ranks]),
        updates=[update for launch in ranks for update in launch.updates],
        peak_sbuf_bytes=max(launch.peak_sbuf_bytes for launch in ranks),
        peak_psum_bytes=max(launch.peak_psum_bytes for launch in ranks),
    )
