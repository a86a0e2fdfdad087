"""The sequencers' 32-bit registers, which steer device loops and run-time addresses."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from trnlab.sim.isa import rules
from trnlab.sim.isa.base import begin, instruction, issue
from trnlab.sim.isa.rules import DMA_SPACES
from trnlab.sim.isa.values import constant, load_bits, store_bits
from trnlab.sim.state.context import current, fail, report
from trnlab.sim.state.features import has
from trnlab.sim.tensor.addressing import read_indices
from trnlab.sim.tensor.allocate import registers
from trnlab.sim.tensor.python_values import peek
from trnlab.sim.tensor.syntax import LOWERINGS
from trnlab.sim.tensor.view import Tensor
from trnlab.trace import dtypes
from trnlab.trace.differences import TRACER
from trnlab.trace.enums import Engine


class VirtualRegister:
    """A value that exists only at run time."""

    def __init__(self, dtype: dtypes.DType = dtypes.int32) -> None:
        self._cell = registers("a register", 1, dtype)
        self.frozen = False
        """Set for a loop's index and for a scalar, which the kernel may only read."""
        self.is_register = True
        """False for a scalar that no release takes where it asks for a register."""
        self.constant: int | None = None
        """Its value, if the compiler knows it once it has unrolled a loop."""

    def as_index(self) -> Tensor:
        return self._cell

    def value(self, use: str) -> int | None:
        """Its value for steering `use`; None if skipped arithmetic would have given it, or its body is skipped."""
        cell, core = self.as_index(), current()
        if self.constant is not None or core.is_skipping:
            return self.constant
        if not core.machine.arithmetic:
            core.machine.note_data_dependence(use)
        return None if cell.memory.skipped else int(read_indices(cell).item())

    def __bool__(self) -> bool:
        if not self.is_register:
            problem = "a scalar steers Python, but it has no value when the kernel is compiled"
            fail("scalar-as-condition", problem, "use nl.if_else, or before NKI 0.8 a fori_loop of 0 or 1 iterations")
        return bool(LOWERINGS["is_true"](self, sys._getframe(1)))

    def __index__(self) -> int:
        problem = "a register is used as a Python number, but it has no value when the kernel is compiled"
        fail("register-as-number", problem, "use it as scalar_offset, or as a bound of fori_loop")

    def __repr__(self) -> str:
        return f"VirtualRegister({peek(self._cell).item()})"


def note_loop_form(form: str, replacement: str) -> None:
    machine = current().machine
    problem = f"{form} is deprecated in NKI's parser, and refused by its tracer"
    is_parsed = machine.release is not None and not has(TRACER)
    report("dynamic-loop-form", problem, f"use {replacement}", lenient=is_parsed)


def mark_branch(**steering: Any) -> None:
    """The branch at the top of each iteration of a device loop. Every engine takes it."""
    begin("branch")
    issue(Engine.sync, {}, {role: value.as_index() for role, value in steering.items() if hasattr(value, "as_index")})


def register_alloc(x: Any = None) -> VirtualRegister:
    """A new register, undefined unless a value is given."""
    register = VirtualRegister()
    if x is not None:
        register_move(register, x)
    return register


@instruction()
def register_move(dst: VirtualRegister, src: Any) -> None:
    """Set a register from a constant or from another register."""
    cell = _writable(dst)
    source = src.as_index() if isinstance(src, VirtualRegister) else None
    if source is None and not isinstance(src, int | np.integer):
        problem = f"register_move takes an integer or a register, not a {type(src).__name__}"
        fail("register-source", problem, "use register_load for a tensor")
    cell.memory.skipped &= current().is_skipping
    if issue(Engine.sync, {"dst": cell}, {"src": source}):
        data, taint = (np.int64(src).astype(np.int32), None) if source is None else load_bits(source)
        store_bits(cell, data, taint)


@instruction()
def register_load(dst: VirtualRegister, src: Tensor) -> None:
    """Set a register from one element of SBUF or HBM. A float's bits are taken as they are."""
    cell = _writable(dst)
    require_one_element(src=src)
    cell.memory.skipped &= current().is_skipping
    if issue(Engine.sync, {"dst": cell}, {"src": src}):
        data, taint = load_bits(src)
        store_bits(cell, (data if src.dtype.is_integer else data.view(src.dtype.bits)).astype(np.int32), taint)


@instruction()
def register_store(dst: Tensor, src: VirtualRegister) -> None:
    """Write a register to one element of SBUF or HBM."""
    require_one_element(dst=dst)
    cell = _cell(src)
    if issue(Engine.sync, {"dst": dst}, {"src": cell}):
        data, taint = load_bits(cell)
        store_bits(dst, data.astype(dst.dtype.storage) if dst.dtype.is_integer else constant(data, dst.dtype), taint)


def _cell(register: Any) -> Tensor:
    if not isinstance(register, VirtualRegister):
        problem = f"{current().op} needs a register, not a {type(register).__name__}"
        fail("not-a-register", problem, "make one with register_alloc")
    return register.as_index()


def _writable(register: VirtualRegister) -> Tensor:
    cell = _cell(register)
    if register.frozen:
        report("index-is-read-only", f"{current().op} writes a loop's index", "use another register")
    return cell


def require_one_element(**tensors: Tensor) -> None:
    rules.require_space(DMA_SPACES, **tensors)
    rules.require_extent(1, 1, **tensors)
