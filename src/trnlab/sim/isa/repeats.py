"""Calls that repeat an earlier one, as a loop's iterations do, on operands that the rules cannot tell apart.

Such a call breaks no rule if the first broke none, so it goes straight to the trace and to its arithmetic.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import itemgetter
from types import FunctionType
from typing import Any, NamedTuple, TypeVar

import numpy as np

from trnlab.sim.state.blocks import Flow
from trnlab.sim.state.context import current
from trnlab.sim.state.enums import MatmulPerfMode, OobMode, ReduceCmd
from trnlab.sim.state.machine import Core
from trnlab.sim.tensor.places import UNIQUE, settle
from trnlab.sim.tensor.view import Tensor
from trnlab.trace.dtypes import DType
from trnlab.trace.enums import DgeMode, Engine
from trnlab.trace.record import Form

T = TypeVar("T")
Arithmetic = tuple[Any, ...]
"""A function that computes an instruction's values, followed by its arguments.

A repeat puts its own tensors in the place of the first call's, so no other argument may hold one of those.
"""
_AS_THEY_ARE = frozenset(
    {int, str, type(None), FunctionType, DType, Engine, DgeMode, ReduceCmd, OobMode, MatmulPerfMode}
)
_MOST_CALLS = 16384


class Repeat(NamedTuple):
    """What the first call did. The getters take a call's arguments, followed by `constants`."""

    form: Form
    flops: int
    written: int
    constants: tuple[Any, ...]
    tiles: Callable[[tuple[Any, ...]], tuple[Any, ...]]
    compute: Callable[..., None]
    operands: Callable[[tuple[Any, ...]], tuple[Any, ...]]


def layouts(core: Core, values: Sequence[Any]) -> list[Any]:
    """All that the rules can see of a call's arguments."""
    seen = []
    for value in values:
        kind = type(value)
        if kind is Tensor:
            seen.append((value.place or settle(value)).layout)
        else:
            seen.append(value if kind in _AS_THEY_ARE else _exactly(value))
    if core.has_had_block:
        scopes = [value.memory.allocation.loop for value in values if type(value) is Tensor]
        has_escaped = any(scope and scope.finished for scope in scopes)
        seen.append(UNIQUE if has_escaped else ("in a loop", bool(core.block and core.block.enclosing(Flow.loop))))
    return seen


def _exactly(value: Any) -> object:
    """Python takes 1.0 and True for 1, and -0.0 for 0.0."""
    kind = type(value)
    if kind is float or kind is bool:
        return kind, value or repr(value)
    if isinstance(value, np.generic):
        return kind, value.tobytes()
    if kind in (tuple, list) and all(type(item) is int for item in value):
        return kind, *value
    return UNIQUE


def apart(values: Sequence[Any]) -> list[Any]:
    """The arguments, with a new view for each tensor that is given again, so that each stands at one position."""
    found: list[Any] = []
    for value in values:
        is_again = type(value) is Tensor and any(value is other for other in found)
        found.append(value.derive(value.shape, value.strides, value.offset) if is_again else value)
    return found


def as_repeat(core: Core, values: Sequence[Any], arithmetic: Arithmetic) -> Repeat:
    """The instruction that has just been issued with these arguments."""
    tiles, written, _ = core.issued
    constants: list[Any] = []

    def getter(wanted: Sequence[Any]) -> Callable[[tuple[Any, ...]], tuple[Any, ...]]:
        positions = []
        for item in wanted:
            position = next((at for at, value in enumerate(values) if value is item and type(item) is Tensor), None)
            if position is None:
                position = len(values) + len(constants)
                constants.append(item)
            positions.append(position)
        return itemgetter(*positions) if len(positions) > 1 else itemgetter(slice(positions[0], positions[0] + 1))

    get_tiles, get_operands = getter(tiles), getter(arithmetic[1:])
    return Repeat(
        core.latest.form, core.latest.flops, written, tuple(constants), get_tiles, arithmetic[0], get_operands
    )


def once(check: Callable[..., T], *values: Any) -> T:
    """`check(*values)`, which may report findings, and whose result holds no tensor and depends only on layouts."""
    core = current()
    key = check, *layouts(core, values)
    if (result := core.checked.get(key)) is None:
        reports, result = core.machine.reports, check(*values)
        if core.machine.reports == reports and UNIQUE not in key:
            remember(core, key, result)
    return result


def remember(core: Core, key: tuple[Any, ...], result: object) -> None:
    if len(core.checked) >= _MOST_CALLS:  # as where a constant differs in every iteration
        core.checked.clear()
    core.checked[key] = result
