"""Runs the cores in turn. A core keeps going until it has to wait for the other, so a run is deterministic."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from greenlet import getcurrent, greenlet

from trnlab.sim.state.context import call_stack, current, running
from trnlab.sim.state.machine import Core, Machine, Wait
from trnlab.trace.findings import Finding, KernelError, describe


def wait_until(is_over: Callable[[], bool], what: str) -> None:
    """Let the other core, and the other ranks, run until `is_over()`."""
    if is_over():
        return
    core = current()
    core.waiting = Wait(is_over, call_stack(), what)
    if len(core.machine.cores) > 1:
        getcurrent().parent.switch()
    elif not core.machine.world.let_others_run(core.machine.trace.rank):
        raise _deadlock(core.machine)
    core.waiting = None


def run_cores(machine: Machine, body: Callable[[Core], Any]) -> Any:
    """Call `body` once on each core, and return what it gave on the first."""
    results: dict[int, Any] = {}

    def on_core(core: Core) -> None:
        token = running.set(core)
        core.entry = sys._getframe()
        try:
            with np.errstate(all="ignore"):
                results[core.index] = body(core)
        finally:
            core.entry = None
            machine.stacks.close()
            running.reset(token)

    if len(machine.cores) == 1:
        on_core(machine.cores[0])
        return results[0]
    threads = {core: greenlet(lambda core=core: on_core(core)) for core in machine.cores}
    try:
        while unfinished := [core for core, thread in threads.items() if not thread.dead]:
            ready = next((core for core in unfinished if core.waiting is None or core.waiting.is_over()), None)
            if ready is not None:
                threads[ready].switch()
            elif not machine.world.let_others_run(machine.trace.rank):
                raise _deadlock(machine)
    finally:
        for thread in threads.values():
            thread.throw()
    return results[0]


def _deadlock(machine: Machine) -> KernelError:
    waits = [core.waiting for core in machine.cores if core.waiting]
    states = [_state(core) for core in machine.cores]
    if len(machine.cores) == 1:
        states.append("there is no core 1 at LNC 1")
    others = [wait.stack.site for wait in waits[1:]] or [
        core.latest.site for core in machine.cores if not core.waiting and hasattr(core, "latest")
    ]
    finding: Finding = describe(
        "unmatched-wait",
        "; ".join(states),
        "make both cores reach the same barriers and exchanges in the same order, and only at LNC 2",
        waits[0].stack,
        others,
    )
    machine.report_once(finding)
    return KernelError(finding)


def _state(core: Core) -> str:
    if core.waiting:
        return f"core {core.index} waits for ever at line {core.waiting.stack.site.line} {core.waiting.what}"
    last = f" after line {core.latest.site.line}" if hasattr(core, "latest") else ""
    return f"core {core.index} has returned{last}"
