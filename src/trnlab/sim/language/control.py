"""Loops, the launch grid and the chip's sizes."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from trnlab.sim.isa.reduction import BN_STATS_FMAX
from trnlab.sim.isa.registers import VirtualRegister, mark_branch, register_alloc, warn_deprecated_loop
from trnlab.sim.isa.scalars import NkiScalar, loop_index
from trnlab.sim.state.context import call_site, current, fail, report, running, shown
from trnlab.sim.state.enums import NcVersion
from trnlab.sim.state.environment import target_from_environment
from trnlab.sim.tensor.view import Tensor
from trnlab.trace import targets
from trnlab.trace.record import LoopBody


def static_range(start: int, stop: int | None = None, step: int = 1) -> range:
    """Python's `range`: the compiler unrolls it."""
    return range(0, start, step) if stop is None else range(start, stop, step)


def dynamic_range(start: Any, stop: Any = None, step: int = 1) -> Iterator[VirtualRegister]:
    """A loop on the device, in its deprecated form."""
    warn_deprecated_loop("nl.dynamic_range", "nl.fori_loop")
    return _indices(0, start, step) if stop is None else _indices(start, stop, step)


def fori_loop(lower: Any, upper: Any, body_fun: Callable[[VirtualRegister], Any], step: int = 1) -> None:
    """A counted loop on the device."""
    _refuse_in_ordered_block()
    for index in _indices(lower, upper, step):
        with _iteration():
            if body_fun(index) is not None:
                report("body-returns", "the body of a fori_loop returns a value", "keep state in SBUF")


def while_loop(init: VirtualRegister, body_fun: Callable[[VirtualRegister], VirtualRegister]) -> None:
    """A loop on the device that goes on while the register that its body returns is not zero."""
    _refuse_in_ordered_block()
    condition, iterations = init, 0
    while True:
        if type(condition) is not VirtualRegister:
            problem = f"a while_loop's condition is a {type(condition).__name__}, not a register"
            fail("condition", problem, "start with a register, and return one from the body")
        mark_branch(condition=condition)
        value = condition.value("a loop's condition")
        if value == 0 or (value is None and iterations):
            current().machine.skipped_a_loop |= not iterations
            return
        iterations += 1
        current().iterations[call_site()] += 1
        with _iteration():
            condition = body_fun(register_alloc(condition))


def _indices(lower: Any, upper: Any, step: Any) -> Iterator[VirtualRegister]:
    """If skipped arithmetic would have given a bound, the loop makes one iteration."""
    if not isinstance(step, int | np.integer) or step < 1:
        fail("step", f"a device loop's step is {shown(step)}", "use a positive compile-time integer")
    if any(isinstance(bound, NkiScalar) and bound.dtype != "int32" for bound in (lower, upper)):
        report("scalar-width", "a device loop's bound is an int64 scalar", "load it from an int32 tile")
    first, last = (b.value("a loop's count") if isinstance(b, VirtualRegister) else b for b in (lower, upper))
    if isinstance(first, Tensor) or isinstance(last, Tensor):
        fail("bound", "a device loop's bound is a tensor", "load it into a register first")
    if not all(isinstance(bound, int | np.integer | VirtualRegister) for bound in (lower, upper)):
        problem = f"a device loop's bounds are {shown(lower)} and {shown(upper)}"
        fail("bound", problem, "pass integers or registers; divide with //")
    values = range(1) if first is None or last is None else range(first, last, step)
    if not values and any(isinstance(bound, VirtualRegister) for bound in (lower, upper)):
        current().machine.skipped_a_loop = True
    for value in values:
        mark_branch(lower=lower, upper=upper)
        current().iterations[call_site()] += 1
        yield loop_index(value)


@contextmanager
def _iteration() -> Iterator[None]:
    core = current()
    outer, body = core.loop, LoopBody(call_site())
    core.loop = body
    try:
        yield
    finally:
        core.loop, body.finished = outer, True


def _refuse_in_ordered_block() -> None:
    if current().in_order is not None:
        report("loop-in-no-reorder", "a device loop is inside no_reorder", "move it out of the block")


def program_id(axis: int = 0) -> int:
    """The index of this core."""
    if operator.index(axis) != 0:
        fail("grid-axis", f"the launch grid has no axis {axis}", "use axis 0, which counts the cores")
    core = current()
    core.machine.asked_for_core = True
    return core.index


def num_programs(axes: Any = 0) -> int:
    """The number of cores."""
    along_first = axes is None or 0 in [*map(operator.index, np.ravel(axes))]
    return current().machine.trace.lnc if along_first else 1


def program_ndim() -> int:
    """1 if the launch gave an LNC, else 0."""
    return int(current().machine.has_grid)


def _target() -> targets.Target:
    """Kernel modules also ask at import, outside any launch."""
    core = running.get()
    return core.target if core else targets.find_target(target_from_environment())


def get_nc_version() -> NcVersion:
    """The target's NeuronCore version."""
    return NcVersion(_target().generation)


def get_nc_sub_version() -> int:
    """The revision of the target's silicon: 0 for `trn3pre`, and 1 for `trn3`."""
    return _target().sub_version


class TileSize:
    """`nl.tile_size`. Sizes are for one partition unless their name says otherwise."""

    pmax = gemm_stationary_fmax = targets.PARTITIONS
    psum_fmax = psum_bank_fmax = gemm_moving_fmax = targets.PSUM_BANK_BYTES // 4
    psum_bank_fmax_bytes = targets.PSUM_BANK_BYTES
    psum_num_banks = targets.PSUM_BANKS
    bn_stats_fmax = BN_STATS_FMAX
    psum_min_align = targets.PSUM_ALIGNMENT
    sbuf_min_align = 1

    @property
    def sbuf_size_bytes(self) -> int:
        return _target().sbuf_bytes * targets.PARTITIONS

    @property
    def sbuf_fmax_bytes(self) -> int:
        return _target().usable_sbuf_bytes

    total_available_sbuf_size = sbuf_fmax_bytes

    @property
    def sbuf_fmax(self) -> int:
        return self.sbuf_fmax_bytes // 4
