"""One launch from start to end: run the cores, then the checks that need the whole trace."""

from __future__ import annotations

import difflib
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from trnlab.checks.capacity import check_capacity, find_peaks
from trnlab.checks.collectives import check_collectives
from trnlab.checks.races import Suspect
from trnlab.checks.unread import check_unread
from trnlab.reach.owners import is_nki
from trnlab.sim.isa.forms import LOWERING_REVISION
from trnlab.sim.language import methods, syntax
from trnlab.sim.language.regions import check_regions_closed
from trnlab.sim.launch.arguments import Arguments, Update
from trnlab.sim.launch.callers import with_callers
from trnlab.sim.launch.control_flow import check_control_flow
from trnlab.sim.launch.cores import check_cores
from trnlab.sim.launch.nested import label, leaves, map_leaves, walk
from trnlab.sim.launch.outputs import check_output, check_scalar_accesses, check_scratch, distinct_views
from trnlab.sim.launch.placeholders import has_placeholder
from trnlab.sim.launch.python_subset import check_source
from trnlab.sim.launch.scheduling import apply_schedule
from trnlab.sim.state.choice import chosen_release
from trnlab.sim.state.context import is_host_library
from trnlab.sim.state.features import NotInRelease, require_feature
from trnlab.sim.state.interleave import run_cores
from trnlab.sim.state.machine import Core, Machine, Mode
from trnlab.sim.state.stacks import kernel_frames
from trnlab.sim.state.suspects import WantsTracing
from trnlab.sim.tensor import python_values
from trnlab.sim.tensor.allocate import WantsInt64
from trnlab.sim.tensor.places import locate
from trnlab.sim.tensor.view import Tensor
from trnlab.timing.model import estimate
from trnlab.timing.results import Estimate
from trnlab.trace.collector import collector_paused
from trnlab.trace.findings import Finding, KernelError, describe
from trnlab.trace.launch import Trace
from trnlab.trace.releases import ReleaseName, find_release
from trnlab.trace.silencing import unsilenced
from trnlab.trace.sites import Stack
from trnlab.trace.targets import find_target

if TYPE_CHECKING:
    from trnlab.sim.launch.kernel import Kernel

syntax.register()
methods.guard()
_VALUE_METHODS = ("item", "tolist", "numpy", "tobytes", "any", "all")
_ARRAY_METHODS = {
    **dict.fromkeys(("T", "mT", "t", "transpose"), "nl.transpose(tile)"),
    **dict.fromkeys(("astype", "to"), "nl.copy(tile, dtype=...)"),
    **dict.fromkeys(("copy", "clone"), "nl.copy(tile)"),
    **{name: f"nl.{name}(tile, axis=...)" for name in ("sum", "mean", "max", "min", "prod", "var")},
    **{name: f"nl.{name}(tile)" for name in ("abs", "exp", "log", "sqrt", "rsqrt", "square", "tanh", "sigmoid")},
}
"""What a kernel writes in place of the methods that NumPy's and PyTorch's arrays have."""


@dataclass(eq=False)
class Launch:
    """What came of one call of a kernel."""

    kernel: Kernel
    outputs: Any = field(repr=False)
    """What the kernel returned, as NumPy arrays; None if it could not finish. Without arithmetic they hold zeros, and
    if an argument was a placeholder, so are they."""
    findings: list[Finding]
    trace: Trace = field(repr=False)
    peak_sbuf_bytes: int
    """Per partition, on the fuller core, as is `peak_psum_bytes`."""
    peak_psum_bytes: int
    exception: Exception | None = None
    """What stopped it, if it could not finish."""
    updates: list[Update] = field(default_factory=list, repr=False)
    """The arguments that it wrote into."""

    @property
    def name(self) -> str:
        return self.kernel.name

    @property
    def lnc(self) -> int:
        return self.trace.lnc

    @property
    def rank(self) -> int:
        return self.trace.rank

    @property
    def target(self) -> str:
        return self.trace.target.name

    @property
    def instruction_count(self) -> int:
        return len(self.trace.instructions)

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]

    @cached_property
    def estimate(self) -> Estimate | None:
        """The modelled time on the target; None if the kernel could not finish."""
        return estimate(self.trace) if self.exception is None else None

    def raise_on_error(self) -> None:
        """Raise the kernel's own exception as it was, or `KernelError` for error findings."""
        if self.exception is not None and not isinstance(self.exception, KernelError):
            raise self.exception
        if self.errors:
            raise KernelError(*self.errors).with_traceback(self.exception.__traceback__ if self.exception else None)


