"""Sharing a host's NeuronCores between workers and between sweeps, whatever their LNC.

A lock covers a pair of physical cores, which is one logical core at LNC 2 and two at LNC 1. A job at LNC 1 takes the
whole pair, because the two share their HBM bandwidth and a neighbour would change its timings.
"""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable, Collection, Iterator

from filelock import FileLock, Timeout

from trnlab.backends.neuron.folders import lock_folder
from trnlab.cases.errors import UnfitEnvironmentError
from trnlab.trace.targets import find_target

PAIR = 2
POLL_S = 0.05
VISIBLE = "NEURON_RT_VISIBLE_CORES"


def usable_cores(physical_cores: Collection[int], lnc: int) -> list[int]:
    """One visible logical core of each pair."""
    return sorted({core * lnc // PAIR: core for core in reversed(visible_cores(physical_cores, lnc))}.values())


def visible_cores(physical_cores: Collection[int], lnc: int) -> list[int]:
    """The logical cores that NEURON_RT_VISIBLE_CORES leaves to this process."""
    cores = sorted({core // lnc for core in physical_cores})
    if visible := os.environ.get(VISIBLE, "").strip():
        cores = [core for core in cores if core in _parse_cores(visible)]
        if not cores:
            raise UnfitEnvironmentError(f"NEURON_RT_VISIBLE_CORES={visible} names no core of this host at LNC {lnc}.")
    return cores


def granted_by_ray(target: str, lnc: int) -> str:
    """The cores that Ray gave this task, as they are numbered at `lnc`. Ray counts them at its node's own LNC."""
    if not (granted := os.environ.get(VISIBLE, "").strip()):
        return ""
    own = int(os.environ.get("NEURON_LOGICAL_NC_CONFIG") or max(find_target(target).lncs))
    physical = (core * own + offset for core in _parse_cores(granted) for offset in range(own))
    return ",".join(map(str, sorted({core // lnc for core in physical})))


@contextlib.contextmanager
def reserve(cores: list[int], lnc: int, while_waiting: Callable[[], None]) -> Iterator[int]:
    """Hold the first of these logical cores that is free, waiting for one if need be."""
    while True:
        for core in cores:
            lock = _lock(core * lnc // PAIR)
            try:
                lock.acquire(blocking=False)
            except Timeout:
                continue
            try:
                yield core
                return
            finally:
                lock.release()
        while_waiting()
        time.sleep(POLL_S)


def _lock(pair: int) -> FileLock:
    folder = lock_folder()  # open to all, since all of the host's users share its cores
    with contextlib.suppress(FileExistsError):
        folder.mkdir(parents=True)
        folder.chmod(0o777)
    return FileLock(folder / f"pair-{pair}.lock", mode=0o666)


def _parse_cores(text: str) -> set[int]:
    try:
        ranges = [[int(end) for end in part.split("-", 1)] for part in text.split(",")]
    except ValueError:
        raise UnfitEnvironmentError(f"NEURON_RT_VISIBLE_CORES={text} is not a list of core ids or ranges.") from None
    return {core for ends in ranges for core in range(ends[0], ends[-1] + 1)}
