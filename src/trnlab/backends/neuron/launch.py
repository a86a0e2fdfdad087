"""One launch as the device path sees it: named tensors in, named tensors out, and what the simulator made of it."""

from __future__ import annotations

import hashlib
import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from trnlab import sim
from trnlab.backends.neuron import failures
from trnlab.backends.neuron.bundle import pack
from trnlab.backends.neuron.estimates import packed
from trnlab.backends.neuron.runtime import Written
from trnlab.backends.neuron.stages.stage_files import narrow
from trnlab.backends.ranks import simulate_request
from trnlab.sim.launch.arguments import Update
from trnlab.sim.launch.nested import map_leaves, walk

Arrays = dict[str, np.ndarray]


class Call:
    """A kernel with its arguments."""

    def __init__(self, request: sim.Request) -> None:
        self.request = request
        self.name: str = request.kernel.name
        self.inputs = _inputs(request.kernel, request.args, request.kwargs)
        self.bundle = pack((request.kernel, request.args, request.kwargs), shapes_only=self.inputs.values())

    def digest(self) -> str:
        """Equal for calls that compute the same."""
        digest = hashlib.sha256(self.bundle.digest.encode())
        for array in self.inputs.values():
            digest.update(array.tobytes())
        return digest.hexdigest()

    def simulate(self) -> Simulated:
        """Simulate on copies of the inputs."""
        kernel = self.request.kernel
        copies = {id(array): array.copy() for array in self.inputs.values()}
        args, kwargs = _replace((self.request.args, self.request.kwargs), copies)
        launch = simulate_request(self.request._replace(args=args, kwargs=kwargs))
        after = _inputs(kernel, args, kwargs)
        returned = dict(named_arrays(launch.outputs, "output"))
        aliases = {
            output: name
            for output, array in returned.items()
            for name in after
            if np.may_share_memory(array, after[name])
        }
        changed = {name: array for name, array in after.items() if array.tobytes() != self.inputs[name].tobytes()}
        finished = launch.exception is None
        updates = {name: update for update in launch.updates for name in after if update.array is after[name]}
        findings = list(launch.findings)
        files = {site.file for site in launch.trace.statements}
        return Simulated(
            launch.outputs, returned | changed, aliases, finished, findings, packed(launch), updates, files
        )

    def deliver(self, simulated: Simulated, arrays: Arrays) -> Any:
        """Write the inputs that changed, and return the outputs in the form in which the kernel returns them."""
        for name in arrays.keys() & self.inputs.keys():
            self.inputs[name][...] = arrays[name]
        if not simulated.finished:
            results = [array for name, array in arrays.items() if name not in self.inputs]
            return results[0] if len(results) == 1 else tuple(results)
        replacements = {
            id(array): self.inputs[simulated.aliases[name]] if name in simulated.aliases else arrays[name].copy()
            for name, array in named_arrays(simulated.returned, "output")
        }
        return _replace(simulated.returned, replacements)


@dataclass(frozen=True)
class Simulated:
    returned: Any
    arrays: Arrays
    """The outputs, and the inputs that the kernel changed."""
    aliases: dict[str, str]
    """Output -> input, for the inputs that the kernel returns."""
    finished: bool
    findings: list[sim.Finding]
    trace: bytes
    updates: dict[str, Update]
    """By the name of the input."""
    files: set[str]
    """Those whose lines issued its instructions."""

    @property
    def errors(self) -> list[sim.Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]

    @property
    def result_dtypes(self) -> list[np.dtype]:
        return [array.dtype for name, array in named_arrays(self.returned, "output") if name not in self.aliases]

    def name(self, written: Written, inputs: Arrays) -> Arrays:
        """What the device wrote, under the names, and in the shapes and dtypes, of `arrays`."""
        arrays = {name: _reinterpret(name, raw, narrow(inputs[name])) for name, raw in written.in_place.items()}
        if not self.finished:
            return arrays | {f"output[{i}]": _guess_dtype(raw, inputs) for i, raw in enumerate(written.results)}
        outputs = dict(named_arrays(self.returned, "output"))
        fresh = [name for name in outputs if self.aliases.get(name) not in arrays]
        if len(fresh) != len(written.results):
            raise _mismatch(f"the NEFF has {len(written.results)} outputs, and the kernel returned {len(fresh)}")
        arrays |= {
            name: _reinterpret(name, raw, outputs[name]) for name, raw in zip(fresh, written.results, strict=True)
        }
        return arrays | {name: arrays[self.aliases[name]] for name in outputs if name not in fresh}


def named_arrays(value: Any, name: str) -> Iterator[tuple[str, np.ndarray]]:
    """Under the compiler's names, in which a key is written as an attribute is."""
    for path, leaf in walk(value):
        if isinstance(leaf, np.ndarray):
            yield name + "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path), leaf


def _replace(value: Any, arrays: dict[int, np.ndarray]) -> Any:
    """`value` with other arrays in it, given by the identity of those that they replace."""
    return map_leaves(lambda leaf: arrays[id(leaf)] if isinstance(leaf, np.ndarray) else leaf, value)


def _inputs(kernel: sim.Kernel, args: Any, kwargs: Any) -> Arrays:
    arguments = inspect.signature(kernel.func).bind(*args, **kwargs).arguments
    return {path: array for name, value in arguments.items() for path, array in named_arrays(value, name)}


def _reinterpret(name: str, raw: np.ndarray, like: np.ndarray) -> np.ndarray:
    if raw.nbytes != like.nbytes:
        raise _mismatch(f"the device wrote {raw.nbytes} bytes for {name}, which is {like.dtype} {like.shape}")
    return np.frombuffer(raw.tobytes(), like.dtype).reshape(like.shape)


def _guess_dtype(raw: np.ndarray, inputs: Arrays) -> np.ndarray:
    """Where neither simulation nor the runtime gives a dtype, take that of the first input of the same width."""
    widths = (array.dtype for array in inputs.values() if array.itemsize == raw.itemsize)
    return raw.view(next(widths, raw.dtype)) if raw.dtype.type is np.void else raw


def _mismatch(evidence: str) -> failures.StageError:
    return failures.StageError(failures.KINDS_BY_NAME["bad-input"], evidence)
