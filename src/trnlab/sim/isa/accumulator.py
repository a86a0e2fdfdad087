"""The Scalar and Vector Engines' running reductions: one float32 register for each partition, kept between calls."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from trnlab.sim.isa import rules
from trnlab.sim.isa.operators import ALU, Operator, operator_name
from trnlab.sim.isa.values import Values, load, row_taint, store, taint_of
from trnlab.sim.state.context import call_stack, current, fail
from trnlab.sim.state.enums import ReduceCmd
from trnlab.sim.tensor.allocate import registers
from trnlab.sim.tensor.view import Tensor
from trnlab.trace.dtypes import FLOATS, float32
from trnlab.trace.enums import ON_CHIP, Engine
from trnlab.trace.findings import describe
from trnlab.trace.targets import PARTITIONS

_IDENTITIES = {"multiply": 1.0, "maximum": -np.inf, "minimum": np.inf, "abs_min": np.inf}
_CONTINUING = (ReduceCmd.idle, ReduceCmd.reduce)
_WITHOUT_ELEMENTS = (ReduceCmd.idle, ReduceCmd.reset)


class Reduction:
    """The reducing half of an instruction. Its `reads` and `writes` join those of the other half."""

    def __init__(
        self,
        engine: Engine,
        data: Tensor,
        command: Any,
        op: Any,
        allowed: list[str],
        result: Tensor | None = None,
        initial: Any = None,
    ) -> None:
        self._command = rules.member(ReduceCmd, command, "reduce_cmd")
        self._result = result
        self.operands: tuple[Accumulator | None, Any, Any] = None, None, None
        """What `finish` takes after the values."""
        self.reads: dict[str, Any] = {}
        self.writes: dict[str, Any] = {}
        if self._command is ReduceCmd.idle and result is None:
            return
        operator = ALU[allowed[0] if op is None else operator_name(op, allowed, "reduce_op")]
        if result is not None:
            rules.require_space(ON_CHIP, reduce_res=result)
            rules.require_extent(data.shape[0], 1, reduce_res=result)
        if self._command is ReduceCmd.load_reduce and initial is None:
            fail("reduce-init", f"{current().op}: load_reduce has no initial value", "pass one")
        if self._command is not ReduceCmd.load_reduce and initial:
            problem = f"the initial value has no effect with reduce_cmd.{self._command.name}"
            rules.broken("ignored-argument", problem, "pass reduce_cmd.load_reduce")
        rules.require_per_partition(data.shape[0], reduce_init=initial)
        first = 0 if data.indirection else min(data.bind().partition, PARTITIONS - data.shape[0])
        held = _accumulators(engine)[first : first + data.shape[0]]
        self.operands = Accumulator(held, self._command, operator), result, initial
        self.reads = {"accumulator": held} if self._command in _CONTINUING else {"reduce_init": initial}
        self.writes = {"reduce_res": result, "accumulator": None if self._command is ReduceCmd.idle else held}

    def refuse(self, *commands: ReduceCmd) -> None:
        if self._command in commands:
            rules.broken("reduce-command", f"it has no reduce_cmd.{self._command.name}", "use reset_reduce or reduce")

    def require_float_result(self) -> None:
        if self._result is not None:
            rules.require_dtype(FLOATS, reduce_res=self._result)

    @property
    def is_idle(self) -> bool:
        return self._command is ReduceCmd.idle

    def finish(self, dst: Tensor, values: Values) -> None:
        finish(dst, values, *self.operands)


class Accumulator(NamedTuple):
    """The registers that an instruction uses, and what it does with them."""

    registers: Tensor
    command: ReduceCmd
    operator: Operator

    def start(self, initial: Any) -> Values:
        """What the registers hold before this instruction's elements."""
        if self.command in _CONTINUING:
            return load(self.registers)
        return load(initial if self.command is ReduceCmd.load_reduce else _IDENTITIES.get(self.operator.name, 0.0))

    def keep(self, total: Values) -> None:
        if self.command is not ReduceCmd.idle:
            store(self.registers, *total)

    def fold(self, values: Values, initial: Any) -> Values:
        start = self.start(initial)
        if self.command in _WITHOUT_ELEMENTS:
            return start
        if self.operator.reducer is not None:
            row = self.operator.reducer.reduce(values.data, axis=1, keepdims=True)
        else:
            pick = np.argmax if self.operator.name == "abs_max" else np.argmin
            row = np.take_along_axis(values.data, pick(np.abs(values.data), axis=1, keepdims=True), axis=1)
        taint = start.taint if values.taint is None else taint_of(start, Values(None, row_taint(values)))
        return tuple.__new__(Values, (self.operator.apply(start.data, row), taint))


def finish(
    dst: Tensor, values: Values, accumulator: Accumulator | None, result: Any, initial: Any, negate: bool = False
) -> None:
    """Store an instruction's unrounded values in `dst`, and fold them into the registers."""
    if accumulator is None:
        store(dst, values.data, values.taint)
        return
    total = accumulator.fold(values, initial)
    store(dst, *values)
    accumulator.keep(total)
    if result is not None:
        store(result, -total.data if negate else total.data, total.taint)


def spoil_registers() -> None:
    """For the Vector Engine's instructions that are documented to change the registers even when idle."""
    core = current()
    if Engine.vector in core.accumulators:
        problem = f"{core.op} may change the running reduction even when idle, and a later instruction goes on with it"
        remedy = "finish the reduction first, or start it again with reset_reduce"
        code = core.machine.origins.code(describe("accumulator-after-idle", problem, remedy, call_stack()))
        core.accumulators[Engine.vector].memory.shadow.fill(code)


def _accumulators(engine: Engine) -> Tensor:
    core = current()
    if engine not in core.accumulators:
        core.accumulators[engine] = registers(f"the {engine.name} engine's accumulator", PARTITIONS, float32)
    return core.accumulators[engine]
