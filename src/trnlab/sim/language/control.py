"""Loops and branches."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from trnlab.sim.isa.ordering import NkiInstruction
from trnlab.sim.isa.registers import VirtualRegister, mark_branch, note_loop_form, register_move
from trnlab.sim.isa.scalars import NkiScalar, loop_index, require_everywhere
from trnlab.sim.language.bodies import Body, ControlFlow
from trnlab.sim.state.blocks import Flow, Step
from trnlab.sim.state.context import call_stack, current, fail, report, shown
from trnlab.sim.state.features import has
from trnlab.sim.tensor.view import Tensor
from trnlab.trace.differences import SCALAR_CONDITIONS
from trnlab.trace.dtypes import int32, int64

_INTEGER = int | np.integer


def static_range(start: int, stop: int | None = None, step: int = 1) -> range:
    """Python's `range`: the compiler unrolls it."""
    return range(0, start, step) if stop is None else range(start, stop, step)


def dynamic_range(start: Any, stop: Any = None, step: int = 1) -> Iterator[VirtualRegister]:
    """A loop on the device, in the form that NKI's parser takes."""
    note_loop_form("nl.dynamic_range", "nl.fori_loop")
    return _in_line(_Count(0, start, step) if stop is None else _Count(start, stop, step))


def _in_line(count: _Count) -> Iterator[VirtualRegister]:
    with count.start(has_scope=False) as loop:
        for value in count.values:
            count.mark()
            with loop.run():
                yield count.index(value)
        if not count.values and loop.passage.flow is Flow.loop:
            count.mark()
            with loop.run(skipped=True):
                yield loop_index(0)


def fori_loop(
    lower: Any, upper: Any, body_fun: Callable[[VirtualRegister], Any], step: int = 1, unroll: bool | None = None
) -> None:
    """A counted loop. It runs on the device, unless `unroll` is true."""
    count = _Count(lower, upper, step, unroll)

    def call(value: int) -> None:
        if body_fun(count.index(value)) is not None:
            report("body-returns", "the body of a fori_loop returns a value", "keep state in SBUF")

    with count.start() as loop:
        body = Body(loop, body_fun, repeats=bool(count.values[1:]))
        for value in count.values:
            count.mark()
            body.run(partial(call, value), value if unroll else None)
        if not count.values:
            if loop.passage.flow is Flow.loop:  # the device tests the bound, and what the body would read stays alive
                count.mark()
            with loop.run(skipped=True):
                call(count.values.start)


