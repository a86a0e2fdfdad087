"""What `tensor[...]` means."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any, NamedTuple

from trnlab.sim.state.context import call_stack, fail, report, shown
from trnlab.sim.tensor.known_views import known_view, remember_view
from trnlab.sim.tensor.patterns import with_scalar_index
from trnlab.sim.tensor.places import settle
from trnlab.trace.sites import Stack

if TYPE_CHECKING:
    from trnlab.sim.tensor.view import Tensor

_CONSTANTS = frozenset({int, type(None), type(...)})


class DynamicSlice(NamedTuple):
    """What `nl.ds` gives. The start may be a run-time value."""

    start: Any
    size: int


def ds(start: Any, size: int) -> DynamicSlice:
    """The `size` elements from `start`."""
    return tuple.__new__(DynamicSlice, (start, operator.index(size)))


def subscript(tensor: Tensor, key: Any) -> Tensor:
    """One that consists of constants is checked and worked out once for each place."""
    parts: list[Any] = [tensor.place or settle(tensor)]
    for item in key if type(key) is tuple else (key,):
        kind = type(item)
        if kind is slice:
            start, stop, step = item.start, item.stop, item.step
            if type(start) not in _CONSTANTS or type(stop) not in _CONSTANTS or type(step) not in _CONSTANTS:
                return _subscript(tensor, key)
            parts.append((start, stop, step))
        elif kind in _CONSTANTS or (kind is DynamicSlice and type(item.start) is type(item.size) is int):
            parts.append(item)
        else:
            return _subscript(tensor, key)
    asked = tuple(parts)
    view = known_view(tensor, asked)
    return remember_view(tensor, asked, _subscript(tensor, key)) if view is None else view


def _subscript(tensor: Tensor, key: Any) -> Tensor:
    keys = _one_key_per_axis(tensor, key)
    on_chip = tensor.memory.allocation.on_chip
    shape, strides, offset, clamped_at = [], [], tensor.offset, tensor.clamped_at
    run_time = None
    for axis, (item, size, stride) in enumerate(zip(keys, tensor.shape, tensor.strides, strict=True)):
        count: int | None
        if type(item) is slice:
            if item.start is None and item.stop is None and item.step is None:
                shape.append(size)
                strides.append(stride)
                continue
            first, last, step = _slice_bounds(item, size)
            count = len(range(first, last, step))
            if item.stop is not None and item.stop > size:
                clamped_at = _warn_if_clamped(tensor, axis, item) or clamped_at
        else:
            first, count = (item.start, item.size) if type(item) is DynamicSlice else (item, None)
            step = 1
            if hasattr(first, "as_index"):
                if run_time is not None:
                    fail("one-dynamic-index", "a view has two run-time indices", "keep one")
                if axis == 0 and on_chip:
                    report("run-time-partition", "a run-time index selects partitions of a tile", "index a free axis")
                run_time, first = (axis, first), 0
            first = _static_index(tensor, axis, first, count)
            if count is None and axis == 0 and on_chip:
                count = 1
        if axis == 0 and (first, count) != (0, size):
            tensor.require_static_first_axis("indexed")
        offset += first * stride
        if count is not None:
            shape.append(count)
            strides.append(stride * step)
    while len(shape) < (2 if on_chip else 1):
        shape.append(1)
        strides.append(1)
    view = tensor.derive(tuple(shape), tuple(strides), offset)
    view.clamped_at = clamped_at
    return view if run_time is None else with_scalar_index(view, tensor, *run_time)


def _one_key_per_axis(tensor: Tensor, key: Any) -> tuple[Any, ...]:
    keys = key if type(key) is tuple else (key,)
    missing = len(tensor.shape) - len(keys)
    for position, item in enumerate(keys):
        if item is ... and missing >= -1:
            return (*keys[:position], *(slice(None),) * (missing + 1), *keys[position + 1 :])
    if missing < 0:
        fail(
            "too-many-indices",
            f"{len(keys)} indices on a tensor of shape {tensor.shape}",
            "give at most one index for each axis",
        )
    return keys + (slice(None),) * missing


def _slice_bounds(item: slice, size: int) -> tuple[int, int, int]:
    try:
        first, last, step = item.indices(size)
    except (TypeError, ValueError):
        step = 0
    if step < 1:
        fail(
            "slice-form",
            f"the slice {':'.join(map(shown, (item.start, item.stop, item.step)))} needs "
            "compile-time integers and a positive step",
            "divide with //; use nl.ds for a run-time start, and .ap() to go backwards",
        )
    return first, last, step


def _warn_if_clamped(tensor: Tensor, axis: int, item: slice) -> Stack | None:
    size = tensor.shape[axis]
    if range(item.start or 0, item.stop, item.step or 1)[-1:].start < size:
        return None
    report(
        "slice-clamped",
        f"the slice ends at {item.stop} on axis {axis} of shape {tensor.shape}, and is cut to {size}",
        "bound it with min()",
    )
    return call_stack()


def _static_index(tensor: Tensor, axis: int, index: Any, count: int | None) -> int:
    try:
        index = operator.index(index)
    except TypeError:
        fail(
            "index-form",
            f"a {type(index).__name__} cannot index a tensor",
            "use integers, slices, nl.ds or .ap(); divide with //",
        )
    size = tensor.shape[axis]
    first = index + size if index < 0 and count is None else index
    if first < 0 or first + (1 if count is None else count) > size:
        what = f"index {index}" if count is None else f"range {index} to {index + count}"
        fail(
            "static-index",
            f"{what} is outside axis {axis} of shape {tensor.shape}, which has {size} elements",
            "bound the last block with min()",
        )
    return int(first)
