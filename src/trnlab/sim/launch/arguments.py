"""A launch's arguments as tensors in shared HBM."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from trnlab.sim.launch.host import is_array, to_numpy
from trnlab.sim.launch.nested import map_leaves
from trnlab.sim.launch.placeholders import is_placeholder, placeholder
from trnlab.sim.state.machine import Mode
from trnlab.sim.state.memory import InputMemory
from trnlab.sim.tensor.view import Tensor
from trnlab.trace.dtypes import NARROW_FLOATS, find_dtype
from trnlab.trace.enums import Space
from trnlab.trace.findings import Finding, KernelError, describe
from trnlab.trace.launch import Trace
from trnlab.trace.record import Allocation
from trnlab.trace.sites import Stack

_NARROWER = {"int64": np.int32, "uint64": np.uint32, "float64": np.float32}


class Update(NamedTuple):
    """A kernel's write into an array of its caller's."""

    array: np.ndarray
    stack: Stack
    """Of the first instruction that writes it."""
    returned: bool


class Arguments:
    """The converted arguments, and the way back to the caller's arrays."""

    def __init__(
        self,
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        definition: Stack,
        report: Callable[[Finding], None],
        mode: Mode,
        keep_int64: bool,
    ) -> None:
        self._definition, self._report, self._mode, self._keep_int64 = definition, report, mode, keep_int64
        self.inputs: list[tuple[Tensor, np.ndarray]] = []
        names = list(inspect.signature(function).parameters)
        self._args = [self._convert(names[i] if i < len(names) else f"#{i}", arg) for i, arg in enumerate(args)]
        self._kwargs = {name: self._convert(name, value) for name, value in kwargs.items()}

    def for_one_core(self) -> tuple[list[Any], dict[str, Any]]:
        """The same tensors in new containers, since a kernel may change the objects that it is given."""
        args, kwargs = map_leaves(lambda leaf: leaf, (self._args, self._kwargs))
        return args, kwargs

    def restore(self) -> None:
        for tensor, _ in self.inputs:
            assert isinstance(tensor.memory, InputMemory)
            tensor.memory.restore()

    def write_back(self) -> None:
        for tensor, array in self.inputs:
            if tensor.memory.written and not tensor.memory.skipped and array.flags.writeable:
                values = np.asarray(tensor).reshape(array.shape)
                array[...] = values

    def updates(self, trace: Trace) -> list[Update]:
        suspects = (pair for pair in self.inputs if pair[0].memory.written or not trace.has_values)
        arrays = {tensor.memory.allocation: array for tensor, array in suspects}
        found = []
        for instruction in trace.instructions if arrays else ():
            for written in (access.allocation for access in instruction.writes):
                if written in arrays and instruction.op != "core_barrier":  # which only names its tensor
                    found.append(Update(arrays.pop(written), instruction.stack, written in trace.outputs.values()))
        return found

    def to_host(self, returned: Tensor) -> np.ndarray:
        """A result as an array. An argument that the kernel returns is the caller's own array, as on a device."""
        for tensor, array in self.inputs:
            if returned is tensor and array.dtype == tensor.dtype.host and array.flags.writeable:
                return array
        if any(is_placeholder(array) for _, array in self.inputs):
            return placeholder(returned.shape, returned.dtype.host)
        widened = not self._mode.keeps_types and returned.dtype in NARROW_FLOATS
        values = returned.memory.hand_over(returned.bind())
        with np.errstate(over="ignore"):
            return np.asarray(values, np.float32 if widened else returned.dtype.host)

    def _convert(self, name: str, value: Any) -> Any:
        if isinstance(value, list):
            self._report(describe("list-argument", f"argument '{name}' is a list", "pass a tuple", self._definition))
        return map_leaves(partial(self._convert_leaf, name), value)

    def _convert_leaf(self, name: str, value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if is_array(value):
            return self._tensor(name, to_numpy(value))
        return value if isinstance(value, str) else find_dtype(value) or value

    def _tensor(self, name: str, array: np.ndarray) -> Tensor:
        has_values = not is_placeholder(array)
        given = array if has_values else np.zeros((), array.dtype)
        held = self._narrowed(name, given.astype(array.dtype.newbyteorder("="), copy=False))
        dtype = find_dtype(held.dtype)
        if dtype is None:
            problem = f"argument '{name}' is {array.dtype}, which is not an NKI data type"
            raise KernelError(describe("argument-dtype", problem, "convert it first", self._definition))
        shape, size = array.shape or (1,), array.size * held.itemsize
        allocation = Allocation(
            Space.shared_hbm, dtype, shape, self._definition, name, False, 1, size, size, is_input=True
        )
        tensor = Tensor.of(InputMemory(allocation, held))
        tensor.memory.skipped = not (has_values and self._mode.knows_inputs)
        self.inputs.append((tensor, array))
        return tensor

    def _narrowed(self, name: str, array: np.ndarray) -> np.ndarray:
        """The frameworks narrow 64-bit tensors on the way to the device."""
        if array.dtype.name not in _NARROWER or (self._keep_int64 and array.dtype == np.int64):
            return array
        narrowed = array.astype(_NARROWER[array.dtype.name])
        wraps = array.dtype.kind != "f" and not np.array_equal(narrowed, array)
        problem = f"argument '{name}' is {array.dtype} and is narrowed to {narrowed.dtype}"
        problem += ", which cannot hold its values" if wraps else ""
        remedy = f"pass it as {narrowed.dtype}"
        self._report(describe(f"64-bit-argument-{name}", problem, remedy, self._definition, lenient=not wraps))
        return narrowed
