"""The core that is running, the kernel line that it is on, and the three ways to report a broken rule there."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from contextvars import ContextVar
from pathlib import Path
from types import CodeType
from typing import TYPE_CHECKING, NoReturn

from trnlab.sim.findings import Finding, KernelError, Severity, Site

if TYPE_CHECKING:
    from trnlab.sim.machine import Core

running: ContextVar[Core | None] = ContextVar("running", default=None)
_SIMULATOR_FOLDER = str(Path(__file__).with_name("_"))[:-1]
_HOST_PACKAGES = sys.stdlib_module_names | {"numpy", "scipy", "ml_dtypes", "torch", "jax"}


def current() -> Core:
    core = running.get()
    if core is None:
        raise RuntimeError("NKI instructions and tensors exist only inside a kernel; call it through @nki.jit")
    return core


def is_kernel_code(code: CodeType) -> bool:
    return not code.co_filename.startswith(_SIMULATOR_FOLDER)


def is_host_library(module: str) -> bool:
    """Whether a module is of Python itself or of an array library, and so no part of anyone's kernel."""
    return module.partition(".")[0] in _HOST_PACKAGES


def call_site() -> Site:
    """The innermost line outside the simulator."""
    frame = sys._getframe(1)
    while frame.f_code.co_filename.startswith(_SIMULATOR_FOLDER) and frame.f_back:
        frame = frame.f_back
    # Finding a frame's line takes time in proportion to the length of its function.
    sites, key = current().machine.sites, (id(frame.f_code), frame.f_lasti)
    if key not in sites:
        sites[key] = Site(frame.f_code.co_filename, frame.f_lineno), frame.f_code
    return sites[key][0]


def describe(
    severity: Severity, kind: str, rule: str, problem: str, remedy: str, site: Site, related: Iterable[Site] = ()
) -> Finding:
    lines = tuple(dict.fromkeys(other.line for other in related))
    return Finding(kind, severity, site.file, site.line, f"{problem}. Fix: {remedy}.", rule, lines)


def warn(kind: str, rule: str, problem: str, remedy: str) -> None:
    """Something that shipped kernels get away with, or that the compiler may repair."""
    current().machine.report(describe("warning", kind, rule, problem, remedy, call_site()))


def error(kind: str, rule: str, problem: str, remedy: str) -> None:
    """Something that fails on a device, but whose meaning is clear, so that the run goes on to find more."""
    current().machine.report(describe("error", kind, rule, problem, remedy, call_site()))


def fail(kind: str, rule: str, problem: str, remedy: str) -> NoReturn:
    """An error after which the run cannot go on."""
    stop(describe("error", kind, rule, problem, remedy, call_site()))


def refuse_view(problem: str, remedy: str) -> NoReturn:
    fail("invalid-view", "view-form", problem, remedy)


def stop(finding: Finding) -> NoReturn:
    current().machine.report(finding)
    raise KernelError(finding)
