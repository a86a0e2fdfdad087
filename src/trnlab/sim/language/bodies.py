"""The compiler reads the body of a device loop or a branch once, however often the device runs it.

The simulator calls it for each iteration. So it puts back the Python objects that the body changed, holds each run
against the first, and calls a body that the device skips once, with no effect on any tensor.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import zip_longest
from typing import Any

from trnlab.sim.language.python_state import Snapshot
from trnlab.sim.state.blocks import Block, Flow, Passage, Step
from trnlab.sim.state.context import call_stack, current, report
from trnlab.trace.enums import Engine, Space
from trnlab.trace.findings import describe
from trnlab.trace.record import Allocation, Form, LoopBody


class ControlFlow:
    """One execution of a device loop or a branch. It lasts for a `with` block, or until `end`."""

    def __init__(self, flow: Flow, has_scope: bool = True, is_branch: bool = False) -> None:
        """Without `has_scope`, the body is written in line, and its tiles stay usable after it."""
        self._core = core = current()
        self.passage = Passage(flow, call_stack(), len(core.machine.trace.instructions))
        self.runs_differ = False
        self._has_scope, self._is_branch = has_scope, is_branch
        self._first: list[Step] | None = None
        if flow is not Flow.inline and core.in_order is not None:
            report("loop-in-no-reorder", f"a {flow.value} is inside no_reorder", "move it out of the block")
        if flow is Flow.loop and (outer := core.block and core.block.enclosing(Flow.loop)):
            problem = f"this device loop is inside that of line {outer.scope.site.line}"
            report("nested-device-loops", problem, "unroll one of them with range, or merge them into one")

    def __enter__(self) -> ControlFlow:
        return self

    def __exit__(self, *exception: object) -> None:
        self.end()

    def end(self) -> None:
        core, passage = self._core, self.passage
        passage.stop = len(core.machine.trace.instructions)
        if not core.machine.is_probing:
            siblings = core.block.passage.inner if core.block else core.passages
            if passage.flow is not Flow.inline:
                siblings.append(passage)
            elif passage.count or self._is_branch:
                siblings += passage.inner

    @contextmanager
    def run(self, skipped: bool = False, index: int | None = None, compare_offsets: bool = True) -> Iterator[None]:
        """One run of the body. `index` is that of an unrolled loop."""
        core = self._core
        outer, scope = core.block, LoopBody(self.passage.stack.site)
        suffix = (outer.suffix if outer else "") + ("" if index is None else f"_{index}")
        block = Block(self.passage, outer, scope, suffix, scopes={scope})
        loop, was_skipping, in_order, latest = core.loop, core.is_skipping, core.in_order, getattr(core, "latest", None)
        core.block, core.loop, core.is_skipping = block, scope, core.is_skipping or skipped
        core.has_had_block = True
        try:
            yield
        finally:
            core.block, scope.finished = outer, self._has_scope
            core.loop, core.is_skipping = loop, was_skipping
            if skipped and latest is not None:
                core.latest, core.in_order = latest, in_order
        if outer is not None:
            outer.scopes |= block.scopes
            outer.is_steered_in_python |= block.is_steered_in_python
        if self._first is None or self._is_branch:
            self._read(block)
            return
        is_compared = not (self.runs_differ or block.is_steered_in_python)
        if is_compared and (step := _first_difference(self._first, block, compare_offsets)):
            self._report_difference(step)

    def _read(self, block: Block) -> None:
        self._first = block.steps
        if block.outer is not None:
            block.outer.steps += [Step(self.passage.stack, self.passage.flow), *block.steps]
        if self.passage.flow is not Flow.inline:
            self._check_psum(block)

    def _report_difference(self, step: Step) -> None:
        self.runs_differ, site = True, self.passage.stack.site
        problem = (
            f"the body of the loop of line {site.line} changes Python state, so this differs between iterations; the "
            "compiler reads the body once, and every iteration does what the first does"
        )
        remedy = "keep what changes in a tile and choose it by the loop's index, or loop with range"
        self._core.machine.add(describe("body-traced-once", problem, remedy, step.stack, [site]))

    def _check_psum(self, block: Block) -> None:
        flow = self.passage.flow
        for step in block.steps:
            if isinstance(step.what, Form) and step.what.engine is Engine.tensor and step.views:
                tile = step.views[0][0]
                if tile.space is Space.psum and tile.loop not in block.scopes:
                    problem = f"{step.what.op} writes {tile} in PSUM, which was made outside this {flow.value}"
                    remedy = "make the PSUM tile in the body, and add it to a total in SBUF"
                    where, lenient = step.stack, flow is Flow.branch
                    self._core.machine.report(
                        describe("psum-outside-loop", problem, remedy, where, [tile.site], lenient)
                    )


class Body:
    """A loop's body that is a function. Its effects on Python objects happen once."""

    def __init__(self, loop: ControlFlow, function: Callable[..., Any], repeats: bool = True) -> None:
        self._loop, self._function = loop, function
        self._before = Snapshot(function) if repeats and not current().is_skipping else None
        self._after: Snapshot | None = None
        """If the first run changed anything: what it left."""
        self._ahead: Snapshot | None = None
        """What plain Python would have come to by now."""
        self._first: tuple[Callable[[], Any], int | None] | None = None

    def run(self, call: Callable[[], Any], index: int | None = None) -> Any:
        """One iteration, which `call` makes. `index` is that of an unrolled loop."""
        if self._before and self._after:
            self._probe()
            self._before.restore()
        with self._loop.run(index=index, compare_offsets=index is None):
            result = call()
        if self._after:
            self._after.restore()
        elif self._first is None and self._before and self._before.is_outdated():
            self._after = self._ahead = Snapshot(self._function)
        self._first = self._first or (call, index)
        return result

    def _probe(self) -> None:
        """See whether the changes would make another iteration differ. If it cannot even run, nobody meant it to."""
        if self._ahead is None or self._first is None or self._loop.runs_differ:
            return
        (call, index), machine = self._first, current().machine
        self._ahead.restore()
        self._ahead, was_probing, machine.is_probing = None, machine.is_probing, True
        try:
            with suppress(Exception):
                with self._loop.run(skipped=True, index=index):
                    call()
                self._ahead = Snapshot(self._function)
        finally:
            machine.is_probing = was_probing


def _first_difference(first: Sequence[Step], block: Block, compare_offsets: bool) -> Step | None:
    """Tiles that the body makes are new in each run, so those of two runs must only pair up."""
    sites = {scope.site for scope in block.scopes}  # a shared tensor may have the other core's scope
    twins: dict[Allocation, Allocation] = {}
    stop = None if compare_offsets else -1

    def agree(then: tuple[Any, ...], now: tuple[Any, ...]) -> bool:
        are_own = all(tile.loop and tile.loop.site in sites for tile in (then[0], now[0]))
        is_same_tile = then[0] is now[0] or (are_own and twins.setdefault(then[0], now[0]) is now[0])
        return is_same_tile and then[1:stop] == now[1:stop]

    for then, now in zip_longest(first, block.steps):
        if then == now:
            continue
        if then is None or now is None or len(then.views) != len(now.views):
            return now or then
        is_same = then.what is now.what or _in_words(then.what) == _in_words(now.what)
        if not is_same or not all(
            one == other or agree(one, other) for one, other in zip(then.views, now.views, strict=True)
        ):
            return now
    return None


def _in_words(what: Any) -> str:
    """As text, since NaN equals nothing."""
    return repr((what.op, what.arguments) if isinstance(what, Form) else what)