class _Count:
    """The bounds of a counted loop. If skipped arithmetic would have given one, the loop makes one iteration."""

    def __init__(self, lower: Any, upper: Any, step: Any, unroll: bool | None = None) -> None:
        _check_bounds(lower, upper, step, unroll)
        if block := current().block:
            block.steps.append(Step(call_stack(), (*(b for b in (lower, upper) if isinstance(b, _INTEGER)), step)))
        self._bounds, self._unroll = {"lower": lower, "upper": upper}, unroll
        self._is_constant = _constant(lower) is not None and _constant(upper) is not None
        if unroll and not self._is_constant:
            fail("unroll-bound", "unroll=True is given a bound that exists only at run time", "leave unroll out")
        first, last = (_value(bound, "a loop's count") for bound in (lower, upper))
        self._is_known = first is not None and last is not None
        self._all = range(1) if first is None or last is None else range(first, last, step)
        self._trips = max(0, -((self._all.start - self._all.stop) // step))  # `len` has a limit
        self.values = self._all[:1] if current().is_skipping else self._all

    def start(self, has_scope: bool = True) -> ControlFlow:
        is_folded = self._unroll or (self._is_constant and self._trips < 2 and self._unroll is None)
        loop = ControlFlow(Flow.inline if is_folded else Flow.loop, has_scope)
        loop.passage.count = self._trips if self._is_known else None
        return loop

    def index(self, value: int) -> NkiScalar:
        return loop_index(value, bool(self._unroll), _constant(self._bounds["lower"]) is not None)

    def mark(self) -> None:
        if not self._unroll:
            mark_branch(**self._bounds)


def _check_bounds(lower: Any, upper: Any, step: Any, unroll: Any) -> None:
    if not isinstance(step, _INTEGER) or step < 1:
        fail("step", f"a device loop's step is {shown(step)}", "use a positive compile-time integer")
    if not isinstance(unroll, bool | None):
        fail("argument-type", f"nl.fori_loop cannot take {shown(unroll)} as unroll", "pass True, False or None")
    if isinstance(lower, Tensor) or isinstance(upper, Tensor):
        fail("bound", "a device loop's bound is a tensor", "load it into a register first")
    if not all(isinstance(bound, _INTEGER | VirtualRegister) for bound in (lower, upper)):
        problem = f"a device loop's bounds are {shown(lower)} and {shown(upper)}"
        fail("bound", problem, "pass integers or registers; divide with //")
    for bound in (lower, upper):
        if isinstance(bound, NkiScalar):
            require_everywhere(bound, "a loop's bound")
            if bound.dtype is int64:
                report("scalar-width", "a device loop's bound is an int64 scalar", "load it from an int32 tile")


def while_loop(init: Any, body_fun: Callable[[VirtualRegister], Any]) -> None:
    """A loop on the device that goes on while the condition that its body returns is not zero."""
    condition = _as_condition(init)

    def call(given: Any) -> Any:
        own = NkiScalar() if has(SCALAR_CONDITIONS) else VirtualRegister()
        register_move(own, given)
        if isinstance(returned := _as_condition(body_fun(own)), NkiScalar):
            returned.outlive_body()
        return returned

    with ControlFlow(Flow.loop) as loop:
        body, count = Body(loop, body_fun), 0
        while not loop.runs_differ:
            mark_branch(condition=condition)
            value = None if current().is_skipping else _value(condition, "a loop's condition")
            if value == 0 or (value is None and count):
                break
            count += 1
            condition = body.run(partial(call, condition))
        if not count:
            with loop.run(skipped=True):
                call(condition)
        loop.passage.count = None if value is None else count


def _as_condition(condition: Any) -> VirtualRegister:
    """An `int` becomes a register, so that every iteration starts alike."""
    is_int = isinstance(condition, _INTEGER) and not isinstance(condition, bool)
    is_new_form = is_int or (isinstance(condition, NkiScalar) and condition.dtype is int32)
    if not getattr(condition, "is_register", False) and not (is_new_form and has(SCALAR_CONDITIONS)):
        given = f"{condition.dtype} scalar" if isinstance(condition, NkiScalar) else type(condition).__name__
        wanted = "an int32 scalar or an int, such as value != 0" if has(SCALAR_CONDITIONS) else "a register"
        problem = f"a while_loop's condition is of type {given}"
        fail("condition", problem, f"start with {wanted}, and return one from the body")
    if is_int:
        register_move(register := VirtualRegister(), condition)
        return register
    require_everywhere(condition, "a loop's condition")
    return condition


def if_else(cond: Any, then_fn: Callable[[], Any], else_fn: Callable[[], Any] | None = None) -> None:
    """Call `then_fn` if `cond` is not zero, else `else_fn`. With a scalar, the device decides."""
    if not isinstance(cond, _INTEGER | np.bool_ | NkiScalar) or getattr(cond, "dtype", None) is int64:
        given = "an int64 scalar" if isinstance(cond, NkiScalar) else shown(cond)
        fail("branch-condition", f"if_else's condition is {given}", "pass a 32-bit scalar, as from nisa.scalar_load")
    if not isinstance(cond, NkiScalar):
        _call_branch(then_fn if cond else else_fn)
        return
    require_everywhere(cond, "a branch's condition")
    value = _value(cond, "a branch")
    holds = value != 0  # also if skipped arithmetic would have decided
    with ControlFlow(Flow.branch if cond.constant is None else Flow.inline, is_branch=True) as branch:
        branch.passage.count = None if value is None else int(holds)
        if cond.constant is None:
            mark_branch(condition=cond)
        for function, is_taken in ((then_fn, holds), (else_fn, not holds)):
            with branch.run(skipped=not is_taken):
                _call_branch(function)


def _call_branch(function: Callable[[], Any] | None) -> None:
    """A lambda that is one instruction returns its handle, with nothing meant by it."""
    if function is not None and not isinstance(function(), NkiInstruction | None):
        report("body-returns", "a function of if_else returns a value", "write the result into a tile made before it")


def _constant(value: Any) -> int | None:
    return value.constant if isinstance(value, VirtualRegister) else int(value)


def _value(value: Any, use: str) -> int | None:
    return value.value(use) if isinstance(value, VirtualRegister) else int(value)
