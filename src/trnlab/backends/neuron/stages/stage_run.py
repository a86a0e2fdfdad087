"""Run a NEFF through nrtpy: twice for its outputs, then for its times, then once more for a warm trace."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import numpy as np
import stage_files
from nrtpy import NrtpyModel, NrtpyTensor

# An input that the kernel overwrites carries this suffix, and is also an output under its plain name.
IN_PLACE = ".must_alias_input"


class TensorMismatch(Exception):
    """The launch's tensors are not those of the NEFF."""


class Loaded:
    """A NEFF on the core, with its tensors."""

    def __init__(self, job: dict[str, Any]) -> None:
        self.model = NrtpyModel.load_from_neff(job["neff"])
        self.sources = _match_inputs(list(self.model.input_tensors_info), list(job["inputs"]), job["by_position"])
        self.arrays = {name: self._fit(name, job["inputs"][source]) for name, source in self.sources.items()}
        self.inputs = {name: NrtpyTensor.from_numpy(array, name=name) for name, array in self.arrays.items()}
        self.in_place = {name.removesuffix(IN_PLACE): name for name in self.inputs if name.endswith(IN_PLACE)}
        self.results = sorted(
            (name for name in self.model.output_tensors_info if name not in self.in_place), key=_number
        )
        self.result_dtypes = job["result_dtypes"]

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

    def run_and_save(self, label: str) -> dict[str, Any]:
        given = self.fresh_outputs()
        allocated = self.model(inputs=self.inputs, outputs=given)
        outputs = given or allocated
        saved = {
            name: stage_files.write_array(Path(f"{label}-{index}.bin"), tensor.numpy())
            for index, (name, tensor) in enumerate(outputs.items())
        }
        return {
            "results": [saved[name] for name in self.results],
            "in_place": {self.sources[name]: saved[output] for output, name in self.in_place.items()},
        }

    def time_us(self, mode: str, warmup: int, iterations: int) -> list[float]:
        result = self.model.benchmark(
            inputs=self.inputs, outputs=self.fresh_outputs(), warmup_iter=warmup, benchmark_iter=iterations, mode=mode
        )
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
    answer: dict[str, Any] = {"runs": [loaded.run_and_save("first"), loaded.run_and_save("second")]}
    if job["iterations"]:
        answer["samples"] = {
            mode: loaded.time_us(mode, job["warmup"], job["iterations"]) for mode in ("device", "host")
        }
    if job["ntff"]:
        loaded.model(inputs=loaded.inputs, outputs=loaded.fresh_outputs(), save_trace=True, ntff_name=job["ntff"])
    return answer


if __name__ == "__main__":
    stage_files.serve(run_neff)
