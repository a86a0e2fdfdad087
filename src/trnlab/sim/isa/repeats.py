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
from trnlab.trace.record import Instruction

T = TypeVar("T")
Arithmetic = tuple[Any, ...]
"""A function that computes an instruction's values, followed by its arguments.

A repeat puts its own tensors in the place of the first call's, so no other argument may hold one of those.
"""
Getter = Callable[[tuple[Any, ...]], tuple[Any, ...]]
_AS_THEY_ARE = frozenset(
    {int, str, type(None), FunctionType, DType, Engine, DgeMode, ReduceCmd, OobMode, MatmulPerfMode}
)


class Repeat(NamedTuple):
    """What the first call did. The getters take a call's arguments, followed by `constants`."""

    first: Instruction
    constants: tuple[Any, ...]
    writes: Getter
    reads: Getter
    compute: Callable[..., None]
    operands: Getter


def key_of(core: Core, key: list[Any], values: Sequence[Any]) -> tuple[Any, ...]:
    """`key`, followed by all that the rules can see of a call's arguments."""
    for value in values:
        kind = type(value)
        if kind is Tensor:
            key.append((value.place or settle(value)).layout)
        elif kind in _AS_THEY_ARE:
            key.append(value)
        elif kind is float or kind is bool:  # Python takes 1.0 and True for 1, and -0.0 for 0.0
            key.append((kind, value or repr(value)))
        elif isinstance(value, np.generic):
            key.append((kind, value.tobytes()))
        else:
            key.append((kind, *value) if kind in (tuple, list) and {int}.issuperset(map(type, value)) else UNIQUE)
    if core.has_had_block:
        key.append(("in a loop", bool(core.block and core.block.enclosing(Flow.loop))))
        for value in values:
            if type(value) is Tensor and (scope := value.memory.allocation.loop) and scope.finished:
                key.append(UNIQUE)
    return tuple(key)


def apart(values: Sequence[Any]) -> list[Any]:
    """The arguments, with a new view for each tensor that is given again, so that each stands at one position."""
    found = list(values)
    seen: set[Tensor] = set()
    for position, value in enumerate(values):
        if type(value) is Tensor:
            if value in seen:
                found[position] = value.derive(value.shape, value.strides, value.offset)
            seen.add(value)
    return found


def as_repeat(core: Core, values: Sequence[Any], arithmetic: Arithmetic) -> Repeat:
    """The instruction that has just been issued with these arguments."""
    tiles, written, _ = core.issued
    constants: list[Any] = []
    given = {value: position for position, value in enumerate(values) if type(value) is Tensor}

    def getter(wanted: Sequence[Any]) -> Getter:
        positions = []
        for item in wanted:
            position = given.get(item) if type(item) is Tensor else None
            if position is None:
                position = len(values) + len(constants)
                constants.append(item)
            positions.append(position)
        first = positions[0] if positions else 0
        return itemgetter(*positions) if len(positions) > 1 else itemgetter(slice(first, first + len(positions)))

    writes, reads, operands = getter(tiles[:written]), getter(tiles[written:]), getter(arithmetic[1:])
    return Repeat(core.latest, tuple(constants), writes, reads, arithmetic[0], operands)


def once(check: Callable[..., T], *values: Any) -> T:
    """`check(*values)`, which may report findings, and whose result holds no tensor and depends only on layouts."""
    core = current()
    key = key_of(core, [check], values)
    if (result := core.checked.get(key)) is None:
        reports, result = core.machine.reports, check(*values)
        if core.machine.reports == reports and UNIQUE not in key:
            core.remember(key, result)
    return result