def execute(
    kernel: Kernel,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    lnc: int | None,
    target: str,
    mode: Mode,
    nki: ReleaseName | None = None,
) -> Launch:
    """Simulate one launch. An `lnc` of None is one core with no launch grid."""
    mode, keep_int64 = mode_for((args, kwargs), mode), False
    suspects: Sequence[Suspect] = ()
    while True:  # each reason to start again can come only once
        machine = new_machine(kernel, lnc, target, mode, nki, suspects)
        try:
            return run_machine(machine, kernel, args, kwargs, keep_int64)
        except WantsInt64:
            keep_int64 = True
        except WantsTracing as wanted:
            suspects = wanted.suspects


def mode_for(arguments: Any, wanted: Mode) -> Mode:
    return wanted._replace(arithmetic=False) if has_placeholder(arguments) else wanted


def new_machine(
    kernel: Kernel, lnc: int | None, target: str, mode: Mode, nki: ReleaseName | None, suspects: Sequence[Suspect]
) -> Machine:
    chip = find_target(target)
    release = chosen_release() if nki is None else find_release(nki)
    if lnc not in (None, *chip.lncs):
        raise ValueError(f"{chip.name} runs at LNC {' or '.join(map(str, chip.lncs))}, not {lnc!r}")
    trace = Trace(kernel.name, chip, lnc or 1, LOWERING_REVISION, has_values=mode.arithmetic)
    return Machine(trace, kernel.definition, mode, lnc is not None, suspects, release)


@collector_paused()
def run_machine(
    machine: Machine, kernel: Kernel, args: Sequence[Any], kwargs: Mapping[str, Any], keep_int64: bool
) -> Launch:
    outputs = None
    updates: list[Update] = []
    exception: Exception | None = None
    try:
        outputs, updates = _run(machine, kernel, args, kwargs, keep_int64)
    except KernelError as stopped:
        exception = stopped
        for finding in stopped.findings:
            machine.report_once(finding)
    except Exception as raised:
        exception = raised
        machine.report(_describe_exception(raised, kernel.definition))
    peaks = find_peaks(machine.trace)
    for space, peak in peaks.items():
        for finding in check_capacity(machine.trace, space, peak):
            machine.report(finding)
    if exception is None and not any(finding.severity == "error" for finding in machine.findings):
        for finding in check_unread(machine.trace):
            machine.report(finding)
    sbuf, psum = (peak.nbytes if peak else 0 for peak in peaks.values())
    trace = machine.trace
    trace.finished, trace.findings = exception is None, with_callers(unsilenced(machine.findings), trace)
    launch = Launch(kernel, outputs, list(trace.findings), trace, sbuf, psum, exception, updates)
    machine.cores.clear()  # cores refer back to the machine, and hold whole SBUFs
    return launch


