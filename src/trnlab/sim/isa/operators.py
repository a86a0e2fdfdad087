"""The operators that instructions take as `op`, in float32 or on bit patterns.

Source: the tables of math operators and activation functions in the NKI API reference.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from trnlab.sim.isa.rules import require_generation
from trnlab.sim.state.context import current, fail, report, shown


@dataclass(frozen=True)
class Operator:
    name: str
    apply: Callable[..., Any]
    """If it is binary, a third argument may give an array for the result."""
    unary: bool = False
    bitwise: bool = False
    reducer: np.ufunc | None = None
    """Set if `tensor_reduce` takes it."""
    since: int = 2


def _flag(test: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, y, out=None: test(x, y).astype(np.float32) if out is None else test(x, y, out)


def _extreme(name: str) -> Callable[..., Any]:
    """NumPy's `maximum` and `minimum` take `out` only as a keyword."""
    function = getattr(np, name)
    return lambda x, y, out=None: function(x, y, out=out)


def _special(name: str) -> Callable[[Any], Any]:
    def call(x: Any) -> Any:
        import scipy.special  # slow to import, and most kernels never need it

        return getattr(scipy.special, name)(x)

    return call


_sigmoid, _normal_cdf, _erf = _special("expit"), _special("ndtr"), _special("erf")
_GELU_SIGMOID = 1.702


def _silu_dx(x: Any) -> Any:
    gate = _sigmoid(x)
    return gate * (1 + x * (1 - gate))


def _softplus(x: Any) -> Any:
    return np.logaddexp(np.float32(0), x)


def _sin(x: Any) -> Any:
    """Past pi, the Scalar Engine goes on along its last cubic piece."""
    past = x - np.copysign(np.float32(math.pi), x)
    return np.where(np.abs(x) <= math.pi, np.sin(x), past**3 / 6 - past)


ACTIVATIONS: dict[str, Callable[[Any], Any]] = {
    "copy": lambda x: x,
    "square": np.square,
    "sigmoid": _sigmoid,
    "relu": lambda x: np.maximum(x, 0),
    "prelu": lambda x: np.maximum(x, 0),
    "gelu": lambda x: x * _normal_cdf(x),
    "gelu_dx": lambda x: _normal_cdf(x) + x * np.exp(-0.5 * x * x) / math.sqrt(2 * math.pi),
    "gelu_apprx_tanh": lambda x: 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))),
    "gelu_apprx_sigmoid": lambda x: x * _sigmoid(_GELU_SIGMOID * x),
    "gelu_apprx_sigmoid_dx": lambda x: _silu_dx(_GELU_SIGMOID * x),
    "silu": lambda x: x * _sigmoid(x),
    "silu_dx": _silu_dx,
    "tanh": np.tanh,
    "softplus": _softplus,
    "mish": lambda x: x * np.tanh(_softplus(x)),
    "erf": _erf,
    "erf_dx": lambda x: 2 / math.sqrt(math.pi) * np.exp(-x * x),
    "exp": np.exp,
    "log": np.log,
    "log1p": np.log1p,
    "sin": _sin,
    "arctan": np.arctan,
    "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "reciprocal": np.reciprocal,
    "sign": np.sign,
    "abs": np.abs,
}

VALID_RANGES = {
    "log": (2.0**-64, 2.0**64),
    "sin": (-math.pi, math.pi),
    "arctan": (-math.pi / 2, math.pi / 2),
    "sqrt": (2.0**-116, 2.0**118),
    "rsqrt": (2.0**-87, 2.0**97),
    "reciprocal": (2.0**-42, 2.0**42),
}
"""For `reciprocal`, the range is of the magnitude."""

COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
_NO_INSTRUCTION = ("divide", "mod", "fmod")
ALU = {
    operator.name: operator
    for operator in (
        *(Operator(name, getattr(np, name), reducer=getattr(np, name)) for name in ("add", "subtract", "multiply")),
        *(Operator(name, _extreme(name), reducer=getattr(np, name)) for name in ("maximum", "minimum")),
        *(Operator(name, _flag(getattr(np, name))) for name in COMPARISONS),
        *(
            Operator(n, _flag(getattr(np, n)), reducer=getattr(np, n))
            for n in ("logical_and", "logical_or", "logical_xor")
        ),
        *(
            Operator(name, getattr(np, name), bitwise=True, reducer=getattr(np, name))
            for name in ("bitwise_and", "bitwise_or", "bitwise_xor")
        ),
        *(Operator(name, getattr(np, name), bitwise=True) for name in ("left_shift", "right_shift")),
        Operator("invert", np.invert, unary=True, bitwise=True),
        *(Operator(name, getattr(np, name)) for name in ("power", *_NO_INSTRUCTION)),
        Operator("abs_max", lambda x, y, out=None: np.where(np.abs(x) > np.abs(y), x, y), since=4),
        Operator("abs_min", lambda x, y, out=None: np.where(np.abs(x) < np.abs(y), x, y), since=4),
        *(Operator(name, ACTIVATIONS[name], unary=True) for name in ("abs", "rsqrt", "reciprocal")),
        *(Operator(name, ACTIVATIONS[name], unary=True, since=4) for name in ("square", "relu")),
        Operator("bypass", ACTIVATIONS["copy"], unary=True),
    )
}
ARITHMETIC = [name for name, operator in ALU.items() if not operator.bitwise]
BINARY_ARITHMETIC = [name for name in ARITHMETIC if not ALU[name].unary]
SYNONYMS = {"max": "maximum", "min": "minimum", "sum": "add", "prod": "multiply", "absolute": "abs", "mean": "average"}


def operator_name(op: Any, allowed: Collection[str], role: str) -> str:
    """The name of an `nki.language` function that was passed as an operator."""
    name = getattr(op, "__name__", "")
    name = SYNONYMS.get(name, name)
    if name not in allowed:
        problem = f"{current().op} does not take {name or shown(op)} as {role}"
        fail("operator", problem, f"use one of {', '.join(allowed)} from nki.language")
    if not getattr(op, "__module__", "numpy").startswith("trnlab.sim"):
        report("numpy-operator", f"{role} is not nki.language's {name}", f"pass nl.{name}")
    return name


def alu_operator(op: Any, allowed: Collection[str] = ALU, role: str = "its operator") -> Operator:
    operator = ALU[operator_name(op, allowed, role)]
    if operator.since > 2:
        require_generation(operator.since, f"nl.{operator.name} as an operator")
    if operator.name in _NO_INSTRUCTION:
        problem = f"no engine has an instruction for nl.{operator.name}, so it does not compile"
        report("no-division", problem, "multiply by a reciprocal")
    return operator


def combine(operator: Operator, data: Any, operand: Any, reverse: bool = False) -> Any:
    if operator.unary:
        return operator.apply(data)
    return operator.apply(operand, data) if reverse else operator.apply(data, operand)
