"""New tensors: checked against the chip, placed, and paired between the cores."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from trnlab.sim.state.arena import Arena
from trnlab.sim.state.context import MIGRATION_GUIDE, call_stack, current, fail, report, shown
from trnlab.sim.state.conversions import require_dtype_name
from trnlab.sim.state.enums import ARGUMENT
from trnlab.sim.state.memory import Memory
from trnlab.sim.state.placement import PlacedMemory
from trnlab.sim.tensor.places import settle
from trnlab.sim.tensor.view import Tensor
from trnlab.trace.dtypes import DType, int64
from trnlab.trace.enums import ON_CHIP, Space
from trnlab.trace.record import Allocation, LoopBody
from trnlab.trace.sites import Stack
from trnlab.trace.targets import PARTITIONS, PSUM_BANK_BYTES, PSUM_BYTES

_INTEGERS = frozenset({int, np.int64})
"""A tile whose shape has these types alone is checked once. A float would pass for the integer that it equals."""


class WantsInt64(BaseException):
    """A kernel that makes an int64 tensor is written for NKI 0.7, so it starts again with such arguments whole."""


class _PartitionAxis(int):
    """A size that `par_dim` has marked."""


def par_dim(size: int) -> int:
    """Beta 2 still took this mark on a shape's first axis, where it changes nothing."""
    report("par-dim", "nl.par_dim is not in NKI 0.3 and later", "drop it; axis 0 is the partition axis")
    return _PartitionAxis(size)


def ndarray(
    shape: Sequence[int] | int,
    dtype: object,
    buffer: Any = Space.sbuf,
    name: str | None = "",
    address: Sequence[int] | None = None,
) -> Tensor:
    """A new tensor, undefined until written. `address` is (partition, byte offset)."""
    core = current()
    machine = core.machine
    machine.count_step()
    stack = machine.stacks.capture(sys._getframe(2), core.entry)  # the caller is the simulator's
    axes: Any = tuple(shape) if type(shape) is list else shape
    is_plain = address is None and type(axes) is tuple and type(buffer) is Space
    for size in axes if is_plain else ():
        is_plain = is_plain and type(size) in _INTEGERS
    if not is_plain or type(name) is not str or type(dtype) is not DType:
        return _checked(shape, dtype, buffer, name, address, stack)
    if (known := core.checked.get(key := (axes, dtype, buffer))) is None:
        reports, tile = machine.reports, _checked(shape, dtype, buffer, name, address, stack)
        if tile.memory.allocation.on_chip and machine.reports == reports:
            core.remember(key, (tile.memory.allocation.row_bytes, settle(tile)))
        return tile
    row_bytes, place = known
    sizes = place.shape
    allocation = Allocation(
        buffer, dtype, sizes, stack, name, True, sizes[0], row_bytes, row_bytes, None, False, core.loop
    )
    return Tensor.at(Memory(allocation), dtype, place)


def _checked(
    shape: Any, dtype: object, buffer: Any, name: object, address: Sequence[int] | None, stack: Stack
) -> Tensor:
    core = current()
    space, sizes, element = _require_space(buffer), _require_shape(shape), require_dtype_name(dtype)
    if element is int64:
        _admit_int64(address)
    on_chip, label = space in ON_CHIP, name if type(name) is str else require_name(name)
    partitions = sizes[0] if on_chip else 1
    row_bytes = math.prod(sizes) // partitions * element.itemsize
    allocation = Allocation(space, element, sizes, stack, label, on_chip, partitions, row_bytes, row_bytes)
    allocation.loop = core.loop
    if not on_chip:
        if address is not None:
            report("ignored-argument", "address= is not simulated in HBM", "leave it out")
        return Tensor.of(_in_hbm(allocation))
    if len(sizes) == 1:
        problem = f"a tile of shape {sizes} has no free axis, but needs at least one"
        report("one-axis-tile", problem, f"make it ({sizes[0]}, 1) or (1, {sizes[0]}); reshape a vector before nl.load")
    capacity = core.target.sbuf_bytes if space is Space.sbuf else PSUM_BYTES
    if address is not None:
        allocation.address, allocation.pitch = (operator.index(address[0]), operator.index(address[1])), capacity
    _require_fit(allocation, capacity)
    if address is None:
        return Tensor.of(Memory(allocation))
    if space not in core.arenas:
        core.arenas[space] = Arena(capacity)
    return Tensor.of(PlacedMemory(allocation, core.arenas[space]))


