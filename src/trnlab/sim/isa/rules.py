"""The constraints that many instructions share. Operands are passed by keyword, so that a message can name them."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from enum import Enum
from numbers import Real
from typing import Any, NoReturn, TypeVar

import numpy as np

from trnlab.sim.state.context import call_site, current, fail, report, shown, stop
from trnlab.sim.tensor.view import Tensor
from trnlab.trace.dtypes import DType, float32
from trnlab.trace.enums import HBM, ON_CHIP, Engine, Space
from trnlab.trace.findings import describe
from trnlab.trace.targets import first_with

SBUF = (Space.sbuf,)
PSUM = (Space.psum,)
DMA_SPACES = (Space.sbuf, *HBM)
Member = TypeVar("Member", bound=Enum)


def require(holds: bool, rule: str, problem: str, remedy: str) -> None:
    """For rules off the hot path, where building the message each time costs nothing that matters."""
    if not holds:
        broken(rule, problem, remedy)


def broken(rule: str, problem: str, remedy: str, lenient: bool = False) -> None:
    """`report`, with the instruction's name before the problem."""
    report(rule, f"{current().op}: {problem}", remedy, lenient)


def require_generation(generation: int, feature: str, rule: str = "generation") -> None:
    target = current().target
    if target.generation < generation:
        needed = first_with(generation).name
        report(
            rule,
            f"{feature} needs {needed} or later, and the target is {target.name}",
            f"do without it, or target {needed}",
        )


def require_space(allowed: Collection[Space], **tiles: Any) -> None:
    """Also the check that each operand is a tensor at all, so it comes first."""
    for name, tile in tiles.items():
        if not isinstance(tile, Tensor):
            problem = f"{current().op}: {name} is a {type(tile).__name__}, not a tensor"
            fail("not-a-tensor", problem, "pass a tensor made by nl.ndarray, or a view of one")
        allocation = tile.memory.allocation
        if allocation.space not in allowed:
            problem = f"{current().op}: {name} is {allocation} in {allocation.space.name}, but must be in "
            problem += " or ".join(space.name for space in allowed)
            remedy = "move it first: dma_copy between HBM and SBUF, tensor_copy between SBUF and PSUM"
            if not allocation.on_chip:  # it has no partitions, so an engine's instruction has no meaning on it
                fail("operand-space", problem, remedy)
            report("operand-space", problem, remedy)


def require_tiles(**tiles: Any) -> None:
    """On-chip operands with the same number of partitions and of elements in each."""
    require_space(ON_CHIP, **tiles)
    first_name, first = next(iter(tiles.items()))
    for name, tile in tiles.items():
        if tile.shape != first.shape and (tile.shape[0] != first.shape[0] or tile.size != first.size):
            mismatch(f"{name} has shape {tile.shape} and {first_name} has {first.shape}", tile, first)


def require_extent(partitions: int, free_size: int, **tiles: Tensor) -> None:
    for name, tile in tiles.items():
        if tile.shape[0] != partitions or tile.free_size != free_size:
            mismatch(f"{name} has shape {tile.shape}, but must hold {partitions} x {free_size} elements", tile)


def mismatch(problem: str, *tiles: Tensor) -> NoReturn:
    if stack := next((tile.clamped_at for tile in tiles if tile.clamped_at), None):
        problem = f"{current().op}: {problem}, because a slice runs past the end of its tensor"
        remedy = "bound the last block with min() on both sides"
        stop(describe("clamped-operand", problem, remedy, stack, (call_site(),)))
    fail("operand-extent", f"{current().op}: {problem}", "slice the operands to the same extent")


def require_per_partition(partitions: int, dtypes: Collection[DType] | None = (float32,), **operands: Any) -> None:
    """Each operand is absent, a number, or a tile with one element for each partition."""
    for name, operand in operands.items():
        if isinstance(operand, Tensor):
            require_space(ON_CHIP, **{name: operand})
            require_extent(partitions, 1, **{name: operand})
            if dtypes is not None:
                require_dtype(dtypes, **{name: operand})
        elif operand is not None:
            require_number(**{name: operand})


