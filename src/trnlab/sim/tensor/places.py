"""Where a view lies in its allocation. Loops use the same places in new tiles, so each is worked out once."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Protocol

from trnlab.sim.state.layout import Shape, reach
from trnlab.sim.state.memory import Memory
from trnlab.trace.dtypes import DType, float32
from trnlab.trace.enums import ON_CHIP, Space
from trnlab.trace.record import Access, Allocation

UNIQUE = object()
"""Stands for an operand or an argument that cannot be told from others of its kind, and so is checked every time."""
WIDEST_ALIGNMENT = 32
"""In bytes. No rule asks more of where an operand starts, outside PSUM."""
_new_tuple = tuple.__new__
_DEFAULTS = tuple(Access._field_defaults.values())


@dataclass(slots=True, eq=False)
class Place:
    shape: Shape
    strides: Shape
    offset: int
    region: tuple[Any, ...]
    """The fields of its `Access` that follow the allocation."""
    layout: object
    """The same object for all views that an instruction's rules cannot tell apart. They agree in memory, type, shape,
    strides, partitions, alignment and whether they cover their allocation, and in PSUM also in their first byte."""
    takes_results: bool = False
    """Whether it is rows of float32 that lie apart, into which NumPy can compute."""

    def of(self, allocation: Allocation) -> Access:
        return _new_tuple(Access, (allocation,) + self.region)  # noqa: RUF005  (unpacking makes a list first)


class View(Protocol):
    """What a place needs of a tensor."""

    memory: Memory
    dtype: DType
    shape: Shape
    strides: Shape
    offset: int
    indirection: Any
    overrun_at: Any
    place: Place | None
    access: Access | None


NOWHERE = Place((), (), 0, (), UNIQUE)


def settle(view: View) -> Place:
    """Fix a view's place and region. It has none if it is empty, leaves its allocation or has a run-time index."""
    if view.indirection is not None or view.overrun_at is not None or min(view.shape) < 1:
        return NOWHERE
    place = view.place = _place_of(view, 0)
    view.access = view.access or place.of(view.memory.allocation)
    return place


def locate(view: View, shift_bytes: int = 0) -> Access:
    """The region of a view whose address is known."""
    return _place_of(view, shift_bytes).of(view.memory.allocation)


def _place_of(view: View, shift: int) -> Place:
    whole = view.memory.allocation
    sizes = whole.partitions, whole.row_bytes, whole.pitch
    return _place(whole.space, sizes, whole.address, view.dtype, view.shape, view.strides, view.offset, shift)


@lru_cache(maxsize=8192)
def _place(
    space: Space,
    sizes: tuple[int, int, int],
    address: tuple[int, int] | None,
    dtype: DType,
    shape: Shape,
    steps: Shape,
    first: int,
    shift: int,
) -> Place:
    height, row_bytes, pitch = sizes
    offset = first * dtype.itemsize + shift
    row = row_bytes if space in ON_CHIP or space is Space.register else None
    partition, column = (0, offset) if row is None else divmod(offset, row)
    strides, partitions, low, high, dense_bytes = _extent(shape, steps, dtype.itemsize, row, pitch)
    if address is not None:
        partition, column = partition + address[0], column + address[1]
    offset, start, stop = partition * pitch + column, column + low, column + high
    whole = dense_bytes == height * row_bytes
    region = dtype, shape, offset, strides, partition, partitions, start, stop, whole
    aligned = start if space is Space.psum else start % WIDEST_ALIGNMENT
    layout = _layout(space, dtype, shape, steps, strides, partition, partitions, aligned, whole)
    takes_results = dtype is float32 and len(shape) == 2 and steps[1] == 1 and steps[0] >= shape[1]
    return Place(shape, steps, first, region + _DEFAULTS, layout, takes_results)


@lru_cache(maxsize=8192)
def _layout(*_: object) -> object:
    return object()


@lru_cache(maxsize=4096)
def _extent(
    shape: Shape, steps: Shape, size: int, row: int | None, pitch: int
) -> tuple[Shape, int, int, int, int | None]:
    """What does not depend on where a view starts.

    That is its strides in bytes, its partitions, its bounds from the first element, and its bytes if it has no gaps.
    `row` is None in HBM.
    """
    strides = tuple(step * size for step in steps)
    if row is None:
        partitions, (low, high) = 1, reach(shape, strides)
    else:
        step = strides[0] // row if shape[0] > 1 else 1
        partitions, (low, high) = (shape[0] - 1) * step + 1, reach(shape[1:], strides[1:])
        strides = (step * pitch, *strides[1:])
    count = math.prod(shape) * size
    is_dense = count == partitions * (high + size - low) and 0 not in strides
    return strides, partitions, low, high + size, count if is_dense else None
