"""Calls of NKI's functions with arguments of the wrong sort.

Nothing is checked beforehand, so valid kernels pay nothing. When a call from a kernel raises inside the simulator, its
arguments are held against the function's signature and annotations, to say which one is at fault.
"""

from __future__ import annotations

import difflib
import functools
import inspect
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from numbers import Integral, Real
from types import CodeType, EllipsisType
from typing import Any

import numpy as np

from trnlab.sim.state.context import MIGRATION_GUIDE, fail, is_kernel_running, shown
from trnlab.sim.state.enums import ArgumentSpace
from trnlab.sim.state.stacks import is_kernel_code
from trnlab.sim.tensor.view import Tensor
from trnlab.trace.dtypes import find_dtype
from trnlab.trace.enums import Space
from trnlab.trace.findings import KernelError

_RETIRED_KEYWORDS = {"mask", "dtype", "dst_rmw_op", "unique_indices", "use_gpsimd_dma", "imm", "shape"}
passes_through: set[CodeType] = set()
"""Wrappers that may stand between a kernel and a function whose exceptions are explained."""
Test = Callable[[Any], object]


class ArgumentError(ValueError):
    """A refusal in words that are meant for the kernel's author."""


def _is(*types: type) -> Test:
    return lambda value: isinstance(value, types)


def _list_of(test: Test) -> Test:
    return lambda value: isinstance(value, tuple | list | range) and all(map(test, value))


def _either(*tests: Test) -> Test:
    return lambda value: any(test(value) for test in tests)


def _is_run_time(value: Any) -> bool:
    return hasattr(value, "as_index") and value.as_index().size == 1


def _is_key(value: Any) -> bool:
    parts = (value.start, value.stop, value.step) if isinstance(value, slice) else (value,)
    return all(isinstance(part, Integral | EllipsisType | None) or _is_run_time(part) for part in parts)


def _takes(count: int, value: Any) -> bool:
    try:
        inspect.signature(value).bind(*[None] * count)
    except (TypeError, ValueError):
        return False
    return True


_is_integer, _is_number = _is(Integral), _is(Real, np.generic)
_are_integers = _list_of(_is_integer)
_is_pattern = _list_of(lambda pair: _are_integers(pair) and len(pair) == 2)
_TENSOR = _is(Tensor), "a tensor made by nl.ndarray, or a view of one"
_INTEGERS = _are_integers, "a tuple of integers"
_PATTERN = _is_pattern, "a list of [step, count] pairs of integers"
_OPERAND = _either(_is(Tensor), _is_number), "a tile or a number"
_INDEX = _either(_is_integer, _is_run_time), "an integer or a register"
_AXES = _either(_is_integer, _are_integers), "an integer or a tuple of integers"
_BY_ANNOTATION: dict[str, tuple[Test, str]] = {
    "Tensor": _TENSOR,
    "Tensor | NkiGrid": (lambda value: hasattr(value, "buffer"), "a tensor or a grid of tiles"),
    "Sequence[Tensor]": (_list_of(_is(Tensor)), "a list of tensors"),
    "int": (_is_integer, "an integer"),
    "float": (_is_number, "a number"),
    "bool": (_is(int, np.bool_), "True or False"),
    "str": (_is(str), "a string"),
    "Shape": (lambda value: isinstance(value, tuple) and _are_integers(value), "a tuple of integers"),
    "Sequence[int]": _INTEGERS,
    "Sequence[float]": (_list_of(_is_number), "a list of numbers"),
    "Pattern": _PATTERN,
    "Sequence[Sequence[int]]": _PATTERN,
}
_BY_NAME: dict[str, tuple[Test, str]] = {
    **dict.fromkeys(("x", "y", "bias", "scale", "rate", "prob", "min", "max", "imm1", "reduce_init"), _OPERAND),
    **dict.fromkeys(("dtype", "compute_dtype"), (find_dtype, "a data type, such as nl.float32")),
    **dict.fromkeys(("src_pattern", "dst_pattern"), (_list_of(_is(str, tuple, list)), "a tuple of axis names")),
    **dict.fromkeys(("offset", "lower", "upper", "start", "stop"), _INDEX),
    **dict.fromkeys(("axis", "axes"), _AXES),
    "address": (lambda value: _are_integers(value) and len(value) == 2, "a pair of integers, (partition, byte)"),
    "buffer": (_is(Space, ArgumentSpace), "nl.sbuf, nl.psum or nl.shared_hbm"),
    "key": (_either(_is_key, _list_of(_is_key)), "integers or slices of integers"),
    "body_fun": (functools.partial(_takes, 1), "a function of one argument"),
    **dict.fromkeys(("then_fn", "else_fn"), (functools.partial(_takes, 0), "a function of no arguments")),
    "constant": (_is(np.ndarray), "a NumPy array, or the path of a .npy file"),
    "fixed_sizes": (
        lambda value: isinstance(value, Mapping) and _are_integers([*value.values()]),
        "a dict of integers",
    ),
    "fill_value": (_is_number, "a number"),
}
"""For parameters that take several sorts of value, and so are annotated as `Any`."""


