"""Run a NEFF through nrtpy: twice for its outputs, and then for its times. Or else trace a warm run of it."""

from __future__ import annotations

import os
import re
import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np
import stage_files
import stage_timing
from nrtpy import NrtpyModel, NrtpyTensor

# An input that the kernel overwrites carries this suffix, and is also an output under its plain name.
IN_PLACE = ".must_alias_input"
RUNS_BEFORE_TRACE = 2


class TensorMismatch(Exception):
    """The launch's tensors are not those of the NEFF."""


class Loaded:
    """A NEFF on the core, with its tensors."""

    def __init__(self, job: dict[str, Any]) -> None:
        stage_files.begin("load", "NrtpyModel.load_from_neff(neff), then NrtpyTensor.from_numpy(array, name=name)")
        self.model = NrtpyModel.load_from_neff(job["neff"], **job.get("collective", {}))
        self.sources = _match_inputs(list(self.model.input_tensors_info), list(job["inputs"]), job["by_position"])
        self.arrays = {name: self._fit(name, job["inputs"][source]) for name, source in self.sources.items()}
        self.inputs = {name: NrtpyTensor.from_numpy(array, name=name) for name, array in self.arrays.items()}
        self.in_place = {name.removesuffix(IN_PLACE): name for name in self.inputs if name.endswith(IN_PLACE)}
        self.results = sorted(
            (name for name in self.model.output_tensors_info if name not in self.in_place), key=_number
        )
        self.result_dtypes = job["result_dtypes"]
        self.cores = int(os.environ["NEURON_LOGICAL_NC_CONFIG"])
        self.outputs: dict[str, Any] = {}
        """Those of the last run, which timed runs write again."""
        self.most_events = 0
        """That the runtime's timer gave for one execution."""

    def _fit(self, name: str, entry: dict[str, Any]) -> np.ndarray:
        array, info = stage_files.read_array(entry), self.model.input_tensors_info[name]
        if array.nbytes != info.size:  # a kernel is compiled for 32 bits; a torch graph may keep its 64
            array = stage_files.narrow(array)
        if array.nbytes != info.size:
            raise TensorMismatch(f"{name} has {array.nbytes} bytes of {array.dtype}, and the NEFF takes {info.size}")
        return array.reshape(info.shape)

    def fresh_outputs(self) -> dict[str, Any] | None:
        """Undo earlier runs. None leaves the outputs to nrtpy, which is not documented to alias them to inputs."""
        if not self.in_place:
            return None
        outputs = {}
        for output, name in self.in_place.items():
            self.inputs[name].write_from_numpy(self.arrays[name])
            outputs[output] = self.inputs[name]
        if len(self.result_dtypes) != len(self.results):
            raise TensorMismatch(f"the NEFF returns {self.results}, and simulation gave {len(self.result_dtypes)}")
        for output, dtype in zip(self.results, self.result_dtypes, strict=True):
            zeros = np.zeros(self.model.output_tensors_info[output].shape, dtype)
            outputs[output] = NrtpyTensor.from_numpy(zeros, name=output)
        return outputs

    def run(self, **options: Any) -> None:
        given = self.fresh_outputs()
        allocated = self.model(inputs=self.inputs, outputs=given, **options)
        self.outputs = given or allocated

    def run_and_save(self, label: str) -> dict[str, Any]:
        stage_files.begin("run", f"model(inputs={list(self.inputs)})")
        self.run()
        saved = {
            name: stage_files.write_array(Path(f"{label}-{index}.bin"), tensor.numpy())
            for index, (name, tensor) in enumerate(self.outputs.items())
        }
        return {
            "results": [saved[name] for name in self.results],
            "in_place": {self.sources[name]: saved[output] for output, name in self.in_place.items()},
        }

    def device_us(self) -> float:
        """One execution, which lasts as long as its slower core.

        The timer gives an event for each physical core and subgraph, and says of none which core or run it is from.
        So each execution gets a call of its own. Of several subgraphs, only the cores' mean sum is known.
        """
        events = self._benchmark("device", 1)
        self.most_events = max(self.most_events, len(events))
        return max(*events, sum(events) / self.cores)

    def host_us(self, runs: int) -> list[float]:
        return self._benchmark("host", runs)

    def _benchmark(self, mode: str, runs: int) -> list[float]:
        result = self.model.benchmark(
            inputs=self.inputs, outputs=self.outputs, warmup_iter=0, benchmark_iter=runs, mode=mode
        )
        if not result.durations_ms or min(result.durations_ms) < 0 or max(result.durations_ms) == 0:
            raise RuntimeError(f"the runtime's {mode} timer gave {list(result.durations_ms)[:8]} ms")
        return [1000 * milliseconds for milliseconds in result.durations_ms]


def _match_inputs(wanted: list[str], given: list[str], by_position: bool) -> dict[str, str]:
    """Which given tensor feeds each input of the NEFF. The compiler may have dropped inputs that nothing reads."""
    if by_position and len(wanted) == len(given):
        return dict(zip(sorted(wanted, key=_number), given, strict=True))
    # How a tensor inside a tuple or an object is named is not documented, so punctuation is not held against it.
    known = {_letters(name): name for name in given} | {name: name for name in given}
    sources = {}
    for name in wanted:
        plain = name.removesuffix(IN_PLACE)
        if plain not in known and _letters(plain) not in known:
            raise TensorMismatch(f"the NEFF takes {wanted}, and the launch has {given}")
        sources[name] = known.get(plain) or known[_letters(plain)]
    return sources


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name)


def _number(name: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", name)]


def run_neff(job: dict[str, Any]) -> dict[str, Any]:
    loaded = Loaded(job)
    answer: dict[str, Any] = {
        "runs": [loaded.run_and_save("first"), loaded.run_and_save("second")],
        "feeds": {name: [source, loaded.arrays[name].dtype.name] for name, source in loaded.sources.items()},
    }
    if not job["iterations"]:
        return answer
    stage_files.secure(answer)
    stage_files.begin("time", "model.benchmark(inputs, outputs, warmup_iter=0, benchmark_iter=1, mode='device')")
    at_once = statistics.median(loaded.device_us() for _ in range(stage_timing.BATCH))
    settled = stage_timing.warm_up(loaded.device_us, job["warmup"], job["warmup_s"], in_step="collective" in job)
    loaded.run()  # which undoes what the warm-up did to in-place inputs
    device = [loaded.device_us() for _ in range(job["iterations"])]
    stage_files.begin("time", "model.benchmark(inputs, outputs, warmup_iter=0, benchmark_iter=n, mode='host')")
    loaded.run()
    samples = {"device": device, "host": loaded.host_us(job["iterations"])}
    return answer | {"samples": samples, "events": loaded.most_events, "at_once_us": at_once, "settled": settled}


def trace_neff(job: dict[str, Any]) -> dict[str, Any]:
    loaded = Loaded(job)
    stage_files.begin("trace", "model(inputs, outputs, save_trace=True, ntff_name=ntff)")
    time.sleep(job["warmup_s"])
    for _ in range(RUNS_BEFORE_TRACE):
        loaded.run()
    loaded.run(save_trace=True, ntff_name=job["ntff"])
    return {}


if __name__ == "__main__":
    stage_files.serve(lambda job: trace_neff(job) if "ntff" in job else run_neff(job))
