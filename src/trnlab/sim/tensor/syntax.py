"""Python's operators and item assignment on tensors.

They issue instructions, which are themselves defined on tensors, so `language.syntax` registers what they do.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

from trnlab.sim.state.context import fail, warn

LOWERINGS: dict[str, Callable[..., Any]] = {}


def _arithmetic(symbol: str, name: str, reflected: bool = False) -> Callable[[Any, Any], Any]:
    def method(self: Any, other: Any) -> Any:
        problem = f"`{symbol}` on a tensor is not accepted by every NKI front end"
        warn("unsupported-python", "tensor-operator", problem, f"use nl.{name} or an nki.isa instruction")
        return LOWERINGS[name](*((other, self) if reflected else (self, other)))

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
        LOWERINGS["assign"](self[key], value)