def guarded(function: Callable[..., Any], label: str) -> Callable[..., Any]:
    """`function`, with its exceptions explained. An instruction has this built in."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except Exception as raised:
            explain(raised, label, function, args, kwargs)
            raise

    return call


def guard_exports(namespace: dict[str, Any], prefix: str) -> None:
    """Guard the functions of one of NKI's modules. The simulator's own calls of them stay direct."""
    for name, value in list(namespace.items()):
        if inspect.isfunction(value) and not name.startswith("_") and not hasattr(value, "since"):
            namespace[name] = call = guarded(value, f"{prefix}.{name}")
            call.__module__, call.__qualname__ = namespace["__name__"], name  # where pickle looks for it


def explain(
    raised: Exception, label: str, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> None:
    """Stop the launch with a finding, if the kernel made the call that the caller of this function is handling."""
    if isinstance(raised, KernelError | MemoryError | RecursionError) or not is_kernel_running():
        return
    caller = sys._getframe(3 if sys._getframe(2).f_code in passes_through else 2)
    frames = [caller, *(frame for frame, _ in traceback.walk_tb(raised.__traceback__))]
    if not is_kernel_code(frames[0].f_code) or any(is_kernel_code(frame.f_code) for frame in frames[1:]):
        return  # an outer call of the simulator's is to be explained, or the body of a loop raised
    signature = inspect.signature(function)
    if label.startswith("."):  # a method
        signature, args = signature.replace(parameters=list(signature.parameters.values())[1:]), args[1:]
    try:
        given = signature.bind(*args, **kwargs).arguments
    except TypeError as mismatch:
        _refuse_signature(label, signature, mismatch, len(args), kwargs)
        raise
    for name, value, wanted in _misfits(signature, given):
        problem = f"{label} cannot take {shown(value)} as {name}"
        is_fraction = _has_float(value) and "integer" in wanted
        fail("argument-type", problem, f"pass {wanted}" + "; divide with //" * is_fraction)
    if isinstance(raised, ArgumentError):
        fail("argument-value", f"{label}: {raised}", "change the argument")
    listed = ", ".join(f"{name}={shown(value)}" for name, value in given.items())
    problem = f"the simulator cannot run {label}({listed})"
    fail("argument-value", problem, "check each argument against NKI's API reference")


def _refuse_signature(
    label: str, signature: inspect.Signature, mismatch: TypeError, positional: int, kwargs: Mapping[str, Any]
) -> None:
    names = list(signature.parameters)
    unknown = [keyword for keyword in kwargs if keyword not in names]
    nearest = _nearest(unknown[0], signature, [*names[:positional], *kwargs]) if unknown else []
    problem = f"{label} has no parameter '{unknown[0]}'" if unknown else f"{label}: {mismatch}"
    lacks_dst = names[:1] == ["dst"] and not positional and "dst" not in kwargs and "dst" not in nearest
    is_instruction = label.startswith("nisa.")
    if "mask" in unknown or (is_instruction and (lacks_dst or _RETIRED_KEYWORDS.intersection(unknown))):
        problem += ", as in an earlier NKI's form"
        fail("retired-signature", problem, f"pass {', '.join(names)}; see {MIGRATION_GUIDE}")
    remedy = f"its parameters are {', '.join(names)}" if names else "it takes no arguments"
    fail("signature", problem, f"write {nearest[0]}; {remedy}" if nearest else remedy)


def _nearest(keyword: str, signature: inspect.Signature, given: Sequence[str]) -> list[str]:
    """A required parameter that is missing was more likely meant than an optional one."""
    left = [name for name in signature.parameters if name not in given]
    missing = [name for name in left if signature.parameters[name].default is inspect.Parameter.empty]
    return difflib.get_close_matches(keyword, missing) or difflib.get_close_matches(keyword, left)


def _misfits(signature: inspect.Signature, given: Mapping[str, Any]) -> Iterator[tuple[str, Any, str]]:
    for name, value in given.items():
        parameter = signature.parameters[name]
        annotation = str(parameter.annotation)
        if value is not parameter.default and not (value is None and annotation.endswith(" | None")):
            by_type = None if name == "address" else _BY_ANNOTATION.get(annotation.removesuffix(" | None"))
            if (expected := by_type or _BY_NAME.get(name)) and not expected[0](value):
                yield name, value, expected[1]


def _has_float(value: Any) -> bool:
    return any(map(_has_float, value)) if isinstance(value, tuple | list) else isinstance(value, float | np.floating)
