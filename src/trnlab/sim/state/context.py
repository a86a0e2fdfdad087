"""The core that is running, the kernel line that it is on, and how to report a broken rule there."""

from __future__ import annotations

import reprlib
import sys
from contextvars import ContextVar
from enum import Enum
from numbers import Number
from types import FrameType
from typing import TYPE_CHECKING, NoReturn

import numpy as np

from trnlab.sim.state.stacks import ARRAY_LIBRARIES
from trnlab.trace.findings import Finding, KernelError, describe
from trnlab.trace.rules import find
from trnlab.trace.sites import Site, Stack

if TYPE_CHECKING:
    from trnlab.sim.state.machine import Core

MIGRATION_GUIDE = "https://awsdocs-neuron.readthedocs-hosted.com/en/latest/nki/migration/index.html"
running: ContextVar[Core | None] = ContextVar("running", default=None)
_HOST_PACKAGES = sys.stdlib_module_names | ARRAY_LIBRARIES
_ITEMS_SHOWN = 6
_DEBUGGERS = frozenset({"bdb", "pdb", "ipdb", "pudb", "debugpy", "pydevd", "_pydevd_bundle", "IPython"})


def current() -> Core:
    core = running.get()
    if core is None:
        raise RuntimeError("NKI instructions and tensors exist only inside a kernel; call it through @nki.jit")
    return core


def is_kernel_running() -> bool:
    """Whether this call comes from a kernel, and not from outside one or from a debugger that has stopped in one."""
    core = running.get()
    frame: FrameType | None = sys._getframe(1)
    while core is not None and frame is not None and frame is not core.entry:
        if str(frame.f_globals.get("__name__")).partition(".")[0] in _DEBUGGERS:
            return False
        frame = frame.f_back
    return core is not None


def is_host_library(module: str) -> bool:
    """Whether a module is of Python itself or of an array library, and so no part of anyone's kernel."""
    return module.partition(".")[0] in _HOST_PACKAGES


def shown(value: object) -> str:
    """An argument, for a message: on one short line, and without the values of a tensor or an array."""
    if isinstance(value, tuple | list):
        items = ", ".join([*map(shown, value[:_ITEMS_SHOWN]), *["..."] * (len(value) > _ITEMS_SHOWN)])
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    if value is None or isinstance(value, Number | str | range):
        return reprlib.repr(value)
    if isinstance(value, Enum):
        return str(value)
    if hasattr(value, "shape") and not isinstance(value, type):
        return f"a {'NumPy array' if isinstance(value, np.ndarray) else type(value).__name__} of shape {value.shape}"
    return str(getattr(value, "__name__", None) or f"a {type(value).__name__}")


def call_stack() -> Stack:
    """The calls from the kernel down to the innermost line outside the simulator."""
    core = current()
    return core.machine.stacks.capture(sys._getframe(1), core.entry)


def call_site() -> Site:
    return call_stack().site


def holds(rule: str) -> bool:
    """Whether a rule holds for this launch's release and chip."""
    machine = current().machine
    return find(rule).holds(machine.release_for(find(rule)), machine.trace.target.name)


def report(rule: str, problem: str, remedy: str, lenient: bool = False) -> None:
    """A rule is broken here, if it holds for this launch. The run goes on, to find more."""
    current().machine.report(describe(rule, problem, remedy, call_stack(), lenient=lenient))


def fail(rule: str, problem: str, remedy: str) -> NoReturn:
    """An error after which the run cannot go on, whatever the release and the chip."""
    stop(describe(rule, problem, remedy, call_stack()))


def refuse_view(problem: str, remedy: str) -> NoReturn:
    fail("view-form", problem, remedy)


def stop(finding: Finding) -> NoReturn:
    current().machine.report_once(finding)
    raise KernelError(finding)