def require_number(**values: Any) -> None:
    for name, value in values.items():
        if not isinstance(value, float | int | Real | np.generic):
            problem = f"{current().op}: {name} is a {type(value).__name__}, not a number"
            fail("not-a-number", problem, "pass a compile-time constant")


def require_dtype(allowed: Collection[DType], **tiles: Tensor) -> None:
    for name, tile in tiles.items():
        if tile.dtype not in allowed:
            problem = f"{current().op}: {name} is {tile.dtype}, but must be {' or '.join(allowed)}"
            report("operand-dtype", problem, "make the tile with that type; a copy converts")


def require_same_dtype(**tiles: Tensor) -> None:
    if len({tile.dtype for tile in tiles.values()}) > 1:
        types = " and ".join(f"{name} is {tile.dtype}" for name, tile in tiles.items())
        report("same-dtype", f"{current().op}: {types}, but they must agree", "convert one with tensor_copy")


def require_one_outside_psum(**tiles: Any) -> None:
    for tile in tiles.values():
        if type(tile) is not Tensor or tile.memory.allocation.space is not Space.psum:
            return
    problem = f"{current().op}: {' and '.join(tiles)} are both in PSUM, which has one read port"
    report("two-psum-inputs", problem, "copy one of them to SBUF first")


def require_same_start(tiles: Mapping[str, Any]) -> None:
    """The issued inputs that are in SBUF start on one partition."""
    for tile in tiles.values():
        if type(tile) is Tensor and tile.access and tile.access.partition:
            break
    else:
        return
    accesses = {name: tile.access for name, tile in tiles.items() if isinstance(tile, Tensor) and tile.access}
    starts = {name: access.partition for name, access in accesses.items() if access.allocation.space is Space.sbuf}
    if len(set(starts.values())) > 1:
        problem = " and ".join(f"{name} starts on partition {start}" for name, start in starts.items())
        broken("inputs-start-apart", f"{problem}, but inputs in SBUF must start together", "move one with tensor_copy")


def require_int32(**values: Any) -> None:
    for name, value in values.items():
        if not isinstance(value, int | float | np.number):
            continue
        if not -(1 << 31) <= value < 1 << 31:
            broken("int32-argument", f"{name} is {value:,}, which does not fit int32", "pass a smaller constant")
        elif not float(value).is_integer():
            broken("int32-argument", f"{name} is {value}, which is no integer", "scale the result afterwards")


def require_within(low: int, high: int, size: int, what: str, rule: str = "operand-size") -> None:
    if not low <= size <= high:
        allowed = f"at most {high:,}" if size > high else f"at least {low:,}"
        problem = f"{current().op}: {what} is {size:,}; {current().target.name} allows {allowed}"
        report(rule, problem, "loop over smaller slices" if size > high else "pad the tile")


def member(kind: type[Member], value: Any, name: str) -> Member:
    """An enum argument. NKI documents its number as refused, yet AWS's own library passes one."""
    if isinstance(value, kind):
        return value
    known = np.isscalar(value) and any(value == option.value for option in kind)
    problem = f"{current().op}: {name}={shown(value)} is not a member of its enum"
    remedy = f"pass one of {', '.join(option.name for option in kind)} from nki.isa"
    if not known:
        fail("enum-member", problem, remedy)
    report("enum-member", problem, remedy, lenient=True)
    return kind(value)


def engine_among(engine: Any, *allowed: Engine) -> Engine:
    """The engine that was asked for, or `unknown` if the choice is the compiler's."""
    chosen = Engine.unknown if engine is None else member(Engine, engine, "engine")
    if chosen is Engine.unknown or chosen in allowed:
        return chosen
    problem = f"{current().op} cannot run on the {chosen.name} engine"
    report("engine", problem, f"choose {' or '.join(option.name for option in allowed)}")
    return Engine.unknown
