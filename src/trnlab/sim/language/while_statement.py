"""`while register:`, the conditional device loop of NKI's parser.

Python runs the statement, so an iteration lasts from one test of the register to the next on the same line.
"""

from __future__ import annotations

import ast
from contextlib import ExitStack
from functools import lru_cache
from types import CodeType, FrameType

from trnlab.reach.code import definition_of
from trnlab.sim.isa.registers import VirtualRegister, mark_branch, note_loop_form
from trnlab.sim.language.bodies import ControlFlow
from trnlab.sim.state.blocks import Flow
from trnlab.sim.state.context import call_stack, current

_LEAVES = ast.Break | ast.Return | ast.Yield | ast.YieldFrom


def is_true(register: VirtualRegister, frame: FrameType) -> bool:
    """A register as a condition in `frame`."""
    note_loop_form("a register as a Python condition", "nl.while_loop")
    core, stack = current(), call_stack()
    if stack in core.open_loops:
        loop, iteration = core.open_loops.pop(stack)
        iteration.close()
    else:
        is_plain = frame.f_lineno in _plain_loops(frame.f_code, frame.f_code.co_filename)
        loop = ControlFlow(Flow.loop, has_scope=False) if is_plain else None
    if core.block is not None:
        core.block.is_steered_in_python = True
    mark_branch(condition=register)
    value = register.value("a loop's condition")
    if loop is None:
        core.iterations[stack] += bool(value)
    elif value:
        loop.passage.count = (loop.passage.count or 0) + 1
        core.open_loops[stack] = loop, (iteration := ExitStack())
        iteration.enter_context(loop.run())
    else:
        loop.passage.count = None if value is None else loop.passage.count
        loop.end()
    return bool(value)


@lru_cache(maxsize=256)
def _plain_loops(code: CodeType, file: str) -> frozenset[int]:
    """The lines of the `while` statements that test one value, and can end only by that test.

    `file` is for the cache, since equal code may stand in two files.
    """
    root = definition_of(code)
    return frozenset(
        node.lineno
        for node in (ast.walk(root) if root else ())
        if isinstance(node, ast.While)
        and isinstance(node.test, ast.Name | ast.Attribute | ast.Subscript)
        and not any(isinstance(inner, _LEAVES) for inner in ast.walk(node))
    )
