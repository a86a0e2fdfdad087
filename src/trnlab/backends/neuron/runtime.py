"""Running a NEFF on a core."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trnlab.backends.neuron.stages.stage_files import read_array, write_array
from trnlab.backends.neuron.workbench import Workbench
from trnlab.backends.sampling import Sampling
from trnlab.cases.result import DEVICE_LATENCY, HOST_LATENCY

METHOD = "nrtpy benchmark"


class Written(NamedTuple):
    """What one run wrote. The dtypes are those that the runtime reports, which may be void."""

    results: list[np.ndarray]
    in_place: dict[str, np.ndarray]
    """By the input's name."""

    def as_bytes(self) -> list[bytes]:
        return [array.tobytes() for array in (*self.results, *self.in_place.values())]


@dataclass(frozen=True)
class Execution:
    written: Written
    deterministic: bool
    samples: dict[str, list[float]]
    """Microseconds by clock. The device may give a sample for each physical core."""
    in_parts: bool
    """Whether it gave even more, as for a NEFF of several subgraphs. A sample is then only a part of a run."""


def execute(
    bench: Workbench,
    neff: Path,
    inputs: Mapping[str, np.ndarray],
    folder: Path,
    *,
    sampling: Sampling | None,
    ntff: Path | None = None,
    result_dtypes: Sequence[np.dtype] = (),
    by_position: bool = False,
) -> Execution:
    """Run the NEFF twice, time it unless `sampling` is None, and trace it into `ntff` if that is given."""
    job = {
        "neff": neff,
        "inputs": {name: write_array(folder / f"input-{i}.bin", x) for i, (name, x) in enumerate(inputs.items())},
        "by_position": by_position,
        "result_dtypes": [dtype.name for dtype in result_dtypes],
        "warmup": sampling.warmup if sampling else 0,
        "iterations": sampling.iterations if sampling else 0,
        "ntff": ntff,
    }
    answer = bench.run_on_core("nrtpy", "stage_run.py", job, folder, {})
    first, second = map(_read, answer["runs"])
    for file in folder.glob("*.bin"):
        file.unlink()
    clocks = {"device": DEVICE_LATENCY, "host": HOST_LATENCY}
    samples = {clocks[mode]: values for mode, values in answer.get("samples", {}).items()}
    in_parts = sampling is not None and len(samples[DEVICE_LATENCY]) > bench.lnc * sampling.iterations
    return Execution(first, first.as_bytes() == second.as_bytes(), samples, in_parts)


def _read(run: dict[str, Any]) -> Written:
    in_place = {name: read_array(entry) for name, entry in run["in_place"].items()}
    return Written([read_array(entry) for entry in run["results"]], in_place)
