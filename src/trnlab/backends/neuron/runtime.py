"""Running a NEFF on a core."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trnlab.backends.neuron.failures import StageError
from trnlab.backends.neuron.stages.stage_files import read_array, write_array
from trnlab.backends.neuron.workbench import Workbench
from trnlab.backends.sampling import Sampling
from trnlab.cases.result import DEVICE_LATENCY, HOST_LATENCY

METHOD = "nrtpy benchmark"
CLOCKS = {"device": DEVICE_LATENCY, "host": HOST_LATENCY}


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
    feeds: dict[str, np.ndarray]
    """The inputs as the NEFF takes them, by its own names."""
    samples: dict[str, list[float]] = field(default_factory=dict)
    """Microseconds by clock, one for each timed run."""
    timing_error: StageError | None = None
    """Why there are no samples, although they were wanted."""
    events: int = 0
    """How many the runtime's timer gave for one run: one for each physical core and subgraph."""
    at_once_us: float = 0
    """The median on the core before the warm-up."""
    settled: bool = True
    """Whether the times had stopped moving at the end of the warm-up."""


def job_for(
    neff: Path,
    inputs: Mapping[str, np.ndarray],
    folder: Path,
    *,
    result_dtypes: Sequence[np.dtype] = (),
    by_position: bool = False,
) -> dict[str, Any]:
    """What `Loaded` in `stages/stage_run.py` needs. The inputs are written to `folder`; `remove_arrays` clears it."""
    return {
        "neff": neff,
        "inputs": {name: write_array(folder / f"input-{i}.bin", x) for i, (name, x) in enumerate(inputs.items())},
        "by_position": by_position,
        "result_dtypes": [dtype.name for dtype in result_dtypes],
    }


def remove_arrays(folder: Path) -> None:
    for file in folder.glob("*.bin"):
        file.unlink()


def execute(
    bench: Workbench,
    neff: Path,
    inputs: Mapping[str, np.ndarray],
    folder: Path,
    *,
    sampling: Sampling | None,
    result_dtypes: Sequence[np.dtype] = (),
    by_position: bool = False,
) -> Execution:
    """Run the NEFF twice, and time it unless `sampling` is None. The outputs stand even if the timing fails."""
    job = job_for(neff, inputs, folder, result_dtypes=result_dtypes, by_position=by_position)
    job |= (sampling or Sampling(0, 0))._asdict() | {"warmup_s": bench.warmup_s}
    answer, timing_error = run_in_stages(bench, "nrtpy", "stage_run.py", job, folder, {})
    first, second = map(_read, answer["runs"])
    remove_arrays(folder)
    return Execution(
        first,
        first.as_bytes() == second.as_bytes(),
        {name: inputs[source].astype(dtype, copy=False) for name, (source, dtype) in answer["feeds"].items()},
        {CLOCKS[mode]: values for mode, values in answer.get("samples", {}).items()},
        timing_error,
        **{name: answer[name] for name in ("events", "at_once_us", "settled") if name in answer},
    )


def run_in_stages(
    bench: Workbench, environment: str, script: str, job: Mapping[str, Any], folder: Path, variables: Mapping[str, str]
) -> tuple[dict[str, Any], StageError | None]:
    """The answer as far as it got, and the failure that cut it short. Raises that failure if there are no outputs."""
    try:
        return bench.run_on_core(environment, script, job, folder, variables), None
    except StageError as error:
        error.raise_if_fatal()
        if not error.secured:
            raise
        return error.secured, error


def _read(run: dict[str, Any]) -> Written:
    in_place = {name: read_array(entry) for name, entry in run["in_place"].items()}
    return Written([read_array(entry) for entry in run["results"]], in_place)
