"""Timing a case's NEFFs in turns with its baseline's, on the case's own inputs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trnlab.backends.neuron import runtime
from trnlab.backends.neuron.failures import StageError
from trnlab.backends.neuron.launch import Arrays
from trnlab.backends.neuron.workbench import Workbench
from trnlab.backends.sampling import Sampling
from trnlab.cases.result import NO_TURNS, Pairs, Result, StoredLaunch
from trnlab.cases.task import BaselineNeffs

PAIRS = 16


class _Fed(NamedTuple):
    launch: StoredLaunch
    neff: Path
    inputs: Arrays


class _Unfed(Exception):
    """An input of the baseline cannot be had."""


def describe(kernel: str, neff: str, inputs: Arrays, result_dtypes: Sequence[np.dtype]) -> StoredLaunch:
    kinds = {name: _kind(array) for name, array in inputs.items()}
    return StoredLaunch(kernel=kernel, neff=neff, inputs=kinds, result_dtypes=[dtype.name for dtype in result_dtypes])


def add_pairs(
    result: Result, bench: Workbench, inputs: Sequence[Arrays], baseline: BaselineNeffs, sampling: Sampling
) -> None:
    """`inputs` are those of the result's launches. If the turns fail, the result stands, and says why."""
    folder = bench.folder("turns")
    own = [_Fed(launch, bench.artifacts[launch.neff], fed) for launch, fed in zip(result.neffs, inputs, strict=True)]
    try:
        job: dict[str, Any] = {
            "baseline": _jobs(bench, "baseline", list(_feed(baseline, own, folder))),
            "candidate": _jobs(bench, "candidate", own),
        }
        job |= {"pairs": PAIRS, "warmup": sampling.warmup, "warmup_s": bench.warmup_s}
        answer = bench.run_on_core("nrtpy", "stage_turns.py", job, folder, {})
    except _Unfed as unfed:
        result.details[NO_TURNS] = str(unfed)
    except StageError as error:
        error.raise_if_fatal()
        result.details[NO_TURNS] = "that failed: " + str(error).partition("\n")[0]
    else:
        result.pairs = {runtime.CLOCKS[mode]: Pairs(**sides) for mode, sides in answer.items()}


def _feed(baseline: BaselineNeffs, own: Sequence[_Fed], folder: Path) -> Iterator[_Fed]:
    """Each launch of the baseline gets the inputs of its counterpart, as far as it has one."""
    neffs = {name: folder / f"baseline-{number}.neff" for number, name in enumerate(baseline.files)}
    for name, path in neffs.items():
        path.write_bytes(baseline.files[name])
    unused = list(own)
    for launch in baseline.launches:
        twin = max(unused, key=lambda each: _likeness(each.launch, launch), default=None)
        unused = [each for each in unused if each is not twin]
        yield _Fed(launch, neffs[launch.neff], _inputs_of(launch, twin.inputs if twin else {}, own))


def _likeness(one: StoredLaunch, other: StoredLaunch) -> tuple[bool, bool]:
    return list(one.inputs.values()) == list(other.inputs.values()), one.kernel == other.kernel


def _inputs_of(launch: StoredLaunch, twins: Arrays, own: Sequence[_Fed]) -> Arrays:
    """By name, or else by type and shape. Floats that no longer exist, as after a fusion, are made up."""
    inputs = {name: twins[name] for name, kind in launch.inputs.items() if name in twins and _kind(twins[name]) == kind}
    spare = [*twins.values(), *(array for each in own for array in each.inputs.values())]
    for name in (name for name in launch.inputs if name not in inputs):
        dtype, shape = kind = launch.inputs[name]
        free = (each for each in spare if _kind(each) == kind and all(each is not used for used in inputs.values()))
        if (array := next(free, None)) is None and "float" not in dtype:  # integers may be indices or counts
            raise _Unfed(f"the case has nothing to give {launch.kernel} as {name}, which was {dtype} {shape}")
        inputs[name] = np.random.default_rng(0).random(shape).astype(dtype) if array is None else array
    return inputs


def _kind(array: np.ndarray) -> tuple[str, tuple[int, ...]]:
    return array.dtype.name, array.shape


def _jobs(bench: Workbench, side: str, launches: Sequence[_Fed]) -> list[dict[str, Any]]:
    """A launch that repeats another with the same integers is timed once, since no float steers a kernel."""
    jobs: dict[object, dict[str, Any]] = {}
    for launch, neff, inputs in launches:
        key = neff, *(array.tobytes() for array in inputs.values() if "float" not in array.dtype.name)
        if key not in jobs:
            folder, dtypes = bench.folder(f"turns/{side}-{len(jobs)}"), list(map(np.dtype, launch.result_dtypes))
            jobs[key] = runtime.job_for(neff, inputs, folder, result_dtypes=dtypes) | {"count": 0}
        jobs[key]["count"] += 1
    return list(jobs.values())