def _run(
    machine: Machine, kernel: Kernel, args: Sequence[Any], kwargs: Mapping[str, Any], keep_int64: bool
) -> tuple[Any, list[Update]]:
    for finding in check_source(kernel.func, (args, kwargs)):
        machine.report(finding)
    if kernel.platform_target:
        problem = "nki.jit no longer takes platform_target="
        remedy = "drop it, and set NEURON_PLATFORM_TARGET_OVERRIDE"
        machine.report(describe("platform-target", problem, remedy, kernel.definition))
    machine.configs = kernel.configs
    arguments = Arguments(kernel.func, args, kwargs, kernel.definition, machine.report, machine.mode, keep_int64)
    machine.narrowed_int64 = any(array.dtype == "int64" != tensor.dtype for tensor, array in arguments.inputs)
    if machine.observer is not None:
        machine.observer.begin(machine, [(locate(tensor), array) for tensor, array in arguments.inputs])

    def body(core: Core) -> Any:
        if core.index == 1 and not machine.asked_for_core and machine.cores[0].waiting is None:
            arguments.restore()  # the cores run side by side, so the second starts from the same inputs
        for entry in kernel.release_entries:
            require_feature(entry)
        core_args, core_kwargs = arguments.for_one_core()
        returned = kernel.func(*core_args, **core_kwargs)
        check_regions_closed(core)
        for leaf in leaves(returned):
            if isinstance(leaf, Tensor):
                leaf.bind()
        return returned

    returned = run_cores(machine, body)
    changed_inputs = [tensor for tensor, _ in arguments.inputs if tensor.memory.written]
    results = {label("output", path): leaf for path, leaf in walk(returned) if isinstance(leaf, Tensor)}
    machine.trace.outputs = {name: tensor.memory.allocation for name, tensor in results.items()}
    for finding in check_collectives(machine.trace) if machine.world.has_collectives else ():
        machine.report(finding)
    raced = check_cores(machine, kernel.definition, arguments)
    for tensor in distinct_views([*results.values(), *changed_inputs]):
        check_output(machine, tensor, raced)
    check_scratch(machine)
    for finding in (*machine.tracing.harmless(machine.findings), *machine.origins.unreached()):
        machine.report(finding)
    for finding in (*check_control_flow(machine), *check_scalar_accesses(machine)):
        machine.report(finding)
    for core in machine.cores:
        apply_schedule(core, kernel.schedule, kernel.definition)
    machine.world.wait_for_all(machine.trace.rank)
    arguments.write_back()
    outputs = map_leaves(lambda leaf: arguments.to_host(leaf) if isinstance(leaf, Tensor) else leaf, returned)
    if machine.observer is not None:
        pairs = [*zip(leaves(returned), leaves(outputs), strict=True), *arguments.inputs]
        written = [(tensor, array) for tensor, array in pairs if isinstance(tensor, Tensor) and tensor.memory.written]
        machine.observer.end(machine, [(tensor.access or locate(tensor), array) for tensor, array in written])
    return outputs, arguments.updates(machine.trace)


def _describe_exception(raised: Exception, definition: Stack) -> Finding:
    """Blame the innermost line of the kernel's own code that raised it or passed it on."""
    calls = [
        (frame.f_code, line)
        for frame, line in traceback.walk_tb(raised.__traceback__)
        if not is_host_library(frame.f_globals.get("__name__", ""))
    ]
    stack = kernel_frames(calls) or definition.frames
    if isinstance(raised, NotInRelease):
        return describe("not-in-release", raised.problem, raised.remedy, Stack(stack))
    if isinstance(raised, AttributeError) and isinstance(raised.obj, Tensor) and raised.name in _VALUE_METHODS:
        problem = f".{raised.name}() asks for a tensor's values, but it has none when the kernel is compiled"
        return describe("tensor-as-value", problem, python_values.REMEDY, Stack(stack))
    message = "".join(traceback.format_exception_only(raised)).strip()
    if isinstance(raised, AttributeError) and isinstance(raised.obj, Tensor) and raised.name in _ARRAY_METHODS:
        message = f"AttributeError: {raised}. Fix: write {_ARRAY_METHODS[raised.name]}."
    elif isinstance(raised, AttributeError) and (is_nki(raised.obj) or isinstance(raised.obj, Tensor)):
        names = [name for name in dir(raised.obj) if not name.startswith("_")]
        if nearest := difflib.get_close_matches(raised.name or "", names, n=1, cutoff=0.75):
            message = f"AttributeError: {raised}. Fix: the nearest name is {nearest[0]}."
    return Finding("kernel-exception", "error", *stack[-1].site, message, "python-exception", stack=stack)
