"""Python and array libraries asking for a tensor's values. A compiler has none to give; a debugger may look."""

from __future__ import annotations

import dis
import operator
import sys
from collections.abc import Callable
from numbers import Number
from types import FrameType
from typing import Any, NoReturn

import numpy as np

from trnlab.sim.state.context import fail, is_kernel_running, report
from trnlab.sim.state.stacks import is_simulator_code

REMEDY = "compute with an instruction, or load a register; print(tensor) shows the values"
_NO_VALUES = "but it has no values when the kernel is compiled"


def peek(tensor: Any) -> np.ndarray:
    """The values of this moment. Looking is not a read, and causes no finding."""
    return tensor.memory.snapshot(tensor.bind())


def _refuse() -> NoReturn:
    fail("tensor-as-value", f"a tensor is compared or converted in Python, {_NO_VALUES}", REMEDY)


def _on_values(function: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Any, *others: Any, **options: Any) -> Any:
        if is_kernel_running():
            _refuse()
        return function(peek(self), *others, **options)

    return method


def _of_one_value(function: Callable[..., Any]) -> Callable[..., Any]:
    return _on_values(lambda values, *others: function(values.item(), *others))


def _check_test(tensor: Any, caller: FrameType, is_by_call: bool = False) -> None:
    """Kernels write `if bias:` and `if scale == 1.0:` to learn what they were given, and no value is read for that.

    Such a test is refused only where it must be about the values.
    """
    if is_simulator_code(caller.f_code):
        return
    allocation = tensor.memory.allocation
    is_element = tensor.size == 1 and allocation.nbytes > tensor.dtype.itemsize
    is_doubtful = allocation.on_chip and tensor.size == 1
    if (is_element or is_doubtful or (is_by_call and allocation.on_chip)) and is_kernel_running():
        if is_element or is_by_call:
            _refuse()
        problem = "a tile is tested in Python, where it is true and equals no number, whatever it holds"
        remedy = "select with an instruction, or write `!= None` to learn whether it was given"
        report("tile-as-condition", problem, remedy)


class PythonValues:
    __slots__ = ()

    __lt__, __le__, __gt__, __ge__ = map(_on_values, (operator.lt, operator.le, operator.gt, operator.ge))
    __int__, __float__ = _of_one_value(int), _of_one_value(float)
    __index__, __round__ = _of_one_value(operator.index), _of_one_value(round)
    __contains__ = _on_values(operator.contains)
    __dlpack__, __dlpack_device__ = _on_values(np.ndarray.__dlpack__), _on_values(np.ndarray.__dlpack_device__)

    def __array__(self: Any, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if is_kernel_running():
            problem = f"a tensor is read as a NumPy array, {_NO_VALUES}"
            report("tensor-as-array", problem, REMEDY)
        return np.asarray(peek(self), dtype)

    def __bool__(self: Any) -> bool:
        caller = sys._getframe(1)
        is_by_call = "CALL" in dis.opname[caller.f_code.co_code[caller.f_lasti]]  # of bool, any or all
        _check_test(self, caller, is_by_call)
        return True

    def __eq__(self: Any, other: object) -> Any:
        if isinstance(other, Number):
            _check_test(self, sys._getframe(1))
        return NotImplemented

    __hash__ = object.__hash__
