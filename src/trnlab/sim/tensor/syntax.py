"""Python's operators and item assignment on tensors.

They issue instructions, which are themselves defined on tensors, so `language.syntax` registers what they do.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

from trnlab.sim.state.context import fail, report

LOWERINGS: dict[str, Callable[..., Any]] = {}


def _arithmetic(symbol: str, name: str, reflected: bool = False) -> Callable[[Any, Any], Any]:
    def method(self: Any, other: Any) -> Any:
        problem = f"`{symbol}` on a tensor is not accepted by every NKI front end"
        report("tensor-operator", problem, f"use nl.{name} or an nki.isa instruction", lenient=True)
        return LOWERINGS[name](*((other, self) if reflected else (self, other)))

    return method


def _absent(symbol: str, replacement: str) -> Callable[..., NoReturn]:
    def method(*_: Any) -> NoReturn:
        fail("tensor-operator", f"{symbol} cannot be applied to a tensor", f"use {replacement}")

    return method


class TensorSyntax:
    __slots__ = ()
    __array_priority__ = 100  # so that a NumPy scalar on the left defers to the methods here

    __add__, __radd__ = _arithmetic("+", "add"), _arithmetic("+", "add", reflected=True)
    __sub__, __rsub__ = _arithmetic("-", "subtract"), _arithmetic("-", "subtract", reflected=True)
    __mul__, __rmul__ = _arithmetic("*", "multiply"), _arithmetic("*", "multiply", reflected=True)
    __truediv__, __rtruediv__ = _arithmetic("/", "divide"), _arithmetic("/", "divide", reflected=True)
    __pow__ = __rpow__ = _absent("**", "nl.square or nl.power")
    __matmul__ = __rmatmul__ = _absent("@", "nisa.nc_matmul")
    __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = _absent("// or %", "a shift or a mask, or nl.floor")
    __and__ = __rand__ = __or__ = __ror__ = __xor__ = __rxor__ = _absent("&, | or ^", "nl.bitwise_and and its like")
    __lshift__ = __rshift__ = _absent("<< or >>", "nl.left_shift or nl.right_shift")
    __abs__, __invert__ = _absent("abs()", "nl.abs"), _absent("~", "nl.invert")

    def __neg__(self) -> Any:
        return self * -1.0

    def __setitem__(self: Any, key: Any, value: Any) -> None:
        LOWERINGS["assign"](self[key], value)