def registers(name: str, count: int, dtype: object) -> Tensor:
    """Engine state as a (count, 1) tensor, so that it has dependencies and definedness like any other."""
    element = require_dtype_name(dtype)
    size = element.itemsize
    return Tensor.of(
        Memory(Allocation(Space.register, element, (count, 1), call_stack(), name, True, count, size, size))
    )


def require_name(name: object) -> str:
    if not isinstance(name, str | int | None):
        fail("argument-type", f"name is {shown(name)}", "pass a string")
    return str(name or "")


def _admit_int64(address: Sequence[int] | None) -> None:
    if current().machine.narrowed_int64:
        raise WantsInt64
    if address is not None:
        fail("placed-int64", "the simulator cannot place an int64 tile", "leave address= out")


def _require_space(buffer: Any) -> Space:
    if buffer is ARGUMENT:
        return Space.shared_hbm
    if buffer is not None and not isinstance(buffer, Space):
        problem = f"buffer={shown(buffer)} is not a memory"
        fail("buffer-object", problem, "pass nl.sbuf, nl.psum or nl.shared_hbm")
    return buffer or Space.sbuf


def _require_shape(shape: Any) -> tuple[int, ...]:
    axes = shape if isinstance(shape, tuple | list) else (shape,)
    if _PartitionAxis in map(type, axes[1:]):
        problem = f"shape {shape} has block axes before its par_dim, which current compilers refuse"
        fail("block-axes", problem, f"make a list of tiles; see {MIGRATION_GUIDE}")
    try:
        sizes = tuple(map(operator.index, axes))
    except TypeError:
        sizes = ()
    if not sizes or min(sizes) < 1:
        fail("shape-form", f"{shown(shape)} is not a shape", "give positive compile-time integers; divide with //")
    return sizes


def _require_fit(allocation: Allocation, capacity: int) -> None:
    space = allocation.space.name
    partition, offset = allocation.address or (0, 0)
    if partition < 0 or partition + allocation.partitions > PARTITIONS:
        fail(
            "partition-count",
            f"a {allocation.shape} tile needs partitions {partition} to {partition + allocation.partitions - 1}; "
            f"{space.upper()} has {PARTITIONS}",
            f"loop over tiles of at most {PARTITIONS} rows",
        )
    if offset < 0 or offset + allocation.row_bytes > capacity:
        placed = f" from byte {offset:,}" if allocation.address else ""
        fail(
            f"{space}-overflow/tile-size",
            f"{allocation} needs {allocation.row_bytes:,} bytes per partition{placed}; "
            f"{space.upper()} on {current().target.name} has {capacity:,}",
            "reuse a lower address" if offset else "split the free axis into smaller tiles",
        )
    if allocation.space is Space.psum and offset % PSUM_BANK_BYTES:
        report(
            "psum-bank-start",
            f"a PSUM tile is placed at byte {offset:,}, inside a bank",
            f"use a multiple of {PSUM_BANK_BYTES}",
        )


def _in_hbm(allocation: Allocation) -> Memory:
    core = current()
    if allocation.nbytes > core.target.hbm_bytes:
        fail(
            "tensor-size",
            f"{allocation} needs {allocation.nbytes:,} bytes; a core of {core.target.name} reaches "
            f"{core.target.hbm_bytes:,}",
            "split the work over several launches",
        )
    if allocation.space is Space.private_hbm or not core.machine.shares_hbm:
        return Memory(allocation)
    # NKI documents no rule for pairing the cores' shared tensors. Name or line, then order, fits its library.
    identity = allocation.name or allocation.site, allocation.shape, allocation.dtype
    core.shared_seen[identity] += 1
    allocation.loop = allocation.loop and LoopBody(allocation.loop.site)  # each core leaves the body in its own time
    key, memory = (identity, core.shared_seen[identity]), Memory(allocation)
    return memory if key in core.machine.unshared else core.machine.shared.setdefault(key, memory)
