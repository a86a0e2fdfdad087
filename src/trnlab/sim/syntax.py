"""Python's operators and item assignment on tensors.

These issue instructions, which are themselves defined on tensors; hence the imports at call time.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

from trnlab.sim.context import fail, warn


def _arithmetic(symbol: str, name: str, reflected: bool = False) -> Callable[[Any, Any], Any]:
    def method(self: Any, other: Any) -> Any:
        from trnlab.sim.language import operators

        problem = f"`{symbol}` on a tensor is not accepted by every NKI front end"
        warn("unsupported-python", "tensor-operator", problem, f"use nl.{name} or an nki.isa instruction")
        return getattr(operators, name)(*((other, self) if reflected else (self, other)))

    return method


class TensorSyntax:
    __slots__ = ()
    __array_ufunc__ = None  # so that a NumPy scalar on the left defers to the methods here

    __add__, __radd__ = _arithmetic("+", "add"), _arithmetic("+", "add", reflected=True)
    __sub__, __rsub__ = _arithmetic("-", "subtract"), _arithmetic("-", "subtract", reflected=True)
    __mul__, __rmul__ = _arithmetic("*", "multiply"), _arithmetic("*", "multiply", reflected=True)
    __truediv__, __rtruediv__ = _arithmetic("/", "divide"), _arithmetic("/", "divide", reflected=True)

    def __neg__(self) -> Any:
        return self * -1.0

    def _as_python_value(self, *_: Any) -> NoReturn:
        problem = "a tensor is compared or converted in Python, but it has no values when the kernel is compiled"
        fail("unsupported-python", "tensor-as-value", problem, "select with an instruction, or load a register")

    __lt__ = __le__ = __gt__ = __ge__ = __int__ = __float__ = __index__ = _as_python_value

    def __setitem__(self: Any, key: Any, value: Any) -> None:
        from trnlab.sim.isa.copy import tensor_copy
        from trnlab.sim.isa.dma import dma_copy
        from trnlab.sim.language.creation import fill, is_on_chip

        dst = self[key]
        if isinstance(value, int | float):
            fill(dst, value)
        elif is_on_chip(dst.buffer) and is_on_chip(getattr(value, "buffer", dst.buffer)):
            tensor_copy(dst, value)
        else:
            dma_copy(dst, value)
